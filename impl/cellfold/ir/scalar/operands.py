"""Constants, and the rules by which the operands of a primitive come to have one dtype."""

import functools
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.base.arguments import is_number
from cellfold.base.bits import canonical
from cellfold.base.errors import DTypeMismatch
from cellfold.ir.expression import WIDTHS, is_float, is_integer
from cellfold.ir.scalar.numbers import word_of
from cellfold.ir.scalar.value import Scalar, untraceable

Number = bool | int | float


@functools.lru_cache(maxsize=64)
def dtype_name(dtype: Any) -> str:
    name = dtypes.name_of(dtype)
    if name not in WIDTHS:
        raise DTypeMismatch("trace", [name])
    return name


def constant(value: Number, dtype: Any, operation: str = "constant") -> Scalar:
    """A Python number as an element. A float rounds it; an integer must hold it exactly."""
    name = dtype_name(dtype)
    return Scalar("constant", name, word=word_of(operation, value, name))


def bitcast(x: Scalar, dtype: Any) -> Scalar:
    name = dtype_name(dtype)
    if WIDTHS[name] != WIDTHS[x.dtype] or "bool" in (name, x.dtype):
        raise DTypeMismatch("view", [x.dtype, name], "a view needs two numbers of one width")
    if x.primitive == "bitcast":
        x = x.operands[0]
    return x if x.dtype == name and not x.weak else Scalar("bitcast", name, (x,))


def where(condition: Any, chosen: Any, otherwise: Any) -> Scalar:
    """One of two values, with its bits unchanged."""
    test = adapt("where", lift(condition), "bool")
    if test.dtype != "bool":
        raise DTypeMismatch("where", [test.dtype], "the condition must be bool")
    first, second = unify("where", chosen, otherwise)
    return Scalar("where", first.dtype, (test, first, second), weak=first.weak)


def lift(value: Any) -> Scalar | Number:
    """An operand as a scalar, unless it is a Python number."""
    if isinstance(value, Scalar) or is_number(value):
        return value  # type: ignore[no-any-return]
    if getattr(value, "shape", None) != () or not hasattr(value, "__array__"):
        raise untraceable(f"a value of type {type(value).__name__} in a function of elements")
    array = canonical(np.asarray(value))
    word = array.view(f"{array.dtype.byteorder}u{array.itemsize}".lstrip("|")).item()
    return Scalar("constant", dtype_name(array.dtype), word=word)


def unify(operation: str, *values: Any) -> tuple[Scalar, ...]:
    """The operands in one dtype. Python numbers and weak scalars adapt; nothing else does."""
    lifted = [lift(value) for value in values]
    kinds = list(dict.fromkeys(x.dtype for x in lifted if isinstance(x, Scalar) and not x.weak))
    if len(kinds) > 1:
        raise DTypeMismatch(operation, kinds, "convert one with astype")
    if kinds:
        return tuple(adapt(operation, x, kinds[0]) for x in lifted)
    if all(isinstance(x, bool) for x in lifted):
        return tuple(adapt(operation, x, "bool") for x in lifted)
    dtype = "float64" if any(map(is_fractional, lifted)) else "int64"
    return tuple(weakened(adapt(operation, x, dtype)) for x in lifted)


def is_fractional(x: Scalar | Number) -> bool:
    return is_float(x.dtype) if isinstance(x, Scalar) else isinstance(x, float)


def adapt(operation: str, x: Scalar | Number, dtype: str) -> Scalar:
    """A Python number or a weak scalar in the given dtype. Any other scalar is left alone."""
    if not isinstance(x, Scalar):
        return constant(x, dtype, operation)
    if not x.weak:
        return x
    if dtype == "bool" or (is_float(x.dtype) and is_integer(dtype)):
        raise DTypeMismatch(operation, [dtype, x.dtype], "convert one with astype")
    return x.astype(dtype)


def weakened(x: Scalar, weak: bool = True) -> Scalar:
    return Scalar(x.primitive, x.dtype, x.operands, x.word, weak)
