"""Logarithms, exponentials, circular and hyperbolic functions, and powers.

A function of one float32 is *correctly rounded*: it gives the float32 nearest to the true value, so
its bits are a fact of mathematics. `pow` and `atan2` have too many arguments to check that, and are
sequences of float64 operations. float16 and bfloat16 widen, and round once more at the end.
"""

import functools
import math
import statistics
from fractions import Fraction

import numpy as np

from cellfold_spec.arithmetic import FORMATS, same_bits
from cellfold_spec.cells import Array, common_dtype, require
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.shapes import compatible
from cellfold_spec.transcendental import in_float32, polynomial, ulps

__all__ = ["cos", "exp2", "expm1", "log", "log1p", "log2", "pow", "sin"]

ODD = ("sin", "tan", "asin", "atan", "sinh", "asinh", "atanh", "erfinv")
EVEN = ("cos", "cosh")
NAMES = ("log", "log2", "log10", "log1p", "exp2", "expm1", "acos", "acosh", *ODD, *EVEN)
"""All but erfinv are NumPy's functions of these names. Their special values are IEEE 754's."""

TRUSTED = 2.0**-46
"""How near the float64 functions are taken to be: 64 ulps, where NumPy's promise 4."""


def nearest(name: str, x: float) -> float:
    """The float32 nearest to a finite value of the function, which is worked out to 300 bits."""
    import mpmath  # It takes long to load, and few arguments need it.

    in_base_2 = {"exp2": lambda x: mpmath.power(2, x), "log2": lambda x: mpmath.log(x, 2)}
    with mpmath.workprec(300):
        true = (in_base_2.get(name) or getattr(mpmath, name))(x)
        size = Fraction(true.man) * Fraction(2) ** true.exp
        return float(FORMATS["float32"].round(-size if true < 0 else size))


def _erfinv(x: Array) -> Array:
    """A quantile of the normal distribution over sqrt(2), or near 0 the Maclaurin series."""
    size, u = np.abs(x), x * math.sqrt(math.pi) / 2
    result = np.where(size < 1, u + u * u * u * (1 / 3 + u * u * 7 / 30), x * np.inf)
    far, quantile = (size > 2**-10) & (size < 1), statistics.NormalDist().inv_cdf
    tails = np.fromiter(map(quantile, ((1 - size[far]) / 2).tolist()), float)
    result[far] = np.copysign(tails / math.sqrt(2), x[far])
    return np.where(size > 1, np.nan, result)


@in_float32
def correctly_rounded(x: Array, name: str) -> Array:
    """`nearest` of each element, which is asked only where float64 leaves a doubt."""
    estimate = (_erfinv if name == "erfinv" else getattr(np, name))(x.astype(np.float64))
    result, other = (np.array(estimate * (1 + it), np.float32) for it in (-TRUSTED, TRUSTED))
    doubtful = np.abs(result) < np.abs(other)
    result[doubtful] = [nearest(name, it) for it in x[doubtful].tolist()]
    return result


log, log2, log1p, exp2, expm1, sin, cos = (
    functools.partial(correctly_rounded, name=name)
    for name in ("log", "log2", "log1p", "exp2", "expm1", "sin", "cos")
)


def _logarithm(x: Array) -> tuple[Array, Array]:
    """For a positive float64 x = m 2^e, with m near 1: e, and ln m by the series of atanh."""
    m, e = np.frexp(x)
    m, e = np.where(m < math.sqrt(0.5), (2 * m, e - 1), (m, e))
    f = m - 1
    s = f / (2 + f)
    ln_m = f - s * (f - (s * s) * polynomial([2 / (2 * k + 1) for k in range(1, 11)], s * s))
    return e, ln_m


def wide_log(x: Array) -> Array:
    """The logarithm of a total, in float64. ln 2 comes in two parts, the first a short one."""
    e, ln_m = _logarithm(x)
    return np.where(x == 0, -np.inf, e * 0.6931471805592082 + (ln_m + e * 7.371002565167799e-13))


def _positive_power(x: Array, y: Array) -> Array:
    """2^(y log2 x) in float64, by the series of exp, and then rounded to 42 bits."""
    e, ln_m = _logarithm(x)
    t = np.clip(y * (e + ln_m * 1.4426950408889634), -200, 200)
    r = (t - np.rint(t)) * 0.6931471805599453
    exp_r = 1 + (r + (r * r) * polynomial([1 / math.factorial(k) for k in range(2, 14)], r))
    digits, place = np.frexp(exp_r)
    rounded = np.floor(np.ldexp(digits, 42) + 0.5)
    return np.asarray(np.ldexp(rounded, place - 42 + np.rint(t).astype(np.int32)))


def pow(a: Array, b: Array) -> Array:
    """C's `pow` gives the sign, and the whole result where a NaN, a zero or an infinity is met."""
    require(compatible(a.shape, b.shape), Refusal.SHAPE_MISMATCH)
    common_dtype(a, b)

    @in_float32
    def power(base: Array) -> Array:
        x, y = base.astype(np.float64) + -0.0, b.astype(np.float64) + -0.0  # A NaN becomes quiet.
        in_c = np.vectorize(lambda *pair: np.float64(pair[0]) ** pair[1], [float])(x, y)
        ordinary = np.isfinite(x) & (x != 0) & np.isfinite(y) & ~np.isnan(in_c)
        signed = np.copysign(_positive_power(np.abs(x), y), in_c)
        return np.where(ordinary, signed, in_c).astype(np.float32)

    return power(a)


@in_float32
def atan2(y: Array, x: Array) -> Array:
    """The acute angle is the nearest of 0, pi / 4 and pi / 2, plus the series of atan of the rest.

    C's `atan2` gives the result where a NaN, a zero or an infinity is met.
    """
    y, x = y.astype(np.float64), x.astype(np.float64)
    a, b = np.abs(y), np.abs(x)
    near = [a <= b * 0.4142, b <= a * 0.4142]
    t = np.select(near, [a / b, -b / a], (a - b) / (a + b))
    series = polynomial([(-1) ** k / (2 * k + 1) for k in range(1, 21)], t * t)
    acute = np.select(near, [0, math.pi / 2], math.pi / 4) + (t + t * (t * t) * series)
    ordinary, angle = np.isfinite(a + b) & (a * b > 0), np.where(x < 0, math.pi - acute, acute)
    return np.where(ordinary, np.copysign(angle, y), np.arctan2(y, x)).astype(np.float32)


@law
def atan2_is_its_sequence(y: Array, x: Array, result: Array) -> bool:
    """atan2 gives the bits of its fixed sequence of float64 operations, and C's special values."""
    return same_bits(result, atan2(y, x))


@law
def atan2_error_is_bounded(y: Array, x: Array, result: Array) -> bool:
    """The angle of a point of float32s is within 0.501 ulp of the true value."""
    assume(y.dtype == np.float32 and y.size > 0 and bool((y == y).all() and (x == x).all()))
    true = np.arctan2(y.astype(np.float64), x.astype(np.float64))
    return bool((ulps(result, true) <= 0.501).all())


@law
def function_is_correctly_rounded(name: str, x: Array, result: Array) -> bool:
    """Logarithms, exp2, expm1, sin, cos and their kin give the float32 nearest the true value."""
    return same_bits(result, correctly_rounded(x, name))


@law
def pow_is_its_sequence(a: Array, b: Array, result: Array) -> bool:
    """pow gives the bits of its fixed sequence of float64 operations, and C's special values."""
    return same_bits(result, pow(a, b))


@law
def pow_error_is_bounded(a: Array, b: Array, result: Array) -> bool:
    """The power of a positive float32 is within 0.501 ulp of the true value."""
    assume(a.dtype == np.float32 and a.size > 0 and bool((a > 0).all() and (b == b).all()))
    with np.errstate(all="ignore"):
        return bool((ulps(result, a.astype(np.float64) ** b.astype(np.float64)) <= 0.501).all())
