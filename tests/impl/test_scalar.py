"""Traced functions of elements, compiled and compared with NumPy."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellfold.backend.launch import map_into
from cellfold.base.errors import CellfoldError, DTypeMismatch
from cellfold.ir.expression import hoist
from cellfold.ir.scalar import INDEX, UFUNCS, fma, inline, trace, where
from cellfold.ir.scalar.numbers import word_of
from impl.tensor_cases import (
    FLOATS,
    any_bits,
    assert_same_bits,
    awkward,
    bits,
    canonical,
    generated,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ON_NUMBERS = [
    *("add", "subtract", "multiply", "negative", "absolute", "square", "sign", "isnan"),
    *("fmod", "floor_divide", "remainder", "floor", "ceil", "trunc"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
]
ON_FLOATS = [
    *("divide", "sqrt", "reciprocal", "rint", "fabs"),
    *("signbit", "copysign", "isinf", "isfinite"),
]
ON_INTEGERS = ["bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"]
ON_BOOLS = [
    *("logical_and", "logical_or", "logical_xor", "logical_not"),
    *("invert", "less", "maximum", "minimum"),
]
TESTED_APART = {"power", "where", "clip", "positive"}


def run(function, *arrays):
    expression = trace(function, [array.dtype for array in arrays])
    out = np.empty(np.broadcast_shapes(*(array.shape for array in arrays)), expression.dtype)
    map_into(out, *np.broadcast_arrays(*arrays), expression)
    return out


def test_every_listed_function_is_tested():
    assert set(UFUNCS) == {*ON_NUMBERS, *ON_FLOATS, *ON_INTEGERS, *ON_BOOLS, *TESTED_APART}


@pytest.mark.parametrize(
    ("dtype", "name"),
    [(dtype, name) for dtype in ("float32", "float64") for name in ON_NUMBERS + ON_FLOATS]
    + [(dtype, name) for dtype in ("int32", "int64") for name in ON_NUMBERS + ON_INTEGERS]
    + [
        (dtype, name)
        for dtype in FLOATS[2:]
        for name in ("add", "multiply", "divide", "sqrt", "less")
    ]
    + [("bool", name) for name in ON_BOOLS],
)
def test_function_has_numpys_bits(dtype, name):
    ufunc, values = getattr(np, name), np.arange(9) % 2 == 0 if dtype == "bool" else awkward(dtype)
    operands = (values, values[:, None])[: ufunc.nin]
    assert_same_bits(run(ufunc, *operands), canonical(ufunc(*operands)))


@pytest.mark.parametrize("dtype", [*FLOATS, "int32"])
def test_extremes_keep_nan_and_order_zeros(dtype):
    x, y = np.broadcast_arrays(awkward(dtype), awkward(dtype)[:, None])
    ties = (x == 0) & (y == 0)
    largest = np.where(ties, (bits(x) & bits(y)).view(dtype), np.maximum(x, y))
    least = np.where(ties, (bits(x) | bits(y)).view(dtype), np.minimum(x, y))
    assert_same_bits(run(np.maximum, x, y), canonical(largest))
    assert_same_bits(run(np.minimum, x, y), canonical(least))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_half_widens_and_every_tie_narrows(dtype):
    halves = np.arange(2**16, dtype="uint16").view(dtype)
    wide = halves.astype("float32")
    assert_same_bits(run(lambda x: x.astype("float32"), halves), canonical(wide))
    middles = (wide[:-1].astype("float64") / 2 + wide[1:].astype("float64") / 2).astype("float32")
    near = [(bits(middles) + np.uint32(step)).view("float32") for step in (0, 1, 2**32 - 1)]
    values = np.concatenate([wide, *near, any_bits(50_000), np.float32([65519.996, 65520])])
    assert_same_bits(run(lambda x: x.astype(dtype), values), canonical(values.astype(dtype)))


def test_narrowing_from_64_bits_rounds_once():
    above_tie = np.array([1 + 2**-11 + 2**-40, 1e300, -1e-300])
    assert run(lambda x: x.astype("float16"), above_tie).tolist() == [1 + 2**-10, math.inf, 0]
    integers = np.array([2**60 + 2**52 + 1, -(2**60 + 2**52 + 1), 2**60 + 2**52])
    rounded = run(lambda x: x.astype("bfloat16"), integers).astype("float64")
    assert rounded.tolist() == [2**60 + 2**53, -(2**60 + 2**53), 2**60]


def test_float_to_integer_saturates():
    values = np.float32([-2.9, 2.9, 3e9, -3e9, np.inf, np.nan, 2**31, -(2**31)])
    top = 2**31 - 1
    assert run(lambda x: x.astype("int32"), values).tolist() == [
        -2,
        2,
        top,
        ~top,
        top,
        0,
        top,
        ~top,
    ]


def test_only_fma_fuses():
    a, c = np.full(9, 1 + 2**-12, "float32"), np.full(9, -1 - 2**-11, "float32")
    assert set(run(lambda a, c: a * a + c, a, c)) == {0}
    assert set(run(lambda a, c: fma(a, a, c), a, c)) == {2**-24}


def test_where_moves_bits_and_arithmetic_does_not():
    x = awkward("float32")
    assert_same_bits(run(lambda x: where(x > 0, x * 2, +x), x), np.where(x > 0, x * 2, x))
    assert_same_bits(run(lambda x: (x * 1).view("uint32"), x), bits(canonical(x)))


def test_powers_and_clip():
    x, n = awkward("float32"), awkward("int32")
    for function in (lambda x: x**2, lambda x: x**-1, lambda x: np.clip(x, -1.5, 2)):
        assert_same_bits(run(function, x), canonical(function(x)))
    assert_same_bits(run(lambda n: np.clip(n, None, 2), n), np.minimum(n, 2))
    assert_same_bits(run(lambda n: n**11 + n**0, n), n**11 + 1)


@generated
@given(st.floats(allow_nan=False) | st.floats(width=32, allow_nan=False) | st.floats(-7e4, 7e4))
def test_python_floats_round_as_numpy_does(value):
    for dtype in ("float16", "float32", "float64"):
        assert word_of("test", value, dtype) == bits(np.array(value).astype(dtype))


def test_python_integers_round_once():
    word = word_of("test", 2**60 + 2**36 + 1, "float32")
    assert Fraction(float(np.uint32(word).view("float32"))) == 2**60 + 2**37
    assert word_of("test", -(10**400), "float64") == bits(np.array(-np.inf))


def test_expressions_are_values_and_share_their_parts():
    first, second = (trace(lambda x: (x + 1) * (x + 1), ["float32"]) for _ in range(2))
    assert {first, second, pickle.loads(pickle.dumps(first))} == {first}
    assert [node.primitive for node in first.nodes] == ["input", "constant", "add", "multiply"]
    assert trace(lambda x: inline(first, x), ["float32"]) == first


def test_constants_do_not_make_new_kernels():
    twice, thrice = trace(lambda x: x * 2, ["float32"]), trace(lambda x: x * 3, ["float32"])
    assert twice != thrice
    assert hoist(twice)[0] == hoist(thrice)[0]


def test_long_chains_need_no_recursion():
    def chain(x):
        for _ in range(3000):
            x = x * x
        return x

    assert len(trace(chain, ["float32"]).nodes) == 3001


def test_an_index_adapts_like_a_python_integer():
    assert trace(lambda i, x: x + i % 3 / 2, [INDEX, "float16"]).dtype == "float16"
    assert trace(lambda i, x: i, [INDEX, "int32"]).dtype == "int32"
    with pytest.raises(DTypeMismatch):
        trace(lambda i, x: x + i / 2, [INDEX, "int32"])


@pytest.mark.parametrize(
    "function",
    [
        np.exp,
        math.sqrt,
        round,
        lambda x: max(x, 0),
        lambda x: x**3,
        lambda x: x + np.ones(2),
        lambda x: None,
    ],
)
def test_inexact_functions_are_refused_with_advice(function):
    with pytest.raises(CellfoldError, match="opaque=True"):
        trace(function, ["float32"])


@pytest.mark.parametrize(
    "function", [lambda n: n / 2, lambda n: n + 0.5, lambda n: n + 2**31, lambda n: n + np.int64(1)]
)
def test_nothing_is_cast_silently(function):
    with pytest.raises(DTypeMismatch):
        trace(function, ["int32"])


def test_an_element_cannot_leak_between_traces():
    kept = []
    trace(lambda x: kept.append(x) or x, ["float32"])
    with pytest.raises(CellfoldError, match="another traced function"):
        trace(lambda x: x + kept[0], ["float32"])
