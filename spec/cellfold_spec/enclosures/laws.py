"""That each rule encloses.

The first laws are about real numbers, and use only operators that Z3 can run too. The others are
given what a right kernel computed, with each of its steps done exactly and then rounded.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cellfold_spec.enclosures.formulas import Ends, Real
from cellfold_spec.enclosures.intervals import Enclosure
from cellfold_spec.law import law

Results = Sequence[tuple[Enclosure, Any]]
"""Enclosures, each with a kernel's numbers for the same elements."""


def between(value: Real, ends: Ends) -> Any:
    return (ends[0] <= value) & (value <= ends[1])


@law
def enclosure_relative_error(value: Real, error: Real, ends: Ends) -> Any:
    """A value of an interval, off by at most a given part of itself, is within the moved ends."""
    return between(value * (1 + error), ends)


@law
def enclosure_product_ends(a: Real, b: Real, ends: Ends) -> Any:
    """The product of values of two intervals lies between the extreme corners."""
    return between(a * b, ends)


@law
def enclosure_magnitude_ends(value: Real, ends: Ends) -> Any:
    """The magnitude of a value of an interval lies between ends that are not negative."""
    return between(abs(value), ends) & (ends[0] >= 0)


@law
def enclosure_product_radius(exact: Real, middle: Real, radius: Real) -> Any:
    """A sum of products lies within the radius of the same sum over the operands' midpoints.

    By induction on the terms: this is the step, where one product joins the sum.
    """
    return abs(exact - middle) <= radius


@law
def enclosure_sum_error(computed: Real, exact: Real, bound: Real) -> Any:
    """A sum of n terms, in any order and grouping, errs by at most n - 1 units of its mass.

    By induction on the grouping: this is the step, where two such sums are added and rounded.
    """
    return abs(computed - exact) <= bound


@law
def enclosure_share_ends(own: Real, others: Real, ends: Ends) -> Any:
    """A weight's share is least when it is least and the others are most, and conversely."""
    return between(own / (own + others), ends)


@law
def enclosure_square_ends(sum_of_squares: Real, ends: Ends) -> Any:
    """Moving a vector changes its length by no more than the length of the move."""
    return between(sum_of_squares, ends)


def _all_inside(results: Results) -> bool:
    def inside(value: Any, low: Any, high: Any, nan: bool) -> bool:
        return nan if math.isnan(value) else bool(low <= value <= high)

    return all(
        inside(*element)
        for x, values in results
        for element in zip(
            np.ravel(values).tolist(),
            *(np.broadcast_to(it, x.shape).ravel().tolist() for it in (*x.ends, x.nan)),
            strict=True,
        )
    )


@law
def enclosure_of_rounding(results: Results) -> bool:
    """A value may be kept, rounded or flushed, and may underflow or overflow."""
    return _all_inside(results)


@law
def enclosure_of_arithmetic(results: Results) -> bool:
    """Sums may be regrouped, a scale distributed, and a division made by a reciprocal."""
    return _all_inside(results)


@law
def enclosure_of_functions(results: Results) -> bool:
    """A function may be out by the stated units in the last place, and `exp` taken in base 2."""
    return _all_inside(results)


@law
def enclosure_of_choices(results: Results) -> bool:
    """Comparing and selecting enclose the outcome for any values of the operands, NaN included."""
    return _all_inside(results)


@law
def enclosure_of_ranking(results: Results) -> bool:
    """Maxima and sorted values are enclosed, and so are their indices however ties are broken."""
    return _all_inside(results)


@law
def enclosure_of_sums(results: Results) -> bool:
    """Sums, scans and products may take any order and grouping, and a mean may be a running one."""
    return _all_inside(results)


@law
def enclosure_of_products(results: Results) -> bool:
    """A dot product may be fused or not, start from its bias, and take a later scale first."""
    return _all_inside(results)


@law
def enclosure_of_windows(results: Results) -> bool:
    """Convolution, its two gradients and pooling enclose their definitions, term by term."""
    return _all_inside(results)


@law
def enclosure_of_indexing(results: Results) -> bool:
    """Gathers and scatters are enclosed for any index of a range, and writes in any order."""
    return _all_inside(results)


@law
def enclosure_of_softmax(results: Results) -> bool:
    """Softmax and attention may use any running maximum, base 2, and keys in merged parts."""
    return _all_inside(results)


@law
def enclosure_of_norms(results: Results) -> bool:
    """Moments may come from two passes or be merged, and a norm be one factor and one shift."""
    return _all_inside(results)


@law
def enclosure_of_integers(results: Results) -> bool:
    """Integer products are exact and wrap, and a conversion truncates any value of its range."""
    return _all_inside(results)


@law
def enclosure_is_tight(x: Enclosure, exact: Sequence[float], relative: float) -> bool:
    """Sums and products on a coarse grid get no radius, and tied scores none that grows with them.

    An enclosure of everything would obey all the other laws.
    """
    ends = zip(np.ravel(x.low).tolist(), np.ravel(x.high).tolist(), exact, strict=True)
    narrow = all(max(abs(a - it), abs(b - it)) <= relative * abs(it) for a, b, it in ends)
    return narrow and not np.any(x.nan)
