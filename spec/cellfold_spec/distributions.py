"""Samples in float32, from float64 numbers that are uniform from 0 up to 1."""

import math
from collections.abc import Sequence

import numpy as np

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array
from cellfold_spec.elementary import cos, log, log1p, sin
from cellfold_spec.law import law


def exponential(u: Array) -> Array:
    """The inverse of the distribution function, from whichever end of the interval is nearer."""
    return -np.where(u < 0.5, log1p((-u).astype(np.float32)), log((1 - u).astype(np.float32)))


@law
def exponential_sample_is_its_formula(u: Array, result: Array) -> bool:
    """An exponential sample is -log1p(-u) below one half, and -log(1 - u) from there."""
    return same_bits(result, exponential(u))


@law
def normal_samples_are_box_and_mullers(u: Array, v: Array, results: Sequence[Array]) -> bool:
    """Normal samples are sqrt(2 * exponential(u)) times the cosine and the sine of 2 pi v."""
    radius, angle = np.sqrt(2 * exponential(u)), (2 * math.pi * v).astype(np.float32)
    return same_bits(results[0], radius * cos(angle)) and same_bits(results[1], radius * sin(angle))
