"""Elementwise operations. Operands broadcast as in NumPy, and share one dtype.

A Python number takes that dtype. Inside a traced function, these also take single elements.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from cellfold import dtypes
from cellfold.errors import DTypeMismatch
from cellfold.ops import opaque as in_python
from cellfold.ops.mapping import elementwise, gather_operands, run_map
from cellfold.ops.operands import require_function, tracing_for
from cellfold.ops.operation import operation
from cellfold.scalar import INDEX, Expression, Scalar, functions, trace
from cellfold.tensor import Tensor


@operation
def apply(t: Any, fn: Callable[[Any], Any], *, opaque: bool = False) -> Tensor:
    """`fn(element)` for each element.

    `fn` is called once, on a stand-in, and what it does is compiled. With `opaque` it may do
    anything: it is called on each element in Python, outside the promise of same bits.
    """
    return _map("apply", fn, (t,), opaque)


@operation
def combine(a: Any, b: Any, fn: Callable[[Any, Any], Any], *, opaque: bool = False) -> Tensor:
    """`fn(x, y)` for each element x of `a` and the y of `b` that it meets. See `apply`."""
    return _map("combine", fn, (a, b), opaque)


@operation
def apply_indexed(t: Any, fn: Callable[[Any, Any], Any], *, opaque: bool = False) -> Tensor:
    """`fn(index, element)`, in the tensor's dtype. The row-major index acts as a Python `int`."""
    name = "apply_indexed"
    stored, shape = gather_operands(name, (t,))
    block = stored[0].block
    require_function(name, shape, fn)
    if opaque or block.size == 0:
        return in_python.mapped(name, fn, (t,), stored, shape, indexed=True)
    return run_map(name, trace_indexed(fn, block.dtype), (t,), stored, shape, indexed=True)


def trace_indexed(fn: Callable[[Any, Any], Any], dtype: np.dtype) -> Expression:
    """The function of `apply_indexed`, as an expression of the element and then its index."""
    name = "apply_indexed"
    with tracing_for(name):
        expression = trace(lambda x, index: fn(index, x), (dtype, INDEX))
    if expression.dtype != dtype.name:
        raise DTypeMismatch(name, [dtype, expression.dtype], "fn must keep the dtype")
    return expression


def _map(name: str, fn: Callable[..., Any], operands: tuple[Any, ...], opaque: bool) -> Tensor:
    stored, shape = gather_operands(name, operands)
    require_function(name, shape, fn)
    if opaque:
        return in_python.mapped(name, fn, operands, stored, shape)
    with tracing_for(name):
        expression = trace(fn, [x.block.dtype for x in stored])
    return run_map(name, expression, operands, stored, shape)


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
    return elementwise("where", functions.where, condition, a, b, tests=1)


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
