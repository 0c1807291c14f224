"""Loops: what a nest must do for each cell, and which rearrangements of loops change nothing.

A loop moves each operand by a stride on every turn. Cells are independent, so loops over cells may
be reordered and cut. Loops over terms may only be merged, as that keeps their order.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from cellfold_spec.law import law
from cellfold_spec.shapes import Index, Shape, position


class Operand(NamedTuple):
    """The address at which an operand starts, and how far each loop moves it."""

    start: int
    strides: Shape

    def address(self, index: Index) -> int:
        return self.start + sum(at * stride for at, stride in zip(index, self.strides, strict=True))


class Touch(NamedTuple):
    """A read or a write, made on behalf of one index of an operand."""

    operand: int
    at: Index
    address: int


def _all(conditions: Iterable[Any]) -> Any:
    result: Any = True
    for condition in conditions:
        result = condition & result
    return result


def _inside(shape: Shape, index: Index) -> Any:
    return _all((at >= 0) & (at < extent) for at, extent in zip(index, shape, strict=True))


@law
def nest_computes_each_cell(
    extents: Shape,
    operands: Sequence[Operand],
    cell: Index,
    results: int,
    touches: Sequence[Touch],
    counts: Sequence[tuple[int, int]],
) -> Any:
    """A loop nest computes each cell once, from its own elements, and touches nothing else.

    A fold takes the terms one by one, in increasing order: wherever the nest relies on a number of
    terms having been taken, just that many have been. `counts` pairs the two numbers. For an index
    that is no cell, nothing at all is done.
    """
    if not _inside(extents[: len(cell)], cell):
        return results == 0 and not touches
    own = (
        _inside(extents, touch.at) & (touch.address == operands[touch.operand].address(touch.at))
        for touch in touches
    )
    return results == 1 and _all(own) & _all(taken == needed for taken, needed in counts)


class Visit(NamedTuple):
    """One turn of one of several nests: the cell that it stands for, and each operand's offset."""

    nest: int
    turn: Index
    cell: Index
    offsets: Shape


@law
def nests_share_out_the_cells(
    shape: Shape, strides: Sequence[Shape], nests: Sequence[Shape], one: Visit, other: Visit
) -> Any:
    """However loops over cells are reordered and cut, each cell has one turn, at its own offsets.

    There are as many turns as cells, each stands for a cell, and no two stand for the same.
    """
    counted = sum(map(math.prod, nests)) == math.prod(shape)
    placed = _all(
        offset == Operand(0, own).address(one.cell)
        for offset, own in zip(one.offsets, strides, strict=True)
    )
    apart = any(a != b for a, b in zip(one.cell, other.cell, strict=True))
    same = one.nest == other.nest and _all(
        a == b for a, b in zip(one.turn, other.turn, strict=True)
    )
    return counted & placed & _inside(shape, one.cell) & (apart or same)


@law
def regrouped_loops_keep_the_order(
    before: Shape, after: Shape, turns: tuple[Index, Index], offsets: tuple[Shape, Shape]
) -> Any:
    """Loops that are merged or split make as many turns, and turn n has the offsets that it had."""
    numbered = position(before, turns[0]) == position(after, turns[1])
    alike = _all(old == new for old, new in zip(*offsets, strict=True))
    return (math.prod(before) == math.prod(after)) & numbered & alike


def following(extents: Shape, index: Index) -> Index | None:
    """The next index in row-major order, or None after the last."""
    for axis in reversed(range(len(extents))):
        if index[axis] + 1 < extents[axis]:
            return (*index[:axis], index[axis] + 1, *[0] * (len(extents) - axis - 1))
    return None


@law
def rendered_code_is_its_nest(meant: Sequence[Index], done: Sequence[Index]) -> Any:
    """The LLVM IR of a nest does just what its statements mean, with counters of their real width.

    Each list has, in order, the counters at the head of a loop and the addresses of each move.
    """
    if list(map(len, meant)) != list(map(len, done)):
        return False
    return _all(
        a == b for pair in zip(meant, done, strict=True) for a, b in zip(*pair, strict=True)
    )
