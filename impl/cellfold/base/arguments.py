"""Checks on what users pass. Anything unfit is refused by name."""

import contextlib
import copy
import operator
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from cellfold.base.errors import CellfoldError, DTypeMismatch, InvalidArgument

Shape = tuple[int, ...]


def is_number(value: object) -> bool:
    """Whether this is a Python number. `np.float64` is a `float`, but has a dtype of its own."""
    return isinstance(value, (int, float)) and not isinstance(value, np.generic)


def real(operation: str, shape: Shape, name: str, value: Any) -> float:
    """An option that is a number, whether Python's or NumPy's."""
    if not isinstance(value, int | float | np.integer | np.floating):
        raise InvalidArgument(operation, shape, f"{name} is {reprlib.repr(value)}, not a number")
    return value.item() if isinstance(value, np.generic) else value


def integer(operation: str, shape: Shape, name: str, value: Any) -> int:
    try:
        return operator.index(value)
    except TypeError:
        why = f"{name} is {reprlib.repr(value)}, not an integer"
        raise InvalidArgument(operation, shape, why) from None


def integers(operation: str, shape: Shape, name: str, values: Any) -> Shape:
    """A sequence of integers, or one alone."""
    if type(values) is int:
        return (values,)
    try:
        return tuple(map(operator.index, values if np.iterable(values) else (values,)))
    except TypeError:
        why = f"{name} is {reprlib.repr(values)}, not a sequence of integers"
        raise InvalidArgument(operation, shape, why) from None


def one_dtype(operation: str, dtypes: Iterable[np.dtype]) -> np.dtype:
    first, *others = dtypes
    for other in others:
        if other != first:
            raise DTypeMismatch(operation, [first, other], "convert one with astype")
    return first


def require_function(operation: str, shape: Shape, function: Any) -> None:
    if not callable(function):
        why = f"it takes a function, not {type(function).__name__}"
        raise InvalidArgument(operation, shape, why)


def renamed(problem: CellfoldError, operation: str) -> CellfoldError:
    """A part's problem as the whole's. It is a copy, as a failed tensor may hold the original."""
    ours = copy.copy(problem)
    ours.operation = operation
    return ours.with_traceback(problem.__traceback__)


@contextlib.contextmanager
def problems_of(operation: str) -> Iterator[None]:
    """A problem in a function of elements is a problem of the operation that was given it."""
    try:
        yield
    except CellfoldError as problem:
        raise renamed(problem, operation) from None
