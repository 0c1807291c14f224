"""The build: an output is cut into tiles, and a balanced tree deals the tiles out to tasks.

Only output cells are ever split. Tiles are numbered in row-major order. A leaf is one task: a run
of tiles, empty when there are more leaves than tiles. Such padding is neither stored nor run.
"""

from collections.abc import Iterator
from typing import NamedTuple

from cellfold.plan.shapes import Shape, count_of

Box = tuple[tuple[int, int], ...]
"""A start and an end for each axis."""


class Leaf(NamedTuple):
    first: int
    tiles: int


class Node(NamedTuple):
    left: "Tree"
    right: "Tree"


Tree = Leaf | Node


def build(depth: int, first: int, count: int) -> Tree:
    """Deal `count` tiles, numbered from `first`, to 2^depth leaves."""
    if depth == 0:
        return Leaf(first, count)
    half = count // 2
    return Node(build(depth - 1, first, half), build(depth - 1, first + half, count - half))


def leaves(tree: Tree) -> Iterator[Leaf]:
    if isinstance(tree, Leaf):
        yield tree
    else:
        yield from leaves(tree.left)
        yield from leaves(tree.right)


def grid_of(shape: Shape, tile: Shape) -> Shape:
    """How many tiles lie along each axis."""
    return tuple((extent + side - 1) // side for extent, side in zip(shape, tile, strict=True))


def box_of(shape: Shape, tile: Shape, number: int) -> Box:
    """The cells of one tile."""
    box = []
    for extent, side, across in reversed(list(zip(shape, tile, grid_of(shape, tile), strict=True))):
        start = number % across * side
        box.append((start, min(start + side, extent)))
        number //= across
    return tuple(reversed(box))


def split(shape: Shape, tile: Shape, depth: int) -> list[list[Box]]:
    """Each task's boxes, for the tasks that have any. The tile's sides are at least 1."""
    tree = build(depth, 0, count_of(grid_of(shape, tile)))
    return [
        [box_of(shape, tile, leaf.first + n) for n in range(leaf.tiles)]
        for leaf in leaves(tree)
        if leaf.tiles > 0
    ]


def even_split(shape: Shape, tasks: int) -> list[list[Box]]:
    """Boxes for about that many tasks, by halving along the first axis that splits about evenly."""
    tile, depth = [max(extent, 1) for extent in shape], depth_for(tasks)
    for _ in range(depth if shape else 0):
        even = [axis for axis, side in enumerate(tile) if halves_evenly(side)]
        axis = even[0] if even else tile.index(max(tile))
        tile[axis] = (tile[axis] + 1) // 2
    return split(shape, tuple(tile), depth)


def halves_evenly(side: int) -> bool:
    """Whether the halves of a side are equal, or nearly."""
    return side % 2 == 0 or side >= 16


def depth_for(tasks: int) -> int:
    """The depth of the smallest tree with that many leaves."""
    return (tasks - 1).bit_length()


def read_box(box: Box, shape: Shape) -> Box:
    """What a box of the output reads of an operand: index 0 of a stretched axis."""
    return tuple((0, 1) if extent == 1 else span for span, extent in zip(box, shape, strict=True))


def slices(box: Box) -> tuple[slice, ...]:
    return tuple(slice(start, end) for start, end in box)
