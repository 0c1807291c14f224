"""Variance, in two passes or from merged moments, and the normalisations built on it."""

import math
from dataclasses import replace

import numpy as np

from cellfold_spec.enclosures import elementwise, formulas, functions, sums
from cellfold_spec.enclosures.intervals import (
    Array,
    Enclosure,
    also,
    anything,
    clipped,
    finite_part,
    instead,
    widened,
)
from cellfold_spec.enclosures.ranking import Axes
from cellfold_spec.enclosures.rounding import (
    Arithmetic,
    constant,
    largest,
    perturbed,
    smallest,
    unit,
)


def variance(x: Enclosure, axes: Axes, correction: float, how: Arithmetic) -> Enclosure:
    """The squared deviations from the mean, summed and divided by `length - correction`.

    The root of their mean is a length, so it moves by no more than the root mean square of the
    changes to the elements. Taking deviations from running means that are a little out is one such
    change. `E[x * x] - E[x] ** 2` is not, and falls outside when the mean is large.
    """
    length = math.prod(x.shape[axis] for axis in axes)

    def average(values: Array) -> Array:
        return np.sum(values, axes, keepdims=True) / length

    low, high = map(finite_part, x.ends)
    middle, size = low / 2 + high / 2, average(x.magnitude)
    spread = np.sqrt(average(np.square(middle - average(middle))))
    drift = formulas.sum_error(length + 6, how.sum_unit, size)
    radius = np.sqrt(average(np.square(high / 2 - low / 2))) + drift
    least, most = formulas.square_ends(spread, radius)
    # Deviations from a stored mean have their squares' mean raised by the square of its error.
    most = most + np.square(2 * how.step_error * (abs(average(middle)) + radius))
    relative = formulas.sum_error(length + 6, how.sum_unit, 1.0) + 4 * how.step_error
    scale = length / max(length - correction, 0) if length > correction else np.inf
    result = Enclosure(least * max(1 - relative, 0) * scale, most * (1 + relative) * scale)
    underflow = max(smallest(how.wide), 2 * unit(how.stored) * smallest(how.stored))
    result = clipped(widened(result, 2 * underflow * (size > 0)), 0.0)
    result = perturbed(result, how.step_error, how)
    overflows = ~(most * length < largest(how.accumulator)) | (most * length > largest(how.inner))
    result = also(result, overflows, np.inf, np.inf, nan=True)
    result = anything(
        result, (average(np.isinf(x.low) | np.isinf(x.high)) > 0) | (length <= correction)
    )
    result = replace(result, nan=result.nan | (average(np.broadcast_to(x.nan, x.shape)) > 0))
    return instead(result, average(np.isnan(x.low)) > 0, np.nan)


def moments(x: Enclosure, axes: Axes, how: Arithmetic) -> tuple[Enclosure, Enclosure]:
    """The mean and the variance. Merging moments subtracts means, so `inf` may give NaN."""
    mean = replace(sums.mean(x, axes, how), terms=None)
    mean = replace(mean, nan=mean.nan | np.isinf(mean.low) | np.isinf(mean.high))
    return mean, variance(x, axes, 0, how)


def inverse_deviation(spread: Enclosure, epsilon: float, how: Arithmetic) -> Enclosure:
    """`1 / sqrt(variance + epsilon)`, in one step or two."""
    padded = elementwise.add(replace(spread, terms=None), constant(epsilon, how), how)
    return perturbed(functions.monotone("rsqrt", padded, how), how.step_error, how)


def normalised(
    x: Enclosure,
    mean: Enclosure,
    scale: Enclosure,
    weight: Enclosure | None,
    bias: Enclosure | None,
    how: Arithmetic,
) -> Enclosure:
    """`(x - mean) * scale * weight + bias`, or the same folded into one factor and one shift."""
    inside = how.inside
    result = elementwise.multiply(elementwise.subtract(x, mean, inside), scale, inside)
    if weight is not None:
        result = elementwise.multiply(result, weight, inside)
    if bias is not None:
        result = elementwise.add(result, bias, inside)
    return perturbed(result, 0.0, how)
