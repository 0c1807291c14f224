"""Layout operations as plans: check the arguments, and say which element is copied where.

A plan is the result's shape and some moves. Each move copies a view of one source to a view of the
row-major result. Together the moves write each cell exactly once. A move may be empty.
"""

from collections.abc import Sequence
from typing import NamedTuple

from cellfold.errors import InvalidArgument, ShapeMismatch
from cellfold.plan.shapes import Shape, broadcast, count_of, fits, require_fit
from cellfold.plan.views import (
    View,
    lies_within,
    narrowed,
    permuted,
    replaced,
    reversed_along,
    stretched,
    whole,
)


class Move(NamedTuple):
    """`result[write] = sources[source][read]`. The two views have one shape."""

    source: int
    read: View
    write: View


class Layout(NamedTuple):
    shape: Shape
    moves: tuple[Move, ...]


def is_axis(axis: int, rank: int) -> bool:
    return -rank <= axis < rank


def axis_of(operation: str, shape: Shape, axis: int) -> int:
    """The axis counted from the start."""
    if not is_axis(axis, len(shape)):
        raise InvalidArgument(operation, shape, "there is no such axis", axis)
    return axis + len(shape) if axis < 0 else axis


def distinct_axes(operation: str, shape: Shape, axes: Sequence[int]) -> Shape:
    counted = tuple(axis_of(operation, shape, axis) for axis in axes)
    if any(axis in counted[:place] for place, axis in enumerate(counted)):
        raise InvalidArgument(operation, shape, "an axis is listed twice")
    return counted


def selection(read: View) -> Layout:
    """The plan that copies what one view selects."""
    return Layout(read.shape, (Move(0, read, whole(read.shape)),))


def plan_transpose(source: View, order: Shape) -> Layout:
    if len(order) != len(source.shape):
        raise InvalidArgument("transpose", source.shape, "the order must list every axis once")
    return selection(permuted(source, distinct_axes("transpose", source.shape, order)))


def plan_flip(source: View, axis: int) -> Layout:
    return selection(reversed_along(source, axis_of("flip", source.shape, axis)))


def plan_slice(source: View, axis: int, start: int, count: int, step: int) -> Layout:
    axis = axis_of("slice", source.shape, axis)
    if start < 0 or count < 0 or step < 1:
        why = "the start and count must not be negative, and the step must be positive"
        raise InvalidArgument("slice", source.shape, why)
    end = start if count == 0 else start + (count - 1) * step + 1
    if end > source.shape[axis]:
        raise InvalidArgument("slice", source.shape, "the slice runs past the end of the axis")
    return selection(narrowed(source, axis, start, count, step))


def plan_broadcast(source: View, shape: Shape, capacity: int) -> Layout:
    if broadcast(source.shape, shape) != shape:
        raise ShapeMismatch("broadcast_to", source.shape, shape)
    require_room("broadcast_to", source.shape, shape, capacity)
    return selection(stretched(source, shape))


def plan_gather(shape: Shape, view: View, reverse: Shape, capacity: int) -> Layout:
    """Copy any view of a row-major tensor, with some of the view's axes reversed."""
    if len(view.strides) != len(view.shape):
        raise InvalidArgument("gather", shape, "the view needs one stride for each axis")
    require_room("gather", shape, view.shape, capacity)
    if not all(is_axis(axis, len(view.shape)) for axis in reverse):
        raise InvalidArgument("gather", shape, "the view has no such axis to reverse")
    if not lies_within(view, count_of(shape)):
        raise InvalidArgument("gather", shape, "the view reaches outside the tensor")
    for axis in range(len(view.shape)):
        if axis in reverse or axis - len(view.shape) in reverse:
            view = reversed_along(view, axis)
    return selection(view)


def plan_reshape(source: Shape, shape: Shape, capacity: int) -> Shape:
    """The new shape. No element moves."""
    if any(extent < 0 for extent in shape):
        raise ShapeMismatch("reshape", source, shape, "no extent is inferred")
    if count_of(shape) != count_of(source):
        raise ShapeMismatch("reshape", source, shape)
    require_fit("reshape", shape, capacity)
    return shape


def plan_upsample(source: View, scale: int, capacity: int) -> Layout:
    """Each of the last two axes is written as two: the source's axis, then its repeats."""
    if len(source.shape) < 2 or scale < 0:
        why = "it needs two axes and a scale that is not negative"
        raise InvalidArgument("upsample_nearest", source.shape, why)
    (*lead, height, width), (*steps, down, across) = source.shape, source.strides
    shape = (*lead, height * scale, width * scale)
    require_room("upsample_nearest", source.shape, shape, capacity)
    read = View(source.offset, (*lead, height, scale, width, scale), (*steps, down, 0, across, 0))
    return Layout(shape, (Move(0, read, whole(read.shape)),))


def plan_set_slice(target: View, axis: int, start: int, part: View) -> Layout:
    """Source 0 is the target and source 1 the part."""
    shape, rank = target.shape, len(target.shape)
    if len(part.shape) != rank or not is_axis(axis, rank):
        raise ShapeMismatch("set_slice", shape, part.shape)
    axis = axis_of("set_slice", shape, axis)
    end = start + part.shape[axis]
    if start < 0 or end > shape[axis] or replaced(part.shape, axis, shape[axis]) != shape:
        raise ShapeMismatch("set_slice", shape, part.shape)
    result, rest = whole(shape), shape[axis] - end
    return Layout(
        shape,
        (
            Move(0, narrowed(target, axis, 0, start), narrowed(result, axis, 0, start)),
            Move(1, part, narrowed(result, axis, start, part.shape[axis])),
            Move(0, narrowed(target, axis, end, rest), narrowed(result, axis, end, rest)),
        ),
    )


def plan_concat(parts: Sequence[View], axis: int, capacity: int) -> Layout:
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
    return Layout(shape, tuple(moves))


def require_room(operation: str, source: Shape, result: Shape, capacity: int) -> None:
    if not fits(result, capacity):
        raise InvalidArgument(operation, source, "the result is invalid or exceeds the capacity")
