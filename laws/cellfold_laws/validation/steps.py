"""One step of the proof: an instruction stores the cells that the source defines for a value."""

import contextlib
import math
from collections.abc import Callable, Hashable, Sequence

import z3

from cellfold_laws.validation import along_axis
from cellfold_laws.validation.forms import form_of
from cellfold_laws.validation.points import Point, Term, any_point, same_turn
from cellfold_laws.validation.result import Failure
from cellfold_laws.validation.source import Source, prove_covering
from cellfold_laws.validation.symbolic import (
    Claim,
    Model,
    Prover,
    Reader,
    Row,
    every,
    position,
)
from cellfold_spec.buffer_programs import (
    Compute,
    Instruction,
    Write,
)
from cellfold_spec.shapes import Shape
from cellfold_spec.tensor_programs import (
    NOTHING,
    AlongAxis,
    Broadcast,
    Literal,
    MapReduce,
    Operand,
    Operation,
    Place,
    inside,
    locate,
)


class Steps:
    """What is known between two instructions, and the proofs that start from it."""

    source: Source

    def __init__(self) -> None:
        self.prover, self.checked = Prover(), Bounds()
        self.memory: dict[str, Row] = {}

    def prove_stored(self, instruction: Write | Compute, value: str) -> None:
        match instruction:
            case Write():
                self.prove_write(instruction, value)
            case Compute(out, MapReduce() as fold):
                form = self.form_of_fold(out, fold, value)
                self.prover.once(form, lambda: self.prove_fold(out, fold, value))
            case Compute(out, operation) if isinstance(operation, AlongAxis):
                theirs = (*self.definition(value), self.source.rows)
                along_axis.prove_same(self.prover, (out, operation, self.memory), theirs)
            case Compute(out, operation):
                self.prove_compute(out, operation, value)

    def patiently(self, proof: Callable[[], None], of: Instruction | None, value: str) -> None:
        """If a proof fails, try it with more of the source's definitions, and then with all."""
        try:
            return proof()
        except Failure as failure:
            if failure.certain:
                raise
            memory, rows = self.memory, self.source.rows
            reads = getattr(getattr(of, "operation", None), "inputs", ())
            held = [memory[it.name].label for it in reads if it.name in memory]
            for after in [held, []] if held else [held]:
                self.source.rows = deeper = self.source.unfolded(after, value)
                self.memory = {
                    name: deeper[row.label] if rows.get(row.label) is row else row
                    for name, row in memory.items()
                }
                try:
                    with contextlib.suppress(Failure):
                        return proof()
                finally:
                    self.memory, self.source.rows = memory, rows
            raise

    def definition(self, value: str) -> tuple[Operand, Operation]:
        if value not in self.source.definitions:
            raise Failure(f"the source does not define {value}", certain=False)
        return self.source.definitions[value]

    def prove_write(self, write: Write, value: str) -> None:
        out, reader = write.out, Reader(self.memory)
        index, element = locate(reader, write.positions), reader.read(write.element, ())
        target = position(out, index)
        bounded = Claim(
            every(inside(out.shape, index)),
            lambda model: f"it writes {out.name}{list(model.index(index))}, out of bounds",
            fault=True,
        )
        self.prove(any_point("i", ()), [*reader.legal(), bounded], reader)

        def cell(at: Sequence[Term]) -> Term:
            elsewhere = [position(out, at) != target]
            return reader.choose(elsewhere, lambda: reader.read(out, at), element)

        self.prove_cells(out, cell, reader, value, unwritten_is_fault=False)

    def prove_compute(self, out: Operand, operation: Operation, value: str) -> None:
        assert not isinstance(operation, MapReduce)
        if isinstance(operation, Place) and not operation.fits(out.shape):
            raise Failure(f"it lays a part outside {out.name}", certain=True)
        reader = Reader(self.memory)
        self.prove_cells(out, lambda at: operation.cell(reader, at), reader, value)
        if any(access.operand.name == out.name for access in reader.accesses):
            raise Failure(f"it reads {out.name} while it writes it", certain=False)

    def prove_cells(
        self,
        out: Operand,
        cell: Callable[[Sequence[Term]], Term],
        reader: Reader,
        value: str,
        unwritten_is_fault: bool = True,
    ) -> None:
        result, operation = self.definition(value)
        alike = _long_axes(result.shape) == _long_axes(out.shape)
        if isinstance(operation, MapReduce | AlongAxis) or not alike:
            raise Failure(f"it does not have the form of {value}", certain=False)
        point, theirs = any_point("i", result.shape), Reader(self.source.rows)
        moving = iter(i for i, n in zip(point.at, result.shape, strict=True) if n != 1)
        stored = cell([0 if extent == 1 else next(moving) for extent in out.shape])
        defined = operation.cell(theirs, point.at)
        claims = [
            *(it._replace(fault=unwritten_is_fault) for it in reader.legal()),
            *_of_source(theirs),
            Claim(
                stored != NOTHING, lambda model: f"it leaves {_at(value, point, model)} unwritten"
            ),
            _same(stored == defined, value, point, reader, theirs),
        ]
        self.prove(point, claims, reader, theirs)

    def form_of_fold(self, out: Operand, ours: MapReduce, value: str) -> Hashable:
        """All that `prove_fold` looks at. Checked positions are facts that no form holds."""
        result, operation = self.definition(value)
        if self.checked.limits or not isinstance(operation, Broadcast | MapReduce):
            return object()
        in_place = tuple(it.name == out.name for it in ours.inputs)
        reads = form_of((ours, self.memory), (operation, self.source.rows))
        return out.shape, result.shape, in_place, reads

    def prove_fold(self, out: Operand, ours: MapReduce, value: str) -> None:
        """Two folds over the same points from the same start are equal if each step is.

        Loops may have been merged or parted, which keeps the order of the points.
        """
        result, operation = self.definition(value)
        if isinstance(operation, Literal):  # Its row is its definition, whether stored or not.
            operation = Broadcast(result)
        if isinstance(operation, Broadcast):
            operation = _as_map(result, operation)
        if not isinstance(operation, MapReduce) or _outline(operation) != _outline(ours):
            raise Failure(f"its loops or initial value are not those of {value}", certain=False)
        prove_covering(self.prover, out, ours)
        outer, cell = same_turn("i", ours.loops, operation.loops)
        place, index = position(out, ours.out_map(outer.at)), operation.out_map(cell)
        same_place = every([place == position(result, index), *inside(result.shape, index)])
        first = [Claim(same_place, lambda model: f"it misplaces {value}{list(model.index(index))}")]
        inner, term = same_turn("k", ours.reduction, operation.reduction)
        point = Point(outer.at + inner.at, outer.facts + inner.facts)
        reader, theirs = Reader(self.memory), Reader(self.source.rows)
        stored: Sequence[Term]
        defined: Sequence[Term]
        if ours.reduction:
            totals = [z3.Int(f"total{number}") for number in range(len(ours.initial))]
            same_end = ours.finish(*totals) == operation.finish(*totals)
            first.append(Claim(same_end, lambda _: "it rounds its fold otherwise"))
            stored = ours.step(reader, totals, point.at)
            defined = operation.step(theirs, totals, cell + term)
        else:
            stored, defined = [ours.fold(reader, point.at)], [operation.fold(theirs, cell)]
        self.prover.prove(outer, first)
        claims = [*reader.legal(), *_of_source(theirs)]
        hazard = f"it reads cells of {out.name} that it may have overwritten"
        for access in reader.accesses:
            if access.operand.name == out.name:
                own = position(access.operand, access.index) == place
                claims.append(Claim(False if ours.reduction else own, lambda _: hazard))
        alike = every(a == b for a, b in zip(stored, defined, strict=True))
        claims.append(_same(alike, value, Point(list(index), []), reader, theirs))
        self.prove(point, claims, reader)

    def prove_result(self, number: int, value: Operand, buffer: Operand) -> None:
        flat = (math.prod(value.shape),)
        point, ours, theirs = any_point("i", flat), Reader(self.memory), Reader(self.source.rows)
        stored = ours.read(Operand(buffer.name, flat), point.at)
        same = stored == theirs.read(Operand(value.name, flat), point.at)
        wrong = f"result {number} is {value.name}, but it returns"
        claims = [*ours.legal(), Claim(same, lambda model: f"{wrong} {ours.show(model)}")]
        self.prove(point, claims, ours)

    def prove(self, point: Point, claims: Sequence[Claim], *readers: Reader) -> None:
        """Positions that have passed a check are known to be in range, and formulas to be words.

        Z3 may give a computed position a value that no input does, so a fault then needs a witness.
        """
        words = [access.word for reader in readers for access in reader.accesses]
        if self.source.demands:
            claims = [claim._replace(fault=False) for claim in claims]
        formulas = [it.word for reader in readers for it in reader.accesses if it.row.inlined]
        written = [word != NOTHING for word in formulas]
        self.prover.prove(point, claims, [*self.checked.about(words), *written])


class Bounds:
    """The least known limit of each scalar that is used as a position."""

    def __init__(self) -> None:
        self.limits: dict[str, tuple[Term, int]] = {}

    def add(self, word: Term, extent: int) -> None:
        known = self.limits.get(_name(word), (word, extent))[1]
        self.limits[_name(word)] = word, min(known, extent)

    def about(self, words: Sequence[Term]) -> list[Term]:
        found = (self.limits.get(_name(word)) for word in words if self.limits)
        return [word < extent for word, extent in filter(None, found)]


def _name(word: Term) -> str:
    return str(word) if isinstance(word, int) else f"#{word.get_id()}"


def _long_axes(shape: Shape) -> list[int]:
    return [extent for extent in shape if extent != 1]


def _outline(fold: MapReduce) -> tuple[object, ...]:
    """What two folds must share, however their loops are grouped."""
    terms = fold.reduction and (math.prod(fold.reduction), fold.initial)
    empty = 0 in fold.loops + fold.reduction
    return (fold.loops, fold.reduction) if empty else math.prod(fold.loops), terms


def _as_map(result: Operand, broadcast: Broadcast) -> MapReduce:
    def read(index: Sequence[Term]) -> list[Term]:
        return [0 if n == 1 else i for i, n in zip(index, broadcast.tensor.shape, strict=True)]

    def same(*words: Term) -> Term:
        return words[-1]

    return MapReduce((broadcast.tensor,), (read,), list, result.shape, (), (same,), (0,), same)


def _at(value: str, point: Point, model: Model) -> str:
    return f"{value}{list(model.index(point.at))}"


def _of_source(reader: Reader) -> list[Claim]:
    legal = every(claim.formula for claim in reader.legal())
    return [Claim(legal, lambda model: f"the source reads {reader.show(model)}, out of bounds")]


def _same(formula: Term, value: str, cell: Point, ours: Reader, theirs: Reader) -> Claim:
    return Claim(
        formula,
        lambda model: (
            f"{_at(value, cell, model)} is not shown to be right: the source makes it from "
            f"{theirs.show(model)}, and this from {ours.show(model)}"
        ),
    )
