"""Sums in any order and grouping, and products of many factors."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cellfold_spec.enclosures import elementwise, terms
from cellfold_spec.enclosures.intervals import (
    Array,
    Enclosure,
    Origin,
    Terms,
    also,
    anything,
    clipped,
    exactly,
    finite_part,
    grain_of,
    instead,
    terms_of,
    widened,
)
from cellfold_spec.enclosures.ranking import Axes
from cellfold_spec.enclosures.rounding import (
    Arithmetic,
    constant,
    largest,
    perturbed,
    rounded,
    smallest,
    unit,
)

Adder = Callable[[Array], Array]
"""Adds up some elements of an array for each element of its result: a sum, a scan, a scatter."""

_TOO_FINE = 2.0**500


def fineness(grain: Array) -> tuple[Array, float]:
    """`(coarsest / grain) ** 8`, and the coarsest grain. The finest term dominates a sum of these.

    So whatever adds up the terms can also bound their finest grain, to within a bit or so.
    """
    coarsest = float(np.max(grain, initial=0.0, where=np.isfinite(grain))) or 1.0
    return np.minimum(
        np.square(np.square(np.square(np.divide(coarsest, grain)))), _TOO_FINE
    ), coarsest


def grain_from(total_fineness: Array, coarsest: float) -> Array:
    halvings = (np.frexp(total_fineness)[1] - 1) // 8
    grain = np.where(total_fineness < _TOO_FINE, np.ldexp(coarsest, -halvings), 0.0)
    return np.where(total_fineness == 0, np.inf, grain)


def accumulated(exact: Enclosure, of: Terms, how: Arithmetic, charged: Array = 0.0) -> Enclosure:
    """From the range of exact sums to that of a kernel's, whose partial sums may also underflow."""
    sharp = terms.is_exact(of, how)
    lost = np.where(sharp | (of.mass == 0), 0.0, of.count * _underflow(how))
    radius = np.maximum(terms.error(of, how) - charged, 0.0) + lost
    result = rounded(replace(widened(exact, radius), terms=of), how, sharp)
    return anything(result, of.mass + radius > largest(how.accumulator))


def _underflow(how: Arithmetic) -> float:
    spacing = 2 * unit(how.accumulator) * smallest(how.accumulator)
    return max(smallest(how.wide), spacing)


def summed(x: Enclosure, add: Adder, how: Arithmetic, length: int = 0) -> Enclosure:
    """The sums that `add` forms. Zeros cost nothing, and nor do sums on a coarse enough grid."""
    nested = x.terms is not None and x.terms.length > 0 and not x.terms.products
    each = terms_of(x if nested else replace(x, terms=None))

    def total(values: Array) -> Array:
        return add(np.broadcast_to(np.asarray(values, np.float64), x.shape))

    fine, coarsest = fineness(each.grain)
    grain = grain_from(total(fine), coarsest) if np.any(each.grain) else 0.0
    of = Terms(total(each.count) + 2, total(each.mass), grain, length)
    low, high = x.ends if x.ordinary else map(finite_part, x.ends)
    low_total = total(low)
    exact = Enclosure(low_total, low_total if x.low is x.high else total(high))
    result = accumulated(exact, of, how, total(terms.error(each, how)) if nested else 0.0)
    if np.all(x.low >= 0):
        result = clipped(result, 0.0)
    if x.ordinary:
        return result
    rises, falls = total(x.high == np.inf) > 0, total(x.low == -np.inf) > 0
    result = also(also(result, rises, np.inf, np.inf), falls, -np.inf, -np.inf)
    # A compensated sum and a running mean both take an infinity from itself.
    result = replace(result, nan=result.nan | (total(x.nan) > 0) | rises | falls)
    up, down = total(x.low == np.inf) > 0, total(x.high == -np.inf) > 0
    result = instead(instead(result, up, np.inf), down, -np.inf)
    return instead(result, (total(np.isnan(x.low)) > 0) | (up & down), np.nan)


def split_weights(x: Enclosure, how: Arithmetic) -> tuple[Enclosure, Array]:
    """The weights that matter, and the magnitudes of those that lie far below them.

    An addition errs by no more than its smaller operand, so the latter cost only their own size.
    """
    size = x.magnitude
    slight = size < np.max(size, initial=0.0) * unit(how.accumulator) * 2.0**-16
    slight &= np.isfinite(x.low) & np.isfinite(x.high)
    return replace(instead(x, slight, 0.0), terms=None), np.where(slight, size, 0.0)


def rescalings(weights: Enclosure, axes: Axes) -> Array:
    """1 for each weight that a running maximum might pass through on its way to the largest."""
    top = np.fmax.reduce(weights.low, axes, keepdims=True, initial=0.0)
    return np.asarray((weights.low != top) & (weights.high != 0), np.float64)


def rescaling_error(count: Array, how: Arithmetic) -> Array:
    """The relative error of some multiplications by exponentials, and of two to merge splits."""
    each = how.ulps * 2 * unit(how.wide) + 2 * how.sum_unit
    return np.expm1(count * each + 2 * (how.function_error + 2 * unit(how.inner)))


def total(x: Enclosure, axes: Axes, how: Arithmetic) -> Enclosure:
    """The sum over some axes, which are kept.

    A sum of weights may be kept relative to a running maximum, or in parts as logarithms.
    """
    length = math.prod(x.shape[axis] for axis in axes)

    def add(values: Array) -> Array:
        return np.sum(values, axes, keepdims=True)

    if x.origin is not Origin.WEIGHTS:
        return summed(x, add, how, length)
    live, slight = split_weights(x, how)
    result, mass = summed(live, add, how, length), add(live.magnitude)
    as_logarithm = 4 * unit(how.inner) * math.log(max(length, 1))
    relative = rescaling_error(add(rescalings(live, axes)), how) + as_logarithm
    result = perturbed(widened(result, relative * mass + 3 * add(slight)), 0.0, how)
    return clipped(result, 0.0) if np.all(x.low >= 0) else result


def mean(x: Enclosure, axes: Axes, how: Arithmetic) -> Enclosure:
    """A sum and a division, a sum of quotients, or a running mean."""
    length = math.prod(x.shape[axis] for axis in axes)
    wide = replace(how.inside, stored=how.inner)
    result = elementwise.divide(total(x, axes, how.inside), constant(length, wide), wide)
    return rounded(clipped(result, 0.0) if np.all(x.low >= 0) else result, how)


def multiplied(
    x: Enclosure, times: Callable[[Array], Array], count: Array, how: Arithmetic
) -> Enclosure:
    """The products that `times` forms, of `count` factors each, in any order and grouping."""
    low, high = map(finite_part, x.ends)
    size = x.magnitude
    middle = times(low / 2 + high / 2)
    most = times(size)
    digits = times(np.where(size == 0, 1.0, size / grain_of(x)))
    sharp = digits * unit(how.accumulator) < 1
    growth = np.where(sharp, 0.0, np.expm1(2 * count * how.sum_unit))
    reach = times(np.maximum(size, 1.0)) * (1 + growth)
    least = times(np.where(size == 0, 1.0, np.minimum(elementwise.absolute(x).low, 1.0)))
    underflows = (least < 2 * smallest(how.accumulator)) & (times(np.sign(size)) > 0)
    lost = np.where(underflows, count * reach * smallest(how.accumulator), 0.0)
    radius = abs(most - abs(middle)) + growth * most + lost
    result = rounded(widened(exactly(middle), radius), how, sharp)
    unbounded = times(np.asarray(np.isfinite(x.low) & np.isfinite(x.high), float)) == 0
    result = anything(result, unbounded | ~(reach <= largest(how.accumulator)))
    result = replace(result, nan=result.nan | (times(1.0 - np.broadcast_to(x.nan, x.shape)) == 0))
    return instead(result, times(1.0 - np.isnan(x.low)) == 0, np.nan)
