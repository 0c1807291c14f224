"""A buffer program that can be printed and called. Its instructions are planned once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from cellfold.base.caching import cached
from cellfold.base.errors import CannotBufferize
from cellfold.engine import memory
from cellfold.ir import buffer_program as buffers
from cellfold.ir.buffer_program import BufferProgram
from cellfold.plan.shapes import require_fit
from cellfold.program.actions import Action, Memory, actions_of
from cellfold.program.boundary import Arguments, deliver, require_match
from cellfold.program.program import Program
from cellfold.program.text import show_lowered
from cellfold.tensor.tensor import Tensor, borrow, fill_of, workers_of
from cellfold.tensor.traced import CompiledFunction, Traced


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

    def run(self, inputs: Sequence[Any], workers: int = 0) -> list[Tensor]:
        """The results, for one input of the right type for each parameter."""
        name, workers, fill = self.source.name, workers or workers_of(*inputs), fill_of(*inputs)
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
        return actions_of(self.instructions)
