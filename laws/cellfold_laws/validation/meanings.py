"""Put cellfold's two program forms into the spec's terms, one construct at a time."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from cellfold.plan.affine import Index, IndexMap
from cellfold.program.forms import buffers, tensors
from cellfold.program.forms.nest import Nest
from cellfold.scalar import Expression
from cellfold_spec import buffer_programs as memory
from cellfold_spec import tensor_programs as spec
from cellfold_spec.shapes import Shape
from cellfold_spec.tensor_programs import Operand


class Domain(Protocol):
    """What differs between computing with integers and building formulas."""

    def function(self, expression: Expression) -> Callable[..., int]: ...

    def table(self, values: np.ndarray) -> Callable[[int], int]: ...

    def quotient(self, dividend: int, divisor: int) -> int: ...


def operand(item: tensors.Value | buffers.View | buffers.Buffer) -> Operand:
    if isinstance(item, tensors.Value):
        return Operand(f"%{item.number}", item.shape)
    buffer = item.buffer if isinstance(item, buffers.View) else item
    return Operand(f"b{buffer.number}", item.shape)


def tensor_program(program: tensors.Program, domain: Domain) -> spec.TensorProgram:
    return spec.TensorProgram(
        tuple(map(operand, program.parameters)),
        tuple((operand(it.value), _operation(it, domain)) for it in program.definitions),
        tuple(map(operand, program.results)),
    )


def buffer_program(lowered: buffers.Lowered, domain: Domain) -> memory.BufferProgram:
    return memory.BufferProgram(
        tuple(map(operand, lowered.parameters)),
        tuple(_instruction(it, domain) for it in lowered.instructions),
        tuple(map(operand, lowered.results)),
    )


def _operation(definition: tensors.Definition, domain: Domain) -> spec.Operation:
    shape = definition.value.shape
    match definition.operation:
        case tensors.Splat(word):
            return _splat(shape, word)
        case tensors.Literal(values):
            return spec.Literal(shape, domain.table(values))
        case tensors.Get(tensor, index):
            return spec.Get(operand(tensor), _positions(index))
        case tensors.Set(tensor, index, element):
            return spec.Set(operand(tensor), _positions(index), operand(element))
        case tensors.Broadcast(tensor):
            return spec.Broadcast(operand(tensor))
        case tensors.MapReduce(inputs, nest):
            return _map_reduce(tuple(map(operand, inputs)), nest, domain)
        case tensors.Pad(tensor, before, _, border):
            return spec.Pad(operand(tensor), before, border)
        case tensors.Concat(parts, axis):
            return spec.concat([operand(part) for part in parts], axis)
    raise TypeError(f"{definition.operation!r} is not a tensor operation")


def _instruction(instruction: buffers.Instruction, domain: Domain) -> memory.Instruction:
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
        case buffers.Write(out, index, element):
            return memory.Write(operand(out), _positions(index), operand(element))
    return memory.Compute(operand(instruction.out), _computed(instruction, domain))


def _computed(instruction: buffers.Store, domain: Domain) -> spec.Operation:
    match instruction:
        case buffers.Fill(_, buffers.View() as scalar):
            return spec.Get(operand(scalar), ())
        case buffers.Fill(out, int(word)):
            return _splat(out.shape, word)
        case buffers.Read(_, source, index):
            return spec.Get(operand(source), _positions(index))
        case buffers.Broadcast(_, source):
            return spec.Broadcast(operand(source))
        case buffers.MapReduce(_, inputs, nest):
            return _map_reduce(tuple(map(operand, inputs)), nest, domain)
        case buffers.Pad(_, source, before, border):
            return spec.Pad(operand(source), before, border)
        case buffers.Concat(_, parts, axis, starts):
            return spec.Place(tuple(map(operand, parts)), axis, starts)
    raise TypeError(f"{instruction!r} is not a buffer instruction")


def _splat(shape: Shape, word: int) -> spec.Literal:
    return spec.Literal(shape, lambda _: word)


def _positions(index: Sequence[Any]) -> tuple[spec.Position, ...]:
    return tuple(at if isinstance(at, int) else operand(at) for at in index)


def _map_reduce(inputs: tuple[Operand, ...], nest: Nest, domain: Domain) -> spec.MapReduce:
    def mapping(index: IndexMap) -> spec.IndexMap:
        return lambda point: [_evaluate(part, point, domain) for part in index]

    return spec.MapReduce(
        inputs,
        tuple(map(mapping, nest.maps)),
        mapping(nest.out_map),
        nest.loops,
        nest.reduction,
        domain.function(nest.fold.step),
        nest.initial,
        domain.function(nest.fold.finish),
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
