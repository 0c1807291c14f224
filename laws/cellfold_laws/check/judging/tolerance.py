"""Which values a cell may have. docs/checker-oracles.md derives these rules; none is tuned."""

import math

import numpy as np

from cellfold_laws.check.formats import FORMATS, Array, Format, Precision
from cellfold_laws.check.probes import exactness


def outside_neighbours(got: Array, true: Array, stored: Format) -> Array:
    """Where `got` is neither the exact result nor one of the two stored values around it.

    Both are float64. The sign of a zero is free, a subnormal may be flushed, and nothing is asked
    of a finite result too large to store.
    """
    wrong = np.asarray(got != true)
    if not wrong.any():
        return wrong
    with np.errstate(all="ignore"):
        exponent = np.maximum(np.frexp(true)[1] - 1, stored.low)
        unit = np.ldexp(1.0, exponent + 1 - stored.digits)
        near = (got == np.floor(true / unit) * unit) | (got == np.ceil(true / unit) * unit)
        flushed = (got == 0) & (abs(true) < 2.0**stored.low)
        overflows = np.isfinite(true) & (abs(true) / 2.0**stored.high > 2 - stored.epsilon)
    return np.asarray(wrong & ~(near | flushed | overflows | (np.isnan(got) & np.isnan(true))))


def error_bound(mass: Array, terms: int, precision: Precision) -> Array:
    """The most that any order can be off, where `mass` is the sum of the terms' magnitudes.

    It is infinite for a cell that some order could overflow.
    """
    narrowed = precision.inputs.digits < precision.stored.digits
    steps = (
        (2 * narrowed, precision.inputs),  # Each factor is cut to the input precision.
        (1, precision.sums),  # So is their product, to the narrower of accumulator and dtype.
        (exactness.roundings(terms), precision.accumulator),
        (2, precision.stored),  # The result, before and after a bias.
        (2 * terms, FORMATS["float64"]),  # The reference's own sums, of the value and the mass.
    )
    growth = math.expm1(min(sum(count * math.log1p(f.epsilon) for count, f in steps), 100.0))
    bound = mass * growth + (terms + exactness.roundings(terms)) * 2.0**precision.sums.low
    return np.where(mass + bound < 2.0**precision.sums.high, bound, np.inf)
