"""Checks that several operations make on their operands."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from cellfold import dtypes
from cellfold.arguments import number
from cellfold.errors import CellfoldError, DTypeMismatch, InvalidArgument
from cellfold.plan.shapes import Shape
from cellfold.scalar.primitives import is_number
from cellfold.tensor import borrow


def one_dtype(name: str, arrays: Sequence[np.ndarray]) -> np.dtype:
    dtype = arrays[0].dtype
    for array in arrays:
        if array.dtype != dtype:
            raise DTypeMismatch(name, [dtype, array.dtype], "convert one with astype")
    return dtype


def element(name: str, like: np.ndarray, what: str, value: Any) -> np.ndarray:
    """One value of a tensor's dtype, as an array of rank 0."""
    if is_number(value):
        return number(name, value, like.dtype)
    array = borrow(name, value)
    if array.ndim:
        raise InvalidArgument(name, like.shape, f"{what} must be a single value")
    one_dtype(name, [like, array])
    return array


def first_total(name: str, like: np.ndarray, initial: Any) -> np.ndarray:
    """Where a fold starts. A Python number goes straight to the dtype that the fold runs in."""
    wide = dtypes.wide(like.dtype)
    if is_number(initial):
        return number(name, initial, wide)
    return element(name, like, "initial", initial).astype(wide)


def require_function(name: str, shape: Shape, function: Any) -> None:
    if not callable(function):
        raise InvalidArgument(name, shape, f"it takes a function, not {type(function).__name__}")


@contextlib.contextmanager
def tracing_for(name: str) -> Iterator[None]:
    """A problem in a function of elements is a problem of the operation that was given it."""
    try:
        yield
    except CellfoldError as problem:
        renamed = copy.copy(problem)  # A failed tensor may hold the original.
        renamed.operation = name
        raise renamed.with_traceback(problem.__traceback__) from None
