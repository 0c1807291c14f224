"""Convolution and pooling: a fold over a window that slides along the last one to three axes.

An image is channels and those axes, perhaps after a batch axis. The image is padded first, and the
padding takes part in the fold like any other pixel: 0 times an infinite weight is NaN. A stride has
a number for each axis, so it tells how many there are, and one definition serves for all.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from cellfold_spec.arithmetic import accumulator, array_of, dot_fold, same_bits, values_of
from cellfold_spec.assembly import pad
from cellfold_spec.cells import Array, common_dtype, indices, require, tabulate
from cellfold_spec.law import Refusal, Refused, law
from cellfold_spec.normalization import mean
from cellfold_spec.reductions import max as greatest
from cellfold_spec.shapes import Index, Shape

__all__ = [
    "avg_pool1d", "avg_pool2d", "avg_pool3d", "conv1d", "conv2d", "conv3d", "conv_transpose1d",
    "conv_transpose2d", "conv_transpose3d", "max_pool1d", "max_pool2d", "max_pool3d",
]  # fmt: skip

Outcome = Shape | Refusal


def pixel(stride: Shape, place: Index, within: Index, dilation: Shape) -> Index:
    """Where in the padded image the window at `place` has its element `within`."""
    axes = zip(stride, place, dilation, within, strict=True)
    return tuple(step * at + gap * inner for step, at, gap, inner in axes)


def first_channel(weight: Shape, groups: int, out: int) -> int:
    """Filters and channels are each cut into runs of one length. Run g reads only run g."""
    return out // (weight[0] // groups) * weight[1]


def _slides(image: Shape, size: Shape, stride: Shape, padding: Shape) -> bool:
    ranked = len(image) in (len(stride) + 1, len(stride) + 2) and len(size) == len(stride)
    return ranked and all(n >= 1 for n in (*size, *stride)) and all(n >= 0 for n in padding)


def places(image: Shape, size: Shape, stride: Shape, padding: Shape) -> Outcome:
    """How many whole windows fit along each axis of the padded image."""
    if not _slides(image, size, stride, padding):
        return Refusal.INVALID_ARGUMENT
    axes = zip(image[-len(size) :], padding, size, strict=True)
    room = [n + 2 * border - k for n, border, k in axes]
    if not all(n >= 0 for n in room):
        return Refusal.SHAPE_MISMATCH
    return tuple(n // step + 1 for n, step in zip(room, stride, strict=True))


def conv_outcome(
    image: Shape, weight: Shape, stride: Shape, padding: Shape, dilation: Shape, groups: int
) -> Outcome:
    """A dilated kernel needs room for the gaps between its elements."""
    if len(weight) != len(stride) + 2 or not all(n >= 1 for n in (groups, *dilation)):
        return Refusal.INVALID_ARGUMENT
    reach = tuple(gap * (k - 1) + 1 for gap, k in zip(dilation, weight[2:], strict=True))
    if isinstance(grid := places(image, reach, stride, padding), Refusal):
        return grid
    *batch, channels = image[: -len(stride)]
    if channels != groups * weight[1]:
        return Refusal.SHAPE_MISMATCH
    return (*batch, weight[0], *grid) if weight[0] % groups == 0 else Refusal.INVALID_ARGUMENT


def conv_transpose_outcome(
    image: Shape,
    weight: Shape,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
    extra: Shape,
) -> Outcome:
    """The result ends with the last element of the last window, but for the two paddings."""
    if not _slides(image, weight[2:], stride, padding) or any(n < 1 for n in (groups, *dilation)):
        return Refusal.INVALID_ARGUMENT
    if not all(0 <= n < s or 0 <= n < d for n, s, d in zip(extra, stride, dilation, strict=True)):
        return Refusal.INVALID_ARGUMENT
    (*batch, channels), own = image[: -len(stride)], image[-len(stride) :]
    last = pixel(stride, tuple(n - 1 for n in own), tuple(k - 1 for k in weight[2:]), dilation)
    grid = [n + 1 + more - 2 * border for n, more, border in zip(last, extra, padding, strict=True)]
    if not all(n >= 1 for n in (*own, *grid)) or channels != weight[0]:
        return Refusal.SHAPE_MISMATCH
    outs = weight[1] * groups
    return (*batch, outs, *grid) if channels % groups == 0 else Refusal.INVALID_ARGUMENT


def pool_outcome(image: Shape, size: Shape, stride: Shape, padding: Shape) -> Outcome:
    if isinstance(grid := places(image, size, stride, padding), Refusal):
        return grid
    narrow = all(2 * border <= k for border, k in zip(padding, size, strict=True))
    return (*image[: -len(size)], *grid) if narrow else Refusal.INVALID_ARGUMENT


def conv2d(
    image: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Shape = (1, 1),
    padding: Shape = (0, 0),
    fused: bool = False,
    *,
    dilation: Shape = (1, 1),
    groups: int = 1,
) -> Array:
    """A cell is a dot product over input channel, and then the kernel in row-major order.

    The bias is added after the fold, before a half-precision result is rounded.
    """
    shape = _accepted(conv_outcome(image.shape, weight.shape, stride, padding, dilation, groups))
    dtype = common_dtype(image, weight, *([] if bias is None else [bias]))
    require(dtype.kind != "b", Refusal.DTYPE_MISMATCH)
    require(bias is None or bias.shape == weight.shape[:1], Refusal.SHAPE_MISMATCH)
    numbers, x, w = accumulator(dtype), values_of(_framed(image, padding, 0)), values_of(weight)

    def cell(index: Index) -> Any:
        (*batch, out), place = index[: -len(stride)], index[-len(stride) :]
        first = first_channel(weight.shape, groups, out)
        factors = (
            (x[(*batch, first + at[0], *pixel(stride, place, at[1:], dilation))], w[(out, *at)])
            for at in indices(weight.shape[1:])
        )
        total = dot_fold(numbers, fused, factors)
        return total if bias is None else numbers.add(total, values_of(bias)[out])

    return array_of(dtype, shape, cell)


def spread(image: Array, weight: Array, *how: Any) -> Callable[[Index], Any]:
    """The cells of a transposed convolution, before its bias.

    A cell adds, in the kernel's row-major order, one dot product over its group's input channels
    for each window that holds it there. `how` is the stride, padding, dilation, groups and profile.
    """
    stride, padding, dilation, groups, fused = how
    numbers, x, w = accumulator(image.dtype), values_of(image), values_of(weight)
    covering: dict[Index, list[tuple[Index, Index]]] = {}
    for within in indices(weight.shape[2:]):
        for place in indices(image.shape[-len(stride) :]):
            covering.setdefault(pixel(stride, place, within, dilation), []).append((within, place))

    def cell(index: Index) -> Any:
        (*batch, out), at = index[: -len(stride)], index[-len(stride) :]
        own, total = out % weight.shape[1], 0.0
        group = [n for n in range(len(w)) if first_channel(w.shape, groups, n) + own == out]
        for within, place in covering.get(tuple(map(sum, zip(at, padding, strict=True))), []):
            pairs = ((w[(n, own, *within)], x[(*batch, n, *place)]) for n in group)
            total = numbers.add(total, dot_fold(numbers, fused, pairs))
        return total

    return cell


def conv_transpose2d(
    image: Array,
    weight: Array,
    bias: Array | None = None,
    *,
    stride: Shape = (1, 1),
    padding: Shape = (0, 0),
    output_padding: Shape = (0, 0),
    fused: bool = False,
    dilation: Shape = (1, 1),
    groups: int = 1,
) -> Array:
    """`spread`, and then the bias, before a half-precision result is rounded."""
    how = stride, padding, dilation, groups
    shape = _accepted(conv_transpose_outcome(image.shape, weight.shape, *how, output_padding))
    dtype = common_dtype(image, weight, *([] if bias is None else [bias]))
    require("float" in dtype.name, Refusal.DTYPE_MISMATCH)
    cell, axis = spread(image, weight, *how, fused), -len(stride) - 1
    if bias is None:
        return array_of(dtype, shape, cell)
    require(bias.shape == (shape[axis],), Refusal.SHAPE_MISMATCH)
    add, offsets = accumulator(dtype).add, values_of(bias)
    return array_of(dtype, shape, lambda index: add(cell(index), offsets[index[axis]]))


def max_pool2d(image: Array, size: Shape, stride: Shape, padding: Shape = (0, 0)) -> Array:
    """A cell is the `max` of its window. The padding is the dtype's least value."""
    least = greatest(np.empty(0, image.dtype), 0).item()
    return greatest(_windows(image, size, stride, padding, least), -1)


def avg_pool2d(image: Array, size: Shape, stride: Shape, padding: Shape = (0, 0)) -> Array:
    """A cell is the `mean` of its window. The padding is zeros, and they count."""
    require("float" in image.dtype.name, Refusal.DTYPE_MISMATCH)
    return mean(_windows(image, size, stride, padding, 0), -1)


def _in_rank(rank: int, definition: Callable[..., Array], **defaults: int) -> Callable[..., Array]:
    """The same definition, with defaults for another number of axes."""
    return functools.partial(definition, **{name: (n,) * rank for name, n in defaults.items()})


conv1d, conv3d = (_in_rank(n, conv2d, stride=1, padding=0, dilation=1) for n in (1, 3))
conv_transpose1d, conv_transpose3d = (
    _in_rank(n, conv_transpose2d, stride=1, padding=0, output_padding=0, dilation=1) for n in (1, 3)
)
max_pool1d, max_pool3d = (_in_rank(n, max_pool2d, padding=0) for n in (1, 3))
avg_pool1d, avg_pool3d = (_in_rank(n, avg_pool2d, padding=0) for n in (1, 3))


def _windows(image: Array, size: Shape, stride: Shape, padding: Shape, value: float) -> Array:
    """Each window's pixels, in row-major order, along a new last axis."""
    shape, rank = _accepted(pool_outcome(image.shape, size, stride, padding)), len(size)
    x, within = _framed(image, padding, value), list(indices(size))

    def cell(index: Index) -> Any:
        outer, place = index[: -rank - 1], index[-rank - 1 : -1]
        return x[(*outer, *pixel(stride, place, within[index[-1]], (1,) * rank))]

    return tabulate((*shape, len(within)), image.dtype, cell)


def _framed(image: Array, padding: Shape, value: float) -> Array:
    border = (0,) * (image.ndim - len(padding)) + padding
    return pad(image, border, border, value=value)


def _accepted(outcome: Outcome) -> Shape:
    if isinstance(outcome, Refusal):
        raise Refused(outcome)
    return outcome


@law
def conv2d_shape(
    image: Shape,
    weight: Shape,
    stride: Shape,
    padding: Shape,
    got: Outcome,
    dilation: Shape = (1, 1),
    groups: int = 1,
) -> bool:
    """A convolution has one cell for each image, filter and whole window, or it is refused."""
    return got == conv_outcome(image, weight, stride, padding, dilation, groups)


@law
def conv_transpose_shape(image: Shape, weight: Shape, how: tuple[Any, ...], got: Outcome) -> bool:
    """A transposed convolution reaches to the end of its last window, or it is refused."""
    return got == conv_transpose_outcome(image, weight, *how)


@law
def max_pool2d_shape(
    image: Shape, size: Shape, stride: Shape, padding: Shape, got: Outcome
) -> bool:
    """Pooling has one cell for each channel and whole window, or it is refused."""
    return got == pool_outcome(image, size, stride, padding)


@law
def window_cell(
    stride: Shape, place: Index, within: Index, read: Index, dilation: Shape = (1, 1)
) -> bool:
    """Each window starts one stride after the one before it. Its elements lie a dilation apart."""
    return read == pixel(stride, place, within, dilation)


@law
def conv2d_is_the_fold(defined: Array, result: Array) -> bool:
    """A convolution takes its terms by input channel, then in the kernel's row-major order."""
    return same_bits(result, defined)


@law
def max_pool2d_is_the_maximum(defined: Array, result: Array) -> bool:
    """Pooling gives the `max` of each window, and the padding never wins."""
    return same_bits(result, defined)


@law
def conv_transpose_sums_its_windows(defined: Array, result: Array) -> bool:
    """A cell of a transposed convolution adds a dot product for each window, in kernel order."""
    return same_bits(result, defined)


@law
def avg_pool_is_the_mean(defined: Array, result: Array) -> bool:
    """Average pooling gives the `mean` of each window in row-major order, padding and all."""
    return same_bits(result, defined)
