"""The shapes and errors of constructors, elementwise operations and reductions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from cellfold.base.errors import InvalidArgument, InvalidShape, ShapeMismatch
from cellfold.plan.index_maps import Point, reduced
from cellfold.plan.layout import distinct_axes
from cellfold.plan.shapes import Shape, broadcast, count_of, require_fit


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
    """The shape of an elementwise result. Each operand is read through `index_maps.stretched`."""
    common = shapes[0]
    for shape in shapes[1:]:
        joined = broadcast(common, shape)
        if joined is None:
            raise ShapeMismatch(operation, common, shape)
        common = joined
    require_fit(operation, common, capacity)
    return common


class Reduction(NamedTuple):
    """A point is a cell of `shape` and then one of `terms`. Its term lies at `source(point)`."""

    shape: Shape
    terms: Shape
    axes: Shape
    source: Callable[[Point], Point]


def plan_reduce(operation: str, source: Shape, axes: Shape, capacity: int) -> Reduction:
    """Several axes fold in row-major order, however they are listed."""
    folded = tuple(sorted(distinct_axes(operation, source, axes)))
    shape = tuple(extent for axis, extent in enumerate(source) if axis not in folded)
    require_fit(operation, shape, capacity)
    terms = tuple(source[axis] for axis in folded)
    return Reduction(shape, terms, folded, lambda point: reduced(len(source), folded, point))
