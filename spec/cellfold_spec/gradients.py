"""The gradients of the activations, the softmaxes, layer norm, attention and convolution.

They are float32 or float64. `grad` is the gradient of the operation's result. Each arithmetic
operation rounds once.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold_spec import arithmetic, reductions
from cellfold_spec.arithmetic import array_of, dot_fold, same_bits, values_of
from cellfold_spec.cells import Array, indices
from cellfold_spec.dot_product_attention import for_each_head, product, roots, scaled, weights
from cellfold_spec.law import law
from cellfold_spec.normalization import mean
from cellfold_spec.reductions import rounded
from cellfold_spec.shapes import Index, Shape
from cellfold_spec.transcendental import erf, exp, sigmoid, tanh
from cellfold_spec.windows import first_channel, pixel, spread


def _silu_grad(grad: Array, x: Array) -> Any:
    s = sigmoid(x)
    return (grad * s) * (x * (1 - s) + 1)


def _gelu_grad(grad: Array, x: Array) -> Any:
    """The normal distribution function, plus `x` times its density."""
    twice_the_density = math.sqrt(2 / math.pi) * exp(-(x * x) / 2)
    return grad * (((1 + erf(math.sqrt(0.5) * x)) + x * twice_the_density) / 2)


def _gelu_tanh_grad(grad: Array, x: Array) -> Any:
    root, cubic = math.sqrt(2 / math.pi), 0.044715
    t = tanh((x + x * x * cubic * x) * root)
    slope_of_t = ((1 - t * t) * root) * (x * x * (3 * cubic) + 1)
    return grad * (((1 + t) + x * slope_of_t) / 2)


ACTIVATION_GRADS: dict[str, Callable[[Array, Array], Any]] = {
    "tanh": lambda grad, y: grad * (1 - y * y),
    "sigmoid": lambda grad, y: (grad * (1 - y)) * y,
    "silu": _silu_grad,
    "gelu": _gelu_grad,
    "gelu_tanh": _gelu_tanh_grad,
}
"""Each takes the activation's argument `x`, or its result `y`."""


def softmax_grad(grad: Array, y: Array, axis: int, accumulator: str | None) -> Array:
    """`(grad - sum(grad * y)) * y`, where `y` is the softmax."""
    with np.errstate(all="ignore"):
        along = reductions.sum(grad * y, axis, accumulator=accumulator)
        return rounded((grad - np.expand_dims(along, axis)) * y, y.dtype)


def log_softmax_grad(grad: Array, y: Array, axis: int) -> Array:
    """`grad - exp(y) * sum(grad)`, where `y` is the log-softmax and the total is wide."""
    with np.errstate(all="ignore"):
        total = reductions.sum(grad, axis, accumulator="float64")
        return rounded(grad - exp(y) * np.expand_dims(total, axis), y.dtype)


def layer_norm_grads(
    grad: Array, x: Array, centre: Array, inverse: Array, weight: Any, accumulator: str | None
) -> tuple[Array, Array]:
    """Those of the matrix `x` and of the weight, given each row's mean and 1 / deviation.

    With `z` the standardised row and `g = grad * weight`, a row's gradient is what is left of `g`
    without its parts along 1 and along `z`, times the inverse. The weight's sums over the rows.
    """
    with np.errstate(all="ignore"):
        z, g = (x - centre) * inverse, grad if weight is None else grad * weight
        along_1, along_z = (mean(it, -1, accumulator=accumulator)[:, None] for it in (g, g * z))
        of_x = rounded(((g - along_1) - z * along_z) * inverse, x.dtype)
        return of_x, reductions.sum(grad * z, 0, accumulator=accumulator)


def attention_grads(
    grad: Array, operands: Sequence[Array], mask: Any, causal: bool, scale: Any, *how: Any
) -> tuple[Array, Array, Array]:
    """Those of query, key and value, by the chain rule through each step of attention.

    A head that is shared gets the sum, in order, of what each of its users gives it. `how` is the
    profile and the accumulator.
    """
    (query, key, value), (_, accumulator) = operands, how
    (q, k), (ours, theirs) = scaled(query, key, scale), roots(query.shape[-1], scale)
    share = weights(q, k, mask, causal, *how)
    of_share = product(grad, for_each_head(value, query).mT, *how)
    of_scores = softmax_grad(of_share, share, -1, accumulator)

    def gathered(each: Array, shape: Shape) -> Array:
        if each.shape == shape:
            return rounded(each, each.dtype)
        by_user = each.reshape(*shape[:-2], each.shape[-3] // shape[-3], *shape[-2:])
        return reductions.sum(by_user, -3, accumulator=accumulator)

    with np.errstate(all="ignore"):
        return (
            rounded(product(of_scores, k, *how) * ours, q.dtype),
            gathered(product(of_scores.mT, q, *how) * theirs, key.shape),
            gathered(product(share.mT, grad, *how), value.shape),
        )


def conv_grads(
    grad: Array,
    images: Array,
    weight: Array,
    *,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    groups: int,
    fused: bool,
) -> tuple[Array, Array]:
    """Those of a batch of images and of the weight.

    The first is the transposed convolution. A weight is one dot product over the images, and then
    over the windows in row-major order.
    """
    numbers, dy = arithmetic.accumulator(grad.dtype), values_of(grad)
    x = values_of(np.pad(images, [(0, 0), (0, 0), *((border, border) for border in padding)]))

    def of_weight(index: Index) -> Any:
        out, within = index[0], index[2:]
        channel = first_channel(weight.shape, groups, out) + index[1]
        pairs = (
            (dy[(image, out, *place)], x[(image, channel, *pixel(stride, place, within, dilation))])
            for image in range(len(images))
            for place in indices(grad.shape[2:])
        )
        return dot_fold(numbers, fused, pairs)

    of_pixel = spread(grad, weight, stride, padding, dilation, groups, fused)
    dtype = grad.dtype
    return array_of(dtype, images.shape, of_pixel), array_of(dtype, weight.shape, of_weight)


def _all_same(defined: Sequence[Array], results: Sequence[Array]) -> bool:
    return all(same_bits(*pair) for pair in zip(defined, results, strict=True))


@law
def activation_grad_is_its_formula(name: str, grad: Array, x: Array, result: Array) -> bool:
    """The gradients of tanh, sigmoid, SiLU and both GELUs give the bits of their formulas."""
    with np.errstate(all="ignore"):
        return same_bits(result, rounded(ACTIVATION_GRADS[name](grad, x), x.dtype))


@law
def softmax_grad_is_its_formula(defined: Array, result: Array) -> bool:
    """The gradient of a softmax y gives the bits of (grad - sum(grad * y)) * y."""
    return same_bits(result, defined)


@law
def log_softmax_grad_is_its_formula(defined: Array, result: Array) -> bool:
    """The gradient of a log-softmax y gives the bits of grad - exp(y) * sum(grad)."""
    return same_bits(result, defined)


@law
def layer_norm_grads_are_their_formulas(defined: Sequence[Array], results: Sequence[Array]) -> bool:
    """A row's gradient is (g - mean(g) - z * mean(g * z)) / deviation; the weight's sums rows."""
    return _all_same(defined, results)


@law
def attention_grads_are_the_chain_rule(defined: Sequence[Array], results: Sequence[Array]) -> bool:
    """Attention's gradients go back through its two products, its softmax and its two factors."""
    return _all_same(defined, results)


@law
def conv2d_grads_are_their_folds(defined: Sequence[Array], results: Sequence[Array]) -> bool:
    """A pixel's gradient sums its windows in the kernel's order. A weight's folds over images."""
    return _all_same(defined, results)
