"""What a buffer program means.

A buffer program is a list of instructions, run in order, that change rows of cells. `Compute`
stores the cells of an operation one at a time, so an instruction that reads its own output sees
the cells that it has already stored. The caller's inputs and the literals may only be read.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cellfold_spec.cells import indices
from cellfold_spec.shapes import Index, Shape
from cellfold_spec.tensor_programs import (
    NOTHING,
    Fault,
    Literal,
    MapReduce,
    Operand,
    Operation,
    Position,
    Store,
    Word,
    cells,
    locate,
)


@dataclass(frozen=True)
class Alloc:
    """A new buffer, whose cells hold nothing."""

    name: str
    count: int


@dataclass(frozen=True)
class Free:
    """The buffer is no more."""

    out: Operand


@dataclass(frozen=True)
class Init:
    """A new buffer that holds a literal."""

    out: Operand
    literal: Literal


@dataclass(frozen=True)
class Check:
    """Refuse the inputs unless a scalar is a position on an axis of this extent."""

    scalar: Operand
    extent: int


@dataclass(frozen=True)
class Write:
    """Change one cell."""

    out: Operand
    positions: tuple[Position, ...]
    element: Operand


@dataclass(frozen=True)
class Copy:
    """Give every cell the word at the same index of another buffer."""

    out: Operand
    source: Operand


@dataclass(frozen=True)
class Compute:
    """Store an operation's cells: that is every core operation but `set`."""

    out: Operand
    operation: Operation


@dataclass(frozen=True)
class Blocks:
    """For each index of the grid, each map_reduce stores the cells whose loops start with it.

    The scratch buffers are new for each index, so nothing passes through them to the next.
    """

    grid: Shape
    scratch: tuple[Alloc, ...]
    body: tuple[Compute, ...]

    @property
    def out(self) -> Operand:
        return self.body[-1].out


Instruction = Alloc | Free | Init | Check | Write | Copy | Compute | Blocks


class BufferProgram(NamedTuple):
    parameters: tuple[Operand, ...]
    instructions: tuple[Instruction, ...]
    results: tuple[Operand, ...]

    def run(self, inputs: Sequence[Sequence[Word]]) -> list[list[Word]]:
        """The row-major words of each result, from those of each input."""
        store = Store({it.name: row for it, row in zip(self.parameters, inputs, strict=True)})
        read_only = set(store.rows)
        for instruction in self.instructions:
            changes = isinstance(instruction, Free | Write | Copy | Compute | Blocks)
            if changes and instruction.out.name in read_only:  # type: ignore[union-attr]
                raise Fault("an input or a literal is overwritten")
            _execute(store, instruction)
            if isinstance(instruction, Init):
                read_only.add(instruction.out.name)
        return [store.words(result) for result in self.results]


def _execute(store: Store, instruction: Instruction) -> None:
    match instruction:
        case Alloc(name, count):
            _create(store, name, [NOTHING] * count)
        case Init(out, literal):
            _create(store, out.name, [word for _, word in cells(store, out.shape, literal)])
        case Free(out):
            if store.rows.pop(out.name, None) is None:
                raise Fault(f"there is no {out.name} to free")
        case Check(scalar, extent):
            store.check(scalar, extent)
        case Write(out, positions, element):
            store.write(out, locate(store, positions), store.read(element, ()))
        case Copy(out, source):
            for index in indices(out.shape):
                store.write(out, index, store.read(source, index))
        case Compute(out, operation):
            for at, word in cells(store, out.shape, operation):
                store.write(out, at, word)
        case Blocks(grid, scratch, body):
            for index in indices(grid):
                for made in scratch:
                    _execute(store, made)
                for line in body:
                    _compute_part(store, line, grid, index)
                for made in scratch:
                    del store.rows[made.name]


def _compute_part(store: Store, line: Compute, grid: Shape, index: Index) -> None:
    fold = line.operation
    if not isinstance(fold, MapReduce) or fold.loops[: len(grid)] != grid:
        raise Fault("a line of a block does not start with the grid's loops")
    for rest in indices(fold.loops[len(grid) :]):
        point = (*index, *rest)
        store.write(line.out, tuple(fold.out_map(point)), fold.fold(store, point))


def _create(store: Store, name: str, row: list[Word]) -> None:
    if name in store.rows:
        raise Fault(f"{name} exists already")
    store.rows[name] = row
