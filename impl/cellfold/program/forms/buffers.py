"""Buffer programs: an ordered list of instructions that change memory.

An instruction that completes a value of the source program names it in `holds`. That is a hint for
readers and for the validator, which checks it. Running the program never looks at it.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from cellfold.plan.shapes import Shape, count_of
from cellfold.program.forms.nest import Nest
from cellfold.program.forms.tensors import Program, Value

if TYPE_CHECKING:
    from cellfold.program.running.runner import Runner


@dataclass(frozen=True)
class Buffer:
    """A dense row of cells. Its shape has no axis of extent 1; with no axes it is a scalar."""

    number: int
    shape: Shape
    dtype: np.dtype

    @property
    def count(self) -> int:
        return count_of(self.shape)

    @property
    def nbytes(self) -> int:
        return self.count * self.dtype.itemsize


@dataclass(frozen=True)
class View:
    """All of a buffer's cells, seen as a row-major tensor of some shape."""

    buffer: Buffer
    shape: Shape


Position = int | View


@dataclass(frozen=True)
class Alloc:
    buffer: Buffer


@dataclass(frozen=True)
class Free:
    buffer: Buffer


@dataclass(frozen=True, eq=False)
class Init:
    """A buffer that is initialised once, from a literal, and is read by every call."""

    out: View
    values: np.ndarray
    holds: Value


@dataclass(frozen=True)
class Check:
    """Refuse the call unless `0 <= scalar < extent`."""

    scalar: View
    extent: int


@dataclass(frozen=True)
class Fill:
    """Give every cell a constant word, or a scalar's."""

    out: View
    element: int | View
    holds: Value


@dataclass(frozen=True)
class Copy:
    out: View
    source: View


@dataclass(frozen=True)
class Read:
    out: View
    source: View
    index: tuple[Position, ...]
    holds: Value


@dataclass(frozen=True)
class Write:
    out: View
    index: tuple[Position, ...]
    element: View
    holds: Value


@dataclass(frozen=True)
class Broadcast:
    out: View
    source: View
    holds: Value


@dataclass(frozen=True)
class MapReduce:
    out: View
    inputs: tuple[View, ...]
    nest: Nest
    holds: Value


@dataclass(frozen=True)
class Pad:
    out: View
    source: View
    before: Shape
    word: int | None
    holds: Value


@dataclass(frozen=True)
class Concat:
    out: View
    parts: tuple[View, ...]
    axis: int
    starts: tuple[int, ...]
    holds: Value


Store = Fill | Copy | Read | Write | Broadcast | MapReduce | Pad | Concat
"""The instructions that write to their `out`."""

Instruction = Alloc | Free | Init | Check | Store


@dataclass(frozen=True, repr=False)
class Lowered:
    """A buffer program. Print it, or call it as you would the function that it came from."""

    source: Program
    policy: str
    parameters: tuple[Buffer, ...]
    instructions: tuple[Instruction, ...]
    results: tuple[Buffer, ...]

    @cached_property
    def peak_bytes(self) -> int:
        """The most memory that a call holds in buffers: results count, inputs and literals not."""
        held = peak = 0
        for instruction in self.instructions:
            if isinstance(instruction, Alloc):
                held += instruction.buffer.nbytes
                peak = max(peak, held)
            elif isinstance(instruction, Free):
                held -= instruction.buffer.nbytes
        return peak

    @cached_property
    def literal_bytes(self) -> int:
        """The size of the constants that are stored with the program."""
        return sum(it.values.nbytes for it in self.instructions if isinstance(it, Init))

    @cached_property
    def runner(self) -> "Runner":
        from cellfold.program.running.runner import Runner

        return Runner(self)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.runner.call(arguments, keywords)

    def __str__(self) -> str:
        from cellfold.program.forms.text import show_lowered

        return show_lowered(self)

    def __repr__(self) -> str:
        return f"<Lowered {self.source.name}: {len(self.instructions)} instructions, {self.policy}>"
