"""Buffer programs: an ordered list of instructions that change memory.

An instruction that completes a value of the source program names it in `holds`. That is a hint for
readers and for the validator, which checks it. Running the program never looks at it.
"""

from dataclasses import dataclass

import numpy as np

from cellfold.base.bits import sealed
from cellfold.base.caching import cached
from cellfold.ir.operations import Operation, Set, Type
from cellfold.ir.tensor_program import TensorProgram, Value
from cellfold.plan.shapes import Shape, count_of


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
class BufferView:
    """All of a buffer's cells, seen as a row-major tensor of some shape."""

    buffer: Buffer
    shape: Shape

    @property
    def type(self) -> Type:
        return Type(self.shape, self.buffer.dtype)


@dataclass(frozen=True)
class Alloc:
    buffer: Buffer


@dataclass(frozen=True)
class Free:
    buffer: Buffer


@dataclass(frozen=True, eq=False)
class Init:
    """A buffer that is initialised once, from a literal, and is read by every call."""

    out: BufferView
    values: np.ndarray
    holds: Value

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", sealed(self.values))


@dataclass(frozen=True)
class Check:
    """Refuse the call unless `0 <= scalar < extent`."""

    scalar: BufferView
    extent: int


@dataclass(frozen=True)
class Copy:
    out: BufferView
    source: BufferView


@dataclass(frozen=True)
class Write:
    """`operation` in place: `out` is its first operand, and `inputs` are the rest."""

    out: BufferView
    operation: Set
    inputs: tuple[BufferView, ...]
    holds: Value


@dataclass(frozen=True)
class Compute:
    """Store every cell of a core operation."""

    out: BufferView
    operation: Operation
    inputs: tuple[BufferView, ...]
    holds: Value


@dataclass(frozen=True)
class Concat:
    """Lay each part down from its own start along an axis."""

    out: BufferView
    parts: tuple[BufferView, ...]
    axis: int
    starts: tuple[int, ...]
    holds: Value


@dataclass(frozen=True)
class Blocks:
    """Run the body once for each index of the `grid`, which is the first loops of each line.

    The indices are independent, so they may be taken in blocks and by several threads. Every line
    but the last writes `scratch`, of which only the rows of the block at hand exist.
    """

    grid: Shape
    scratch: tuple[Buffer, ...]
    body: tuple[Compute, ...]

    @property
    def out(self) -> BufferView:
        return self.body[-1].out


Store = Copy | Write | Compute | Concat | Blocks
"""The instructions that write to their `out`."""

Instruction = Alloc | Free | Init | Check | Store


@dataclass(frozen=True)
class BufferProgram:
    source: TensorProgram
    policy: str
    parameters: tuple[Buffer, ...]
    instructions: tuple[Instruction, ...]
    results: tuple[Buffer, ...]

    @cached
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

    @cached
    def literal_bytes(self) -> int:
        """The size of the constants that are stored with the program."""
        return sum(it.values.nbytes for it in self.instructions if isinstance(it, Init))
