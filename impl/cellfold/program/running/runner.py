"""Run a buffer program, or a tensor program one operation at a time."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cellfold.engine import memory
from cellfold.errors import CannotBufferize
from cellfold.ops import layout
from cellfold.plan.shapes import count_of, require_fit
from cellfold.program import core
from cellfold.program.forms import buffers, tensors
from cellfold.program.forms.buffers import Lowered
from cellfold.program.forms.tensors import Program, Value
from cellfold.program.lowering.gate import require_lowerable
from cellfold.program.lowering.liveness import reachable
from cellfold.program.running.dispatch import row_of
from cellfold.program.running.steps import Memory, plan_step
from cellfold.program.tracing.boundary import Arguments, deliver, require_match
from cellfold.program.tracing.traced import Traced
from cellfold.tensor import Tensor, borrow, fill_of, workers_of
from cellfold.words import element


class Runner:
    """A buffer program's steps. Each call has buffers of its own, so threads may share one."""

    def __init__(self, lowered: Lowered) -> None:
        self.source = lowered.source
        self._parameters = [buffer.number for buffer in lowered.parameters]
        self._results = [buffer.number for buffer in lowered.results]
        _require_legal(lowered)
        self._steps = [plan_step(instruction) for instruction in lowered.instructions]

    def call(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        given = Arguments.of(args, kwargs)
        if any(isinstance(leaf, Traced) for leaf in given.leaves):
            return run_program(self.source, args, kwargs)
        require_match(self.source, given)
        return self.deliver(given.leaves)

    def deliver(self, leaves: list[Any]) -> Any:
        return deliver(self.source, leaves, self.run)

    def run(self, inputs: Sequence[Any]) -> list[Tensor]:
        """The results, for one input of the right type for each parameter."""
        name, workers, fill = self.source.name, workers_of(*inputs), fill_of(*inputs)
        given = dict(zip(self._parameters, inputs, strict=True))
        rows: Memory = {number: row_of(borrow(name, it)) for number, it in given.items()}
        for step in self._steps:
            step(rows, workers)
        results = []
        for number, value in zip(self._results, self.source.results, strict=True):
            borrowed = number in given and not isinstance(given[number], Tensor)
            row = rows[number].copy() if borrowed else rows[number]
            results.append(Tensor(np.ndarray(value.shape, value.dtype, row), workers, fill=fill))
        return results


def _require_legal(lowered: Lowered) -> None:
    """Even a buffer program that was edited by hand must keep to its own memory."""
    own = set()
    for instruction in lowered.instructions:
        if isinstance(instruction, buffers.MapReduce):
            views, (step, finish) = (instruction.out, *instruction.inputs), instruction.nest.fold
            for view, dtype in zip(views, (finish.dtype, *step.inputs[1:]), strict=True):
                if (count_of(view.shape), dtype) != (view.buffer.count, view.buffer.dtype.name):
                    raise CannotBufferize("a view is not of its buffer", f"b{view.buffer.number}")
        if isinstance(instruction, buffers.Alloc):
            buffer = instruction.buffer
            require_fit(lowered.source.name, buffer.shape, memory.capacity(buffer.dtype))
            own.add(buffer)
        elif isinstance(instruction, buffers.Store) and instruction.out.buffer not in own:
            raise CannotBufferize(
                "a write to an input or a literal", f"b{instruction.out.buffer.number}"
            )


def run_program(program: Program, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    given = Arguments.of(args, kwargs)
    require_lowerable(program)
    require_match(program, given)
    return deliver(program, given.leaves, functools.partial(evaluate, program))


def evaluate(program: Program, inputs: Sequence[Any]) -> list[Any]:
    """Each definition by its public operation, so with traced inputs this inlines the program."""
    values: dict[Value, Any] = dict(zip(program.parameters, inputs, strict=True))
    for definition in reachable(program):
        values[definition.value] = _evaluate(definition.value, definition.operation, values)
    results = (values[result] for result in program.results)
    return [it.expect() if isinstance(it, Tensor | Traced) else layout.copy(it) for it in results]


def _evaluate(value: Value, operation: tensors.Operation, values: Mapping[Value, Any]) -> Any:
    def at(index: Sequence[tensors.Position]) -> list[Any]:
        return [values[it] if isinstance(it, Value) else it for it in index]

    match operation:
        case tensors.Splat(word):
            return np.broadcast_to(element(word, value.dtype), value.shape)
        case tensors.Literal(array):
            return array
        case tensors.Get(tensor, index):
            return core.get(values[tensor], at(index))
        case tensors.Set(tensor, index, new):
            return core.set(values[tensor], at(index), values[new])
        case tensors.Broadcast(tensor):
            return layout.broadcast_to(values[tensor], value.shape)
        case tensors.MapReduce(inputs, nest):
            return core.run_nest([values[it] for it in inputs], nest, value.shape)
        case tensors.Pad(tensor, before, after, None):
            return layout.pad(values[tensor], before, after, mode="edge")
        case tensors.Pad(tensor, before, after, border):
            return layout.pad(
                values[tensor], before, after, value=element(border or 0, value.dtype)
            )
        case tensors.Concat(parts, axis):
            return layout.concat([values[it] for it in parts], axis)
