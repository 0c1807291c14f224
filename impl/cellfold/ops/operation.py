"""What every public operation shares: sticky errors, the fill, and what a trace cannot take."""

import functools
import inspect
import typing
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from cellfold.base import dtypes
from cellfold.base.arguments import renamed
from cellfold.base.errors import CannotBufferize, CellfoldError
from cellfold.engine import memory, settings
from cellfold.ir.scalar import Scalar
from cellfold.plan.shapes import require_fit
from cellfold.tensor.tensor import Tensor, borrow, with_problem, workers_of
from cellfold.tensor.traced import CompiledFunction, Traced, refusal

P = ParamSpec("P")
R = TypeVar("R")

OneOrSeveral = Any
"""As an operation's result: a Tensor or, if its `initial` is a tuple, one for each item of that."""

_PLAIN = frozenset({np.ndarray, int, float, bool, str, type(None)})
_CONSTANTS = frozenset({
    "after", "axis", "before", "count", "initial", "loops", "mode", "offset", "order",
    "reduction", "scale", "shape", "start", "step", "strides",
})  # fmt: skip
"""The parameters that become part of a program's text."""


def operation(function: Callable[P, R]) -> Callable[P, R]:
    """Make a function that returns a Tensor, or a tuple of them, a public operation.

    The function simply raises its problems. Around it, looking at its arguments and at the items of
    those that are lists or tuples:

    - The first failed tensor's problem is the call's, and the function does not run.
    - Under sticky errors, a problem is returned on the first operand. That is the first argument,
      or its first item if the parameter is called `parts`. A `shape` or a `path` is no operand.
    - Results take the first tensor's fill.
    - With a traced tensor, problems are always raised.
    """
    signature = inspect.signature(function)
    names = list(signature.parameters)
    results = signature.return_annotation
    count = len(typing.get_args(results)) if typing.get_origin(results) is tuple else 0

    def in_order(args: Sequence[Any], kwargs: dict[str, Any]) -> Sequence[Any]:
        return (*args, *(kwargs[name] for name in names if name in kwargs))

    @functools.wraps(function)
    def run(*args: Any, **kwargs: Any) -> Any:
        notable = _notable((*args, *kwargs.values()) if kwargs else args)
        try:
            if not notable:
                return function(*args, **kwargs)
            if traced := [x for x in notable if isinstance(x, Traced)]:
                traced[0].recorder.require_open(traced[0])
                _require_constants(function.__name__, signature.bind(*args, **kwargs).arguments)
            tensors = [
                value.expect()
                for value in _parts(in_order(args, kwargs))
                if isinstance(value, Tensor)
            ]
            return _restamped(function(*args, **kwargs), 0, tensors)
        except CellfoldError as problem:
            if isinstance(problem, CannotBufferize) and any(type(x) is Traced for x in notable):
                problem.operation = "cannot bufferize"  # It may have been renamed on its way here.
            stand_ins = any(isinstance(x, Scalar | Traced) for x in notable)
            if settings.current().errors != "sticky" or stand_ins:
                raise
            given = in_order(args, kwargs)
            first = _first_operand(names[0], given[0], workers_of(*_parts(given)))
            failed = with_problem(first, problem.with_traceback(None))
            if results is OneOrSeveral:
                initial = signature.bind(*args, **kwargs).arguments.get("initial")
                return (failed,) * len(initial) if type(initial) is tuple and initial else failed
            return (failed,) * count if count else failed

    return run


def composite(function: Callable[P, R]) -> Callable[P, R]:
    """An operation that is made of others. Their problems become its own."""

    @functools.wraps(function)
    def whole(*args: Any, **kwargs: Any) -> Any:
        try:
            if settings.current().errors == "raise":
                result = function(*args, **kwargs)
            else:
                with settings.context(errors="raise"):
                    result = function(*args, **kwargs)
        except CellfoldError as problem:
            raise renamed(problem, function.__name__) from None
        return _restamped(result, workers_of(*args, *kwargs.values()), ())

    return operation(whole)


def eager_only(function: Callable[P, R]) -> Callable[P, R]:
    """An operation on memory, of which a traced tensor has none."""

    @functools.wraps(function)
    def checked(*args: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, Traced) for x in _parts((*args, *kwargs.values()))):
            raise refusal("unbufferizable tensor operation", function.__name__)
        return function(*args, **kwargs)

    return operation(checked)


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


def _require_constants(name: str, arguments: dict[str, Any]) -> None:
    if arguments.get("opaque"):
        raise refusal("opaque call on a traced tensor", f"{name} with opaque=True")
    for parameter, given in arguments.items():
        for item in _parts([given]):
            if isinstance(item, Traced) and parameter in _CONSTANTS:
                raise refusal(f"non-constant {parameter} of {name}", item)
            if isinstance(item, CompiledFunction):
                raise refusal("compiled function used as a value", item)


def _restamped(result: Any, workers: int, tensors: Sequence[Tensor]) -> Any:
    """The result with this worker count, unless that is 0, and the first tensor's fill, if any."""
    if not isinstance(result, Tensor):
        several = isinstance(result, tuple)
        return tuple(_restamped(it, workers, tensors) for it in result) if several else result
    workers, fill = workers or result._workers, (tensors[0] if tensors else result)._fill
    same = workers == result._workers and fill is result._fill
    return result if same else Tensor(result._storage, workers, result._problem, fill)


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
