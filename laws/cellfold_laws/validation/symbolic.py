"""The machine that builds formulas, and the prover that decides them.

Elements are integers: an input is an uninterpreted function from offsets to words that are not
negative, and each primitive of a combiner is one from words to words. What is proved therefore
holds for every bit pattern and any arithmetic. Extents are constants, so index formulas are linear,
and their size does not depend on the tensors'.
"""

import functools
import hashlib
import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import z3

from cellfold.ir.scalar import Expression
from cellfold_laws.validation.points import Point, Term, quotient
from cellfold_laws.validation.result import Failure
from cellfold_spec.tensor_programs import NOTHING, Operand, inside, offset

_RESOURCE_LIMIT = 50_000_000
_TIME_LIMIT_MS = 120_000


class Row(NamedTuple):
    """The cells of a value or buffer. The label says whose they are.

    Those of a value that is inlined are formulas, as no buffer holds them.
    """

    label: str
    size: int
    word_at: Callable[[Term], Term]
    inlined: bool = False


class Unknown:
    """A function from offsets to words, of which nothing else is known."""

    def __init__(self, name: str) -> None:
        self.name = name

    @functools.cached_property
    def _function(self) -> Term:
        return z3.Function(self.name, z3.IntSort(), z3.IntSort())

    def __call__(self, at: Term) -> Term:
        return z3.Abs(self._function(at))


class Formulas:
    """The symbolic domain. Equal primitives, and equal literals, are the same function."""

    def __init__(self) -> None:
        self._tables: dict[Hashable, Unknown] = {}
        self._combiners: dict[Expression, Callable[..., Term]] = {}

    def function(self, expression: Expression) -> Callable[..., Term]:
        if expression not in self._combiners:
            self._combiners[expression] = self._combiner(expression)
        return self._combiners[expression]

    def _combiner(self, expression: Expression) -> Callable[..., Term]:
        if (result := expression.nodes[-1]).primitive == "input":
            return lambda *arguments: arguments[result.word]
        terms: list[Term] = []
        for primitive, dtype, places, word in expression.nodes:
            if primitive in ("input", "constant"):
                terms.append(
                    z3.Var(word, z3.IntSort()) if primitive == "input" else z3.IntVal(word)
                )
            else:
                name = " ".join((primitive, dtype, *(expression.nodes[it].dtype for it in places)))
                function = z3.Function(name, *[z3.IntSort()] * (len(places) + 1))
                terms.append(function(*(terms[it] for it in places)))

        def combiner(*words: Term) -> Term:
            given = (z3.IntVal(it) if isinstance(it, int) else it for it in words)
            return z3.substitute_vars(terms[-1], *given) if words else terms[-1]

        return combiner

    def table(self, values: np.ndarray) -> Callable[[Term], Term]:
        key = values.dtype, hashlib.sha256(values.tobytes()).digest()
        return self._tables.setdefault(key, Unknown(f"f{len(self._tables)}"))

    def quotient(self, dividend: Term, divisor: int) -> Term:
        if divisor <= 0:
            raise Failure(f"an index is divided by {divisor}", certain=True)
        return quotient(dividend, divisor)


@dataclass(frozen=True, eq=False)
class Access:
    """One read, which happens if `guard` holds."""

    operand: Operand
    index: Sequence[Term]
    guard: Term
    row: Row
    word: Term

    def show(self, model: "Model") -> str:
        place = f"{self.operand.name}{list(model.index(self.index))}"
        owner = self.row.label
        return place if owner == self.operand.name else f"{place} (holding {owner})"


class Claim(NamedTuple):
    """A formula that must hold, and what to say at a model where it does not."""

    formula: Term
    explain: Callable[["Model"], str]
    fault: bool = False


class Reader:
    """The spec's `Machine` on formulas. It notes what must hold for each read to be legal."""

    def __init__(self, rows: Mapping[str, Row]) -> None:
        self.rows = rows
        self.accesses: list[Access] = []
        self._guards: list[Term] = []

    def row(self, operand: Operand) -> Row:
        if (row := self.rows.get(operand.name)) is None:
            raise Failure(f"{operand.name} is used when it does not exist", certain=True)
        if row.size != math.prod(operand.shape):
            raise Failure(f"{operand.name} is not of shape {list(operand.shape)}", certain=True)
        return row

    def read(self, operand: Operand, index: Sequence[Term]) -> Term:
        row = self.row(operand)
        word = row.word_at(position(operand, index))
        self.accesses.append(Access(operand, index, every(self._guards), row, word))
        return word

    def choose(self, conditions: Iterable[Term], then: Callable[[], Term], otherwise: Term) -> Term:
        guard = every(conditions)
        self._guards.append(guard)
        chosen = then()
        self._guards.pop()
        return z3.If(guard, chosen, otherwise)

    def legal(self) -> list[Claim]:
        """Every read is in bounds, and of a cell that has been written."""
        return [claim for access in self.accesses for claim in _legal(access)]

    def show(self, model: "Model") -> str:
        made = [access.show(model) for access in self.accesses if model.holds(access.guard)]
        return " and ".join(made) or "no cell"


def _legal(access: Access) -> list[Claim]:
    shape = access.operand.shape
    return [
        Claim(
            z3.Implies(access.guard, every(inside(shape, access.index))),
            lambda model: f"it reads {access.show(model)}, outside the shape {list(shape)}",
            fault=True,
        ),
        Claim(
            access.row.inlined or z3.Implies(access.guard, access.word != NOTHING),
            lambda model: f"it reads {access.show(model)}, which has not been written",
            fault=True,
        ),
    ]


def position(operand: Operand, index: Sequence[Term]) -> Term:
    if len(index) != len(operand.shape):
        reason = f"{operand.name} has {len(operand.shape)} axes, and its index has {len(index)}"
        raise Failure(reason, certain=True)
    return offset(operand.shape, index)


def every(conditions: Iterable[Term]) -> Term:
    remaining = [condition for condition in conditions if condition is not True]
    return z3.And(remaining) if remaining else True


class Model:
    def __init__(self, model: Any) -> None:
        self._model = model

    def value(self, term: Term) -> int:
        return term if isinstance(term, int) else int(self._model.eval(term, True).as_long())

    def index(self, terms: Sequence[Term]) -> tuple[int, ...]:
        return tuple(map(self.value, terms))

    def holds(self, term: Term) -> bool:
        return term if isinstance(term, bool) else bool(z3.is_true(self._model.eval(term, True)))


class Prover:
    def __init__(self) -> None:
        self.queries = 0
        self._proved: set[Hashable] = set()
        self._solver = z3.SimpleSolver()
        self._solver.set(rlimit=_RESOURCE_LIMIT, timeout=_TIME_LIMIT_MS)

    def counter_model(self, facts: Sequence[Term], formula: Term) -> Model | None:
        """None if the facts imply the formula. Not knowing is a `Failure`."""
        self.queries += 1
        solver = self._solver
        solver.push()
        try:
            solver.add(every(facts), z3.Not(formula))
            answer = solver.check()
            if answer == z3.unknown:
                raise Failure(f"Z3 gave up ({solver.reason_unknown()})", certain=False)
            return None if answer == z3.unsat else Model(solver.model())
        finally:
            solver.pop()

    def once(self, form: Hashable, proof: Callable[[], None]) -> None:
        """Run a proof, unless one of the same form has passed. See `forms.py`."""
        if form not in self._proved:
            proof()
            self._proved.add(form)

    def prove(self, point: Point, claims: Sequence[Claim], facts: Sequence[Term] = ()) -> None:
        """Raise a `Failure` that explains the first claim that is false at some point."""
        known = [*point.facts, *facts]
        if self.counter_model(known, every(claim.formula for claim in claims)) is None:
            return
        for claim in claims:
            if (model := self.counter_model(known, claim.formula)) is not None:
                cell = model.index(point.at)
                raise Failure(claim.explain(model), certain=claim.fault, cell=cell)
        raise Failure("Z3 contradicted itself", certain=False)
