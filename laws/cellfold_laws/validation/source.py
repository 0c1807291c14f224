"""The source program as the proof sees it: one function from offsets to words for each value."""

import math

import z3

from cellfold_laws.validation.result import Failure
from cellfold_laws.validation.symbolic import (
    Claim,
    Prover,
    Reader,
    Row,
    Term,
    any_point,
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
    instruction computes gets its operand's function, if Z3 proves that they have the same cells.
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
                row = self._same_cells(result, operation) or _unknown(result)
            self._define(result, row)

    def _define(self, value: Operand, row: Row) -> None:
        if value.name in self.rows:
            raise Failure(f"the source defines {value.name} twice", certain=False)
        self.rows[value.name] = row

    def _same_cells(self, result: Operand, operation: Operation) -> Row | None:
        if isinstance(operation, Broadcast):
            tensor, loops = operation.tensor, result.shape
        elif isinstance(operation, MapReduce) and operation.inputs and not operation.reduction:
            tensor, loops = operation.inputs[0], operation.loops
        else:
            return None
        reader, point = Reader(self.rows), any_point("i", loops)
        row = reader.row(tensor)
        if row.size != math.prod(result.shape):
            return None
        if isinstance(operation, MapReduce):
            prove_covering(self.prover, result, operation)
            index, word = operation.out_map(point.at), operation.fold(reader, point.at)
        else:
            index, word = point.at, operation.cell(reader, point.at)
        same = word == row.word_at(position(result, index))
        formula = every([same, *(claim.formula for claim in reader.legal())])
        return row if self.prover.counter_model(point.facts, formula) is None else None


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
