"""The correctly rounded functions of one float32, and `power`.

Each is computed in float64 and rounded. For a handful of arguments the true value lies so near the
middle of two float32s that this gives the wrong one. `hard_cases.py` lists them all.
"""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from cellfold.ir.scalar import doubles
from cellfold.ir.scalar.functions import rint, sqrt
from cellfold.ir.scalar.hard_cases import HARD_CASES
from cellfold.ir.scalar.operands import constant, where
from cellfold.ir.scalar.transcendental import with_sign
from cellfold.ir.scalar.value import Scalar


class Function(NamedTuple):
    """An odd or even function gives `in_float64` the size of its argument."""

    in_float64: Callable[[Scalar], Scalar]
    parity: str = ""

    def rounded(self, x: Scalar, hard_cases: Mapping[int, int]) -> Scalar:
        argument = abs(x) if self.parity else x
        result = self.in_float64(argument.astype("float64")).astype("float32").view("uint32")
        for word, right in hard_cases.items():
            result = where(argument.view("uint32") == word, right, result)
        value = result.view("float32")
        return with_sign(value, x) if self.parity == "odd" else value


def _tan(x: Scalar) -> Scalar:
    sine, cosine = doubles.sin_and_cos(x)
    return sine / cosine


def _asin(x: Scalar) -> Scalar:
    return doubles.angle(x, sqrt(1 - x * x))


def _acos(x: Scalar) -> Scalar:
    acute = doubles.angle(sqrt(1 - x * x), abs(x))
    return where(x < 0, math.pi - acute, acute)


def _sinh(x: Scalar) -> Scalar:
    growth = doubles.expm1(x)
    return (growth + growth / (growth + 1)) * 0.5


def _cosh(x: Scalar) -> Scalar:
    growth = doubles.expm1(x)
    return 1 + growth * growth / (growth + 1) * 0.5


def _asinh(x: Scalar) -> Scalar:
    return where(x == math.inf, x, doubles.log1p(x + x * x / (1 + sqrt(1 + x * x))))


def _acosh(x: Scalar) -> Scalar:
    return where(x < 1, math.nan, doubles.log1p((x - 1) + sqrt(x * x - 1)))


FUNCTIONS = {
    "log": Function(doubles.log),
    "log2": Function(doubles.log2),
    "log1p": Function(doubles.log1p),
    "exp2": Function(doubles.exp2),
    "expm1": Function(doubles.expm1),
    "sin": Function(lambda x: doubles.sin_and_cos(x)[0], "odd"),
    "cos": Function(lambda x: doubles.sin_and_cos(x)[1], "even"),
    "log10": Function(doubles.log10),
    "tan": Function(_tan, "odd"),
    "asin": Function(_asin, "odd"),
    "acos": Function(_acos),
    "atan": Function(lambda x: doubles.angle(x, constant(1, "float64")), "odd"),
    "sinh": Function(_sinh, "odd"),
    "cosh": Function(_cosh, "even"),
    "asinh": Function(_asinh, "odd"),
    "acosh": Function(_acosh),
    "atanh": Function(lambda x: doubles.log1p((x + x) / (1 - x)) * 0.5, "odd"),
}


def correctly_rounded(name: str, x: Scalar) -> Scalar:
    return FUNCTIONS[name].rounded(x, HARD_CASES[name])


def power(x: Scalar, y: Scalar) -> Scalar:
    """The last 11 bits of the float64 are noise. Rounding them off restores an exact tie."""
    wide = doubles.exp2(y.astype("float64") * doubles.log2(abs(x).astype("float64")))
    size = ((wide.view("int64") + 1024) & -2048).view("float64").astype("float32")
    whole = rint(y) == y
    signed = where(whole & (rint(y * 0.5) != y * 0.5), with_sign(size, x), size)
    one = (y == 0) | (x == 1) | ((x == -1) & (abs(y) == math.inf))
    return where(one, 1, where((x < 0) & (x > -math.inf) & ~whole, math.nan, signed))
