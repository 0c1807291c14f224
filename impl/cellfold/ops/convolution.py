"""Convolution in one to three dimensions, its transpose, and the gradient of its weight.

Each of the first two is the other's gradient.
"""

import itertools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

from cellfold.base import dtypes
from cellfold.base.arguments import integer, one_dtype
from cellfold.base.errors import DTypeMismatch, ShapeMismatch
from cellfold.ir.products import sum_of_products
from cellfold.ops.assembly import concat
from cellfold.ops.attention import turned
from cellfold.ops.bind import bind, operand
from cellfold.ops.elementwise import add
from cellfold.ops.fusing import fusing
from cellfold.ops.layout import reshape, reshaped, selecting
from cellfold.ops.matmul import matmul
from cellfold.ops.precision import narrowed, widened
from cellfold.ops.reductions import fold_of
from cellfold.ops.windows import Steps, fold_at, for_each_axis, framed, named
from cellfold.plan.affine import counters
from cellfold.plan.index_maps import Point, conv_shape, conv_transpose_shape, in_group, in_window
from cellfold.plan.layout import Selection
from cellfold.plan.shapes import Shape
from cellfold.tensor import Tensor

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]

_NAME = "convolution"


class Sliding(NamedTuple):
    """The keywords of a convolution, with a number for each axis."""

    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int
    fused: bool


def _conv(rank: int) -> Callable[..., Tensor]:
    name = f"conv{rank}d"

    def conv(
        t: Any,
        weight: Any,
        bias: Any = None,
        *,
        stride: Steps = 1,
        padding: Steps = 0,
        fused: bool = False,
        dilation: Steps = 1,
        groups: int = 1,
    ) -> Tensor:
        """Correlate `[batch,] channels, ...` by `out, channels / groups, ...`.

        A cell starts at +0.0 and takes its terms by input channel, then in the kernel's row-major
        order, in `matmul`'s arithmetic. The padding's zeros are terms too. The bias is added last.
        """
        image, filters, *biases = _operands(name, t, weight, bias)
        how = _sliding(name, rank, image.shape, stride, padding, dilation, groups, fused)
        shape = conv_shape(image.shape, filters.shape, *how[:4])
        _require_alike(name, dtypes.NUMBERS, shape[-rank - 1], image, filters, *biases)
        return _convolved(image, filters, shape, how, *biases)

    return named(name, conv)


def _conv_transpose(rank: int) -> Callable[..., Tensor]:
    name = f"conv_transpose{rank}d"

    def conv(
        t: Any,
        weight: Any,
        bias: Any = None,
        *,
        stride: Steps = 1,
        padding: Steps = 0,
        output_padding: Steps = 0,
        fused: bool = False,
        dilation: Steps = 1,
        groups: int = 1,
    ) -> Tensor:
        """Spread `[batch,] channels, ...` by `channels, out / groups, ...`.

        A cell adds, in the kernel's row-major order, one product over the input channels for each
        window that lies on it. The bias is added last.
        """
        image, filters, *biases = _operands(name, t, weight, bias)
        how = _sliding(name, rank, image.shape, stride, padding, dilation, groups, fused)
        (extra,) = for_each_axis(name, rank, image.shape, output_padding=output_padding)
        shape = conv_transpose_shape(image.shape, filters.shape, *how[:4], extra)
        _require_alike(name, dtypes.FLOATS, shape[-rank - 1], image, filters, *biases)
        batch = reshaped(name, widened(image), (1, *image.shape)[-rank - 2 :])
        total = reshape(spread(batch, widened(filters), (1, *shape)[-rank - 2 :], how), shape)
        return narrowed(_with_bias(total, rank, *biases), image)

    return named(name, conv)


conv1d, conv2d, conv3d = map(_conv, (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_conv_transpose, (1, 2, 3))


@fusing
def _convolved(image: Any, filters: Any, shape: Shape, how: Sliding, bias: Any = None) -> Tensor:
    """The fold rounds to half precision by itself, which would be too soon for a bias."""
    x, w = (image, filters) if bias is None else map(widened, (image, filters))
    return narrowed(_with_bias(gathered(x, w, shape, how), len(how.stride), bias), image)


def gathered(x: Any, w: Any, shape: Shape, how: Sliding) -> Tensor:
    """The convolution of this shape, with no bias."""
    point, rank = counters(len(shape) + w.ndim - 1), len(how.stride)
    (*batch, out), place = point[: len(shape) - rank], point[len(shape) - rank : len(shape)]
    channel, *within = point[len(shape) :]
    pixel = in_window(how.stride, (*place, *within), how.dilation)
    return fold_at(
        sum_of_products(x.dtype, how.fused),
        shape,
        w.shape[1:],
        (framed(x, how.padding), (*batch, in_group(w.shape, how.groups, out, channel), *pixel)),
        (w, (out, channel, *within)),
    )


def weight_grad(grad: Any, images: Any, weight: Shape, how: Sliding) -> Tensor:
    """A fold over the images, then over the windows in row-major order."""
    point = counters(2 * len(weight) - 1)
    (out, channel, *within), (image, *place) = point[: len(weight)], point[len(weight) :]
    pixel = in_window(how.stride, (*place, *within), how.dilation)
    return fold_at(
        sum_of_products(grad.dtype, how.fused),
        weight,
        (grad.shape[0], *grad.shape[2:]),
        (grad, (image, out, *place)),
        (framed(images, how.padding), (image, in_group(weight, how.groups, out, channel), *pixel)),
    )


def spread(grad: Any, weight: Any, images: Shape, how: Sliding) -> Tensor:
    """Each element of each window is a fold over the filters. A pixel sums those that lie on it.

    Pixels a whole number of strides apart lie under the same elements of the kernel, so each such
    lattice is one fold. The windows that would start outside the image are zeros.
    """
    (count, outs, *places), (_, own, *size) = grad.shape, weight.shape
    groups, planes = (how.groups, outs // how.groups), count * images[1]
    filters = turned(reshaped(_NAME, weight, (*groups, own * math.prod(size))))
    flat = reshaped(_NAME, grad, (count, *groups, math.prod(places)))
    terms = reshaped(_NAME, matmul(filters, flat, fused=how.fused), (planes, *size, *places))
    axes = list(map(_Axis, images[2:], size, places, how.stride, how.padding, how.dilation))
    terms = framed(terms, tuple(axis.margin for axis in axes))

    def lattice(phases: Shape) -> Tensor:
        plane, *point = counters(1 + 2 * len(axes))
        each = map(_Axis.under, axes, phases, point, point[len(axes) :])
        counts, taps, windows = zip(*each, strict=True)
        shape = planes, *(axis.turns for axis in axes)
        return fold_at(fold_of("sum", grad.dtype), shape, counts, (terms, (plane, *taps, *windows)))

    def interleaved(point: Point) -> Point:
        (image, channel, *pixel), number = point, 0
        for axis, at in zip(axes, pixel, strict=True):
            number = number * axis.phases + at % axis.stride
        turns = (at // axis.stride for axis, at in zip(axes, pixel, strict=True))
        return (number * count + image) * images[1] + channel, *turns

    lattices = map(lattice, itertools.product(*(range(axis.phases) for axis in axes)))
    weaving = selecting(Selection(images, interleaved), 1 + len(axes), grad.dtype)
    return bind(_NAME, weaving, concat(list(lattices), 0))


class _Axis(NamedTuple):
    """One that the windows slide along. Pixel `turn * stride + phase` is on a lattice."""

    pixels: int
    size: int
    places: int
    stride: int
    padding: int
    dilation: int

    @property
    def phases(self) -> int:
        return min(self.stride, max(self.pixels, 1))

    @property
    def turns(self) -> int:
        return -(-self.pixels // self.stride)

    @property
    def margin(self) -> int:
        """How many windows before the first, or after the last, would cover a pixel."""
        before = ((self.size - 1) * self.dilation - self.padding) // self.stride + 1
        return max(before, self.turns - self.places - (-self.padding // self.stride), 0)

    def under(self, phase: int, turn: Any, term: Any) -> tuple[int, Any, Any]:
        """How many terms a pixel has, and for one the kernel's element and the window."""
        offsets = [phase + self.padding - tap * self.dilation for tap in range(self.size)]
        taps = [tap for tap, offset in enumerate(offsets) if offset % self.stride == 0]
        first, common = min(taps, default=0), math.gcd(self.stride, self.dilation)
        window = turn + offsets[first] // self.stride - term * (self.dilation // common)
        return len(taps), first + term * (self.stride // common), window + self.margin


def _operands(name: str, t: Any, weight: Any, bias: Any) -> list[Any]:
    return [operand(name, it) for it in (t, weight, bias)[: 2 + (bias is not None)]]


def _sliding(name: str, rank: int, shape: Shape, *given: Any) -> Sliding:
    stride, padding, dilation, groups, fused = given
    step, border, gap = for_each_axis(
        name, rank, shape, stride=stride, padding=padding, dilation=dilation
    )
    return Sliding(step, border, gap, integer(name, shape, "groups", groups), bool(fused))


def _require_alike(name: str, takes: Any, outs: int, image: Any, filters: Any, *bias: Any) -> None:
    if (dtype := one_dtype(name, [it.dtype for it in (image, filters, *bias)])) not in takes:
        raise DTypeMismatch(name, [dtype])
    if bias and bias[0].shape != (outs,):
        raise ShapeMismatch(name, filters.shape, bias[0].shape, "it takes one bias for each filter")


def _with_bias(total: Tensor, rank: int, bias: Any = None) -> Tensor:
    if bias is None:
        return total
    return add(total, reshaped(_NAME, widened(bias), bias.shape + (1,) * rank))
