"""The pass: from a tensor program to a buffer program with the same bits."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, TypeVar

from cellfold.base.errors import CannotBufferize
from cellfold.ir import buffer_program as buffers
from cellfold.ir import operations
from cellfold.ir.buffer_program import Buffer, BufferView, Compute, Instruction
from cellfold.ir.map_reduce import MapReduce, reads_own_cell
from cellfold.ir.operations import AtIndex, Broadcast, Get, Set, Splat
from cellfold.ir.tensor_program import Definition, Value
from cellfold.plan.shapes import Shape
from cellfold.program.fusion import Fused, fuse
from cellfold.program.liveness import Liveness, reachable
from cellfold.program.lowered import Lowered
from cellfold.program.pool import Pool
from cellfold.program.program import Program
from cellfold.program.type_check import require_well_typed

Policy = Literal["reuse", "allocate"]
T = TypeVar("T")
Indexed = TypeVar("Indexed", bound=AtIndex)


def bufferize(program: Program, *, policy: Policy = "reuse", fusion: bool = False) -> Lowered:
    """Lower a tensor program to a buffer program.

    Under `"allocate"` every value gets a buffer of its own. Under `"reuse"` an operation writes
    over an operand that nothing reads afterwards, dead buffers are recycled, and a reshape is
    free. Neither ever writes to an input or to a result of an earlier call. With `fusion`, loops
    are joined first, so that fewer values are stored.
    """
    require_policy(policy)
    if not isinstance(program, Program):
        raise CannotBufferize("not a tensor program; make one with cf.trace", repr(program))
    require_well_typed(program)
    return _Lowering(program, policy, bool(fusion)).run()


def require_policy(policy: object) -> None:
    if policy not in ("reuse", "allocate"):
        raise CannotBufferize("the policy is neither 'reuse' nor 'allocate'", repr(policy))


def fold(shape: Shape, items: tuple[T, ...]) -> tuple[T, ...]:
    """One item for each axis, less those of the axes of extent 1."""
    return tuple(item for extent, item in zip(shape, items, strict=True) if extent != 1)


def folded(shape: Shape) -> Shape:
    return fold(shape, shape)


class _Lowering:
    def __init__(self, program: Program, policy: Policy, fusion: bool) -> None:
        self.program, self.policy, self.reuse = program, policy, policy == "reuse"
        needed = reachable(program)
        self.definitions = fuse(needed, program.results) if fusion else needed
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
        value, inputs = definition.value, definition.inputs
        match definition.operation:
            case Splat() as splat:
                return Compute(
                    self.fresh(value), replace(splat, shape=folded(value.shape)), (), value
                )
            case operations.Literal(values):
                self.homes[value] = self.pool.name(folded(value.shape), value.dtype)
                return buffers.Init(self.view(value), values, value)
            case Get() as get:
                get, at = self.checked(get, inputs[0], inputs[1:])
                return Compute(self.fresh(value), get, (self.view(inputs[0]), *at), value)
            case Set() as set:
                return self.lower_set(value, set, *inputs)
            case Broadcast(shape):
                source = BufferView(self.home(inputs[0]), fold(shape, inputs[0].shape))
                return Compute(self.fresh(value), Broadcast(folded(shape)), (source,), value)
            case MapReduce() as operation:
                return self.lower_map_reduce(value, operation, inputs)
            case Fused() as fused:
                return self.lower_fused(value, fused, inputs)
        self.fresh(value)
        out, *operands = (BufferView(self.home(it), it.shape) for it in (value, *inputs))
        if isinstance(concat := definition.operation, operations.Concat):
            extents = [part.shape[concat.axis] for part in inputs]
            starts = tuple(itertools.accumulate(extents[:-1], initial=0))
            return buffers.Concat(out, tuple(operands), concat.axis, starts, value)
        return Compute(out, definition.operation, tuple(operands), value)

    def lower_set(
        self, value: Value, set: Set, tensor: Value, element: Value, *computed: Value
    ) -> Instruction:
        set, at = self.checked(set, tensor, computed)
        if not self.take_over(value, tensor):
            self.instructions.append(buffers.Copy(self.fresh(value), self.view(tensor)))
        return buffers.Write(self.view(value), set, (self.view(element), *at), value)

    def lower_map_reduce(
        self, value: Value, operation: MapReduce, inputs: Sequence[Value]
    ) -> Instruction:
        def can_overwrite(candidate: Value) -> bool:
            return all(
                reads_own_cell(operation, number, other.shape)
                for number, other in enumerate(inputs)
                if self.home(other) == self.home(candidate)
            )

        if not any(self.reuse and can_overwrite(it) and self.take_over(value, it) for it in inputs):
            self.fresh(value)
        maps = tuple(fold(it.shape, at) for it, at in zip(inputs, operation.maps, strict=True))
        out, out_map = self.view(value), fold(value.shape, operation.out_map)
        lowered = replace(operation, shape=out.shape, maps=maps, out_map=out_map)
        return Compute(out, lowered, tuple(map(self.view, inputs)), value)

    def lower_fused(self, value: Value, fused: Fused, inputs: Sequence[Value]) -> Instruction:
        *others, last = fused.members
        scratch = self.scratch_for(fused)

        def can_overwrite(candidate: Value) -> bool:
            """Each block writes its own row, after it has read it."""
            home, count = self.home(candidate), value.count
            reads = [
                (member, number)
                for member in fused.members
                for number, other in enumerate(member.inputs)
                if self.home(other) == home
            ]
            return candidate.count == count and all(
                member.reads_own_cell(number)
                if member is last
                else member.keeps_to(1 + number, fused.grid) and last.keeps_to(0, fused.grid)
                for member, number in reads
            )

        if not any(self.reuse and can_overwrite(it) and self.take_over(value, it) for it in inputs):
            self.fresh(value)
        body = tuple(
            Compute(self.row(it.value), it.operation(), tuple(map(self.row, it.inputs)), it.value)
            for it in fused.members
        )
        return buffers.Blocks(fused.grid, scratch, body) if others else body[0]

    def scratch_for(self, fused: Fused) -> tuple[Buffer, ...]:
        """A member writes over scratch that it is the last to read, cell by cell."""
        made: dict[Buffer, None] = {}
        for place, member in enumerate(fused.members[:-1], 1):
            later = {it for other in fused.members[place:] for it in other.inputs}
            dead = (
                self.home(it)
                for it in member.inputs
                if self.home(it) in made and it not in later and it.dtype == member.value.dtype
                if all(member.reads_own_cell(n) for n, x in enumerate(member.inputs) if x == it)
            )
            home = next(dead, None) or self.pool.name(
                folded(member.value.shape), member.value.dtype
            )
            self.homes[member.value], made[home] = home, None
        return tuple(made)

    def checked(
        self, operation: Indexed, tensor: Value, computed: Sequence[Value]
    ) -> tuple[Indexed, list[BufferView]]:
        """A computed position is checked even if its axis is folded away."""
        extents = [n for at, n in zip(operation.index, tensor.shape, strict=True) if at is None]
        checks = list(map(buffers.Check, map(self.view, computed), extents))
        self.instructions += checks
        kept = [check.scalar for check in checks if check.extent != 1]
        return replace(operation, index=fold(tensor.shape, operation.index)), kept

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
        involved = (*definition.inputs, value)
        dead = {self.home(it): self.liveness.dies_at(it, self.step) for it in involved}
        for buffer in itertools.compress(dead, dead.values()):
            self.pool.give_back(buffer)

    def fresh(self, value: Value) -> BufferView:
        self.homes[value] = self.pool.take(folded(value.shape), value.dtype)
        return self.view(value)

    def home(self, value: Value) -> Buffer:
        return self.homes[self.liveness.owner(value)]

    def view(self, value: Value) -> BufferView:
        return BufferView(self.home(value), folded(value.shape))

    def row(self, value: Value) -> BufferView:
        return BufferView(self.home(value), (value.count,))
