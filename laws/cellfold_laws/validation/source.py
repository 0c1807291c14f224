"""The source program as the proof sees it: one function from offsets to words for each value."""

import math
import typing
from collections.abc import Hashable, Iterable, Mapping

import z3

from cellfold_laws.validation.forms import Inlined, anonymous, loops_and_cell, operands_of
from cellfold_laws.validation.points import Term, any_point
from cellfold_laws.validation.result import Failure
from cellfold_laws.validation.symbolic import (
    Claim,
    Prover,
    Reader,
    Row,
    Unknown,
    every,
    position,
)
from cellfold_spec.tensor_programs import (
    Broadcast,
    Literal,
    MapReduce,
    Operand,
    Operation,
    TensorProgram,
    demands,
    inside,
    offset,
)

Rows = Mapping[str, Row]
_Kind = typing.Literal["alias", "inlined", "unknown"]


class Source:
    """A value's function is uninterpreted: its definition is used only to match an instruction.

    That keeps each query as small as one operation, however long the program is. A value that no
    instruction computes gets its operand's function, if Z3 proves that they have the same cells, or
    else its definition, if that has no reduction.
    """

    def __init__(self, program: TensorProgram, prover: Prover, computed: set[str]) -> None:
        self.prover = prover
        self.rows: dict[str, Row] = {}
        self.definitions: dict[str, tuple[Operand, Operation]] = {}
        self._kinds: dict[Hashable, _Kind] = {}
        self.demands: list[tuple[Term, int]] = []
        for parameter in program.parameters:
            self._define(parameter, _unknown(parameter))
        for result, operation in program.definitions:
            self.definitions[result.name] = result, operation
            for scalar, extent in demands(operation):
                self.demands.append((Reader(self.rows).read(scalar, ()), extent))
            if isinstance(operation, Literal):
                row = Row(result.name, math.prod(result.shape), operation.word_at)
            elif result.name in computed:
                row = _unknown(result)
            else:
                row = self._unstored(result, operation, self.rows) or _unknown(result)
            self._define(result, row)

    def _define(self, value: Operand, row: Row) -> None:
        if value.name in self.rows:
            raise Failure(f"the source defines {value.name} twice", certain=False)
        self.rows[value.name] = row

    def unfolded(self, after: Iterable[str], last: str) -> dict[str, Row]:
        """Rows in which stored values too have their definitions, from the first of some on.

        A view may be stored for one reader, while another reads through it.
        """
        rows, names = dict(self.rows), list(self.rows)
        first = min((names.index(it) for it in after if it in rows), default=-1)
        for name in names[first + 1 : names.index(last) + 1 if last in rows else None]:
            if name in self.definitions:
                rows[name] = self._unstored(*self.definitions[name], rows) or rows[name]
        return rows

    def _unstored(self, result: Operand, operation: Operation, known: Rows) -> Row | None:
        folds = isinstance(operation, MapReduce) and operation.reduction
        if folds or not isinstance(operation, Broadcast | MapReduce):
            return None
        rows = [Reader(known).row(it) for it in operands_of(operation)]
        if (form := (result.shape, anonymous(operation))) not in self._kinds:
            self._kinds[form] = _kind_of(self.prover, result, form[1])
        if (kind := self._kinds[form]) == "inlined":
            cells = Inlined(result.shape, operation, known)
            return Row(result.name, math.prod(result.shape), cells, inlined=True)
        return rows[0] if kind == "alias" else None


def _kind_of(prover: Prover, result: Operand, operation: Broadcast | MapReduce) -> _Kind:
    """This is proved of arbitrary operands, so it holds wherever the operation is met again."""
    loops, cell = loops_and_cell(result.shape, operation)
    reader = Reader({it.name: _unknown(it) for it in operands_of(operation)})
    count, point = math.prod(result.shape), any_point("i", loops)
    if math.prod(loops) != count:
        raise Failure(f"the output loops do not cover {result.name}", certain=True)
    index = operation.out_map(point.at) if isinstance(operation, MapReduce) else point.at
    word, place = cell(reader, point.at), position(result, index)
    legal = [claim.formula for claim in reader.legal()]

    def holds(*formulas: Term) -> bool:
        return prover.counter_model(point.facts, every([*formulas, *legal])) is None

    for read in reader.accesses[:1]:
        own = position(read.operand, read.index) == place
        if word is read.word and read.row.size == count and holds(own):
            if isinstance(operation, MapReduce):
                prove_covering(prover, result, operation)
            return "alias"
    in_order = [place == offset(loops, point.at), *inside(result.shape, index)]
    return "inlined" if count and holds(*in_order) else "unknown"


def _unknown(value: Operand) -> Row:
    return Row(value.name, math.prod(value.shape), Unknown(value.name))


def prove_covering(prover: Prover, out: Operand, operation: MapReduce) -> None:
    """Each cell is reached once: there are as many points as cells, in bounds and all apart."""
    if math.prod(operation.loops) != math.prod(out.shape):
        raise Failure(f"the output loops do not cover {out.name}", certain=True)
    one, other = any_point("i", operation.loops), any_point("j", operation.loops)
    index = operation.out_map(one.at)
    place = position(out, index)
    bounded = every(inside(out.shape, index))
    in_order = place == offset(operation.loops, one.at)
    if prover.counter_model(one.facts, z3.And(bounded, in_order)) is None:
        return
    collide = place == position(out, operation.out_map(other.at))
    same_point = every(i == j for i, j in zip(one.at, other.at, strict=True))

    def complaint(what: str, formula: Term) -> Claim:
        return Claim(formula, lambda m: f"it writes {out.name}{list(m.index(index))} {what}", True)

    claims = [
        complaint("out of bounds", bounded),
        complaint("twice", z3.Implies(collide, same_point)),
    ]
    prover.prove(one, claims, other.facts)
