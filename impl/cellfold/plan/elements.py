"""The shapes and errors of constructors, elementwise operations and reductions."""

from collections.abc import Sequence
from typing import NamedTuple

from cellfold.errors import InvalidArgument, InvalidShape, ShapeMismatch
from cellfold.plan.layout import distinct_axes
from cellfold.plan.shapes import Shape, broadcast, count_of, require_fit
from cellfold.plan.views import View, permuted


def check_from_list(shape: Shape, length: int, capacity: int) -> None:
    require_fit("from_list", shape, capacity)
    if length != count_of(shape):
        raise InvalidArgument("from_list", shape, "it takes one value for each element")


def check_from_storage(shape: Shape, length: int, capacity: int) -> None:
    require_fit("from_storage", shape, capacity)
    if length != count_of(shape):
        raise InvalidShape("from_storage", shape, "the buffer has another length")


def check_item(shape: Shape) -> None:
    if count_of(shape) != 1:
        raise InvalidShape("item", shape, "it needs exactly one element")


def common_shape(operation: str, shapes: Sequence[Shape], capacity: int) -> Shape:
    """The shape of an elementwise result. Each operand is read through `views.stretched`."""
    common = shapes[0]
    for shape in shapes[1:]:
        joined = broadcast(common, shape)
        if joined is None:
            raise ShapeMismatch(operation, common, shape)
        common = joined
    require_fit(operation, common, capacity)
    return common


class Reduction(NamedTuple):
    """The result's shape, and the source with those axes first and the folded axes last."""

    shape: Shape
    read: View


def plan_reduce(operation: str, source: View, axes: Shape, capacity: int) -> Reduction:
    """Several axes fold in row-major order, however they are listed."""
    folded = distinct_axes(operation, source.shape, axes)
    kept = tuple(axis for axis in range(len(source.shape)) if axis not in folded)
    read = permuted(source, (*kept, *sorted(folded)))
    require_fit(operation, read.shape[: len(kept)], capacity)
    return Reduction(read.shape[: len(kept)], read)
