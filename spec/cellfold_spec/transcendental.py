"""exp, tanh and erf, and the activations made of them.

No two maths libraries agree on these, so each is *defined* here as a sequence of float32
operations. Every `+`, `-`, `*` and `/` below rounds once, to nearest even, and every constant is
the float32 nearest to its digits. float16 and bfloat16 widen, and round once at the end.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, require
from cellfold_spec.law import Refusal, assume, law

__all__ = ["erf", "exp", "gelu", "sigmoid", "silu", "tanh"]

# Minimax polynomials, lowest power first.
EXP = (0.49999994, 0.16666521, 0.041668262, 0.00836867, 0.0013820912)
TANH = (-0.3333328, 0.13331406, -0.053736515, 0.020628167, -0.005692296)
ERF = (0.12837917, -0.37612626, 0.11283579, -0.026853347, 0.005187162, -0.0007997853, 7.806903e-5)
LOG_ERFC = (
    -1.8496056,
    -2.6389627,
    -0.8431736,
    -0.04125197,
    0.009426983,
    -0.0014565231,
    8.235605e-5,
)

WORST_ULPS = {"exp": 0.991, "tanh": 1.333, "erf": 1.315}
"""The largest error of each function over every float32, rounded up."""


def in_float32(definition: Callable[..., Array]) -> Callable[..., Array]:
    """Widen the first argument, and narrow the result, whose NaN is the positive quiet one."""

    @functools.wraps(definition)
    def function(x: Array, *args: Any, **options: Any) -> Array:
        require(x.dtype.name in ("float32", "float16", "bfloat16"), Refusal.DTYPE_MISMATCH)
        with np.errstate(all="ignore"):
            y = definition(x.astype(np.float32), *args, **options)
            return np.where(np.isnan(y), np.nan, y).astype(x.dtype)

    return function


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """Horner's rule. The product and the sum of each step round separately."""
    total = np.full_like(x, coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


@in_float32
def exp(x: Array) -> Array:
    """exp(x) = 2^n exp(r), where n is the integer nearest x / ln 2, and r = x - n ln 2.

    ln 2 comes in two parts, the first so short that n times it is exact. Scaling by 2^n rounds
    only if the result is subnormal or too large.
    """
    x = np.clip(x, -104, 89)
    n = np.rint(x * 1.442695)
    r = (x - n * 0.693359375) - n * -2.1219444e-4
    return np.asarray(np.ldexp(1 + (r + (r * r) * polynomial(EXP, r)), n.astype(np.int32)))


@in_float32
def tanh(x: Array) -> Array:
    """An odd polynomial near 0, and 1 - 2 / (exp(2x) + 1) where that cancels little."""
    a = np.abs(x)
    near = a + a * ((a * a) * polynomial(TANH, a * a))
    far = 1 - 2 / (exp(a * 2) + 1)
    return np.asarray(np.copysign(np.where(a < 0.625, near, far), x))


@in_float32
def erf(x: Array) -> Array:
    """An odd polynomial below 1, and 1 - exp(a polynomial) from there. From 4 on it is 1."""
    a = np.abs(x)
    near = a + a * polynomial(ERF, a * a)
    far = 1 - exp(polynomial(LOG_ERFC, np.minimum(a, 4) - 1))
    return np.asarray(np.copysign(np.where(a < 1, near, far), x))


@in_float32
def sigmoid(x: Array) -> Array:
    """1 / (1 + exp(-x)), arranged so that the exponential cannot overflow."""
    e = exp(-np.abs(x))
    return np.asarray(np.where(x < 0, e, 1) / (1 + e))


@in_float32
def silu(x: Array) -> Array:
    return np.asarray(x * sigmoid(x))


@in_float32
def gelu(x: Array, *, approximate: str = "none") -> Array:
    """PyTorch's two formulas. For negative x they cancel, so the error is small only beside x."""
    require(approximate in ("none", "tanh"), Refusal.INVALID_ARGUMENT)
    if approximate == "tanh":
        return np.asarray((x * 0.5) * (1 + tanh((x + ((x * x) * x) * 0.044715) * 0.7978846)))
    return np.asarray((x * 0.5) * (1 + erf(x * 0.70710677)))


FUNCTIONS: dict[str, Callable[[Array], Array]] = {"exp": exp, "tanh": tanh, "erf": erf}
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "sigmoid": sigmoid,
    "silu": silu,
    "gelu": gelu,
    "gelu_tanh": functools.partial(gelu, approximate="tanh"),
}


def ulps(result: Array, true: Array) -> Array:
    """The error of float32s, in units of the spacing of float32 at the true values (float64).

    Infinity counts as 2^128, and so does a true value that is beyond that.
    """
    result, true = (np.clip(x.astype(np.float64), -(2.0**128), 2.0**128) for x in (result, true))
    exponent = np.frexp(np.maximum(np.abs(true), 2.0**-126))[1]
    return np.asarray(np.ldexp(np.abs(result - true), 24 - exponent))


@law
def function_is_its_sequence(name: str, x: Array, result: Array) -> bool:
    """exp, tanh and erf give the bits of their fixed sequences of operations."""
    return same_bits(result, FUNCTIONS[name](x))


@law
def function_error_is_bounded(name: str, x: Array, result: Array) -> bool:
    """exp, tanh and erf are within their stated ulps of the true value, all less than 2."""
    assume(x.dtype == np.float32 and x.size > 0 and not np.isnan(x).any())
    true = np.vectorize(getattr(math, name))(np.minimum(x.astype(np.float64), 100))
    return bool((ulps(result, true) <= WORST_ULPS[name]).all())


@law
def exp_saturates(x: float, result: float) -> bool:
    """exp is exactly 0 from -104 down, and infinite from 89 up."""
    assume(x <= -104 or x >= 89)
    return result == (0 if x < 0 else math.inf)


@law
def exp_of_zero_is_one(x: float, result: float) -> bool:
    """exp is exactly 1 at either zero, so the largest score of a softmax has a weight."""
    assume(x == 0)
    return result == 1


@law
def tanh_and_erf_saturate(x: float, result: float) -> bool:
    """From 10 outward, tanh and erf are exactly 1 or -1."""
    assume(x <= -10 or x >= 10)
    return result == (1 if x > 0 else -1)


@law
def tanh_and_erf_are_odd(x: Array, result: Array, mirrored: Array) -> bool:
    """Negating the argument negates the result, down to the sign of a zero."""
    assume(x.size > 0 and not np.isnan(x).any())
    return same_bits(mirrored, np.asarray(-result))


@law
def activation_is_its_formula(name: str, x: Array, result: Array) -> bool:
    """sigmoid, SiLU and both GELUs give the bits of their formulas in exp, erf and tanh."""
    return same_bits(result, ACTIVATIONS[name](x))


@law
def sigmoid_is_a_probability(x: float, result: float) -> bool:
    """sigmoid lies in [0, 1], on the side of one half that x is of zero."""
    assume(x == x)
    return 0 <= result <= 0.5 if x < 0 else 0.5 <= result <= 1


@law
def silu_and_gelu_are_gates(x: float, result: float) -> bool:
    """SiLU and GELU lie between 0 and x. They are x from 20 up, and 0 from -104 down."""
    assume(-math.inf < x < math.inf)
    if x >= 20 or x <= -104:
        return result == (x if x > 0 else 0)
    return x <= result <= 0 or 0 <= result <= x
