"""Losses: a term for each element, and then their mean or their sum in row-major order.

Each arithmetic operation rounds once. A gradient is that of the loss's first operand, where `grad`
is that of its result, and `count` is the number of terms in a mean, or else 1.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cellfold_spec import reductions
from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, common_dtype, require, tabulate, without
from cellfold_spec.elementary import log, log1p
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.reductions import rounded, total, widened
from cellfold_spec.shapes import Index, compatible
from cellfold_spec.transcendental import exp, sigmoid

__all__ = ["mse_loss", "nll_loss"]


def _reduced(terms: Array, reduction: str, accumulator: str | None) -> Array:
    require(reduction in ("mean", "sum", "none"), Refusal.INVALID_ARGUMENT)
    whole = total(terms.ravel(), 0, accumulator)
    return np.asarray({"none": terms, "sum": whole, "mean": whole / terms.size}[reduction])


@np.errstate(all="ignore")
def mse_loss(
    x: Array, y: Array, *, reduction: str = "mean", accumulator: str | None = None
) -> Array:
    """The squared differences. Half precision is widened, and the result is rounded once."""
    dtype = common_dtype(x, y)
    require(compatible(x.shape, y.shape), Refusal.SHAPE_MISMATCH)
    gap = widened(x) - widened(y)
    return rounded(_reduced(np.asarray(gap * gap), reduction, accumulator), dtype)


@np.errstate(all="ignore")
def nll_loss(
    x: Array,
    target: Array,
    weight: Array | None = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    accumulator: str | None = None,
) -> Array:
    """`-(x[class] * weight[class])` for each target's class, and +0.0 for one that is ignored.

    The classes are on axis 1, or a vector's only one. A mean is the rounded sum of the terms over
    the rounded sum of their weights, which is an exact count if there are none.
    """
    wide, axis = widened(x), min(x.ndim - 1, 1)
    dtype = common_dtype(x, x if weight is None else weight)
    require(x.ndim > 0, Refusal.INVALID_ARGUMENT)
    require(target.shape == without(x.shape, axis), Refusal.SHAPE_MISMATCH)
    require(weight is None or weight.shape == (x.shape[axis],), Refusal.SHAPE_MISMATCH)
    require(target.dtype.kind == "i", Refusal.DTYPE_MISMATCH)
    counted = [it for it in target.ravel().tolist() if it != ignore_index]
    require(all(0 <= it < x.shape[axis] for it in counted), Refusal.INVALID_ARGUMENT)
    require(x.shape[axis] > 0 or target.size == 0, Refusal.INVALID_ARGUMENT)
    weights = np.ones(x.shape[axis], wide.dtype) if weight is None else widened(weight)

    def term(index: Index) -> Any:
        if (own := int(target[index])) == ignore_index:
            return 0
        return -(wide[(*index[:axis], own, *index[axis:])] * weights[own])

    terms = tabulate(target.shape, wide.dtype, term)
    if reduction != "mean":
        return rounded(rounded(_reduced(terms, reduction, accumulator), wide.dtype), dtype)
    whole = reductions.sum(weights[counted], 0, accumulator=accumulator)
    divisor = wide.dtype.type(len(counted)) if weight is None else whole
    return rounded(reductions.sum(terms.ravel(), 0, accumulator=accumulator) / divisor, dtype)


@np.errstate(all="ignore")
def nll_grad(
    grad: Array, shape: Index, target: Array, weight: Any, ignored: int, whole: Any
) -> Array:
    """-1 at the target's class and 0 at the others, times `grad / whole * weight[class]`.

    For an ignored target that factor is +0.0, and the -1 is at class 0.
    """
    axis, number = min(len(shape) - 1, 1), grad.dtype.type

    def cell(index: Index) -> Any:
        sample, own = without(index, axis), index[axis]
        if target[sample] == ignored:
            return -0.0 if own == 0 else 0.0
        factor = np.broadcast_to(grad, target.shape)[sample] / (1 if whole is None else whole)
        return number(-1 if own == target[sample] else 0) * (
            factor * (1 if weight is None else weight[own])
        )

    return rounded(tabulate(shape, grad.dtype, cell), grad.dtype)


@np.errstate(all="ignore")
def log_sum_exp(x: Array, axis: int) -> Array:
    """The largest is taken out, unless it is infinite. The total is float64."""
    largest = reductions.max(x, axis)
    shift = np.where(np.isinf(largest), 0, largest)
    whole = reductions.sum(exp(x - np.expand_dims(shift, axis)), axis, accumulator="float64")
    return rounded(np.asarray(log(whole) + shift), x.dtype)


def squared_grad(grad: Array, x: Array, y: Array, count: int) -> Any:
    return grad * ((2 / count) * (x - y))


def huber(x: Array, y: Array, delta: float) -> Any:
    """Half the squared gap, and from `delta` on the line that touches it there."""
    gap = np.abs(x - y)
    return np.where(gap < delta, gap / 2 * gap, (gap - delta / 2) * delta)


def huber_grad(grad: Array, x: Array, y: Array, count: int, delta: float) -> Any:
    on_a_line = np.sign(x - y) * (grad * (1 / count) * delta)
    return np.where(np.abs(x - y) > delta, on_a_line, (x - y) * (1 / count) * grad)


def smooth_l1(x: Array, y: Array, beta: float) -> Any:
    """Huber's loss over `beta`, so that its lines have a slope of 1."""
    gap = np.abs(x - y)
    return np.where(gap < beta, gap * gap / 2 / beta, gap - beta / 2)


def smooth_l1_grad(grad: Array, x: Array, y: Array, count: int, beta: float) -> Any:
    """The sign of a NaN is 0."""
    own, sign = grad * (1 / count), (x - y > 0).astype(x.dtype) - (x - y < 0)
    return np.where(np.abs(x - y) < beta, own * (x - y) / beta, own * sign)


def soft_margin(x: Array, y: Array) -> Any:
    return log1p(exp(-(x * y)))


def soft_margin_grad(grad: Array, x: Array, y: Array, count: int) -> Any:
    return (grad * y) * (sigmoid(x * y) - 1) / count


def binary_entropy(p: Array, y: Array, weight: Array) -> Any:
    """`-(1 - y) log(1 - p) - y log(p)`, where no logarithm is below -100."""
    of_no, of_yes = (np.where(it < -100, -100, it) for it in (log1p(-p), log(p)))
    return weight * ((y - 1) * of_no - y * of_yes)


def binary_entropy_grad(grad: Array, p: Array, y: Array, weight: Array, count: int) -> Any:
    variance = p * (1 - p)
    return (grad * (p - y)) / np.where(variance < 1e-12, 1e-12, variance) * weight / count


def entropy_of_logits(x: Array, y: Array, weight: Array, of_positives: Array | None) -> Any:
    """That of `p = sigmoid(x)`. In half precision, `log(p)` and each later step round to that."""
    wide = widened(x)
    log_p = (np.where(wide > 0, 0, wide) - log1p(exp(-np.abs(wide)))).astype(x.dtype)
    one = x.dtype.type(1)
    factor = one if of_positives is None else one + y * (of_positives - one)
    return weight * (x * (one - y) - log_p * factor)


@law
def mse_loss_is_its_formula(defined: Array, result: Array) -> bool:
    """The mean squared error is the left fold of (x - y) * (x - y), divided once by the count."""
    return same_bits(result, defined)


@law
def nll_loss_is_its_formula(defined: Array, result: Array) -> bool:
    """The likelihood loss folds -(x * weight) at each target, and divides by the total weight."""
    return same_bits(result, defined)


@law
def nll_grad_goes_to_the_targets(defined: Array, result: Array) -> bool:
    """The likelihood loss's gradient is -(grad / total weight * weight) at a target, else zero."""
    return same_bits(result, defined)


@law
def log_sum_exp_is_its_formula(x: Array, axis: int, result: Array) -> bool:
    """With m the maximum, or 0 if that is infinite, logsumexp is log(sum(exp(x - m))) + m."""
    return same_bits(result, log_sum_exp(x, axis))


@law
def loss_terms_are_their_formulas(defined: Array, result: Array) -> bool:
    """Huber's, smooth L1, soft margin and binary cross-entropy have their formulas' bits."""
    return same_bits(result, rounded(defined, defined.dtype))


@law
def gradient_is_the_slope(values: Sequence[float], step: float, gradient: float) -> bool:
    """The gradient of a loss or an activation is the slope between the points on either side."""
    assume(all(map(math.isfinite, values)))
    before, after = values
    return abs((after - before) / (2 * step) - gradient) <= 2e-3 * max(1, abs(gradient))
