"""The meanings of the primitives, against values that can be checked by eye."""

import math

import numpy as np
import pytest

from cellfold_spec.arithmetic import BFLOAT16
from cellfold_spec.primitives import convert, meaning, number_of, word_of


@pytest.mark.parametrize("dtype", [np.dtype("float16"), BFLOAT16], ids=str)
def test_every_half_word_stands_for_numpys_number(dtype):
    with np.errstate(invalid="ignore"):
        numbers = np.arange(2**16, dtype="uint16").view(dtype).astype("float64").tolist()
    for word, x in enumerate(numbers):
        assert number_of(word, dtype.name).hex() == x.hex()
        assert math.isnan(x) or word_of(x, dtype.name) == word


@pytest.mark.parametrize(
    ("primitive", "dtype", "operands", "result"),
    [
        ("quotient", "int8", (-7, 2), -3),
        ("quotient", "int8", (-128, -1), -128),
        ("fmod", "int8", (-7, 2), -1),
        ("fmod", "uint8", (7, 0), 0),
        ("shift_right", "int16", (-5, -1), -1),
        ("shift_left", "uint64", (1, 64), 0),
        ("rint", "float32", (-0.5,), -0.0),
        ("rint", "float32", (2.5,), 2.0),
        ("fmod", "float64", (-4.0, 2.0), -0.0),
        ("divide", "float32", (1.0, -0.0), -math.inf),
        ("sqrt", "float64", (2.0,), 1.4142135623730951),
        ("sqrt", "float64", (5e-324,), 2.0**-537),
        ("minimum", "float32", (0.0, -0.0), -0.0),
        ("fma", "float32", (4097.0, 4097.0, -(2.0**24)), 8193.0),
    ],
)
def test_arithmetic(primitive, dtype, operands, result):
    words = [word_of(x, dtype) for x in operands]
    assert meaning(primitive, dtype, dtype, words) == word_of(result, dtype)


def test_conversions_saturate_round_once_and_write_one_nan():
    assert convert(word_of(-1e30, "float64"), "float64", "int32") == 0x80000000
    assert convert(2**60 + 2**52 + 1, "int64", "bfloat16") == word_of(2.0**60 + 2**53, "bfloat16")
    assert convert(0xFF800001, "float32", "float16") == 0x7E00
    assert convert(0xFF800001, "float32", "uint8") == 0
