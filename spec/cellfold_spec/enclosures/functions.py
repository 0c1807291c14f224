"""Functions of one number, each within `Arithmetic.ulps` units in the last place."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cellfold_spec.enclosures import elementwise, formulas, terms
from cellfold_spec.enclosures.intervals import (
    Array,
    Enclosure,
    Origin,
    also,
    anything,
    clipped,
    exactly,
    hull,
    instead,
    widened,
)
from cellfold_spec.enclosures.rounding import Arithmetic, perturbed, unit


def _each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.fromiter(map(function, np.ravel(x).tolist()), float).reshape(np.shape(x))


class Monotone(NamedTuple):
    """A function that only rises, or only falls, from `least` to `most`, and is NaN elsewhere.

    With `near_one`, its error counts in the last place of 1, as that of `2 * sigmoid(2 * x) - 1`
    does. With `exponential`, it grows with the argument, as that of `exp2(x * log2(e))` does.
    """

    exact: Callable[[Array], Array]
    least: float = -np.inf
    most: float = np.inf
    near_one: bool = False
    exponential: bool = False


MONOTONE = {
    "sqrt": Monotone(np.sqrt, 0),
    "rsqrt": Monotone(lambda x: 1 / np.sqrt(abs(x)), 0),
    "log": Monotone(np.log, 0),
    "log2": Monotone(np.log2, 0),
    "log10": Monotone(np.log10, 0),
    "log1p": Monotone(np.log1p, -1),
    "expm1": Monotone(np.expm1, exponential=True),
    "sinh": Monotone(np.sinh, exponential=True),
    "tanh": Monotone(np.tanh, near_one=True),
    "erf": Monotone(_each(math.erf), near_one=True),
    "erfc": Monotone(_each(math.erfc), near_one=True),
    "asin": Monotone(np.arcsin, -1, 1),
    "acos": Monotone(np.arccos, -1, 1),
    "atan": Monotone(np.arctan),
    "asinh": Monotone(np.arcsinh),
    "acosh": Monotone(np.arccosh, 1),
    "atanh": Monotone(np.arctanh, -1, 1),
}


def evaluated(x: Enclosure, how: Arithmetic, near_one: bool = False) -> Enclosure:
    """From the range of a function's exact values to that of a kernel's."""
    relative = (1 + how.function_error) * (1 + how.narrowing) - 1
    return perturbed(widened(x, how.function_error if near_one else 0.0), relative, how)


def _in_any_base(x: Enclosure, how: Arithmetic) -> Enclosure:
    """The argument of an exponential, as if multiplied by a rounded constant and divided again."""
    relative = how.step_error + unit(how.inner)
    return Enclosure(formulas.lowered(x.low, relative), -formulas.lowered(-x.high, relative), x.nan)


def monotone(name: str, x: Enclosure, how: Arithmetic) -> Enclosure:
    function = MONOTONE[name]
    inside = clipped(_in_any_base(x, how) if function.exponential else x, *function[1:3])
    first = function.exact(inside.low)
    last = first if inside.decided else function.exact(inside.high)
    nan = x.nan | (x.low < function.least) | (x.high > function.most)
    result = Enclosure(np.minimum(first, last), np.maximum(first, last), nan)
    result = instead(result, (x.high < function.least) | (x.low > function.most), np.nan)
    if name == "rsqrt":
        result = also(result, x.has(0) & (np.signbit(x.low) | ~x.known), -np.inf, np.inf)
    return evaluated(result, how, function.near_one)


def exp(x: Enclosure, how: Arithmetic, power: np.ufunc = np.exp) -> Enclosure:
    """In any base. It is exact at 0 and at `-inf`, and nowhere else."""
    x = _in_any_base(terms.rescalable(x, how), how)
    result = evaluated(Enclosure(power(x.low), power(x.high), x.nan), how)
    result = also(result, (result.high == 0) & (x.high > -np.inf), 0.0, 2.0**-1070)
    return replace(instead(result, x.only(0), 1.0), origin=Origin.WEIGHTS)


def cosh(x: Enclosure, how: Arithmetic) -> Enclosure:
    size = _in_any_base(elementwise.absolute(x), how)
    return evaluated(Enclosure(np.cosh(size.low), np.cosh(size.high), x.nan), how)


def sigmoid(x: Enclosure, how: Arithmetic) -> Enclosure:
    """`1 / (1 + exp(-x))`, or `(1 + tanh(x / 2)) / 2`, which errs in the last place of 1."""
    growth = exp(elementwise.negative(replace(x, terms=None)), how)
    result = elementwise.reciprocal(elementwise.add(exactly(1.0), growth, how), how)
    return clipped(widened(result, how.function_error), 0.0)


def wave(x: Enclosure, how: Arithmetic, function: np.ufunc) -> Enclosure:
    """`np.sin` or `np.cos`, neither of which changes faster than its argument."""
    first, last = function(x.low), function(x.high)
    result = Enclosure(np.minimum(first, last), np.maximum(first, last), x.nan)
    result = clipped(widened(result, np.where(x.known, 0.0, (x.high - x.low) ** 2 / 8)), -1, 1)
    unbounded = np.isinf(x.low) | np.isinf(x.high)
    result = also(instead(result, unbounded, np.nan), unbounded & ~x.known, -1.0, 1.0)
    return evaluated(result, how, near_one=True)


def stepped(x: Enclosure, function: np.ufunc) -> Enclosure:
    """`np.floor`, `np.ceil`, `np.trunc`, `np.rint` or `np.sign`: these never fall or round."""
    return Enclosure(function(x.low), function(x.high), x.nan)


def whole_power(x: Enclosure, exponent: int, how: Arithmetic) -> Enclosure:
    """By repeated multiplication."""
    if exponent < 0:
        return elementwise.reciprocal(whole_power(x, -exponent, how), how)
    if exponent < 2:
        return replace(x, terms=None) if exponent else exactly(np.ones(x.shape))
    even = elementwise.square(whole_power(x, exponent // 2, how), how)
    return elementwise.multiply(even, replace(x, terms=None), how) if exponent % 2 else even


def power(x: Enclosure, y: Enclosure, how: Arithmetic) -> Enclosure:
    """`x ** y`, which may be `exp(y * log(x))`. It is monotone in `abs(x)` and in `y`."""
    size = elementwise.absolute(x)
    corners = [np.power(base, exponent) for base in size.ends for exponent in y.ends]
    result = Enclosure(np.minimum.reduce(corners), np.maximum.reduce(corners), x.nan | y.nan)
    logarithm = Enclosure(np.log(result.low), np.log(result.high)).magnitude
    result = evaluated(
        perturbed(result, np.minimum(2 * logarithm * how.function_error, 1), how), how
    )
    whole = y.known & (y.low == np.floor(y.low))
    odd = whole & (abs(np.fmod(y.low, 2)) == 1)
    flipped = elementwise.negative(result)
    either = hull(result, flipped)
    low, high = (
        np.where(odd & (x.high < 0), minus, np.where(odd & (x.low <= 0), both, plus))
        for plus, minus, both in zip(result.ends, flipped.ends, either.ends, strict=True)
    )
    result = anything(Enclosure(low, high, result.nan), (x.low < 0) & ~whole)
    result = also(result, (x.nan & y.has(0)) | (y.nan & x.has(1)), 1.0, 1.0)
    no_whole = np.ceil(y.low) > y.high
    return instead(result, (x.high < 0) & (x.low > -np.inf) & no_whole, np.nan)
