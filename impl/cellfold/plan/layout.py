"""Layout operations as plans: check the arguments, and say where each cell is read from."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cellfold.base.errors import InvalidArgument, ShapeMismatch
from cellfold.plan import index_maps
from cellfold.plan.index_maps import Point
from cellfold.plan.shapes import Shape, broadcast, count_of, fits, require_fit
from cellfold.plan.views import View, lies_within, offset_at, replaced, reversed_along


class Selection(NamedTuple):
    """The result's cell at each point is the operand's at `source(point)`."""

    shape: Shape
    source: Callable[[Point], Point]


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


def plan_transpose(shape: Shape, order: Shape) -> Selection:
    if len(order) != len(shape):
        raise InvalidArgument("transpose", shape, "the order must list every axis once")
    axes = distinct_axes("transpose", shape, order)
    turned = tuple(shape[axis] for axis in axes)
    return Selection(turned, lambda point: index_maps.transposed(axes, point))


def plan_flip(shape: Shape, axis: int) -> Selection:
    axis = axis_of("flip", shape, axis)
    return Selection(shape, lambda point: index_maps.flipped(shape, axis, point))


def plan_slice(shape: Shape, axis: int, start: int, count: int, step: int) -> Selection:
    axis = axis_of("slice", shape, axis)
    if start < 0 or count < 0 or step < 1:
        why = "the start and count must not be negative, and the step must be positive"
        raise InvalidArgument("slice", shape, why)
    end = start if count == 0 else start + (count - 1) * step + 1
    if end > shape[axis]:
        raise InvalidArgument("slice", shape, "the slice runs past the end of the axis")
    step = step if count > 1 else 1  # One that is never taken may be of any size.
    sliced = replaced(shape, axis, count)
    return Selection(sliced, lambda point: index_maps.sliced(axis, start, step, point))


def plan_broadcast(source: Shape, shape: Shape, capacity: int) -> Shape:
    if broadcast(source, shape) != shape:
        raise ShapeMismatch("broadcast_to", source, shape)
    require_room("broadcast_to", source, shape, capacity)
    return shape


def plan_gather(shape: Shape, view: View, reverse: Shape, capacity: int) -> Selection:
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

    def source(point: Point) -> Point:
        position = offset_at(view, tuple(index_maps.stretched(view.shape, point)))
        return index_maps.unravelled(shape, position)

    return Selection(view.shape, source)


def plan_reshape(source: Shape, shape: Shape, capacity: int) -> Shape:
    """The new shape. No element moves."""
    if any(extent < 0 for extent in shape):
        raise ShapeMismatch("reshape", source, shape, "no extent is inferred")
    if count_of(shape) != count_of(source):
        raise ShapeMismatch("reshape", source, shape)
    require_fit("reshape", shape, capacity)
    return shape


def plan_upsample(source: Shape, scale: int, capacity: int) -> Selection:
    if len(source) < 2 or scale < 0:
        why = "it needs two axes and a scale that is not negative"
        raise InvalidArgument("upsample_nearest", source, why)
    shape = (*source[:-2], source[-2] * scale, source[-1] * scale)
    require_room("upsample_nearest", source, shape, capacity)
    return Selection(shape, lambda point: index_maps.upsampled(scale, point))


def plan_set_slice(shape: Shape, axis: int, start: int, part: Shape) -> tuple[Selection, Selection]:
    """What is kept before the part, and after it."""
    if len(part) != len(shape) or not is_axis(axis, len(shape)):
        raise ShapeMismatch("set_slice", shape, part)
    axis = axis_of("set_slice", shape, axis)
    end = start + part[axis]
    if start < 0 or end > shape[axis] or replaced(part, axis, shape[axis]) != shape:
        raise ShapeMismatch("set_slice", shape, part)
    return plan_slice(shape, axis, 0, start, 1), plan_slice(shape, axis, end, shape[axis] - end, 1)


def require_room(operation: str, source: Shape, result: Shape, capacity: int) -> None:
    if not fits(result, capacity):
        raise InvalidArgument(operation, source, "the result is invalid or exceeds the capacity")
