"""The gradients of softmax, layer norm, attention and convolution, in float32 or float64.

`grad` is the gradient of the operation's result. Each arithmetic operation rounds once.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellfold_spec import arithmetic, reductions
from cellfold_spec.arithmetic import array_of, dot_fold, same_bits, values_of
from cellfold_spec.cells import Array, indices
from cellfold_spec.dot_product_attention import for_each_head, roots, scaled, weights
from cellfold_spec.law import law
from cellfold_spec.matmul import matmul
from cellfold_spec.normalization import mean
from cellfold_spec.reductions import rounded
from cellfold_spec.shapes import Index, Shape
from cellfold_spec.windows import Pair, first_channel, pixel


def softmax_grad(grad: Array, y: Array, axis: int) -> Array:
    """`(grad - sum(grad * y)) * y`, where `y` is the softmax."""
    with np.errstate(all="ignore"):
        return rounded((grad - np.expand_dims(reductions.sum(grad * y, axis), axis)) * y, y.dtype)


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
    grad: Array, operands: Sequence[Array], mask: Any, causal: bool, scale: Any, fused: bool
) -> tuple[Array, Array, Array]:
    """Those of query, key and value, by the chain rule through each step of attention.

    A head that is shared gets the sum, in order, of what each of its users gives it.
    """
    query, key, value = operands
    (q, k), (ours, theirs) = scaled(query, key, scale), roots(query.shape[-1], scale)
    share = weights(q, k, mask, causal, fused)
    of_scores = softmax_grad(matmul(grad, for_each_head(value, query).mT, fused), share, -1)

    def gathered(each: Array, shape: Shape) -> Array:
        if each.shape == shape:
            return rounded(each, each.dtype)
        users = each.shape[-3] // shape[-3]
        return reductions.sum(each.reshape(*shape[:-2], users, *shape[-2:]), -3)

    with np.errstate(all="ignore"):
        return (
            rounded(matmul(of_scores, k, fused) * ours, q.dtype),
            gathered(matmul(of_scores.mT, q, fused) * theirs, key.shape),
            gathered(matmul(share.mT, grad, fused), value.shape),
        )


def conv2d_grads(
    grad: Array,
    images: Array,
    weight: Array,
    *,
    stride: Pair,
    padding: Pair,
    dilation: Pair,
    groups: int,
    fused: bool,
) -> tuple[Array, Array]:
    """Those of a batch of images and of the weight.

    A pixel adds, by kernel row and then column, one dot product over its group's filters for each
    window that holds it there. A weight is one dot product over image, output row and column.
    """
    numbers, dy, w = arithmetic.accumulator(grad.dtype), values_of(grad), values_of(weight)
    x = values_of(np.pad(images, [(0, 0), (0, 0), *((border, border) for border in padding)]))
    firsts = [first_channel(weight.shape, groups, out) for out in range(len(weight))]

    def of_pixel(index: Index) -> Any:
        image, channel, at = index[0], index[1], (index[2] + padding[0], index[3] + padding[1])
        own, total = channel % weight.shape[1], 0.0
        filters = [out for out, first in enumerate(firsts) if first + own == channel]
        for within in indices(weight.shape[2:]):
            for place in indices(grad.shape[2:]):
                if pixel(stride, place, within, dilation) == at:
                    pairs = ((w[(out, own, *within)], dy[(image, out, *place)]) for out in filters)
                    total = numbers.add(total, dot_fold(numbers, fused, pairs))
        return total

    def of_weight(index: Index) -> Any:
        out, channel, within = index[0], firsts[index[0]] + index[1], index[2:]
        pairs = (
            (dy[(image, out, *place)], x[(image, channel, *pixel(stride, place, within, dilation))])
            for image in range(len(images))
            for place in indices(grad.shape[2:])
        )
        return dot_fold(numbers, fused, pairs)

    return array_of(grad.dtype, images.shape, of_pixel), array_of(grad.dtype, w.shape, of_weight)


def _all_same(defined: Sequence[Array], results: Sequence[Array]) -> bool:
    return all(same_bits(*pair) for pair in zip(defined, results, strict=True))


@law
def softmax_grad_is_its_formula(defined: Array, result: Array) -> bool:
    """The gradient of a softmax y gives the bits of (grad - sum(grad * y)) * y."""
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
