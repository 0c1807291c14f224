"""mean, softmax and layer norm: left folds along one axis, and single float32 operations.

Nothing in a row depends on any other row, so a sample's result does not depend on its batch.
"""

import math

import numpy as np

from cellfold_spec import reductions
from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, require
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.transcendental import exp, in_float32

__all__ = ["layer_norm", "mean", "softmax"]

UNIT_ROUNDOFF = 2.0**-24


def mean(x: Array, axis: int) -> Array:
    """The sum, divided by the count. The mean of nothing is NaN. float64 stays float64."""
    require("float" in x.dtype.name, Refusal.DTYPE_MISMATCH)
    wide = np.float64 if x.dtype == np.float64 else np.float32
    with np.errstate(all="ignore"):
        quotient = reductions.sum(x.astype(wide), axis) / wide(x.shape[axis])
        return np.where(np.isnan(quotient), np.nan, quotient).astype(x.dtype)


@in_float32
def softmax(x: Array, axis: int) -> Array:
    """Subtract the largest, take exponentials, and divide each by their sum."""
    weights = exp(x - np.expand_dims(reductions.max(x, axis), axis))
    return np.asarray(weights / np.expand_dims(reductions.sum(weights, axis), axis))


def layer_norm(
    x: Array, weight: Array | None = None, bias: Array | None = None, *, eps: float = 1e-5
) -> Array:
    """Along the last axis, in two passes: the mean, then the mean of the squared distances."""
    require(x.ndim > 0, Refusal.INVALID_ARGUMENT)
    for part in weight, bias:
        require(part is None or part.shape == x.shape[-1:], Refusal.SHAPE_MISMATCH)
        require(part is None or part.dtype == x.dtype, Refusal.DTYPE_MISMATCH)

    def normalized(x: Array) -> Array:
        centred = x - mean(x, -1)[..., None]
        y = centred / np.sqrt(mean(centred * centred, -1)[..., None] + eps)
        y = y if weight is None else y * weight.astype(x.dtype)
        return np.asarray(y if bias is None else y + bias.astype(x.dtype))

    if x.dtype != np.float64:
        return in_float32(normalized)(x)
    with np.errstate(all="ignore"):
        return np.where(np.isnan(y := normalized(x)), np.nan, y)


@law
def mean_is_sum_over_count(x: Array, axis: int, result: Array) -> bool:
    """A mean is the left fold of its axis, divided once by the axis's extent."""
    return same_bits(result, mean(x, axis))


@law
def softmax_is_its_formula(x: Array, axis: int, result: Array) -> bool:
    """Softmax gives the bits of exp(x - max) over the left fold of those exponentials."""
    return same_bits(result, softmax(x, axis))


@law
def softmax_is_a_distribution(row: Array, result: Array) -> bool:
    """However large a finite row is, its weights lie in [0, 1] and sum to 1 within rounding."""
    assume(row.dtype == np.float32 and row.size > 0 and bool(np.isfinite(row).all()))
    excess = abs(math.fsum(result.tolist()) - 1)
    return bool(((result >= 0) & (result <= 1)).all()) and excess <= (row.size + 1) * UNIT_ROUNDOFF


@law
def softmax_ignores_padding(padded: Array, with_padding: Array, without: Array) -> bool:
    """Scores of -inf, anywhere in a row, get weights of +0.0 and change no bit of the others."""
    masked = padded == -math.inf
    assume(bool(masked.any() and not masked.all() and np.isfinite(padded[~masked]).all()))
    zeros = np.zeros_like(padded[masked])
    return same_bits(with_padding[masked], zeros) and same_bits(with_padding[~masked], without)


@law
def layer_norm_is_its_formula(
    x: Array, weight: Array | None, bias: Array | None, eps: float, result: Array
) -> bool:
    """Layer norm gives the bits of (x - mean) / sqrt(variance + eps) * weight + bias."""
    return same_bits(result, layer_norm(x, weight, bias, eps=eps))


@law
def normalization_ignores_the_batch(alone: Array, in_batch: Array) -> bool:
    """The mean, softmax and layer norm of a row are the same alone and among any other rows."""
    return same_bits(alone, in_batch)
