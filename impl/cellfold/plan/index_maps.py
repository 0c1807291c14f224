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


def in_window(stride: Shape, point: Point, dilation: Shape) -> Point:
    """The pixel of the padded image, at a point that is a window's place and then one within it."""
    axes = zip(point[: len(stride)], stride, point[len(stride) :], dilation, strict=True)
    return tuple(place * step + within * gap for place, step, within, gap in axes)


def in_group(weight: Shape, groups: int, out: Any, channel: Any) -> Any:
    """The channel of the image that is a filter's own `channel`."""
    return channel if groups == 1 else out // max(weight[0] // groups, 1) * weight[1] + channel


_AXES = ("length", "rows, columns", "depth, rows, columns")


def _require_sliding(name: str, image: Shape, size: Shape, stride: Shape, padding: Shape) -> None:
    if len(image) - len(stride) not in (1, 2):
        why = f"it takes [channels, {_AXES[len(stride) - 1]}], or a batch"
        raise InvalidArgument(name, image, why)
    if any(n < 1 for n in (*size, *stride)) or any(n < 0 for n in padding):
        why = "the kernel size and stride must be positive, and the padding not negative"
        raise InvalidArgument(name, image, why)


def windows_shape(name: str, image: Shape, size: Shape, stride: Shape, padding: Shape) -> Shape:
    """How many windows fit along each of the last axes."""
    _require_sliding(name, image, size, stride, padding)
    room = [image[axis] + 2 * padding[axis] - size[axis] for axis in range(-len(stride), 0)]
    if any(n < 0 for n in room):
        raise ShapeMismatch(name, image, size, "the kernel is larger than the padded image")
    return tuple(n // step + 1 for n, step in zip(room, stride, strict=True))


def _span(name: str, axes: str, image: Shape, weight: Shape, dilation: Shape, groups: int) -> Shape:
    """How far a dilated kernel reaches."""
    if len(weight) != len(dilation) + 2:
        raise InvalidArgument(name, weight, f"the weight is [{axes}, {_AXES[len(dilation) - 1]}]")
    if any(n < 1 for n in (*dilation, groups)):
        raise InvalidArgument(name, image, "the dilation and the groups must be positive")
    return tuple((size - 1) * gap + 1 for size, gap in zip(weight[2:], dilation, strict=True))


def conv_shape(
    image: Shape, weight: Shape, stride: Shape, padding: Shape, dilation: Shape, groups: int
) -> Shape:
    name, channels = f"conv{len(stride)}d", -len(stride) - 1
    span = _span(name, "out, in", image, weight, dilation, groups)
    places = windows_shape(name, image, span, stride, padding)
    if image[channels] != weight[1] * groups:
        why = "the numbers of input channels differ"
        why += "" if groups == 1 else ": the weight has those of one group"
        raise ShapeMismatch(name, image, weight, why)
    if weight[0] % groups != 0:
        raise InvalidArgument(name, weight, "the groups must divide the filters evenly")
    return (*image[:channels], weight[0], *places)


def conv_transpose_shape(
    image: Shape,
    weight: Shape,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
    extra: Shape,
) -> Shape:
    name, channels = f"conv_transpose{len(stride)}d", -len(stride) - 1
    span = _span(name, "in, out", image, weight, dilation, groups)
    _require_sliding(name, image, span, stride, padding)
    axes = range(-len(stride), 0)
    if any(extra[n] < 0 or (extra[n] >= stride[n] and extra[n] >= dilation[n]) for n in axes):
        why = "the output padding must be below the stride or the dilation, and not negative"
        raise InvalidArgument(name, image, why)
    pixels = [(image[n] - 1) * stride[n] + span[n] - 2 * padding[n] + extra[n] for n in axes]
    if any(image[n] < 1 or pixels[n] < 1 for n in axes):
        raise ShapeMismatch(name, image, span, "the image is empty, or the padding leaves nothing")
    if image[channels] != weight[0]:
        raise ShapeMismatch(name, image, weight, "the numbers of input channels differ")
    if weight[0] % groups != 0:
        raise InvalidArgument(name, weight, "the groups must divide the input channels evenly")
    return (*image[:channels], weight[1] * groups, *pixels)


def pool_shape(image: Shape, size: Shape, stride: Shape, padding: Shape) -> Shape:
    places = windows_shape("pool", image, size, stride, padding)
    if any(2 * border > n for border, n in zip(padding, size, strict=True)):
        raise InvalidArgument("pool", image, "the padding is more than half the kernel")
    return (*image[: -len(size)], *places)
