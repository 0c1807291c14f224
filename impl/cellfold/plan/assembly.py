"""Broadcast, concat and pad as moves.

Each move copies a view of one source to a view of the row-major result. Together the moves write
each cell exactly once, and none reads the result, so they may run in any order, or twice. A move
may be empty.
"""

from collections.abc import Sequence
from typing import NamedTuple

from cellfold.base.errors import InvalidArgument
from cellfold.plan.layout import axis_of, require_room
from cellfold.plan.shapes import Shape, require_fit
from cellfold.plan.views import View, narrowed, replaced, stretched, whole


class Move(NamedTuple):
    """`result[write] = sources[source][read]`. The two views have one shape."""

    source: int
    read: View
    write: View


class Assembly(NamedTuple):
    shape: Shape
    moves: tuple[Move, ...]


def plan_stretch(source: View, shape: Shape) -> Assembly:
    return Assembly(shape, (Move(0, stretched(source, shape), whole(shape)),))


def plan_concat(parts: Sequence[View], axis: int, capacity: int) -> Assembly:
    if not parts:
        raise InvalidArgument("concat", (), "there are no parts")
    first = parts[0].shape
    axis = axis_of("concat", first, axis)
    for number, part in enumerate(parts):
        if len(part.shape) != len(first) or replaced(part.shape, axis, first[axis]) != first:
            raise InvalidArgument(
                "concat", first, f"part {number} has another rank or other extents", part.shape
            )
    total = sum(part.shape[axis] for part in parts)
    if total >= 2**63:
        raise InvalidArgument("concat", first, "the joined extent overflows")
    shape = replaced(first, axis, total)
    require_fit("concat", shape, capacity)
    result, moves, start = whole(shape), [], 0
    for number, part in enumerate(parts):
        moves.append(Move(number, part, narrowed(result, axis, start, part.shape[axis])))
        start += part.shape[axis]
    return Assembly(shape, tuple(moves))


def padded_shape(operation: str, shape: Shape, before: Shape, after: Shape, capacity: int) -> Shape:
    if not len(before) == len(after) == len(shape):
        raise InvalidArgument(operation, shape, "it takes one count before and after each axis")
    if any(count < 0 for count in before + after):
        raise InvalidArgument(operation, shape, "a count is negative")
    result = tuple(map(sum, zip(before, shape, after, strict=True)))
    require_room(operation, shape, result, capacity)
    return result


def plan_pad(source: View, before: Shape, after: Shape, capacity: int) -> Assembly:
    """Peel two slabs off each axis in turn, and fill them from source 1, which is the value."""
    shape = padded_shape("pad", source.shape, before, after, capacity)
    inside, moves = whole(shape), []
    for axis, extent in enumerate(source.shape):
        for start, count in ((0, before[axis]), (before[axis] + extent, after[axis])):
            slab = narrowed(inside, axis, start, count)
            moves.append(Move(1, View(0, slab.shape, (0,) * len(shape)), slab))
        inside = narrowed(inside, axis, before[axis], extent)
    return Assembly(shape, (Move(0, source, inside), *moves))


def edge_shape(shape: Shape, before: Shape, after: Shape, capacity: int) -> Shape:
    result = padded_shape("pad_edge", shape, before, after, capacity)
    if any(old == 0 and new > 0 for old, new in zip(shape, result, strict=True)):
        raise InvalidArgument("pad_edge", shape, "an empty axis has no edge")
    return result


def plan_pad_edge(source: View, before: Shape, after: Shape, capacity: int) -> Assembly:
    """Each axis cuts each move into at most three: the first element, all of them, the last."""
    shape = edge_shape(source.shape, before, after, capacity)
    moves = [Move(0, source, whole(shape))]
    for axis, extent in enumerate(source.shape):
        pieces = (
            (0, before[axis], 0, 0),
            (before[axis], extent, 0, 1),
            (before[axis] + extent, after[axis], extent - 1, 0),
        )
        kept = [piece for piece in pieces if piece[1] > 0]
        moves = [
            Move(0, narrowed(read, axis, first, count, step), narrowed(write, axis, start, count))
            for _, read, write in moves
            for start, count, first, step in kept
        ]
    return Assembly(shape, tuple(moves))
