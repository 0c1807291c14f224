"""mean, var, softmax and the norms: left folds along one axis, and single operations.

Nothing in a row depends on any other row, so a sample's result does not depend on its batch.
Half precision is widened to float32, and the result is rounded once. With a float64 accumulator,
each sum and its division by the count are in float64.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cellfold_spec import reductions
from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, changed, require
from cellfold_spec.elementary import log, wide_log
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.reductions import rounded, total, widened
from cellfold_spec.transcendental import exp, in_float32

__all__ = ["group_norm", "layer_norm", "log_softmax", "mean", "rms_norm", "softmax", "var"]

UNIT_ROUNDOFF = 2.0**-24


def mean(x: Array, axis: int, *, accumulator: str | None = None) -> Array:
    """The sum, divided by the count. The mean of nothing is NaN. float64 stays float64."""
    with np.errstate(all="ignore"):
        return rounded(total(x, axis, accumulator) / x.shape[axis], x.dtype)


def var(x: Array, axis: int, *, correction: float = 0, accumulator: str | None = None) -> Array:
    """The sum of the squared distances from the rounded mean, over the degrees of freedom.

    Where the correction leaves none, that is a division by zero.
    """
    wide = widened(x)
    with np.errstate(all="ignore"):
        centred = wide - np.expand_dims(mean(wide, axis, accumulator=accumulator), axis)
        freedom = max(x.shape[axis] - correction, 0)
        return rounded(total(centred * centred, axis, accumulator) / freedom, x.dtype)


@in_float32
def softmax(x: Array, axis: int, *, accumulator: str | None = None) -> Array:
    """Subtract the largest, take exponentials, and divide each by their sum."""
    weights = exp(x - np.expand_dims(reductions.max(x, axis), axis))
    whole = reductions.sum(weights, axis, accumulator=accumulator)
    return np.asarray(weights / np.expand_dims(whole, axis))


@in_float32
def log_softmax(x: Array, axis: int, *, accumulator: str | None = "float64") -> Array:
    """Subtract the largest, and then the logarithm of the sum of the exponentials.

    The sum, its logarithm and the two subtractions of the result are in the accumulator's dtype.
    """
    largest = np.expand_dims(reductions.max(x, axis), axis)
    whole = np.expand_dims(total(exp(x - largest), axis, accumulator), axis)
    logarithm = wide_log(whole) if accumulator else log(whole)
    return np.asarray((x.astype(whole.dtype) - largest) - logarithm, np.float32)


def layer_norm(
    x: Array,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: float = 1e-5,
    accumulator: str | None = None,
) -> Array:
    """Along the last axis: the distance from the mean, over the deviation."""
    require(x.ndim > 0, Refusal.INVALID_ARGUMENT)
    weight, bias = _along(x, -1, weight, bias)
    return _finished(_standard(widened(x), eps, accumulator), weight, bias, x)


def group_norm(
    x: Array,
    groups: int,
    weight: Array | None = None,
    bias: Array | None = None,
    *,
    eps: float = 1e-5,
    accumulator: str | None = None,
) -> Array:
    """Axis 1 holds the channels. Each sample's consecutive ones, in row-major order, make a row."""
    require(x.ndim > 1 and groups > 0 and x.shape[1] % groups == 0, Refusal.INVALID_ARGUMENT)
    weight, bias = _along(x, 1, weight, bias)
    rows = widened(x).reshape(len(x), groups, math.prod(x.shape[1:]) // groups)
    return _finished(_standard(rows, eps, accumulator).reshape(x.shape), weight, bias, x)


def rms_norm(
    x: Array, weight: Array | None = None, *, eps: float = 1e-5, accumulator: str | None = None
) -> Array:
    """Along the last axis: each element times the rounded reciprocal of the root mean square."""
    require(x.ndim > 0, Refusal.INVALID_ARGUMENT)
    (weight,), wide = _along(x, -1, weight), widened(x)
    with np.errstate(all="ignore"):
        root = np.sqrt(mean(wide * wide, -1, accumulator=accumulator)[..., None] + eps)
        return _finished(wide * (1 / root), weight, None, x)


def batch_norm(x: Array, axis: int, stored: Sequence[Array | None], eps: float) -> Array:
    """`stored` is a mean, a variance, a weight and a bias, for each index of the axis."""
    centre, variance, weight, bias = _along(x, axis, *stored)
    with np.errstate(all="ignore"):
        return _finished((widened(x) - centre) / np.sqrt(variance + eps), weight, bias, x)


def statistics(x: Array, eps: float, accumulator: str | None) -> tuple[Array, Array]:
    """Each row's mean and deviation, in two passes: the second is over the squared distances."""
    with np.errstate(all="ignore"):
        centre = mean(x, -1, accumulator=accumulator)[..., None]
        variance = mean((x - centre) * (x - centre), -1, accumulator=accumulator)[..., None]
        return centre, rounded(np.sqrt(variance + eps), x.dtype)


def _standard(x: Array, eps: float, accumulator: str | None) -> Array:
    centre, deviation = statistics(x, eps, accumulator)
    with np.errstate(all="ignore"):
        return np.asarray((x - centre) / deviation)


def _along(x: Array, axis: int, *parts: Array | None) -> list[Any]:
    """Parameters, each with one value for each index of the axis, shaped to broadcast with `x`."""
    for part in parts:
        require(part is None or part.shape == (x.shape[axis],), Refusal.SHAPE_MISMATCH)
        require(part is None or part.dtype == x.dtype, Refusal.DTYPE_MISMATCH)
    shape = changed((1,) * x.ndim, axis, x.shape[axis])
    return [None if part is None else widened(part).reshape(shape) for part in parts]


def _finished(y: Array, weight: Array | None, bias: Array | None, like: Array) -> Array:
    with np.errstate(all="ignore"):
        y = y if weight is None else y * weight
        return rounded(y if bias is None else y + bias, like.dtype)


@law
def mean_is_sum_over_count(x: Array, axis: int, result: Array) -> bool:
    """A mean is the left fold of its axis, divided once by the axis's extent."""
    return same_bits(result, mean(x, axis))


@law
def var_takes_two_passes(defined: Array, result: Array) -> bool:
    """A variance is the fold of (x - mean) * (x - mean), divided once by count - correction."""
    return same_bits(result, defined)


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
def log_softmax_is_its_formula(defined: Array, result: Array) -> bool:
    """With s = x - max, log-softmax gives the bits of s - log(sum(exp(s)))."""
    return same_bits(result, defined)


@law
def log_softmax_is_accurate(row: Array, result: Array) -> bool:
    """In a finite row, however long, a log-probability p is within 2^-19 (1 - p) of the truth."""
    assume(row.dtype == np.float32 and row.size > 0 and bool((np.abs(row) < 1e38).all()))
    gaps = row.astype(np.float64) - row.max()
    true = gaps - math.log(math.fsum(np.exp(gaps).tolist()))
    return bool((np.abs(result - true) <= 32 * UNIT_ROUNDOFF * (1 - true)).all())


@law
def layer_norm_is_its_formula(
    x: Array, weight: Array | None, bias: Array | None, eps: float, result: Array
) -> bool:
    """Layer norm gives the bits of (x - mean) / sqrt(variance + eps) * weight + bias."""
    return same_bits(result, layer_norm(x, weight, bias, eps=eps))


@law
def group_norm_is_its_formula(defined: Array, result: Array) -> bool:
    """Group norm is the layer norm of each group of channels, with weight and bias by channel."""
    return same_bits(result, defined)


@law
def rms_norm_is_its_formula(defined: Array, result: Array) -> bool:
    """RMS norm gives the bits of x * (1 / sqrt(mean(x * x) + eps)) * weight."""
    return same_bits(result, defined)


@law
def batch_norm_is_its_formula(defined: Array, result: Array) -> bool:
    """With stored statistics, batch norm is (x - mean) / sqrt(variance + eps) * weight + bias."""
    return same_bits(result, defined)


@law
def norm_keeps_its_statistics(
    x: Array, eps: float, accumulator: str | None, kept: Sequence[Array]
) -> bool:
    """What a norm keeps for its gradient is each row's mean and sqrt(variance + eps)."""
    defined = statistics(widened(x), eps, accumulator)
    return all(same_bits(*pair) for pair in zip(kept, defined, strict=True))


@law
def normalization_ignores_the_batch(alone: Array, in_batch: Array) -> bool:
    """The mean, softmax and layer norm of a row are the same alone and among any other rows."""
    return same_bits(alone, in_batch)
