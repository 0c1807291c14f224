"""Integer arithmetic, which is exact, and wraps."""

from collections.abc import Callable

import numpy as np

from cellfold_spec.enclosures.intervals import Array, Enclosure, Terms, exactly


def as_reals(x: Enclosure) -> Enclosure:
    """The same range in float64, rounded outward where an integer has too many digits for it."""
    if not x.integral:
        return x
    low, high = (np.asarray(end, np.float64) for end in x.ends)
    if np.all(np.maximum(-low, high) < 2.0**53):
        return Enclosure(low, low if x.decided else high, terms=x.terms)
    low = np.where(abs(low) < 2.0**53, low, np.nextafter(low, -np.inf))
    return Enclosure(low, np.where(abs(high) < 2.0**53, high, np.nextafter(high, np.inf)))


def from_reals(x: Enclosure, least: int, most: int) -> Enclosure:
    """Truncated toward zero. What may not fit the dtype, or may be NaN, may become any integer."""
    low, high = np.trunc(x.low), np.trunc(x.high)
    fits = (low >= least) & (high < most + 1) & ~x.nan
    low, high = (np.where(fits, end, 0).astype(np.int64) for end in (low, high))
    return Enclosure(np.where(fits, low, least), np.where(fits, high, most))


def wrapped(x: Enclosure, least: int, most: int) -> Enclosure:
    """In a dtype of that range. An interval that wraps in its middle becomes the whole range."""
    if most - least >= 2**63 or np.all((x.low >= least) & (x.high <= most)):
        return x
    low, high = (((end - least) & (most - least)) + least for end in x.ends)
    together = high - low == x.high - x.low
    return Enclosure(np.where(together, low, least), np.where(together, high, most))


def bilinear(a: Array, b: Array, times: Callable[[Array, Array], Array]) -> Enclosure:
    """Sums of products of known integers, modulo 2^64. Float64 is faster, where it has the room.

    The terms are kept, since a kernel may apply a later scale to them, in floating point.
    """
    p, q = a.astype(np.float64), b.astype(np.float64)
    mass = times(abs(p), abs(q))
    if np.max(mass, initial=0) >= 2.0**53:
        return exactly(times(a, b))
    count = times(np.asarray(a != 0, np.float32), np.asarray(b != 0, np.float32))
    result = times(p, q).astype(np.int64)
    return Enclosure(result, result, terms=Terms(2 * count + 2, mass, 1.0))
