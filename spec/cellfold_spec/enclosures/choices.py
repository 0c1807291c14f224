"""Comparing and selecting. A truth value is an integer from 0 to 1, and may be undecided."""

from dataclasses import replace

import numpy as np

from cellfold_spec.enclosures.intervals import Array, Enclosure, also, anything, hull, joined

#: A constant as low as this, put in place of a score, is a mask.
_MASK = -1e4


def truth(surely: Array, possibly: Array) -> Enclosure:
    low = np.asarray(surely, np.int64)
    return Enclosure(
        low, low if np.array_equal(surely, possibly) else np.asarray(possibly, np.int64)
    )


def less(a: Enclosure, b: Enclosure) -> Enclosure:
    return truth((a.high < b.low) & ~(a.nan | b.nan), a.low < b.high)


def less_or_equal(a: Enclosure, b: Enclosure) -> Enclosure:
    return truth((a.high <= b.low) & ~(a.nan | b.nan), a.low <= b.high)


def equal(a: Enclosure, b: Enclosure) -> Enclosure:
    return both(less_or_equal(a, b), less_or_equal(b, a))


def both(a: Enclosure, b: Enclosure) -> Enclosure:
    return truth(a.low & b.low, a.high & b.high)


def either(a: Enclosure, b: Enclosure) -> Enclosure:
    return truth(a.low | b.low, a.high | b.high)


def opposite(x: Enclosure) -> Enclosure:
    return truth(1 - x.high, 1 - x.low)


def is_nonzero(x: Enclosure) -> Enclosure:
    return truth(~x.has(0), ~x.only(0) | x.nan)


def is_nan(x: Enclosure) -> Enclosure:
    return truth(np.isnan(x.low), np.broadcast_to(x.nan, x.shape))


def where(condition: Enclosure, a: Enclosure, b: Enclosure) -> Enclosure:
    """An undecided condition gives the hull of both branches.

    A kernel may mask a score by adding to it, and then a NaN or `inf` shows through the mask.
    """
    result = joined(lambda pair: np.where(condition.low, *pair), [a, b])
    for mask, score in ((a, b), (b, a)):
        if mask.low.size == 1 and mask.high <= _MASK and not score.ordinary:
            result = anything(result, (score.nan | score.has(np.inf)) & (result.high <= _MASK))
    if condition.decided:
        return result
    undecided, any_branch = ~condition.known, hull(a, b)
    return also(result, undecided, *any_branch.ends, nan=any_branch.nan)


def extreme(a: Enclosure, b: Enclosure, pick: np.ufunc) -> Enclosure:
    """`np.maximum` or `np.minimum`, which never fall as an operand rises, and pass NaN on."""
    return Enclosure(pick(a.low, b.low), pick(a.high, b.high), a.nan | b.nan)


def extreme_number(a: Enclosure, b: Enclosure, pick: np.ufunc) -> Enclosure:
    """The same, where NaN counts as missing."""
    result = also(also(extreme(a, b, pick), b.nan, *a.ends), a.nan, *b.ends)
    return replace(result, nan=a.nan & b.nan)
