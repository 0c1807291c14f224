"""Matrix products, convolutions and every other map whose results are sums of products."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cellfold_spec.arithmetic import Format
from cellfold_spec.enclosures import formulas, sums
from cellfold_spec.enclosures.intervals import (
    Array,
    Enclosure,
    Origin,
    Terms,
    anything,
    exactly,
    grain_of,
    instead,
    widened,
)
from cellfold_spec.enclosures.rounding import OWN_ERROR, Arithmetic, rounded, smallest, unit

Multiplier = Callable[[Array, Array], Array]
"""Adds up products of an element of each array, as `np.matmul` does."""


def _cut(x: Enclosure, numbers: Format, how: Arithmetic) -> Enclosure:
    """Rounded to a format in any direction."""
    return rounded(x, replace(how, stored=numbers, inner=numbers, bounded=numbers))


def _operand(x: Enclosure, how: Arithmetic) -> Enclosure:
    if x.origin is Origin.WEIGHTS and how.weights not in (None, how.stored):
        x = _cut(x, how.weights, how)
    return x if how.operands is None else _cut(x, how.operands, how)


def _finite(x: Enclosure) -> Enclosure:
    if x.ordinary:
        return x
    return replace(instead(x, ~(np.isfinite(x.low) & np.isfinite(x.high)), 0.0), nan=np.False_)


def _middle_and_radius(x: Enclosure) -> tuple[Array, Array]:
    if x.decided:
        return x.low, np.zeros(x.shape)
    middle = np.where(x.known, x.low, x.low / 2 + x.high / 2)
    return middle, np.maximum(x.high - middle, middle - x.low) * (1 + OWN_ERROR)


def _digits(size: Array, grain: Array) -> float:
    """The largest odd factor of any element. It is infinite if one is not known."""
    return float(np.max(size / grain, initial=0.0, where=size > 0))


def _sums_of_products(
    a: Enclosure, b: Enclosure, times: Multiplier, how: Arithmetic
) -> tuple[Enclosure, Terms]:
    """For finite operands: the range of the exact sums of the products as a kernel forms them."""
    sizes, grains = (a.magnitude, b.magnitude), (grain_of(a), grain_of(b))
    (a_middle, a_radius), (b_middle, b_radius) = _middle_and_radius(a), _middle_and_radius(b)
    mass = times(*sizes)

    def unless_zero(p: Array, q: Array) -> Array:
        return times(p, q) if p.any() and q.any() else 0.0

    radius = formulas.product_radius(unless_zero, a_middle, a_radius, b_middle, b_radius)
    count = times(*(np.asarray(size > 0, np.float32) for size in sizes))
    grain = np.where(count == 0, np.inf, 0.0)
    if all(np.any((it > 0) & (it < np.inf)) for it in grains):
        (a_fine, a_coarsest), (b_fine, b_coarsest) = map(sums.fineness, grains)
        grain = sums.grain_from(times(a_fine, b_fine), a_coarsest * b_coarsest)
    if how.stored.precision < how.accumulator.precision:
        # A kernel may store each product before it adds them up.
        narrow = _digits(sizes[0], grains[0]) * _digits(sizes[1], grains[1]) * unit(how.stored) >= 1
        spacing = 2 * unit(how.stored) * smallest(how.stored)
        inexact = (narrow & (mass * unit(how.stored) >= grain)) | (grain < spacing)
        radius = radius + np.where(inexact, unit(how.stored) * mass + count * spacing / 2, 0.0)
    # An adder that truncates errs twice as much, which also covers the rounding of each product.
    of = Terms(2 * count + 2, mass, grain, products=True)
    return widened(exactly(times(a_middle, b_middle)), radius), of


def bilinear(a: Enclosure, b: Enclosure, times: Multiplier, how: Arithmetic) -> Enclosure:
    """The sums of products that `times` forms, in any order and grouping, fused or not."""
    a, b = _operand(a, how), _operand(b, how)
    left, right = _finite(a), _finite(b)
    weighted = Origin.WEIGHTS in (a.origin, b.origin)
    if a.origin is Origin.WEIGHTS:
        exact, of = _weighted(left, right, times, how)
    elif b.origin is Origin.WEIGHTS:
        exact, of = _weighted(right, left, lambda p, q: times(q, p), how, axis=-2)
    else:
        exact, of = _sums_of_products(left, right, times, how)
    result = sums.accumulated(exact, of, how)
    return result if a.ordinary and b.ordinary else _with_specials(result, a, b, times, weighted)


def _weighted(
    weights: Enclosure, values: Enclosure, times: Multiplier, how: Arithmetic, axis: int = -1
) -> tuple[Enclosure, Terms]:
    """Attention's second product, whose accumulator is rescaled whenever the maximum rises."""
    live, slight = sums.split_weights(weights, how)
    exact, of = _sums_of_products(live, values, times, how)
    rescalings = sums.rescalings(live, (max(axis, -len(live.shape)),))
    count = times(rescalings, np.ones(values.shape)) if rescalings.any() else 0.0
    radius = sums.rescaling_error(count, how) * of.mass
    if slight.any():
        radius = radius + 3 * times(slight, values.magnitude)
    return widened(exact, radius), of._replace(grain=np.where(of.mass == 0, np.inf, 0.0))


def _with_specials(
    result: Enclosure, a: Enclosure, b: Enclosure, times: Multiplier, weighted: bool
) -> Enclosure:
    """Infinities and NaN reach just the sums that they are terms of.

    A kernel may skip a value whose weight is zero, or multiply by it, so there anything is right.
    """

    def meet(of_a: Array, of_b: Array) -> Array:
        masks = np.broadcast_to(of_a, a.shape), np.broadcast_to(of_b, b.shape)
        if not (masks[0].any() and masks[1].any()):
            return np.False_
        return times(*(np.asarray(mask, np.float32) for mask in masks)) > 0

    def either_way(one: Callable[[Enclosure], Array], other: Callable[[Enclosure], Array]) -> Array:
        return meet(one(a), other(b)) | meet(other(a), one(b))

    def infinite(x: Enclosure) -> Array:
        return np.isinf(x.low) | np.isinf(x.high)

    def counts(x: Enclosure) -> Array:
        return ~x.has(0) if x.origin is Origin.WEIGHTS else True

    def signed(sign: int) -> Array:
        return either_way(lambda x: x.only(sign * np.inf), lambda x: x.low > 0) | either_way(
            lambda x: x.only(-sign * np.inf), lambda x: x.high < 0
        )

    up, down = signed(1), signed(-1)
    result = instead(instead(result, up, np.inf), down, -np.inf)
    doubtful = either_way(lambda x: infinite(x) & ~x.known, lambda x: True)
    doubtful = doubtful | either_way(infinite, lambda x: x.has(0))
    result = anything(result, doubtful)
    may = either_way(lambda x: x.nan | (infinite(x) & weighted), lambda x: True)
    must = either_way(lambda x: np.isnan(x.low), counts) | (up & down)
    if not weighted:
        must = must | either_way(lambda x: infinite(x) & x.known, lambda x: x.only(0))
    return instead(replace(result, nan=result.nan | may), must, np.nan)


def matmul(a: Enclosure, b: Enclosure, how: Arithmetic) -> Enclosure:
    return bilinear(a, b, np.matmul, how)
