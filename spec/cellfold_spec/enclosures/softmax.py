"""Softmax and its relatives: with any running maximum, in any base, whole or in merged parts."""

from dataclasses import replace

import numpy as np

from cellfold_spec.enclosures import elementwise, formulas, ranking, sums, terms
from cellfold_spec.enclosures.intervals import (
    Array,
    Enclosure,
    Origin,
    also,
    anything,
    clipped,
    exactly,
    finite_part,
    instead,
    terms_of,
    widened,
)
from cellfold_spec.enclosures.ranking import Axes
from cellfold_spec.enclosures.rounding import OWN_ERROR, Arithmetic, rounded, unit


def _any(mask: Array, x: Enclosure, axes: Axes) -> Array:
    return np.broadcast_to(mask, x.shape).any(axes, keepdims=True)


def _logarithms(x: Enclosure, axes: Axes) -> Enclosure:
    """The exact range of `log(sum(exp(x)))`, which rises with every score."""

    def at(end: Array) -> Array:
        top = finite_part(np.max(end, axes, keepdims=True, initial=-np.inf))
        return top + np.log(np.sum(np.exp(end - top), axes, keepdims=True))

    low = at(x.low)
    return Enclosure(low, low if x.decided else at(x.high), _any(x.nan, x, axes))


def _shares(x: Enclosure, axes: Axes) -> Enclosure:
    """The exact range of softmax, which rises with its own score and falls with the others."""
    top = finite_part(np.max(x.high, axes, keepdims=True, initial=-np.inf))
    least = np.exp(x.low - top)
    if x.decided:
        return exactly(least / least.sum(axes, keepdims=True))
    most = np.exp(x.high - top)
    slack = OWN_ERROR * x.low.size / max(top.size, 1)
    others = (
        np.maximum(least.sum(axes, keepdims=True) * (1 - slack) - least, 0.0),
        most.sum(axes, keepdims=True) * (1 + slack) - most + 2.0**-1000,
    )
    low, high = formulas.share_ends((least, most), others)
    return Enclosure(np.fmax(low, 0.0), np.where(x.high == -np.inf, 0.0, np.fmin(high, 1.0)))


def _surely_largest(x: Enclosure, top: Enclosure, axes: Axes) -> Array:
    rivals = ranking.may_be_equal(x, top)
    return rivals & (rivals.sum(axes, keepdims=True) == 1)


def _errors(x: Enclosure, shares: Enclosure, axes: Axes, how: Arithmetic) -> tuple[Array, Array]:
    """How far the logarithm of each weight may be out, and that of their total.

    A score and the maximum may each be scaled before one is taken from the other, and the gap may
    be stored and scaled again. Only a score of 0 under a maximum of 0 has an exact weight. If no
    other weight matters, merging parts is exact too.
    """
    top = ranking.extreme(x, axes, np.maximum)
    gap = finite_part(top.high - x.low)
    if how.narrowing:
        gap = np.where(_surely_largest(x, top, axes), 0.0, gap)
    size = x.magnitude + top.magnitude
    shifting = (4 * unit(how.inner) + OWN_ERROR) * size + 2 * how.narrowing * gap
    exact = x.only(0) & top.only(0)
    each = np.where(exact, 0.0, shifting + how.function_error + how.narrowing)

    def add(values: Array) -> Array:
        return np.sum(values, axes, keepdims=True)

    most = np.where(shares.high > 0, np.exp(np.log(shares.high) + each), 0.0)
    live = most > unit(how.accumulator) * 2.0**-16 * np.max(most, axes, keepdims=True)
    count, slight = add(live), add(np.where(live, 0.0, most))
    whole = (add(live & ~exact) == 0) & ((count + 1) * unit(how.accumulator) < 1)
    whole &= slight * count < unit(how.accumulator) / 2
    adding = formulas.sum_error(np.where(whole, 0, count), how.sum_unit, 1.0) + 3 * slight
    rising = sums.rescaling_error(add(live & (x.low != top.low)), how)
    rising = np.where(whole & (count == 1), 0.0, rising)
    as_logarithm = 4 * unit(how.inner) * np.log(np.maximum(count, 1))
    weighing = np.fmin(
        add(most - shares.high), np.max(np.where(live, each, 0), axes, keepdims=True)
    )
    return each, weighing - np.log1p(-np.minimum(adding, 1)) + rising + as_logarithm + how.narrowing


def _with_specials(result: Enclosure, x: Enclosure, axes: Axes, masked: float) -> Enclosure:
    """A NaN spoils its row. So may `inf`, and a row of `-inf`, which may also give `masked`."""
    if x.ordinary:
        return result
    may_be_empty, empty = (~_any(end != -np.inf, x, axes) for end in x.ends)
    result = also(instead(result, empty, np.nan), may_be_empty, masked, masked, nan=True)
    result = anything(result, _any(x.high == np.inf, x, axes))
    result = replace(result, nan=result.nan | _any(x.nan, x, axes))
    result = instead(result, _any(np.isnan(x.low), x, axes), np.nan)
    return also(result, x.low == -np.inf, masked, masked)


def below_maximum(x: Enclosure, axes: Axes, how: Arithmetic) -> Enclosure:
    """`x - max(x)`, which is never positive, and is 0 for a score that is surely the largest."""
    x = terms.rescalable(x, how) if x.terms and x.terms.products else x
    top = ranking.extreme(x, axes, np.maximum)
    gap = clipped(elementwise.subtract(x, top, how), -np.inf, 0.0)
    alone = _surely_largest(x, top, axes) & ~gap.nan
    return also(instead(gap, alone, 0.0), x.high == np.inf, 0.0, 0.0)


def softmax(x: Enclosure, axes: Axes, how: Arithmetic) -> Enclosure:
    x = terms.rescalable(x, how)
    shares = _shares(x, axes)
    each, total = _errors(x, shares, axes, how)
    error = each + total + how.step_error
    high = np.exp(np.log(shares.high) * (1 - OWN_ERROR) + error) + 2.0**-1070
    high = np.where(x.high == -np.inf, 0.0, np.where(np.isnan(high), np.inf, high))
    low = shares.low * np.exp(-error)
    result = rounded(Enclosure(low, high, origin=Origin.WEIGHTS), how, sharp=False)
    result = _with_specials(result, x, axes, masked=0.0)
    return instead(result, _any(x.low == np.inf, x, axes) & (x.low == np.inf), np.nan)


def attention_weights(x: Enclosure, axes: Axes, how: Arithmetic) -> Enclosure:
    """Softmax, where a row of nothing but `-inf` and NaN may count as wholly masked."""
    return also(softmax(x, axes, how), ~_any(x.low > -np.inf, x, axes), 0.0, 0.0)


def log_sum_exp(x: Enclosure, axes: Axes, how: Arithmetic) -> Enclosure:
    x = terms.rescalable(x, how)
    exact, top = _logarithms(x, axes), ranking.extreme(x, axes, np.maximum)
    _, total = _errors(x, _shares(x, axes), axes, how)
    logarithm = finite_part(exact.high - top.low) * (how.function_error + how.step_error)
    result = rounded(widened(exact, total + logarithm), how, sharp=False)
    if x.ordinary:
        return result
    return replace(result, nan=result.nan | np.isinf(exact.low) | np.isinf(exact.high))


def running_log_sum_exp(x: Enclosure, axis: int, how: Arithmetic) -> Enclosure:
    """Each step may round the logarithm so far, which no later step magnifies."""
    x = terms.rescalable(x, how)
    exact = Enclosure(np.logaddexp.accumulate(x.low, axis), np.logaddexp.accumulate(x.high, axis))
    steps = np.cumsum(x.high > -np.inf, axis)
    size = exact.magnitude + np.log(np.maximum(steps, 1))
    each = 2 * how.function_error + (2 * how.sum_unit + OWN_ERROR) * (size + 2)
    result = rounded(widened(exact, (steps + 2) * each), how, sharp=False)
    unsure = x.nan | (x.high == np.inf)
    result = anything(result, np.logical_or.accumulate(unsure, axis))
    return instead(result, np.logical_or.accumulate(np.isnan(x.low), axis), np.nan)


def log_softmax(x: Enclosure, axes: Axes, how: Arithmetic) -> Enclosure:
    """`x - log_sum_exp(x)`, with the maximum taken from either first."""
    total, x = log_sum_exp(x, axes, how.inside), terms.rescalable(x, how)
    result = Enclosure(x.low - total.high, x.high - total.low)
    shifting = 2 * how.step_error * result.magnitude + 4 * unit(how.inner) * x.magnitude
    result = rounded(widened(result, shifting), how, sharp=False)
    result = also(result, np.isnan(result.low) | np.isnan(result.high), -np.inf, np.inf)
    return _with_specials(result, x, axes, masked=-np.inf)


def softmax_gradient(
    gradient: Enclosure, weights: Enclosure, axes: Axes, how: Arithmetic
) -> Enclosure:
    """`weights * (gradient - sum(weights * gradient))`.

    Attention may find the inner sum from its own result instead, with the sums the other way round.
    """
    inside, plain = how.inside, replace(gradient, terms=None)
    inner = sums.total(elementwise.multiply(weights, plain, inside), axes, inside)
    if gradient.terms is not None and gradient.terms.products:
        of, size = terms_of(gradient), weights.magnitude
        count = of.count + 2 * np.sum(size > 0, axes, keepdims=True)
        stored = 3 * unit(how.weights) if how.weights else 0.0
        each = (count * how.sum_unit + 2 * how.step_error + stored) * of.mass * size
        inner = widened(inner, np.sum(each, axes, keepdims=True))
    gap = replace(elementwise.subtract(plain, replace(inner, terms=None), inside), terms=None)
    each = weights.magnitude * (plain.magnitude + inner.magnitude)
    # Differentiating through the maximum adds up the whole row, whose exact sum is 0, at its place.
    live = weights.high > 0
    top = ranking.may_be_equal(weights, ranking.extreme(weights, axes, np.maximum))
    relative = (live.sum(axes, keepdims=True) + 8) * how.sum_unit * live + 2 * how.step_error * top
    radius = how.step_error * each + relative * np.sum(each, axes, keepdims=True)
    return widened(elementwise.multiply(weights, gap, how), radius)
