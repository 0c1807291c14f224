"""Cut a grid of independent cells into blocks. Any block gives the same bits; these are fast."""

import itertools
from collections.abc import Sequence
from typing import Literal, NamedTuple

from cellfold.plan.shapes import Shape, count_of

CACHE_LINE = 64

Role = Literal["batch", "lane", "column", "row"]
"""What cutting an axis costs. Nothing for a batch, and nothing for lanes while they fill a vector.
A product reads its left operand again for each block of columns, and packs its right one again for
each block of rows."""

ROLES: tuple[Role, ...] = ("batch", "lane", "column", "row")

_UNITS: dict[Role, int] = {"batch": 1, "lane": 16, "column": 64, "row": 24}
"""The last axis of each role is cut into multiples of these, which fill registers."""

_LADDER: tuple[tuple[Role, int], ...] = (
    *(("batch", 1), ("lane", 16), ("column", 384), ("row", 192), ("column", 64), ("row", 64)),
)
"""The order in which axes are halved, and the fewest cells that each step leaves to its role."""

_SPARE = 4
"""Where a cut is free there are this many tasks for each that is needed, to keep workers level."""


def in_lines(size: int) -> int:
    """Bytes, rounded up to whole cache lines."""
    return -(-size // CACHE_LINE) * CACHE_LINE


class Room(NamedTuple):
    """The scratch that a tensor needs for the whole grid, and its strides along the grid."""

    size: int
    strides: Shape

    def of(self, grid: Shape, block: Shape) -> int:
        size = self.size
        for extent, side, stride in zip(grid, block, self.strides, strict=True):
            size = size // extent * side if stride else size
        return size


class Tiling(NamedTuple):
    """Blocks of one shape: where the first starts, and how many follow one another on each axis."""

    shape: Shape
    start: Shape
    counts: Shape


def choose_block(
    grid: Shape, roles: Sequence[Role], rooms: Sequence[Room], budget: int, tasks: int
) -> Shape:
    """A block that makes that many tasks and, where the ladder allows, keeps within the budget."""
    block = list(grid)

    def count() -> int:
        return count_of(tuple(-(-extent // side) for extent, side in zip(grid, block, strict=True)))

    def too_large() -> bool:
        return sum(room.of(grid, tuple(block)) for room in rooms) > budget

    for role, fewest in _LADDER:
        axes = [axis for axis, own in enumerate(roles) if own == role]
        wanted = tasks * _SPARE if tasks > 1 and role in ("batch", "lane") else tasks
        for axis in axes:
            unit = _UNITS[role] if axis == axes[-1] else 1
            while count() < wanted or too_large():
                side = -(-block[axis] // (2 * unit)) * unit
                cells = count_of(tuple(side if it == axis else block[it] for it in axes))
                if side >= block[axis] or cells < fewest:
                    break
                block[axis] = side
    while count() < tasks and max(block) > 1:
        axis = block.index(max(block))
        block[axis] = -(-block[axis] // 2)
    return tuple(block)


def tilings(grid: Shape, block: Shape) -> list[Tiling]:
    """Every cell lies in one block. What is left over on an axis makes blocks of another shape."""
    choices = []
    for extent, side in zip(grid, block, strict=True):
        whole, rest = extent // side, extent % side
        choices.append([(side, 0, whole), *([(rest, extent - rest, 1)] if rest else [])])
    return [Tiling(*zip(*choice, strict=True)) for choice in itertools.product(*choices)]
