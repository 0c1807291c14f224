"""The source program as the proof sees it: one function from offsets to words for each value."""

import math
from collections.abc import Callable

import z3

from cellfold_laws.validation.points import Term, any_point, unravelled
from cellfold_laws.validation.result import Failure
from cellfold_laws.validation.symbolic import (
    Claim,
    Prover,
    Reader,
    Row,
    every,
    position,
    unknown_words,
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
                row = self._unstored(result, operation) or _unknown(result)
            self._define(result, row)

    def _define(self, value: Operand, row: Row) -> None:
        if value.name in self.rows:
            raise Failure(f"the source defines {value.name} twice", certain=False)
        self.rows[value.name] = row

    def _unstored(self, result: Operand, operation: Operation) -> Row | None:
        cell: Callable[..., Term]
        if isinstance(operation, Broadcast):
            loops, cell = result.shape, operation.cell
        elif isinstance(operation, MapReduce) and not operation.reduction:
            loops, cell = operation.loops, operation.fold
        else:
            return None
        count, reader, point = math.prod(result.shape), Reader(self.rows), any_point("i", loops)
        if math.prod(loops) != count:
            raise Failure(f"the output loops do not cover {result.name}", certain=True)
        index = operation.out_map(point.at) if isinstance(operation, MapReduce) else point.at
        word, place = cell(reader, point.at), position(result, index)
        legal = [claim.formula for claim in reader.legal()]

        def holds(*formulas: Term) -> bool:
            return self.prover.counter_model(point.facts, every([*formulas, *legal])) is None

        in_order = [place == offset(loops, point.at), *inside(result.shape, index)]
        for read in reader.accesses[:1]:
            own = position(read.operand, read.index) == place
            if word is read.word and read.row.size == count and holds(own):
                if isinstance(operation, MapReduce):
                    prove_covering(self.prover, result, operation)
                return read.row
        if count == 0 or not holds(*in_order):
            return None
        return Row(
            result.name, count, lambda at: cell(Reader(self.rows), unravelled(at, loops)), True
        )


def _unknown(value: Operand) -> Row:
    return Row(value.name, math.prod(value.shape), unknown_words(value.name, 1))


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
