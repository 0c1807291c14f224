"""The algebra of the rules, as statements about real numbers.

These use only arithmetic, `abs`, minima and maxima, so the same text runs on arrays and under Z3.
"""

from typing import Any

import numpy as np

Real = Any
Ends = tuple[Real, Real]


def lowered(end: Real, relative: Real) -> Real:
    """The least that a value from `end` up can become by a relative error of at most 1."""
    return np.minimum(end * (1 - relative), end * (1 + relative))


def product_ends(a: Ends, b: Ends) -> Ends:
    """A product is at its extremes in the corners. A corner that is NaN is left out."""
    p, q, r, s = a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1]
    return np.fmin(np.fmin(p, q), np.fmin(r, s)), np.fmax(np.fmax(p, q), np.fmax(r, s))


def magnitude_ends(x: Ends) -> Ends:
    """The range of `abs`."""
    return np.maximum(np.maximum(x[0], -x[1]), 0), np.maximum(-x[0], x[1])


def product_radius(times: Any, a: Real, a_radius: Real, b: Real, b_radius: Real) -> Real:
    """How far a product can lie from that of the midpoints `a` and `b`.

    `times` is multiplication, or any sum of products, since the bound adds up term by term.
    """
    return times(a_radius, abs(b) + b_radius) + times(abs(a), b_radius)


def sum_error(additions: Real, unit: Real, mass: Real) -> Real:
    """The error of a sum in any order and grouping, where `mass` adds up the terms' magnitudes.

    Each addition errs by at most `unit` of its result, and by no more than either operand, as
    rounding to nearest does. The bound then has no higher-order term, however long the sum is.
    """
    return additions * unit * mass


def share_ends(own: Ends, others: Ends) -> Ends:
    """The range of `own / (own + others)`, for weights that are not negative."""
    return own[0] / (own[0] + others[1]), own[1] / (own[1] + others[0])


def square_ends(root: Real, radius: Real) -> Ends:
    """The range of the square of a length that is within `radius` of `root`."""
    least, most = np.maximum(root - radius, 0), root + radius
    return least * least, most * most
