"""Scaled dot-product attention, in float32: scores, a softmax of each row, and a weighted sum.

An operand is tokens by features, perhaps after an axis of heads, and before that a batch.
"""

import math

import numpy as np

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, common_dtype, require
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.matmul import matmul
from cellfold_spec.normalization import softmax
from cellfold_spec.reductions import rounded, widened
from cellfold_spec.shapes import Shape, broadcast_shape, compatible

__all__ = ["attention"]


def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    fused: bool = False,
    accumulator: str | None = None,
) -> Array:
    """Each query's weights times the values, as a matrix product: a fold over the keys in order."""
    require(query.ndim >= 2, Refusal.INVALID_ARGUMENT)
    require(_fit(query.shape, key.shape, value.shape), Refusal.SHAPE_MISMATCH)
    if mask is not None:
        scores = (*query.shape[:-1], key.shape[-2])
        require(compatible(scores, mask.shape), Refusal.SHAPE_MISMATCH)
        require(broadcast_shape(scores, mask.shape) == scores, Refusal.SHAPE_MISMATCH)
        require(mask.dtype.name in ("bool", "float32", query.dtype.name), Refusal.DTYPE_MISMATCH)
    dtype = common_dtype(query, key, value)
    require(dtype.name in ("float32", "float16", "bfloat16"), Refusal.DTYPE_MISMATCH)
    require(accumulator in (None, "float64"), Refusal.INVALID_ARGUMENT)
    share = weights(*scaled(query, key, scale), mask, causal, fused, accumulator)
    return rounded(product(share, for_each_head(value, query), fused, accumulator), dtype)


def product(a: Array, b: Array, fused: bool, accumulator: str | None) -> Array:
    """A matrix product that is folded in the accumulator's dtype, and rounded to float32."""
    left, right = (widened(x, accumulator or "float32") for x in (a, b))
    return rounded(matmul(left, right, fused), np.dtype(np.float32))


def roots(features: int, scale: float | None) -> tuple[np.float32, np.float32]:
    """The query's factor and the key's: the root of the scale, with its sign on the query's.

    They are computed in float64 and then rounded. The scale is 1 / sqrt(features) unless given.
    """
    if scale is None:
        scale = 1 / math.sqrt(features) if features else 1
    root = math.sqrt(abs(scale))
    return np.float32(math.copysign(root, scale)), np.float32(root)


def scaled(query: Array, key: Array, scale: float | None) -> tuple[Array, Array]:
    ours, theirs = roots(query.shape[-1], scale)
    with np.errstate(all="ignore"):
        return widened(query) * ours, for_each_head(key, query) * theirs


def for_each_head(shared: Array, query: Array) -> Array:
    """With g times as many heads in the query, its head h uses head h // g."""
    if shared.shape[:-2] == query.shape[:-2]:
        return widened(shared)
    return np.repeat(widened(shared), query.shape[-3] // shared.shape[-3], -3)


def weights(
    query: Array, key: Array, mask: Array | None, causal: bool, fused: bool, accumulator: str | None
) -> Array:
    """The softmax of the scores plus the masks. A row of scores that are all -inf gives zeros.

    A bool mask adds 0 where it is True and -inf elsewhere. So does `causal`, where key <= query.
    """
    scores = product(query, key.swapaxes(-1, -2), fused, accumulator)
    masks = [] if mask is None else [mask]
    if causal:
        masks.append(np.arange(key.shape[-2]) <= np.arange(query.shape[-2])[:, None])
    for each in masks:
        offset = np.where(each, 0, -np.inf) if each.dtype.kind == "b" else each
        with np.errstate(all="ignore"):
            scores = scores + offset.astype(np.float32)
    share = softmax(scores, -1, accumulator=accumulator)
    return np.where((scores == -np.inf).all(-1, keepdims=True), 0, share)


def _fit(query: Shape, key: Shape, value: Shape) -> bool:
    if len(key) != len(query) or value[:-1] != key[:-1]:
        return False
    heads = query[:-2] == key[:-2] or (key[-3] > 0 and query[-3] % key[-3] == 0)
    return heads and key[:-3] == query[:-3] and key[-1] == query[-1]


@law
def attention_is_its_formula(defined: Array, result: Array) -> bool:
    """Attention gives the bits of softmax(scaled query @ scaled key.T + masks) @ value."""
    return same_bits(result, defined)


@law
def attention_ignores_masked_keys(with_padding: Array, without: Array) -> bool:
    """Masked keys with finite scores and values, wherever they stand, change no bit."""
    assume(without.size > 0)
    return same_bits(with_padding, without)
