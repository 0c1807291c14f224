"""Put cellfold's two program forms into the spec's terms, one construct at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from cellfold.ir import buffer_program as buffers
from cellfold.ir import operations as core
from cellfold.ir.along_axis import Scan, Scatter, Take
from cellfold.ir.expression import Expression
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.tensor_program import TensorProgram, Value
from cellfold.plan.affine import Index, IndexMap
from cellfold_spec import buffer_programs as memory
from cellfold_spec import tensor_programs as spec
from cellfold_spec.shapes import Shape
from cellfold_spec.tensor_programs import Operand


class Domain(Protocol):
    """What differs between computing with integers and building formulas."""

    def function(self, expression: Expression) -> Callable[..., int]: ...

    def table(self, values: np.ndarray) -> Callable[[int], int]: ...

    def quotient(self, dividend: int, divisor: int) -> int: ...


def operand(item: Value | buffers.BufferView | buffers.Buffer) -> Operand:
    if isinstance(item, Value):
        return Operand(f"%{item.number}", item.shape)
    buffer = item.buffer if isinstance(item, buffers.BufferView) else item
    return Operand(f"b{buffer.number}", item.shape)


def tensor_program(program: TensorProgram, domain: Domain) -> spec.TensorProgram:
    return spec.TensorProgram(
        tuple(map(operand, program.parameters)),
        tuple(
            (operand(it.value), _operation(it.operation, it.value.shape, it.inputs, domain))
            for it in program.definitions
        ),
        tuple(map(operand, program.results)),
    )


def buffer_program(lowered: buffers.BufferProgram, domain: Domain) -> memory.BufferProgram:
    return memory.BufferProgram(
        tuple(map(operand, lowered.parameters)),
        tuple(instruction_of(it, domain) for it in lowered.instructions),
        tuple(map(operand, lowered.results)),
    )


def _operation(
    operation: core.Operation,
    shape: Shape,
    given: Sequence[Value | buffers.BufferView],
    domain: Domain,
) -> spec.Operation:
    inputs = tuple(map(operand, given))
    match operation:
        case core.Splat(word=word):
            return spec.Literal(shape, lambda _: word)
        case core.Literal(values):
            return spec.Literal(shape, domain.table(values))
        case core.Get(index):
            return spec.Get(inputs[0], _positions(index, inputs[1:]))
        case core.Set(index):
            return spec.Set(inputs[0], _positions(index, inputs[2:]), inputs[1])
        case core.Broadcast():
            return spec.Broadcast(inputs[0])
        case MapReduce():
            return _map_reduce(inputs, operation, domain)
        case core.Pad(before, _, border):
            return spec.Pad(inputs[0], before, border)
        case core.Concat(axis):
            return spec.concat(inputs, axis)
        case Scan(axis, (initial, steps, finish)):
            combiners = tuple(map(domain.function, steps))
            return spec.Scan(inputs[0], axis, combiners, initial, domain.function(finish))
        case Take(axis):
            return spec.Take(inputs[0], inputs[1], axis)
        case Scatter(axis, step):
            return spec.Scatter(inputs[0], inputs[1], inputs[2], axis, domain.function(step))
    raise TypeError(f"{operation!r} is not a core operation")


def instruction_of(instruction: buffers.Instruction, domain: Domain) -> memory.Instruction:
    match instruction:
        case buffers.Alloc(buffer):
            return memory.Alloc(operand(buffer).name, buffer.count)
        case buffers.Free(buffer):
            return memory.Free(operand(buffer))
        case buffers.Init(out, values):
            return memory.Init(operand(out), spec.Literal(out.shape, domain.table(values)))
        case buffers.Check(scalar, extent):
            return memory.Check(operand(scalar), extent)
        case buffers.Copy(out, source):
            return memory.Copy(operand(out), operand(source))
        case buffers.Write(out, operation, inputs):
            element, *computed = map(operand, inputs)
            return memory.Write(operand(out), _positions(operation.index, computed), element)
        case buffers.Concat(out, parts, axis, starts):
            placed = spec.Place(tuple(map(operand, parts)), axis, starts)
            return memory.Compute(operand(out), placed)
        case buffers.Blocks(grid, scratch, body):
            made = (memory.Alloc(operand(it).name, it.count) for it in scratch)
            lines: Any = (instruction_of(line, domain) for line in body)
            return memory.Blocks(grid, tuple(made), tuple(lines))
        case buffers.Compute(out, computes, inputs):
            return memory.Compute(operand(out), _operation(computes, out.shape, inputs, domain))
    raise TypeError(f"{instruction!r} is not a buffer instruction")


def _positions(
    index: Sequence[int | None], computed: Sequence[Operand]
) -> tuple[spec.Position, ...]:
    return tuple(
        computed[index[:axis].count(None)] if at is None else at for axis, at in enumerate(index)
    )


@dataclass(frozen=True)
class _Map:
    """A function of a point. Maps that are written alike are equal."""

    parts: IndexMap
    domain: Domain

    def __call__(self, point: Sequence[int]) -> list[int]:
        return [_evaluate(part, tuple(point), self.domain) for part in self.parts]


def _map_reduce(inputs: tuple[Operand, ...], it: MapReduce, domain: Domain) -> spec.MapReduce:
    return spec.MapReduce(
        inputs,
        tuple(_Map(index, domain) for index in it.maps),
        _Map(it.out_map, domain),
        it.loops,
        it.reduction,
        tuple(map(domain.function, it.fold.steps)),
        it.fold.initial,
        domain.function(it.fold.finish),
    )


def _evaluate(index: Index, point: spec.Index, domain: Domain) -> int:
    total = index.constant
    for atom, coefficient in index.terms:
        if isinstance(atom, int):
            part = point[atom]
        else:
            dividend = _evaluate(atom.dividend, point, domain)
            part = domain.quotient(dividend, atom.divisor)
            if atom.remainder:
                part = dividend - part * atom.divisor
        term = part if coefficient == 1 else coefficient * part
        total = term if isinstance(total, int) and total == 0 else total + term
    return total
