"""The gradients of softmax, layer norm, attention and convolution, which `torch/` runs.

They are not exported. They take float32 or float64 operands that the forward operation accepted.
"""

import itertools
import math
from typing import Any, NamedTuple

from cellfold.ir.products import sum_of_products
from cellfold.ir.scalar import Scalar
from cellfold.ops import reductions
from cellfold.ops.assembly import concat
from cellfold.ops.attention import by_heads, factors, scaled, scores_of, turned
from cellfold.ops.bind import bind
from cellfold.ops.elementwise import multiply
from cellfold.ops.layout import reshaped, selecting
from cellfold.ops.mapping import elementwise
from cellfold.ops.matmul import matmul
from cellfold.ops.normalize import row_mean, weights_of
from cellfold.ops.windows import fold_at, framed
from cellfold.plan.affine import counters
from cellfold.plan.index_maps import Pair, Point, in_group, in_window
from cellfold.plan.layout import Selection
from cellfold.plan.shapes import Shape
from cellfold.tensor import Tensor

_NAME = "gradient"


def softmax_grad(grad: Any, weights: Any, axis: int) -> Tensor:
    along = reductions.sum(multiply(grad, weights), axis, keepdims=True)
    return elementwise(_NAME, _gap_times, grad, along, weights)


def layer_norm_input_grad(
    grad: Any, x: Any, centre: Any, inverse: Any, weight: Any, accumulator: Any
) -> Tensor:
    """`centre` and `inverse` are each row's mean and the reciprocal of its deviation."""
    standard = elementwise(_NAME, _gap_times, x, centre, inverse)
    grad = grad if weight is None else multiply(grad, weight)
    level, slope = (row_mean(terms, accumulator) for terms in (grad, multiply(grad, standard)))
    return elementwise(_NAME, _residual_times, grad, level, standard, slope, inverse)


def layer_norm_weight_grad(
    grad: Any, x: Any, centre: Any, inverse: Any, accumulator: Any
) -> Tensor:
    terms = multiply(grad, elementwise(_NAME, _gap_times, x, centre, inverse))
    return reductions.sum(terms, range(x.ndim - 1), accumulator=accumulator)


def attention_grads(
    grad: Any, query: Any, key: Any, v: Any, mask: Any, causal: bool, scale: Any, fused: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Of the query, the key and the value. A shared head sums those of the heads that use it."""
    (q, k), (of_query, of_key) = scaled(query, key, scale), factors(query.shape[-1], scale)
    weights = weights_of(scores_of(q, k, mask, causal, fused), -1, may_be_masked=True)
    of_scores = softmax_grad(by_heads(grad, turned(v), fused), weights, -1)

    def joined(each: Tensor, shape: Shape) -> Tensor:
        if each.shape == shape:
            return each
        groups = (*shape[:-2], each.shape[-3] // shape[-3], *shape[-2:])
        return reductions.sum(reshaped(_NAME, each, groups), -3)

    return (
        multiply(by_heads(of_scores, k, fused), of_query),
        joined(multiply(matmul(turned(of_scores), q, fused=fused), of_key), k.shape),
        joined(matmul(turned(weights), grad, fused=fused), v.shape),
    )


class Sliding(NamedTuple):
    """The keywords of `conv2d`."""

    stride: Pair
    padding: Pair
    dilation: Pair
    groups: int
    fused: bool


def conv2d_weight_grad(grad: Any, images: Any, weight: Shape, how: Sliding) -> Tensor:
    """A fold over image, then output row, then output column."""
    out, channel, down, across, image, row, column = counters(7)
    pixel = in_window(how.stride, (row, column, down, across), how.dilation)
    return fold_at(
        sum_of_products(grad.dtype, how.fused),
        weight,
        (grad.shape[0], *grad.shape[2:]),
        (grad, (image, out, row, column)),
        (framed(images, how.padding), (image, in_group(weight, how.groups, out, channel), *pixel)),
    )


def conv2d_input_grad(grad: Any, weight: Any, images: Shape, how: Sliding) -> Tensor:
    """Each element of each window is a fold over the filters. A pixel sums those that lie on it.

    Pixels a whole number of strides apart lie under the same elements of the kernel, so each such
    lattice is one fold. The windows that would start outside the image are zeros.
    """
    (count, outs, *places), (_, own, *size), (down, across) = grad.shape, weight.shape, how.stride
    groups, planes = (how.groups, outs // how.groups), count * images[1]
    filters = turned(reshaped(_NAME, weight, (*groups, own * math.prod(size))))
    flat = reshaped(_NAME, grad, (count, *groups, math.prod(places)))
    terms = reshaped(_NAME, matmul(filters, flat, fused=how.fused), (planes, *size, *places))
    axes = list(map(_Axis, images[2:], size, places, how.stride, how.padding, how.dilation))
    terms = framed(terms, (axes[0].margin, axes[1].margin))

    def lattice(phases: Pair) -> Tensor:
        plane, *point = counters(5)
        counts, taps, windows = zip(*map(_Axis.under, axes, phases, point, point[2:]), strict=True)
        shape, adding = (
            (planes, *(axis.turns for axis in axes)),
            reductions.fold_of("sum", grad.dtype),
        )
        return fold_at(adding, shape, counts, (terms, (plane, *taps, *windows)))

    def interleaved(point: Point) -> Point:
        image, channel, y, x = point
        plane = ((y % down * across + x % across) * count + image) * images[1] + channel
        return plane, y // down, x // across

    lattices = concat([lattice(at) for at in itertools.product(range(down), range(across))], 0)
    return bind(_NAME, selecting(Selection(images, interleaved), 3, grad.dtype), lattices)


class _Axis(NamedTuple):
    """The rows or the columns of a convolution. Pixel `turn * stride + phase` is on a lattice."""

    pixels: int
    size: int
    places: int
    stride: int
    padding: int
    dilation: int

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


def _gap_times(x: Scalar, origin: Scalar, factor: Scalar) -> Scalar:
    return (x - origin) * factor


def _residual_times(y: Scalar, level: Scalar, x: Scalar, slope: Scalar, factor: Scalar) -> Scalar:
    return (y - level - x * slope) * factor
