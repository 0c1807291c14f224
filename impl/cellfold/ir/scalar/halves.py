"""Conversions to and from float16 and bfloat16, in integer and float32 primitives.

Few processors have instructions for them, and those that do differ over NaNs and subnormals.
"""

from cellfold.ir.scalar.numbers import shift_to_even
from cellfold.ir.scalar.operands import where
from cellfold.ir.scalar.value import Scalar

_SIGN, _INFINITY = 0x80000000, 0x7F800000
_REBIAS = (127 - 15) << 23


def widen(x: Scalar) -> Scalar:
    """The float32 of equal value. A NaN stays some NaN."""
    bits = x.view("uint16").astype("uint32")
    if x.dtype == "bfloat16":
        return (bits << 16).view("float32")
    size = bits & 0x7FFF
    subnormal = (size.view("int32").astype("float32") * 2.0**-24).view("uint32")
    normal = where(size >= 0x7C00, (size << 13) | _INFINITY, (size << 13) + _REBIAS)
    return (where(size < 0x0400, subnormal, normal) | ((bits << 16) & _SIGN)).view("float32")


def narrow(x: Scalar, dtype: str) -> Scalar:
    """A float32 rounded to nearest even."""
    bits = x.view("uint32")
    size = bits & (_SIGN - 1)
    if dtype == "bfloat16":
        half = where(size > _INFINITY, 0x7FC0, shift_to_even(bits, 16))
    else:
        # Between 0.5 and 1, float32 has the spacing of float16's subnormals, so adding rounds.
        subnormal = (size.view("float32") + 0.5).view("uint32") - 0x3F000000
        normal = where(size >= 0x47800000, 0x7C00, shift_to_even(size - _REBIAS, 13))
        half = where(size < 0x38800000, subnormal, normal) | ((bits & _SIGN) >> 16)
        half = where(size > _INFINITY, 0x7E00, half)
    return half.astype("uint16").view(dtype)


def round_to_odd(x: Scalar) -> Scalar:
    """A float32 that narrows as the float64 itself would: inexact values get an odd last bit."""
    near = x.astype("float32")
    back, bits = near.astype("float64"), near.view("uint32")
    toward_zero = where(abs(back) > abs(x), bits - 1, bits)
    return where(back != x, toward_zero | 1, bits).view("float32")


def sticky_float64(x: Scalar) -> Scalar:
    """A float64 that narrows as the 64-bit integer itself would."""
    odd = where((x & 0xFFF) != 0, (x >> 12 << 12) | 0x800, x)
    return where(abs(x.astype("float64")) < 2.0**53, x, odd).astype("float64")
