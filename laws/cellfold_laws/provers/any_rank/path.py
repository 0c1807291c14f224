"""A path on which ranks are symbols, and some facts hold of every place in a row.

Z3 is given no quantifier. A fact about every place is stated for the places that the path has
mentioned. Leaving others out only lets more paths through, so what is proved stays true.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import z3

from cellfold_laws.provers.any_rank.rows import PLACE, Row, each, either, is_row, moved
from cellfold_laws.provers.integers import Bool, Int, Symbol, lift, make, negation, truth
from cellfold_laws.provers.symbolic import Path
from cellfold_spec.shapes import MAX_RANK

T = TypeVar("T")

_ROUNDS = 2
"""How many times over a stated fact may mention new places."""


class _Read(NamedTuple):
    """An application of a row's function."""

    function: str
    argument: Int


_found: dict[int, tuple[Any, dict[int, _Read]]] = {}


def _reads(term: Any) -> dict[int, _Read]:
    """Those within a formula, in a fixed order."""
    if (key := term.get_id()) not in _found:
        parts, reads = term.children(), dict[int, _Read]()
        for part in parts:
            reads |= _reads(part)
        if len(parts) == 1 and term.decl().kind() == z3.Z3_OP_UNINTERPRETED:
            reads[key] = _Read(term.decl().name(), Int(z3.simplify(parts[0], som=True)))
        _found[key] = term, reads
    return _found[key][1]


def _solved(pattern: Any, argument: Any) -> Any:
    at_0, at_1 = (moved(Int(pattern), PLACE, n).term for n in (0, 1))
    step = z3.simplify(at_1 - at_0)
    in_step = z3.is_int_value(step) and abs(step.as_long()) == 1
    return z3.simplify((argument - at_0) * step, som=True) if in_step else z3.IntVal(-1)


def _places(row: Row, read: _Read) -> Iterator[Any]:
    """Where the row's formula makes this read. If there is no telling, that is -1: nowhere."""
    for pattern in _reads(row.item.term).values():
        if pattern.function == read.function:
            yield make(Int, _solved, pattern.argument, read.argument)


class _Arbitrary:
    """Decides the branches of a function of one arbitrary item: each way once, with no solver."""

    def __init__(self, place: Int, answers: list[bool], waiting: list[list[bool]]) -> None:
        self.place, self.answers, self.waiting = place, answers, waiting
        self.facts: list[Any] = []

    def branch(self, condition: Bool) -> bool:
        if len(self.facts) == len(self.answers):
            self.waiting.append([*self.answers, False])
            self.answers.append(True)
        answer = self.answers[len(self.facts)]
        self.facts.append(condition if answer else negation(condition))
        return answer

    def wraps(self, dividend: Int, modulus: int) -> None:
        """As on any other path."""

    def whole_of(self, name: str, row: Row) -> Int:
        """Any number at all, for each item."""
        return Int(z3.FreshFunction(z3.IntSort(), z3.IntSort())(self.place.term))

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(name)


class RankedPath(Path):
    def __init__(self, decisions: list[bool], others: list[list[bool]]) -> None:
        super().__init__(decisions, others)
        self._rows: dict[str, Row] = {}
        self._always: list[Row] = []
        self._wholes: list[tuple[str, Row, Int]] = []
        self._mentioned: list[dict[int, _Read]] = [{} for _ in range(_ROUNDS + 1)]
        self._seen: dict[tuple[int, int], int] = {}
        self._derived: set[int] = set()
        self._stated: set[tuple[int, int]] = set()

    def choose(self, name: str, options: Sequence[T]) -> Any:
        """A range is one of ranks or of axes, and is not gone through."""
        if isinstance(options, range) and len(options) > MAX_RANK // 2:
            return self.integer(name, 0, len(options) - 1) + options.start
        if is_row(options):
            return options[self.integer(name, 0, options.length - 1)]  # type: ignore[attr-defined]
        return super().choose(name, options)

    def shape(self, name: str, rank: Any, minimum: int | None = 0) -> Any:
        if not isinstance(rank, Symbol):
            return super().shape(name, rank, minimum)
        row = self._rows[name] = Row(
            rank, Int(z3.Function(name, z3.IntSort(), z3.IntSort())(PLACE.term))
        )
        if minimum is not None:
            self._always.append(Row(rank, row.item >= minimum))
        return row

    def index(self, name: str, shape: Any) -> Any:
        if not is_row(shape):
            return super().index(name, shape)
        row = self.shape(name, lift(shape.length))
        self._always.append(Row(row.length, row.item < shape.item))
        return row

    def mapped(self, function: Callable[[Any], Any], row: Row) -> Any:
        """The function is run on one arbitrary item. If it may raise, it is run on each in turn."""
        place, waiting, result, fails = self.fresh("item"), [[]], None, truth(False)  # type: ignore[var-annotated]
        try:
            while waiting:
                Symbol.decider = way = _Arbitrary(place, waiting.pop(), waiting)
                try:
                    value = function(row.at(place))
                except Exception:
                    fails |= functools.reduce(Bool.__and__, way.facts, truth(True))
                    continue
                here = functools.reduce(Bool.__and__, way.facts, truth(True))
                result = value if result is None else either(here, value, result)
        finally:
            Symbol.decider = self
        if result is None or (
            fails is not truth(False) and fails & (place >= 0) & (place < row.length)
        ):
            return tuple(map(function, row))
        return Row(row.length, moved(result, place, PLACE))

    def some(self, row: Row) -> bool:
        """Either a fresh place is a witness, or no place is."""
        place = self.fresh("witness")
        holds = (place >= 0) & (place < row.length) & row.at(place)
        if found := self._decide(lambda: (self._check(holds) != z3.unsat, True)):
            self.suppose(holds)
        else:
            self._always.append(Row(row.length, negation(row.item)))
            self._model = None
        return found

    def whole_of(self, name: str, row: Row) -> Int:
        number: Int = self.fresh(name)
        for kind, other, theirs in self._wholes:
            if kind == name:
                place = self.fresh("witness")
                unlike = each(lambda a, b: truth(a != b), row.at(place), other.at(place))
                differs = (
                    (place >= 0) & (place < row.length) & functools.reduce(Bool.__or__, unlike)
                )
                self.suppose(truth(row.length != other.length) | differs | (number == theirs))
        self._wholes.append((name, row, number))
        return number

    def _instances(self, terms: Sequence[Any]) -> Iterator[Any]:
        """What holds everywhere, at the places that these formulas bring in."""
        for term in terms:
            self._mentioned[0] |= _reads(term)
        for depth, (reads, later) in enumerate(itertools.pairwise(self._mentioned)):
            for number, row in enumerate(self._always):
                seen, self._seen[depth, number] = self._seen.get((depth, number), 0), len(reads)
                for read in itertools.islice(reads.values(), seen, None):
                    for place in _places(row, read):
                        if (number, place.id) not in self._stated:
                            self._stated.add((number, place.id))
                            yield (fact := _at(row, place))
                            later |= _reads(fact.term)

    def _check(self, condition: Bool, patient: bool = False, keep: bool = False) -> Any:
        for fact in self._instances(
            [
                condition.term,
                *(it.term for it in self._facts[self._told :] if it.id not in self._derived),
            ]
        ):
            self._derived.add(fact.id)
            self.suppose(fact)
        return super()._check(condition, patient, keep)

    def smallest(self) -> dict[str, int] | None:
        """A counterexample must be true to every place."""
        for row, place in itertools.product(self._always, range(MAX_RANK + 2)):
            self._derived.add((fact := _at(row, place)).id)
            self.suppose(fact)
        return super().smallest()

    def example(self) -> dict[str, int] | None:
        if (values := super().example()) is None:
            return None
        for name, row in self._rows.items():
            for place in range(self._model.eval(row.length.term, True).as_long()):
                values[f"{name}[{place}]"] = self._model.eval(row.at(place).term, True).as_long()
        return values


def _at(row: Row, place: Any) -> Any:
    return truth(place < 0) | truth(place >= row.length) | row.at(place)
