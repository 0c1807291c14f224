"""Operations that are made of other public operations, so that `trace` sees only their parts."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

from cellfold.engine.settings import context
from cellfold.ops.elementwise import apply, combine
from cellfold.ops.mapping import elementwise
from cellfold.ops.operands import tracing_for
from cellfold.ops.operation import operation
from cellfold.tensor import Tensor, borrow

P = ParamSpec("P")


def _is_traced(*values: Any) -> bool:
    return any(hasattr(value, "__cellfold_operation__") for value in values)


def composite(function: Callable[P, Tensor]) -> Callable[P, Tensor]:
    """Like `operation`, but a traced argument runs the body. A part's problem is the whole's."""

    @functools.wraps(function)
    def named(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        with tracing_for(function.__name__), context(errors="raise"):
            return function(*args, **kwargs)

    eager = operation(named)

    @functools.wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> Tensor:
        return (function if _is_traced(*args, *kwargs.values()) else eager)(*args, **kwargs)

    return run


def operand(name: str, t: Any) -> Any:
    """Something with a shape and a dtype that operations take, without a copy."""
    return t if isinstance(t, Tensor) or _is_traced(t) else borrow(name, t)


def map_elements(name: str, function: Callable[..., Any], *operands: Any) -> Tensor:
    """`apply` or `combine`, for a function of ours, which need not be traced on every call."""
    if not _is_traced(*operands):
        return elementwise(name, function, *operands)
    public: Callable[..., Tensor] = apply if len(operands) == 1 else combine
    return public(*operands, function)
