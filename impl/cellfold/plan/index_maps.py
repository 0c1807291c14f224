"""The index maps by which other operations become a map_reduce.

Each says where an operand is read at a point of the loops. They use only arithmetic, so the same
text runs on index expressions in the operations, and on symbolic integers in the proofs.
Axes are counted from the start, and arguments have been checked.
"""

from collections.abc import Sequence
from typing import Any

from cellfold.base.errors import InvalidArgument, ShapeMismatch
from cellfold.plan.shapes import Shape

Point = Sequence[Any]
Pair = tuple[int, int]


def transposed(order: Shape, point: Point) -> Point:
    return tuple(point[order.index(axis)] for axis in range(len(order)))


def sliced(axis: int, start: int, step: int, point: Point) -> Point:
    return (*point[:axis], point[axis] * step + start, *point[axis + 1 :])


def flipped(shape: Shape, axis: int, point: Point) -> Point:
    return sliced(axis, shape[axis] - 1, -1, point)


def stretched(shape: Shape, point: Point) -> Point:
    """Shapes are aligned on the right, and an axis of extent 1 is read at 0."""
    own = point[len(point) - len(shape) :]
    return tuple(at * 0 if extent == 1 else at for extent, at in zip(shape, own, strict=True))


def upsampled(scale: int, point: Point) -> Point:
    return (*point[:-2], point[-2] // scale, point[-1] // scale)


def unravelled(shape: Shape, position: Any) -> Point:
    """The index at a row-major position of a shape that is not empty. A reshape has two."""
    index = []
    for extent in reversed(shape[1:]):
        index.append(position % extent)
        position = position // extent
    return (position, *reversed(index)) if shape else ()


def reduced(rank: int, axes: Shape, point: Point) -> Point:
    """The point is the kept axes' counters, then those of the folded axes in increasing order."""
    kept = tuple(axis for axis in range(rank) if axis not in axes)
    return transposed((*kept, *axes), point)


def factors(left: Shape, right: Shape, point: Point) -> tuple[Point, Point]:
    """A product's point is the batch, a row and a column unless that side is a vector, and k."""
    *cell, k = point
    column = [cell.pop()] if len(right) > 1 else []
    row = [cell.pop()] if len(left) > 1 else []
    return (*stretched(left[:-2], cell), *row, k), (*stretched(right[:-2], cell), k, *column)


def in_window(stride: Pair, point: Point, dilation: Pair = (1, 1)) -> Point:
    """The pixel of the padded image, at a point that is output row, column, kernel row, column."""
    row, column, down, across = point
    return row * stride[0] + down * dilation[0], column * stride[1] + across * dilation[1]


def in_group(weight: Shape, groups: int, out: Any, channel: Any) -> Any:
    """The channel of the image that is a filter's own `channel`."""
    return channel if groups == 1 else out // max(weight[0] // groups, 1) * weight[1] + channel


def windows_shape(operation: str, image: Shape, size: Pair, stride: Pair, padding: Pair) -> Pair:
    """How many rows and columns of windows fit in the last two axes."""
    if len(image) not in (3, 4):
        raise InvalidArgument(operation, image, "it takes [channels, rows, columns], or a batch")
    if any(n < 1 for n in (*size, *stride)) or any(n < 0 for n in padding):
        why = "the kernel size and stride must be positive, and the padding not negative"
        raise InvalidArgument(operation, image, why)
    rows, columns = (image[axis] + 2 * padding[axis] - size[axis] for axis in (-2, -1))
    if rows < 0 or columns < 0:
        raise ShapeMismatch(operation, image, size, "the kernel is larger than the padded image")
    return rows // stride[0] + 1, columns // stride[1] + 1


def conv2d_shape(
    image: Shape, weight: Shape, stride: Pair, padding: Pair, dilation: Pair, groups: int
) -> Shape:
    if len(weight) != 4:
        raise InvalidArgument("conv2d", weight, "the weight is [out, in, rows, columns]")
    if any(n < 1 for n in (*dilation, groups)):
        raise InvalidArgument("conv2d", image, "the dilation and the groups must be positive")
    span = (weight[2] - 1) * dilation[0] + 1, (weight[3] - 1) * dilation[1] + 1
    places = windows_shape("conv2d", image, span, stride, padding)
    if image[-3] != weight[1] * groups:
        why = "the numbers of input channels differ"
        why += "" if groups == 1 else ": the weight has those of one group"
        raise ShapeMismatch("conv2d", image, weight, why)
    if weight[0] % groups != 0:
        raise InvalidArgument("conv2d", weight, "the groups must divide the filters evenly")
    return (*image[:-3], weight[0], *places)


def max_pool2d_shape(image: Shape, size: Pair, stride: Pair, padding: Pair) -> Shape:
    places = windows_shape("max_pool2d", image, size, stride, padding)
    if 2 * padding[0] > size[0] or 2 * padding[1] > size[1]:
        raise InvalidArgument("max_pool2d", image, "the padding is more than half the kernel")
    return (*image[:-2], *places)
