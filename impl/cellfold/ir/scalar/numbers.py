"""The bits of a Python number in each dtype.

Rounding is done in integers, so it happens once and whatever the caller's floating-point mode.
"""

import struct
from typing import Any

from cellfold.base.errors import DTypeMismatch
from cellfold.ir.expression import WIDTHS, is_signed

_FRACTION_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}


def word_of(operation: str, value: float, dtype: str) -> int:
    """A float dtype takes the nearest value. Any other must hold the number exactly."""
    width = WIDTHS[dtype]
    if dtype in _FRACTION_BITS:
        return _float_word(value, width, _FRACTION_BITS[dtype])
    lowest = -(2 ** (width - 1)) if is_signed(dtype) else 0
    end = 2 if dtype == "bool" else lowest + 2**width
    if not (lowest <= value < end and value == int(value)):
        shown = "this integer" if isinstance(value, int) and value.bit_length() > 256 else value
        raise DTypeMismatch(operation, [dtype, type(value).__name__], f"no {dtype} equals {shown}")
    return int(value) % (1 << width)


def _float_word(value: float, width: int, fraction: int) -> int:
    bias = (1 << (width - fraction - 2)) - 1
    infinity = (2 * bias + 1) << fraction
    if isinstance(value, int):
        negative, digits, power = value < 0, abs(value), 0
    else:
        (bits,) = struct.unpack("<Q", struct.pack("<d", value))
        negative, biased, digits = bits >> 63, (bits >> 52) & 0x7FF, bits % 2**52
        if biased == 0x7FF and digits:
            return infinity | 1 << (fraction - 1)
        digits, power = digits + (2**52 if biased else 0), max(biased, 1) - 1075
    sign = negative << (width - 1)
    if digits == 0:
        return sign
    exponent = max(digits.bit_length() - 1 + power, 1 - bias)
    rounded: int = shift_to_even(digits, exponent - fraction - power)
    return sign | min(((exponent + bias - 1) << fraction) + rounded, infinity)


def shift_to_even(digits: Any, count: int) -> Any:
    """`digits / 2^count`, to nearest even. The digits are an integer, or a traced one."""
    if count <= 0:
        return digits << -count
    return (digits + ((1 << (count - 1)) - 1) + ((digits >> count) & 1)) >> count
