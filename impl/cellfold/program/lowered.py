"""A buffer program that can be printed and called. Its instructions are planned once."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellfold.base.caching import cached
from cellfold.base.errors import CannotBufferize, InvalidArgument
from cellfold.engine import memory
from cellfold.execute.job import allocate
from cellfold.execute.steps import locate, step_for
from cellfold.execute.windows import Layout
from cellfold.ir import buffer_program as buffers
from cellfold.ir.buffer_program import BufferProgram, BufferView, Instruction
from cellfold.ir.operations import Broadcast, Concat, Operation, Type
from cellfold.plan.shapes import count_of, require_fit
from cellfold.program.boundary import Arguments, deliver, require_match
from cellfold.program.program import Program
from cellfold.program.text import show_lowered
from cellfold.tensor.tensor import Tensor, borrow, fill_of, workers_of
from cellfold.tensor.traced import CompiledFunction, Traced

Memory = dict[int, np.ndarray]
"""The dense array of each buffer, by number. Each call has its own, so threads share none."""

Action = Callable[[Memory, int], object]
"""An instruction that is ready to run, on some memory and with a worker count."""


@dataclass(frozen=True, repr=False)
class Lowered(BufferProgram, CompiledFunction):
    """A buffer program. Print it, or call it as you would the function that it came from."""

    source: Program

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        given = Arguments.of(arguments, keywords)
        if any(isinstance(leaf, Traced) for leaf in given.leaves):
            return self.source(*arguments, **keywords)
        require_match(self.source, self.source.takes, given)
        return self.deliver(given.leaves)

    def __str__(self) -> str:
        return show_lowered(self)

    def __repr__(self) -> str:
        return f"<Lowered {self.source.name}: {len(self.instructions)} instructions, {self.policy}>"

    def deliver(self, leaves: list[Any]) -> Any:
        return deliver(self.source, self.source.gives, leaves, self.run)

    def run(self, inputs: Sequence[Any]) -> list[Tensor]:
        """The results, for one input of the right type for each parameter."""
        name, workers, fill = self.source.name, workers_of(*inputs), fill_of(*inputs)
        arrays: Memory = {}
        borrowed = set()
        for buffer, given in zip(self.parameters, inputs, strict=True):
            arrays[buffer.number] = borrow(name, given).ravel().reshape(buffer.shape)
            if not isinstance(given, Tensor):
                borrowed.add(buffer.number)
        for action in self.actions:
            action(arrays, workers)
        results = []
        for buffer, value in zip(self.results, self.source.results, strict=True):
            array = arrays[buffer.number].reshape(value.shape)
            array = array.copy() if buffer.number in borrowed else array
            results.append(Tensor(array, workers, fill=fill))
        return results

    @cached
    def actions(self) -> list[Action]:
        """Even a buffer program that was edited by hand must keep to its own memory."""
        own = set()
        for it in self.instructions:
            if isinstance(it, buffers.Alloc):
                require_fit(self.source.name, it.buffer.shape, memory.capacity(it.buffer.dtype))
                own.add(it.buffer)
            elif isinstance(it, buffers.Store) and it.out.buffer not in own:
                raise CannotBufferize(
                    "a write to an input or a literal", f"b{it.out.buffer.number}"
                )
        return list(map(_action, self.instructions))


def _action(instruction: Instruction) -> Action:
    match instruction:
        case buffers.Alloc(buffer):
            number, room = buffer.number, Type(buffer.shape, buffer.dtype)
            return lambda arrays, _: arrays.__setitem__(number, allocate(room))
        case buffers.Free(buffer):
            return lambda arrays, _: arrays.pop(buffer.number)
        case buffers.Init(out, values):
            literal = values.reshape(out.buffer.shape)
            return lambda arrays, _: arrays.__setitem__(out.buffer.number, literal)
        case buffers.Check(scalar, extent):
            read = _opener(scalar)
            return lambda arrays, _: _check(int(read(arrays)), extent)
        case buffers.Copy(out, source):
            return _compute(out, Broadcast(out.shape), (source,))
        case buffers.Compute(out, operation, inputs):
            return _compute(out, operation, inputs)
        case buffers.Concat(out, parts, axis, starts):
            ends = itertools.accumulate((part.shape[axis] for part in parts[:-1]), initial=0)
            if starts != tuple(ends):
                raise CannotBufferize("parts do not lie end to end", f"b{out.buffer.number}")
            return _compute(out, Concat(axis), parts)
        case buffers.Write(out, operation, inputs):
            target, new, *computed = map(_opener, (out, *inputs))

            fixed = None if computed else locate(operation, out.shape, ())

            def write(arrays: Memory, _: int) -> None:
                at = fixed or locate(operation, out.shape, [it(arrays) for it in computed])
                target(arrays)[at] = new(arrays)

            return write
    raise TypeError(f"{instruction!r} is not a buffer instruction")


def _compute(out: BufferView, operation: Operation, inputs: Sequence[BufferView]) -> Action:
    if operation.result(*(it.type for it in inputs)) != out.type:
        raise CannotBufferize("a result is not of its buffer's type", f"b{out.buffer.number}")
    step = step_for(operation, tuple(Layout.dense(*it.type) for it in inputs))
    target, *sources = map(_opener, (out, *inputs))
    if not sources:
        return lambda arrays, workers: step((), workers, target(arrays))
    return lambda arrays, workers: step([it(arrays) for it in sources], workers, target(arrays))


def _opener(operand: BufferView) -> Callable[[Memory], np.ndarray]:
    number, (shape, dtype) = operand.buffer.number, operand.type
    if count_of(shape) != operand.buffer.count:
        raise CannotBufferize("a view is not of its buffer", f"b{number}")

    def opened(arrays: Memory) -> np.ndarray:
        array = arrays[number]
        if array.dtype != dtype:
            raise CannotBufferize("a view is not of its buffer", f"b{number}")
        return array if array.shape == shape else array.reshape(shape)

    return opened


def _check(position: int, extent: int) -> None:
    if not 0 <= position < extent:
        raise InvalidArgument("get or set", (extent,), f"index {position} is out of range")
