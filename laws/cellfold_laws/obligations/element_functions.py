"""More obligations for `cellfold_spec.elementwise`: all that a traced function may do.

The definition calls the same function on NumPy's scalars, one at a time.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import cellfold as cf
from cellfold.base import dtypes
from cellfold.tensor.foreign import number
from cellfold_laws.generators import boundary_words
from cellfold_laws.generators.values import values
from cellfold_laws.obligations import obligation
from cellfold_laws.obligations.common.comparisons import Comparison, each, sweep
from cellfold_laws.provers.claims import Result
from cellfold_spec import constructors
from cellfold_spec import elementwise as spec
from cellfold_spec.cells import Array

Functions = dict[str, Callable[..., Any]]


def _named(*functions: Any) -> Functions:
    return {function.__name__: function for function in functions}


def _of_first(functions: Functions) -> Functions:
    return {name: lambda x, y, f=function: f(x) for name, function in functions.items()}


_ON_NUMBERS: Functions = {
    **_named(operator.floordiv, operator.mod, np.fmod),
    **_of_first(_named(np.sign, np.square, np.floor, np.isnan)),
    "clip": lambda x, y: np.clip(x, 2, 5) - np.clip(y, None, 3) * np.clip(y, 1, None),
    "reflected": lambda x, y: (3 - x) * (7 // y) + (5 % y) + (2 + x) * (4 * +y),
    "a NumPy scalar": lambda x, y: x * np.dtype(str(x.dtype)).type(3) - y,
    "powers": lambda x, y: x**2 - y**1,
    "logic": lambda x, y: np.logical_xor(
        np.logical_and(x <= y, np.logical_not(x > 2)), np.logical_or(x >= 3, y == 0)
    ),
}
_ON_FLOATS: Functions = {
    **_named(np.copysign),
    **_of_first(_named(np.signbit, np.isinf, np.isfinite, np.reciprocal, np.fabs)),
    **_of_first(_named(np.ceil, np.trunc, np.rint)),
    "roots": lambda x, y: (x * x + 1) ** 0.5 + 3 / y,
    "x ** -1": lambda x, y: (x * x + 1) ** -1,
}
_ON_INTEGERS: Functions = {
    **_named(operator.lshift, operator.rshift),
    "powers of integers": lambda x, y: x**0 + x**5 - y**6 + (x | 1) ** (2**30 + 259),
    "reflected bits": lambda x, y: (5 << (y & 7)) + (99 >> (y & 3)) + (6 & x) + (9 | y) * (3 ^ x),
    "unsigned": lambda x, y: (~x.view("uint32") // (y.view("uint32") | 1)).view("int32"),
}
_WITH_AN_INDEX: Functions = {
    "index arithmetic": lambda i, x: x + (i // 3 - i % 5) * 2 + abs(-i),
    "bits of an index": lambda i, x: x - (i << 2 | 1),
    "a fraction of an index": lambda i, x: x * (i / 4) + (i * 0.5 - 1),
}


def _first(first: Any, _: Any) -> Any:
    return first


def _numbers(dtype: np.dtype) -> Array:
    """Each kind of value, and small ones whose quotients and roundings are close calls."""
    words = np.array(boundary_words.kinds(dtype.name), f"u{dtype.itemsize}").view(dtype)
    small = [2, -3, 7, 33] if dtype.kind == "i" else [0.1, -0.3, 2.5, -3, 7, 0.7, 3.5]
    return np.concatenate([words, np.array(small, dtype), values(0, (10,), dtype, "ordinary") ** 3])


def _functions(names: Sequence[str]) -> Iterator[Comparison]:
    for dtype in map(np.dtype, names):
        x = _numbers(dtype)
        pair = [np.ascontiguousarray(it) for it in np.broadcast_arrays(x, x[:, None])]
        for name, function in (
            _ON_NUMBERS | (_ON_INTEGERS if dtype.kind == "i" else _ON_FLOATS)
        ).items():
            defined, given = (functools.partial(on.combine, *pair, function) for on in (spec, cf))
            yield Comparison(f"{name} on every two of {x!r}", defined, given)
        for constant in 2, True:
            yield Comparison(
                f"the number {constant} on {dtype}",
                functools.partial(np.full, x.shape, constant, bool if constant is True else dtype),
                functools.partial(cf.apply, x, functools.partial(_first, constant)),
            )
    x = _numbers(dtypes.FLOAT32)
    rows = np.stack([x[::-1], x], 1)
    choice = functools.partial(cf.reduce_axis, rows, 1, lambda _, element: element, 0)
    yield Comparison("a fold that only chooses, and so keeps every bit", lambda: x, choice)
    positions = functools.partial(np.arange, len(x), dtype=x.dtype)
    yield Comparison("the index alone", positions, lambda: cf.apply_indexed(x, lambda i, _: i))
    for shape in (5,), (2**13 + 1,), (2, *[1] * 8, 3):
        raw = np.resize(np.array([0, 2, 1, 255], np.uint8), shape)
        truths = functools.partial(np.not_equal, raw, 0)
        yield Comparison("bools of any bytes", truths, functools.partial(cf.copy, raw.view(bool)))
    for name, function in _WITH_AN_INDEX.items():
        defined, given = (functools.partial(on.apply_indexed, x, function) for on in (spec, cf))
        yield Comparison(f"{name} on {x!r}", defined, given)


@obligation(
    spec.elementwise_bits,
    "sweep",
    "Python's operators and NumPy's functions in a traced function; {dtypes}; "
    "every two boundary values",
    dtypes=(("float32",), ("float32", "int32"), ("float32", "int32", "float64")),
)
def _(seed: int, dtypes: Sequence[str]) -> Result:
    return sweep(each(spec.elementwise_bits), _functions(dtypes))


def _python_numbers(every: int) -> Iterator[Comparison]:
    floats = np.array(boundary_words.seams("float64"), "u8").view("f8")
    powers = (0, 1, 8, 11, 24, 25, 31, 53, 54, 63, 64, 127, 128, 1023, 1024)
    whole = [sign * (2**n + step) for n in powers for step in (-1, 0, 1, 3) for sign in (1, -1)]
    ties = (
        2**n + 2 ** (n - digits) for n in (30, 62, 100) for digits in (8, 11, 24, 53) if digits < n
    )
    whole += [tie + step for tie in ties for step in (-1, 0, 1)]
    some = [*whole, True, False, 0.5, -0.0, 3.0, 2.0**31, 2.0**63, math.inf, math.nan]
    pairs = [*itertools.product(some, dtypes.ALL)]
    pairs += itertools.product(floats[floats != 0][::every].tolist(), dtypes.FLOATS)
    for value, dtype in pairs:
        if abs(value) < 2**1023 or isinstance(value, float):
            yield Comparison(
                (value, dtype),
                functools.partial(constructors.full, (), value, dtype=dtype),
                functools.partial(number, "full", value, dtype),
            )


@obligation(
    constructors.constructors_keep_bits,
    "sweep",
    "Python's numbers in every dtype, on both sides of each limit and each kind of tie",
    every=(7, 1, 1),
)
def _(seed: int, every: int) -> Result:
    return sweep(each(constructors.constructors_keep_bits), _python_numbers(every))
