"""The pass: from a tensor program to a buffer program with the same bits."""

import itertools
from dataclasses import replace
from typing import Literal, TypeVar

from cellfold.errors import CannotBufferize
from cellfold.plan.shapes import Shape
from cellfold.program.forms import buffers, tensors
from cellfold.program.forms.buffers import Buffer, Instruction, Lowered, Position, View
from cellfold.program.forms.nest import reads_own_cell
from cellfold.program.forms.tensors import Definition, Program, Value, operands
from cellfold.program.lowering.gate import require_lowerable
from cellfold.program.lowering.liveness import Liveness, reachable
from cellfold.program.lowering.pool import Pool

Policy = Literal["reuse", "allocate"]
T = TypeVar("T")


def bufferize(program: Program, *, policy: Policy = "reuse") -> Lowered:
    """Lower a tensor program to a buffer program.

    Under `"allocate"` every value gets a buffer of its own. Under `"reuse"` an operation writes
    over an operand that nothing reads afterwards, dead buffers are recycled, and a reshape is
    free. Neither ever writes to an input or to a result of an earlier call.
    """
    require_policy(policy)
    require_lowerable(program)
    return _Lowering(program, policy).run()


def require_policy(policy: object) -> None:
    if policy not in ("reuse", "allocate"):
        raise CannotBufferize("the policy is neither 'reuse' nor 'allocate'", repr(policy))


def fold(shape: Shape, items: tuple[T, ...]) -> tuple[T, ...]:
    """One item for each axis, less those of the axes of extent 1."""
    return tuple(item for extent, item in zip(shape, items, strict=True) if extent != 1)


def folded(shape: Shape) -> Shape:
    return fold(shape, shape)


class _Lowering:
    def __init__(self, program: Program, policy: Policy) -> None:
        self.program, self.policy, self.reuse = program, policy, policy == "reuse"
        self.definitions = reachable(program)
        self.liveness = Liveness(self.definitions, program.results, reshapes=self.reuse)
        self.instructions: list[Instruction] = []
        self.pool = Pool(self.instructions)
        self.homes = {it: self.pool.name(folded(it.shape), it.dtype) for it in program.parameters}
        self.step = 0

    def run(self) -> Lowered:
        for self.step, definition in enumerate(self.definitions):  # noqa: B020
            if self.liveness.owner(definition.value) == definition.value:
                self.instructions.append(self.lower(definition))
                self.retire(definition)
        parameters = tuple(map(self.home, self.program.parameters))
        results = tuple(map(self.home, self.program.results))
        return Lowered(self.program, self.policy, parameters, tuple(self.instructions), results)

    def lower(self, definition: Definition) -> Instruction:
        """The instruction that completes a value. Those that prepare for it are emitted here."""
        value = definition.value
        match definition.operation:
            case tensors.Splat(word):
                return buffers.Fill(self.fresh(value), word, value)
            case tensors.Literal(values):
                self.homes[value] = self.pool.name(folded(value.shape), value.dtype)
                return buffers.Init(self.view(value), values, value)
            case tensors.Get(tensor, index):
                at = self.positions(tensor, index)
                return buffers.Read(self.fresh(value), self.view(tensor), at, value)
            case tensors.Set():
                return self.lower_set(value, definition.operation)
            case tensors.Broadcast(tensor) if tensor.count == 1:
                return buffers.Fill(self.fresh(value), self.view(tensor), value)
            case tensors.Broadcast(tensor):
                source = View(self.home(tensor), fold(value.shape, tensor.shape))
                return buffers.Broadcast(self.fresh(value), source, value)
            case tensors.MapReduce():
                return self.lower_map_reduce(value, definition.operation)
            case tensors.Pad(tensor, before, _, word):
                self.fresh(value)
                return buffers.Pad(self.logical(value), self.logical(tensor), before, word, value)
            case tensors.Concat(parts, axis):
                self.fresh(value)
                extents = [part.shape[axis] for part in parts]
                starts = tuple(itertools.accumulate(extents[:-1], initial=0))
                views = tuple(map(self.logical, parts))
                return buffers.Concat(self.logical(value), views, axis, starts, value)

    def lower_set(self, value: Value, operation: tensors.Set) -> Instruction:
        at = self.positions(operation.tensor, operation.index)
        if not self.take_over(value, operation.tensor):
            self.instructions.append(buffers.Copy(self.fresh(value), self.view(operation.tensor)))
        return buffers.Write(self.view(value), at, self.view(operation.element), value)

    def lower_map_reduce(self, value: Value, operation: tensors.MapReduce) -> Instruction:
        inputs, nest = operation.inputs, operation.nest

        def can_overwrite(candidate: Value) -> bool:
            return all(
                reads_own_cell(nest, number, other.shape, value.shape)
                for number, other in enumerate(inputs)
                if self.home(other) == self.home(candidate)
            )

        if not any(self.reuse and can_overwrite(it) and self.take_over(value, it) for it in inputs):
            self.fresh(value)
        maps = tuple(fold(it.shape, index) for it, index in zip(inputs, nest.maps, strict=True))
        nest = replace(nest, maps=maps, out_map=fold(value.shape, nest.out_map))
        return buffers.MapReduce(self.view(value), tuple(map(self.view, inputs)), nest, value)

    def positions(self, tensor: Value, index: tuple[tensors.Position, ...]) -> tuple[Position, ...]:
        """A computed position is checked even if its axis is folded away."""
        at = tuple(self.view(it) if isinstance(it, Value) else it for it in index)
        for position, extent in zip(at, tensor.shape, strict=True):
            if isinstance(position, View):
                self.instructions.append(buffers.Check(position, extent))
        return fold(tensor.shape, at)

    def take_over(self, value: Value, operand: Value) -> bool:
        """Give a value the buffer of an operand, if that is ours and nothing reads it later."""
        dead = self.liveness.dies_at(operand, self.step)
        ours = self.pool.owns(self.home(operand))
        if self.reuse and dead and ours and operand.dtype == value.dtype:
            self.homes[value] = self.home(operand)
            return True
        return False

    def retire(self, definition: Definition) -> None:
        """Give back the buffers that this step was the last to need.

        The value comes last, so it decides for a buffer that it has taken over.
        """
        if not self.reuse:
            return
        value = definition.value
        involved = (*operands(definition.operation), value)
        dead = {self.home(it): self.liveness.dies_at(it, self.step) for it in involved}
        for buffer in itertools.compress(dead, dead.values()):
            self.pool.give_back(buffer)

    def fresh(self, value: Value) -> View:
        self.homes[value] = self.pool.take(folded(value.shape), value.dtype)
        return self.view(value)

    def home(self, value: Value) -> Buffer:
        return self.homes[self.liveness.owner(value)]

    def view(self, value: Value) -> View:
        return View(self.home(value), folded(value.shape))

    def logical(self, value: Value) -> View:
        return View(self.home(value), value.shape)
