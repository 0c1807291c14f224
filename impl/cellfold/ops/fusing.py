"""Let an operation that is made of others run as one fused program, when it is called eagerly."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import numpy as np

from cellfold.base import dtypes
from cellfold.engine import settings
from cellfold.tensor.tensor import Tensor, borrow

P = ParamSpec("P")
R = TypeVar("R")

RUNNER: dict[str, Callable[..., Any]] = {}
"""`program/` puts here its function that compiles and runs a call."""

_WORTH_FUSING = 2**13
"""A call whose operands all have fewer elements is not worth the planning."""

_CONSTANTS = frozenset({int, float, bool, str, type(None)})


def fusing(function: Callable[P, R]) -> Callable[P, R]:
    """The function must be one that can be traced. Its bits are the same either way."""

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        if worth_fusing(*args, *kwargs.values()):
            return RUNNER["run"](function, args, kwargs)
        return function(*args, **kwargs)

    return run


def worth_fusing(*arguments: Any) -> bool:
    """Whether they are constants and plain arrays, one of them large, and work stays here."""
    large = False
    for x in arguments:
        if (array := array_of(x)) is not None:
            large = large or array.size >= _WORTH_FUSING
        elif not _is_constant(x):
            return False
    return large and (chosen := settings.current()).local and not chosen.always_split


def array_of(x: Any) -> np.ndarray | None:
    """The memory of an array, or of a tensor with no bands, fill or problem."""
    if type(x) is Tensor:
        whole = x._storage.whole if x._problem is None and x._fill is None else None
        return whole if type(whole) is np.ndarray else None
    return borrow("operand", x) if type(x) is np.ndarray and x.dtype in dtypes.ALL else None


def _is_constant(x: Any) -> bool:
    return type(x) in _CONSTANTS or (isinstance(x, tuple) and all(map(_is_constant, x)))
