"""Convolution and pooling: a fold over a window that slides across the last two axes.

An image is channels, rows and columns, perhaps after a batch axis. The image is padded first, and
the padding takes part in the fold like any other pixel: 0 times an infinite weight is NaN.
"""

from typing import Any

import numpy as np

from cellfold_spec.arithmetic import accumulator, array_of, dot_fold, same_bits, values_of
from cellfold_spec.assembly import pad
from cellfold_spec.cells import Array, common_dtype, indices, require, tabulate
from cellfold_spec.law import Refusal, Refused, law
from cellfold_spec.reductions import max as greatest
from cellfold_spec.shapes import Index, Shape

__all__ = ["conv2d", "max_pool2d"]

Pair = tuple[int, int]
Outcome = Shape | Refusal


def pixel(stride: Pair, place: Index, within: Index, dilation: Pair = (1, 1)) -> Index:
    """Where in the padded image the window at `place` has its element `within`."""
    axes = zip(stride, place, dilation, within, strict=True)
    return tuple(step * at + gap * inner for step, at, gap, inner in axes)


def first_channel(weight: Shape, groups: int, out: int) -> int:
    """Filters and channels are each cut into runs of one length. Run g reads only run g."""
    return out // (weight[0] // groups) * weight[1]


def places(image: Shape, size: Shape, stride: Pair, padding: Pair) -> Outcome:
    """How many whole windows fit down and across the padded image."""
    if len(image) not in (3, 4) or not all(n >= 1 for n in (*size, *stride)):
        return Refusal.INVALID_ARGUMENT
    if not all(n >= 0 for n in padding):
        return Refusal.INVALID_ARGUMENT
    room = [n + 2 * border - k for n, border, k in zip(image[-2:], padding, size, strict=True)]
    if not all(n >= 0 for n in room):
        return Refusal.SHAPE_MISMATCH
    return tuple(n // step + 1 for n, step in zip(room, stride, strict=True))


def conv2d_outcome(
    image: Shape, weight: Shape, stride: Pair, padding: Pair, dilation: Pair, groups: int
) -> Outcome:
    """A dilated kernel needs room for the gaps between its elements."""
    if len(weight) != 4 or not all(n >= 1 for n in (groups, *dilation)):
        return Refusal.INVALID_ARGUMENT
    reach = tuple(gap * (k - 1) + 1 for gap, k in zip(dilation, weight[2:], strict=True))
    if isinstance(grid := places(image, reach, stride, padding), Refusal):
        return grid
    if image[-3] != groups * weight[1]:
        return Refusal.SHAPE_MISMATCH
    return (*image[:-3], weight[0], *grid) if weight[0] % groups == 0 else Refusal.INVALID_ARGUMENT


def max_pool2d_outcome(image: Shape, size: Pair, stride: Pair, padding: Pair) -> Outcome:
    if isinstance(grid := places(image, size, stride, padding), Refusal):
        return grid
    narrow = all(2 * border <= k for border, k in zip(padding, size, strict=True))
    return (*image[:-2], *grid) if narrow else Refusal.INVALID_ARGUMENT


def conv2d(
    image: Array,
    weight: Array,
    bias: Array | None = None,
    stride: Pair = (1, 1),
    padding: Pair = (0, 0),
    fused: bool = False,
    *,
    dilation: Pair = (1, 1),
    groups: int = 1,
) -> Array:
    """A cell is a dot product over input channel, then kernel row, then kernel column.

    The bias is added after the fold, before a half-precision result is rounded.
    """
    shape = _accepted(conv2d_outcome(image.shape, weight.shape, stride, padding, dilation, groups))
    dtype = common_dtype(image, weight, *([] if bias is None else [bias]))
    require(dtype.kind != "b", Refusal.DTYPE_MISMATCH)
    require(bias is None or bias.shape == weight.shape[:1], Refusal.SHAPE_MISMATCH)
    numbers, x, w = accumulator(dtype), values_of(_framed(image, padding, 0)), values_of(weight)

    def cell(index: Index) -> Any:
        batch, out, place = index[:-3], index[-3], index[-2:]
        first = first_channel(weight.shape, groups, out)
        factors = (
            (x[(*batch, first + at[0], *pixel(stride, place, at[1:], dilation))], w[(out, *at)])
            for at in indices(weight.shape[1:])
        )
        total = dot_fold(numbers, fused, factors)
        return total if bias is None else numbers.add(total, values_of(bias)[out])

    return array_of(dtype, shape, cell)


def max_pool2d(image: Array, size: Pair, stride: Pair, padding: Pair = (0, 0)) -> Array:
    """A cell is the `max` of its window. The padding is the dtype's least value."""
    shape = _accepted(max_pool2d_outcome(image.shape, size, stride, padding))
    x = _framed(image, padding, greatest(np.empty(0, image.dtype), 0).item())

    def cell(index: Index) -> Any:
        window = [x[(*index[:-2], *pixel(stride, index[-2:], at))] for at in indices(size)]
        return greatest(np.array(window, image.dtype), 0)[()]

    return tabulate(shape, image.dtype, cell)


def _framed(image: Array, padding: Pair, value: float) -> Array:
    border = (0,) * (image.ndim - 2) + padding
    return pad(image, border, border, value=value)


def _accepted(outcome: Outcome) -> Shape:
    if isinstance(outcome, Refusal):
        raise Refused(outcome)
    return outcome


@law
def conv2d_shape(
    image: Shape,
    weight: Shape,
    stride: Pair,
    padding: Pair,
    got: Outcome,
    dilation: Pair = (1, 1),
    groups: int = 1,
) -> bool:
    """A convolution has one cell for each image, filter and whole window, or it is refused."""
    return got == conv2d_outcome(image, weight, stride, padding, dilation, groups)


@law
def max_pool2d_shape(image: Shape, size: Pair, stride: Pair, padding: Pair, got: Outcome) -> bool:
    """Pooling has one cell for each channel and whole window, or it is refused."""
    return got == max_pool2d_outcome(image, size, stride, padding)


@law
def window_cell(
    stride: Pair, place: Index, within: Index, read: Index, dilation: Pair = (1, 1)
) -> bool:
    """Each window starts one stride after the one before it. Its elements lie a dilation apart."""
    return read == pixel(stride, place, within, dilation)


@law
def conv2d_is_the_fold(defined: Array, result: Array) -> bool:
    """A convolution takes its terms by input channel, then kernel row, then kernel column."""
    return same_bits(result, defined)


@law
def max_pool2d_is_the_maximum(defined: Array, result: Array) -> bool:
    """Pooling gives the `max` of each window, and the padding never wins."""
    return same_bits(result, defined)
