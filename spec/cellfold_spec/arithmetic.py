"""The arithmetic of one cell.

Numbers are Python floats and integers. Every floating-point operation is done exactly, on
fractions, and then rounded by the rule written here, so no library's rounding is taken on trust.
The definitions expect the interpreter's usual floating-point mode.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from cellfold_spec.law import assume, law
from cellfold_spec.shapes import Shape


class Format(NamedTuple):
    """A binary IEEE format: its significant bits, and the exponent of its largest numbers."""

    precision: int
    max_exponent: int

    def round(self, exact: Fraction) -> float:
        """The nearest number of the format; on a tie, the one whose last bit is 0."""
        size = abs(exact)
        exponent = size.numerator.bit_length() - size.denominator.bit_length()
        if size < Fraction(2) ** exponent:
            exponent -= 1
        last_place = max(exponent, 1 - self.max_exponent) - (self.precision - 1)
        digits = round(size / Fraction(2) ** last_place)
        too_large = digits.bit_length() + last_place > self.max_exponent + 1
        rounded = math.inf if digits and too_large else math.ldexp(digits, last_place)
        return -rounded if exact < 0 else rounded

    def narrow(self, x: float) -> float:
        """A number of a wider format, in this one."""
        return self.round(Fraction(x)) if math.isfinite(x) and x != 0 else x

    def multiply_add(self, a: float, b: float, c: float) -> float:
        """`a * b + c` with one rounding. Going through float64 would round twice."""
        if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
            return a * b + c  # The product is a zero, an infinity or NaN, so nothing is rounded.
        if not math.isfinite(c):
            return c
        return self.round(Fraction(a) * Fraction(b) + Fraction(c))

    def multiply(self, a: float, b: float) -> float:
        return self.multiply_add(a, b, -0.0)

    def add(self, a: float, b: float) -> float:
        return self.multiply_add(a, 1.0, b)


class Wrapping(NamedTuple):
    """Two's complement integers."""

    bits: int

    def narrow(self, x: int) -> int:
        half = 1 << (self.bits - 1)
        return (x + half) % (2 * half) - half

    def multiply_add(self, a: int, b: int, c: int) -> int:
        return self.narrow(a * b + c)

    def multiply(self, a: int, b: int) -> int:
        return self.narrow(a * b)

    def add(self, a: int, b: int) -> int:
        return self.narrow(a + b)


FORMATS: dict[str, Any] = {
    "float16": Format(11, 15),
    "bfloat16": Format(8, 127),
    "float32": Format(24, 127),
    "float64": Format(53, 1023),
    "int32": Wrapping(32),
    "int64": Wrapping(64),
}

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def accumulator(dtype: np.dtype) -> Any:
    """The format that a dtype is folded in: its own, but float32 for the two half formats."""
    return FORMATS["float32" if dtype.itemsize == 2 else dtype.name]


def step(numbers: Any, fused: bool, total: Any, a: Any, b: Any) -> Any:
    """Add one term. The plain profile rounds twice, and the fused profile once."""
    if fused:
        return numbers.multiply_add(a, b, total)
    return numbers.add(total, numbers.multiply(a, b))


def dot_fold(
    numbers: Any, fused: bool, factors: Iterable[tuple[Any, Any]], zero: Any = None
) -> Any:
    """A cell: start from +0.0, and take the terms in the order given."""
    total = (0 if isinstance(numbers, Wrapping) else 0.0) if zero is None else zero
    for a, b in factors:
        total = step(numbers, fused, total, a, b)
    return total


def values_of(array: np.ndarray) -> np.ndarray:
    """An array's elements as Python numbers, which hold every dtype's values exactly."""
    with np.errstate(invalid="ignore"):
        return array.astype(np.int64 if array.dtype.kind == "i" else np.float64).astype(object)


def array_of(dtype: np.dtype, shape: Shape, cell: Callable[[Any], Any]) -> np.ndarray:
    """The array with `cell(index)` at each index, rounded once. NaN is the positive quiet one."""
    rounded = [FORMATS[dtype.name].narrow(cell(index)) for index in np.ndindex(*shape)]
    return np.array([x if x == x else math.nan for x in rounded], dtype.name).reshape(shape)


def same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())


@law
def one_nan(result: np.ndarray) -> bool:
    """Every NaN that a product writes is the positive quiet one, so digests agree everywhere."""
    nans = result[result != result]
    assume(nans.size > 0)
    return same_bits(nans, np.full(nans.shape, math.nan, result.dtype))


@law
def plain_fold_never_negative_zero(was_negative_zero: Any, is_negative_zero: Any) -> Any:
    """A plain fold starts at +0.0, and no step takes it to -0.0. A fused one can get there."""
    return was_negative_zero | (is_negative_zero == False)  # noqa: E712  (It may be a formula.)


@law
def results_ignore_float_mode(usual: np.ndarray, changed: np.ndarray, modes: Sequence[int]) -> bool:
    """The caller's flush-to-zero and rounding modes change no bit, and are left as they were."""
    before, after = modes
    return same_bits(usual, changed) and before == after
