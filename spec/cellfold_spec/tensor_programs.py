"""What a tensor program means.

A tensor program is a list of definitions. Each names a new tensor and says what every cell of it
is, by one core operation or as a literal. Nothing is ever changed.

An element is its bit pattern, read as an unsigned integer. Only a combiner looks inside one, so
this page holds for every dtype. The definitions reach cells and make choices through a `Machine`:
the one here computes, and the validator passes one that builds formulas.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from cellfold_spec.cells import changed, indices
from cellfold_spec.shapes import Shape, position

Word = int
Index = Sequence[int]
IndexMap = Callable[[Index], Index]

NOTHING: Word = -1
"""What a cell holds before it is written. It is no element's bit pattern."""


class Fault(Exception):
    """The program has no meaning: it is wrong, whatever it was meant to compute."""


class IndexOutOfRange(Exception):
    """An index that the program computed is past its axis. The program refuses these inputs."""


class Operand(NamedTuple):
    """A named row of cells, seen as a row-major tensor."""

    name: str
    shape: Shape


def inside(shape: Shape, index: Index) -> list[bool]:
    """The conditions for an index to name a cell."""
    return [holds for i, n in zip(index, shape, strict=True) for holds in (i >= 0, i < n)]


def offset(shape: Shape, index: Index) -> int:
    return position(shape, tuple(index))


class Machine(Protocol):
    def read(self, operand: Operand, index: Index) -> Word:
        """One cell. It is a fault if there is no such cell, or it holds nothing."""

    def choose(self, conditions: Iterable[bool], then: Callable[[], int], otherwise: int) -> int:
        """`then()` if all the conditions hold. It reads nothing when they do not."""


Position = int | Operand
"""Where to go along one axis: a constant, or the value of a scalar."""


def locate(machine: Machine, positions: Sequence[Position]) -> Index:
    return [machine.read(at, ()) if isinstance(at, Operand) else at for at in positions]


@dataclass(frozen=True)
class Literal:
    """Cells that are written in the program."""

    shape: Shape
    word_at: Callable[[int], Word]

    def cell(self, machine: Machine, index: Index) -> Word:
        return self.word_at(offset(self.shape, index))


@dataclass(frozen=True)
class Get:
    """One cell of a tensor, as a tensor of rank 0."""

    tensor: Operand
    positions: tuple[Position, ...]

    def cell(self, machine: Machine, index: Index) -> Word:
        return machine.read(self.tensor, locate(machine, self.positions))


@dataclass(frozen=True)
class Set:
    """A tensor that differs from another in one cell."""

    tensor: Operand
    positions: tuple[Position, ...]
    element: Operand

    def cell(self, machine: Machine, index: Index) -> Word:
        here = [i == j for i, j in zip(index, locate(machine, self.positions), strict=True)]
        old = machine.read(self.tensor, index)
        return machine.choose(here, lambda: machine.read(self.element, ()), old)


@dataclass(frozen=True)
class Broadcast:
    """A tensor of the same rank, in which each axis of extent 1 is repeated."""

    tensor: Operand

    def cell(self, machine: Machine, index: Index) -> Word:
        extents = zip(index, self.tensor.shape, strict=True)
        return machine.read(self.tensor, [0 if extent == 1 else i for i, extent in extents])


@dataclass(frozen=True)
class Pad:
    """A tensor moved by `before`. Around it is `word`, or if that is None, its nearest cell."""

    tensor: Operand
    before: Shape
    word: Word | None

    def cell(self, machine: Machine, index: Index) -> Word:
        shape = self.tensor.shape
        moved = [i - gap for i, gap in zip(index, self.before, strict=True)]
        if self.word is None:
            nearest = [_clamp(machine, i, n - 1) for i, n in zip(moved, shape, strict=True)]
            return machine.read(self.tensor, nearest)
        return machine.choose(
            inside(shape, moved), lambda: machine.read(self.tensor, moved), self.word
        )


def _clamp(machine: Machine, i: int, last: int) -> int:
    return machine.choose([i < 0], lambda: 0, machine.choose([i > last], lambda: last, i))


@dataclass(frozen=True)
class Place:
    """Parts laid down in order, each from its own start along one axis."""

    parts: tuple[Operand, ...]
    axis: int
    starts: tuple[int, ...]

    def corners(self) -> Iterator[tuple[Operand, Shape]]:
        for part, start in zip(self.parts, self.starts, strict=True):
            yield part, tuple(start if axis == self.axis else 0 for axis in range(len(part.shape)))

    def fits(self, shape: Shape) -> bool:
        return all(
            0 <= first <= limit - extent
            for part, corner in self.corners()
            for first, extent, limit in zip(corner, part.shape, shape, strict=True)
        )

    def cell(self, machine: Machine, index: Index) -> Word:
        word = NOTHING
        for part, corner in self.corners():
            word = Pad(part, corner, word).cell(machine, index)
        return word


def concat(parts: Sequence[Operand], axis: int) -> Place:
    """Each part starts where the one before it ends."""
    starts = itertools.accumulate((part.shape[axis] for part in parts[:-1]), initial=0)
    return Place(tuple(parts), axis, tuple(starts))


@dataclass(frozen=True)
class MapReduce:
    """A fold for each output cell.

    A point is one counter for each output loop, then one for each reduction loop. The cell that
    `out_map` names has one or more totals, which start from `initial`. At each point, in increasing
    order, each combiner takes the totals and one element of each input, and gives its next total.
    The cell is `finish` of the last ones: that is where a fold in a wider dtype is rounded, once.
    """

    inputs: tuple[Operand, ...]
    maps: tuple[IndexMap, ...]
    out_map: IndexMap
    loops: Shape
    reduction: Shape
    combiners: tuple[Callable[..., Word], ...]
    initial: tuple[Word, ...]
    finish: Callable[..., Word]

    def step(self, machine: Machine, totals: Sequence[Word], point: Index) -> Sequence[Word]:
        reads = zip(self.inputs, self.maps, strict=True)
        elements = [machine.read(it, at(point)) for it, at in reads]
        return [combiner(*totals, *elements) for combiner in self.combiners]

    def fold(self, machine: Machine, outer: Index) -> Word:
        totals: Sequence[Word] = self.initial
        for inner in indices(self.reduction):
            totals = self.step(machine, totals, (*outer, *inner))
        return self.finish(*totals)


@dataclass(frozen=True)
class Scan:
    """Along one axis, each cell is the fold of the elements up to its own, as in `MapReduce`."""

    tensor: Operand
    axis: int
    combiners: tuple[Callable[..., Word], ...]
    initial: tuple[Word, ...]
    finish: Callable[..., Word]

    def cell(self, machine: Machine, index: Index) -> Word:
        totals: Sequence[Word] = self.initial
        for term in range(index[self.axis] + 1):
            element = machine.read(self.tensor, changed(tuple(index), self.axis, term))
            totals = [combiner(*totals, element) for combiner in self.combiners]
        return self.finish(*totals)


@dataclass(frozen=True)
class Take:
    """Along one axis, each cell is the element at its position. The positions are broadcast."""

    tensor: Operand
    positions: Operand
    axis: int

    def cell(self, machine: Machine, index: Index) -> Word:
        at = Broadcast(self.positions).cell(machine, index)
        return machine.read(self.tensor, changed(tuple(index), self.axis, at))


@dataclass(frozen=True)
class Scatter:
    """Each cell starts as the tensor's, and folds in, in order, the terms that name it."""

    tensor: Operand
    positions: Operand
    terms: Operand
    axis: int
    combiner: Callable[..., Word]

    def cell(self, machine: Machine, index: Index) -> Word:
        total = machine.read(self.tensor, index)
        for term in range(self.terms.shape[self.axis]):
            at = changed(tuple(index), self.axis, term)
            if Broadcast(self.positions).cell(machine, at) == index[self.axis]:
                total = self.combiner(total, machine.read(self.terms, at))
        return total


AlongAxis = Scan | Take | Scatter
Operation = Literal | Get | Set | Broadcast | Pad | Place | MapReduce | AlongAxis


def cells(machine: Machine, shape: Shape, operation: Operation) -> Iterator[tuple[Index, Word]]:
    """Each index of an operation's result, once, with its cell."""
    if isinstance(operation, Place) and not operation.fits(shape):
        raise Fault("a part lies outside the result")
    if isinstance(operation, Take | Scatter):
        given = (machine.read(operation.positions, at) for at in indices(operation.positions.shape))
        if any(at >= operation.tensor.shape[operation.axis] for at in given):
            raise IndexOutOfRange(operation.positions.name)
    if not isinstance(operation, MapReduce):
        return ((index, operation.cell(machine, index)) for index in indices(shape))
    reached = [tuple(operation.out_map(outer)) for outer in indices(operation.loops)]
    if sorted(reached) != list(indices(shape)):
        raise Fault("the output map misses a cell or reaches one twice")
    folds = (operation.fold(machine, outer) for outer in indices(operation.loops))
    return zip(reached, folds, strict=True)


def demands(operation: Operation) -> list[tuple[Operand, int]]:
    """The scalars that an operation uses as positions, each with the extent it must stay below."""
    if not isinstance(operation, Get | Set):
        return []
    axes = zip(operation.positions, operation.tensor.shape, strict=True)
    return [(at, extent) for at, extent in axes if isinstance(at, Operand)]


class Store:
    """The machine that computes: rows of cells, by name."""

    def __init__(self, rows: Mapping[str, Sequence[Word]]) -> None:
        self.rows = {name: list(row) for name, row in rows.items()}

    def place(self, operand: Operand, index: Index) -> tuple[list[Word], int]:
        row = self.rows.get(operand.name)
        if row is None or len(row) != math.prod(operand.shape):
            raise Fault(f"there is no {operand.name} of shape {list(operand.shape)}")
        if len(index) != len(operand.shape) or not all(inside(operand.shape, index)):
            raise Fault(f"{operand.name}{list(index)} is out of bounds")
        return row, offset(operand.shape, index)

    def read(self, operand: Operand, index: Index) -> Word:
        row, at = self.place(operand, index)
        if row[at] == NOTHING:
            raise Fault(f"{operand.name}{list(index)} is read before it is written")
        return row[at]

    def write(self, operand: Operand, index: Index, word: Word) -> None:
        row, at = self.place(operand, index)
        row[at] = word

    def choose(self, conditions: Iterable[bool], then: Callable[[], int], otherwise: int) -> int:
        return then() if all(conditions) else otherwise

    def check(self, scalar: Operand, extent: int) -> None:
        if self.read(scalar, ()) >= extent:
            raise IndexOutOfRange(scalar.name)

    def words(self, operand: Operand) -> list[Word]:
        return [self.read(operand, index) for index in indices(operand.shape)]


class TensorProgram(NamedTuple):
    parameters: tuple[Operand, ...]
    definitions: tuple[tuple[Operand, Operation], ...]
    results: tuple[Operand, ...]

    def run(self, inputs: Sequence[Sequence[Word]]) -> list[list[Word]]:
        """The row-major words of each result, from those of each input."""
        store = Store({it.name: row for it, row in zip(self.parameters, inputs, strict=True)})
        for result, operation in self.definitions:
            for scalar, extent in demands(operation):
                store.check(scalar, extent)
            computed = list(cells(store, result.shape, operation))
            store.rows[result.name] = [NOTHING] * math.prod(result.shape)
            for index, word in computed:
                store.write(result, index, word)
        return [store.words(result) for result in self.results]
