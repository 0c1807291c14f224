"""What every public operation shares: interception, sticky errors, and the fill."""

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from cellfold import dtypes
from cellfold.engine import memory, settings
from cellfold.errors import CellfoldError
from cellfold.plan.shapes import require_fit
from cellfold.scalar import Scalar
from cellfold.tensor import Tensor, borrow, fill_of, with_problem, workers_of

P = ParamSpec("P")
R = TypeVar("R")

_PLAIN = frozenset({np.ndarray, int, float, bool, str, type(None)})


def operation(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function that returns a Tensor, or a tuple of them, a public operation.

    The function simply raises its problems. Around it, looking at its arguments and at the items of
    those that are lists or tuples:

    - One that has `__cellfold_operation__(name, args, kwargs)` is handed the whole call.
    - The first failed tensor's problem is the call's, and the function does not run.
    - Under sticky errors, a problem is returned on the first operand. That is the first argument,
      or its first item if the parameter is called `parts`. A `shape` or a `path` is no operand.
    - Results take the first tensor's fill.
    """
    signature = inspect.signature(function)
    names = list(signature.parameters)
    results = signature.return_annotation
    count = len(typing.get_args(results)) if typing.get_origin(results) is tuple else 0

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        given = (*args, *(kwargs[name] for name in names if name in kwargs)) if kwargs else args
        notable = _notable(given)
        for value in notable:
            if hook := getattr(value, "__cellfold_operation__", None):
                return hook(function.__name__, args, kwargs)
        try:
            if not notable:
                return function(*args, **kwargs)
            tensors = [value.expect() for value in _parts(given) if isinstance(value, Tensor)]
            return _filled(function(*args, **kwargs), fill_of(*tensors))
        except CellfoldError as problem:
            if settings.current().errors != "sticky" or any(type(x) is Scalar for x in notable):
                raise
            first = _first_operand(names[0], given[0], workers_of(*_parts(given)))
            failed = with_problem(first, problem.with_traceback(None))
            return (failed,) * count if count else failed

    return run


def _parts(given: Sequence[Any]) -> list[Any]:
    return [part for x in given for part in (x if isinstance(x, list | tuple) else (x,))]


def _notable(given: Sequence[Any]) -> list[Any]:
    """The arguments, without those that surely need no attention. Most calls have none left."""
    notable = []
    for value in given:
        kind = type(value)
        if kind is Tensor:
            if value._problem is not None or value._fill is not None:
                notable.append(value)
        elif kind in _PLAIN:
            continue
        elif isinstance(value, list | tuple):
            notable += _notable([part for part in value if not isinstance(part, list | tuple)])
        else:
            notable.append(value)
    return notable


def _filled(result: Any, fill: float | None) -> Any:
    if isinstance(result, tuple):
        return tuple(_filled(part, fill) for part in result)
    if isinstance(result, Tensor) and fill is not None and result.fill is not fill:
        return Tensor(result._storage, result.workers, result.problem, fill)
    return result


def _first_operand(parameter: str, value: Any, workers: int) -> Tensor:
    """What `check` gives back after a failure: the first operand, or an empty tensor."""
    if parameter == "parts":
        value = value[0] if isinstance(value, list | tuple) and value else None
    if isinstance(value, Tensor):
        return Tensor(value._storage, workers, None, value.fill)
    try:
        array = borrow(parameter, None if parameter in ("shape", "path") else value)
        require_fit(parameter, array.shape, memory.capacity(array.dtype))
    except CellfoldError:
        array = np.empty(0, dtypes.FLOAT32)
    return Tensor(array.copy(), workers)
