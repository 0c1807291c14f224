"""Elementwise operations. Operands broadcast as in NumPy, and share one dtype.

A Python number takes that dtype. Inside a traced function, these also take single elements.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.ir.scalar import Scalar, functions
from cellfold.ir.scalar import where as choose
from cellfold.ops.mapping import elementwise
from cellfold.ops.operation import operation
from cellfold.tensor import Tensor

__all__ = [
    "abs", "add", "astype", "bitwise_and", "bitwise_or", "bitwise_xor", "divide", "equal", "fma",
    "greater", "greater_equal", "invert", "less", "less_equal", "maximum", "minimum", "multiply",
    "negative", "not_equal", "sqrt", "subtract", "where",
]  # fmt: skip


@operation
def astype(t: Any, dtype: Any) -> Tensor:
    """Round once into a float. Into an integer, a float is cut toward zero and saturates, NaN gives
    0, and a wider integer wraps."""
    return elementwise("astype", _converter(dtypes.resolve("astype", dtype)), t)


@cache
def _converter(dtype: np.dtype) -> Callable[[Scalar], Scalar]:
    return lambda x: x.astype(dtype)


@operation
def where(condition: Any, a: Any, b: Any) -> Tensor:
    """`a` where the bool condition holds and `b` elsewhere, with their bits unchanged."""
    return elementwise("where", choose, condition, a, b, tests=1)


@operation
def fma(a: Any, b: Any, c: Any) -> Tensor:
    """`a * b + c` with no rounding of the product."""
    return elementwise("fma", functions.fma, a, b, c)


@operation
def negative(t: Any) -> Tensor:
    """`-t`. The lowest integer stays as it is."""
    return elementwise("negative", functions.negative, t)


@operation
def abs(t: Any) -> Tensor:
    """`abs(t)`. The lowest integer stays as it is."""
    return elementwise("abs", functions.absolute, t)


@operation
def sqrt(t: Any) -> Tensor:
    """The correctly rounded square root, for floats only."""
    return elementwise("sqrt", functions.sqrt, t)


@operation
def invert(t: Any) -> Tensor:
    """`~t`, for bools and integers."""
    return elementwise("invert", functions.invert, t)


@operation
def add(a: Any, b: Any) -> Tensor:
    """`a + b`. Integers wrap."""
    return elementwise("add", functions.add, a, b)


@operation
def subtract(a: Any, b: Any) -> Tensor:
    """`a - b`. Integers wrap."""
    return elementwise("subtract", functions.subtract, a, b)


@operation
def multiply(a: Any, b: Any) -> Tensor:
    """`a * b`. Integers wrap."""
    return elementwise("multiply", functions.multiply, a, b)


@operation
def divide(a: Any, b: Any) -> Tensor:
    """`a / b`, for floats only."""
    return elementwise("divide", functions.divide, a, b)


@operation
def maximum(a: Any, b: Any) -> Tensor:
    """The larger. NaN wins, and -0.0 is below +0.0."""
    return elementwise("maximum", functions.maximum, a, b)


@operation
def minimum(a: Any, b: Any) -> Tensor:
    """The smaller. NaN wins, and -0.0 is below +0.0."""
    return elementwise("minimum", functions.minimum, a, b)


@operation
def equal(a: Any, b: Any) -> Tensor:
    """`a == b`, as bools."""
    return elementwise("equal", functions.equal, a, b)


@operation
def not_equal(a: Any, b: Any) -> Tensor:
    """`a != b`, as bools."""
    return elementwise("not_equal", functions.not_equal, a, b)


@operation
def less(a: Any, b: Any) -> Tensor:
    """`a < b`, as bools."""
    return elementwise("less", functions.less, a, b)


@operation
def less_equal(a: Any, b: Any) -> Tensor:
    """`a <= b`, as bools."""
    return elementwise("less_equal", functions.less_equal, a, b)


@operation
def greater(a: Any, b: Any) -> Tensor:
    """`a > b`, as bools."""
    return elementwise("greater", functions.greater, a, b)


@operation
def greater_equal(a: Any, b: Any) -> Tensor:
    """`a >= b`, as bools."""
    return elementwise("greater_equal", functions.greater_equal, a, b)


@operation
def bitwise_and(a: Any, b: Any) -> Tensor:
    """`a & b`, for bools and integers."""
    return elementwise("bitwise_and", functions.bitwise_and, a, b)


@operation
def bitwise_or(a: Any, b: Any) -> Tensor:
    """`a | b`, for bools and integers."""
    return elementwise("bitwise_or", functions.bitwise_or, a, b)


@operation
def bitwise_xor(a: Any, b: Any) -> Tensor:
    """`a ^ b`, for bools and integers."""
    return elementwise("bitwise_xor", functions.bitwise_xor, a, b)
