"""The shapes and errors of scans, searches, take and scatter. Axes come back counted from 0."""

from cellfold.base.errors import InvalidArgument, ShapeMismatch
from cellfold.plan.elements import Reduction, plan_reduce
from cellfold.plan.layout import axis_of
from cellfold.plan.shapes import Shape, require_fit
from cellfold.plan.views import replaced


def plan_cumulative_sum(shape: Shape, axis: int | None) -> int:
    if axis is None and len(shape) != 1:
        raise InvalidArgument("cumulative_sum", shape, "only a vector may leave the axis out")
    return axis_of("cumulative_sum", shape, 0 if axis is None else axis)


def plan_search(operation: str, shape: Shape, axes: Shape, capacity: int) -> Reduction:
    plan = plan_reduce(operation, shape, axes, capacity)
    if any(extent == 0 for extent in plan.terms):
        raise InvalidArgument(operation, shape, "there is no element to choose")
    return plan


def plan_take(shape: Shape, indices: Shape, axis: int, capacity: int) -> tuple[int, Shape]:
    """The axis, and the result's shape, in which the indices' axes stand for it."""
    axis = axis_of("take", shape, axis)
    result = (*shape[:axis], *indices, *shape[axis + 1 :])
    require_fit("take", result, capacity)
    return axis, result


def plan_scatter(shape: Shape, axis: int, index: Shape, source: Shape) -> tuple[int, Shape, Shape]:
    """The axis, the index's shape at the tensor's rank, and the corner of the source in use."""
    name, rank = "scatter_add", len(shape)
    axis = axis_of(name, shape, axis)
    if len(index) == 1 and rank > 1:
        if source != replaced(shape, axis, index[0]):
            why = "the source needs one slice of the tensor for each index in the vector"
            raise ShapeMismatch(name, shape, source, why)
        return axis, replaced((1,) * rank, axis, index[0]), source
    if len(index) != rank or any(index[n] > shape[n] for n in range(rank) if n != axis):
        why = "the index has the tensor's rank, and is no larger off the axis"
        raise ShapeMismatch(name, shape, index, why)
    if len(source) != rank or any(index[n] > source[n] for n in range(rank)):
        why = "the source has the index's rank, and is no smaller"
        raise ShapeMismatch(name, index, source, why)
    return axis, index, index
