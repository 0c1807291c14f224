"""Adding, multiplying and dividing, element by element."""

import math
from dataclasses import replace

import numpy as np

from cellfold_spec.enclosures import formulas, terms
from cellfold_spec.enclosures.intervals import (
    Array,
    Enclosure,
    Origin,
    Terms,
    also,
    anything,
    grain_of,
    instead,
    terms_of,
    widened,
)
from cellfold_spec.enclosures.rounding import FLOAT64, Arithmetic, largest, rounded

#: Any factor may be distributed over a sum of this many terms.
_SHORT = 4


def negative(x: Enclosure) -> Enclosure:
    low = -x.high
    return replace(x, low=low, high=low if x.low is x.high else -x.low)


def absolute(x: Enclosure) -> Enclosure:
    return Enclosure(*formulas.magnitude_ends(x.ends), x.nan)


def add(a: Enclosure, b: Enclosure, how: Arithmetic) -> Enclosure:
    """`a + b`, regrouped in any way with the sums that `a` and `b` are."""
    low, high = a.low + b.low, a.high + b.high
    both, regrouping = terms.merged(terms_of(a), terms_of(b), how)
    result = Enclosure(low, high, a.nan | b.nan, both)
    if not (a.ordinary and b.ordinary):
        result = _with_infinities(_with_infinities(result, a, b), b, a)
    sharp = (low - a.low == b.low) & (low - b.low == a.low)
    result = rounded(widened(result, regrouping), how, sharp, copied=a.only(0) | b.only(0))
    return anything(result, (both.count > 2) & (both.mass > 2 * largest(how.accumulator)))


def _with_infinities(result: Enclosure, a: Enclosure, b: Enclosure) -> Enclosure:
    """Opposite infinities give NaN. Adding `-inf` masks, so a kernel may also skip the addition."""
    result = replace(result, nan=result.nan | ((a.high == np.inf) & (b.low == -np.inf)))
    result = also(result, a.only(np.inf) & (b.high > -np.inf), np.inf, np.inf)
    return also(result, b.only(-np.inf), -np.inf, -np.inf)


def subtract(a: Enclosure, b: Enclosure, how: Arithmetic) -> Enclosure:
    return add(a, negative(b), how)


def _may_move(factor: Enclosure, of: Terms, shape: tuple[int, ...]) -> bool:
    """Into a long sum, only a factor that is the same along some axis, however short that is."""
    short = not of.products and np.max(of.count, initial=0) <= _SHORT
    return bool(short or factor.low.size < math.prod(shape) or len(shape) < 2 or 1 in shape)


def _is_sharp(a: Enclosure, b: Enclosure, product: Array) -> Array:
    """Where float64 has room for all the digits of a product."""
    if not (np.any(a.known) and np.any(b.known)):
        return False
    return abs(product) < grain_of(a) * grain_of(b) * 2.0**53


def _scaling(result: Enclosure, x: Enclosure, factor: Enclosure, how: Arithmetic) -> Enclosure:
    """What a product must allow for one of its operands, with the other as its factor."""
    is_scale = factor.low.size < x.low.size
    if x.terms is not None and _may_move(factor, x.terms, result.shape):
        moved, moving = terms.scaled(x.terms, factor, how)
        longest = max(moved, result.terms or moved, key=lambda it: np.max(it.count, initial=0))
        result, is_scale = replace(widened(result, moving), terms=longest), True
    if factor.ordinary:
        return result
    infinite = factor.has(np.inf) | factor.has(-np.inf)
    clash = infinite & x.has(0)
    result = also(replace(result, nan=result.nan | clash), clash & ~(x.known & factor.known), 0, 0)
    # An infinite scale gives NaN if it meets terms of both signs, and otherwise does not.
    return anything(result, infinite & is_scale)


def multiply(a: Enclosure, b: Enclosure, how: Arithmetic) -> Enclosure:
    """`a * b`, where a scale may be moved to the terms of a sum."""
    if a.low is a.high and b.low is b.high:
        low = high = a.low * b.low
    else:
        low, high = formulas.product_ends(a.ends, b.ends)
    origin = Origin.WEIGHTS if Origin.WEIGHTS in (a.origin, b.origin) else Origin.ANY
    result = Enclosure(low, high, a.nan | b.nan, origin=origin)
    for x, factor in ((a, b), (b, a)):
        result = _scaling(result, x, factor, how)
    copied = terms.is_power_of_two(a) | terms.is_power_of_two(b)
    return rounded(result, how, _is_sharp(a, b, low), copied)


def square(x: Enclosure, how: Arithmetic) -> Enclosure:
    """Tighter than a product of two numbers, which might differ in sign."""
    size = absolute(x)
    return replace(multiply(size, size, how), nan=x.nan)


def reciprocal(x: Enclosure, how: Arithmetic) -> Enclosure:
    """A zero may have either sign."""
    low, high = np.minimum(1 / x.high, largest(FLOAT64)), np.maximum(1 / x.low, -largest(FLOAT64))
    result = also(Enclosure(low, high, x.nan), x.has(0), -np.inf, np.inf)
    return rounded(result, how, sharp=terms.is_power_of_two(x))


def divide(a: Enclosure, b: Enclosure, how: Arithmetic) -> Enclosure:
    """`a * (1 / b)`, which rounds twice, and so holds `a / b` too."""
    result = multiply(a, reciprocal(b, how.inside), how)
    return instead(result, a.only(0) & b.only(0) & ~a.nan, np.nan)
