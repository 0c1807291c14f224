"""What a sum remembers, so that a kernel may merge it with the steps that follow.

`x @ w + b` may start its accumulator at `b`, and `(q @ k) * scale` may scale `q` first. Either can
spoil a product that was exact by itself. So a sum carries its `Terms`, and the later step is
charged the error of the merged sum, less what its parts have been charged already.
"""

from dataclasses import replace

import numpy as np

from cellfold_spec.arithmetic import Format
from cellfold_spec.enclosures import formulas
from cellfold_spec.enclosures.intervals import Array, Enclosure, Terms, also, exactly, widened
from cellfold_spec.enclosures.rounding import Arithmetic, fits, largest, smallest, unit

_ONE_DIGIT = Format(1, 1023)

#: The roundings of one step of a running mean, besides the addition.
_RUNNING_MEAN = 6

#: That of attention with heads of 1,024.
_LEAST_SCALE = 1 / 32


def is_exact(terms: Terms, how: Arithmetic) -> Array:
    """Whether every partial sum, being a multiple of the grain and at most the mass, fits."""
    room = terms.grain / unit(how.accumulator)
    return (terms.mass < room) & (terms.grain >= smallest(how.accumulator))


def error(terms: Terms, how: Arithmetic) -> Array:
    """The error of all additions but the last, which is an ordinary rounding of the result."""
    additions = np.maximum(terms.count - 2.0, 0.0, dtype=np.float64)
    if not np.any(additions):
        return 0.0
    bound = formulas.sum_error(additions, how.sum_unit, terms.mass)
    return np.where(is_exact(terms, how), 0.0, bound)


def merged(a: Terms, b: Terms, how: Arithmetic) -> tuple[Terms, Array]:
    """The terms of two sums as one, and the error that this adds."""
    grain, length = np.minimum(a.grain, b.grain), max(a.length, b.length)
    both = Terms(a.count + b.count, a.mass + b.mass, grain, length, a.products or b.products)
    return both, np.maximum(error(both, how) - error(a, how) - error(b, how), 0.0)


def is_power_of_two(x: Enclosure) -> Array:
    """Or zero or infinite: a factor that changes no digits."""
    return x.known & fits(x.low, _ONE_DIGIT) & ((abs(x.low) >= 2.0**-1022) | (x.low == 0))


def scaled(terms: Terms, factor: Enclosure, how: Arithmetic) -> tuple[Terms, Array]:
    """The terms if each is multiplied by the factor, and the error that this adds.

    A factor of one over the length makes a mean, which may be kept as a running mean. That rounds
    at every element, zeros included, and is not exact even when the length is a power of two.
    """
    size = factor.magnitude
    averages = (terms.length > 1) & (abs(size * terms.length - 1) < 0.1)
    harmless = is_power_of_two(factor) & ~averages
    count = np.where(averages, np.maximum(terms.count, terms.length + _RUNNING_MEAN), terms.count)
    grain = np.where(harmless & (size > 0), terms.grain * size, np.where(size > 0, 0.0, np.inf))
    result = terms._replace(count=count, mass=terms.mass * size, grain=grain)
    each = 4 * unit(how.inner)
    if terms.products:  # The scaled operand may be stored, and cut to the product's format.
        each += how.narrowing + (2 * unit(how.operands) if how.operands else 0.0)
    moving = np.where(harmless, 0.0, each) * result.mass
    return result, np.maximum(error(result, how) - error(terms, how) * size, 0.0) + moving


def rescalable(x: Enclosure, how: Arithmetic) -> Enclosure:
    """Allows for a scale that the reference does not show, such as `log2(e)` for base 2."""
    if (of := x.terms) is None:
        return x
    radius = scaled(of._replace(length=0), exactly(1 + 2.0**-52), how)[1]
    if of.products and how.weights and not how.narrowing:  # The scaled operand is a narrow one.
        radius = radius + unit(how.weights) * of.mass
    if of.products and how.inner != how.wide:  # It may have been stored before its scale.
        overflows = x.magnitude / _LEAST_SCALE > largest(how.inner)
        x = also(x, overflows, np.copysign(np.inf, x.low), np.copysign(np.inf, x.high))
    return replace(widened(x, radius), terms=None)
