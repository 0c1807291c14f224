"""Trace and lower on first use, and keep the result for calls of the same kind."""

import functools
from collections.abc import Callable
from typing import Any

from cellfold.ir.operations import Type
from cellfold.program.boundary import Arguments
from cellfold.program.bufferize import Policy, bufferize, require_policy
from cellfold.program.lowered import Lowered
from cellfold.program.tracer import is_tracing, trace_for
from cellfold.program.trees import Tree
from cellfold.tensor.traced import CompiledFunction, refusal

KEPT = 64
"""How many programs a compiled function keeps. The one unused for longest goes first."""


class Compiled(CompiledFunction):
    """A function that runs as a buffer program. Called in a trace, it becomes part of that one."""

    def __init__(self, fn: Callable[..., Any], policy: Policy, fusion: bool) -> None:
        def lower_for(takes: Tree, types: tuple[Type, ...]) -> Lowered:
            return bufferize(trace_for(fn, takes, types), policy=policy, fusion=fusion)

        functools.update_wrapper(self, fn, updated=())
        self._fn, self._lower_for = fn, functools.lru_cache(maxsize=KEPT)(lower_for)

    def lower(self, *args: Any, **kwargs: Any) -> Lowered:
        """The buffer program that a call with these arguments runs. Its `source` is the trace."""
        given = Arguments.of(args, kwargs)
        return self._lower_for(given.tree, given.types())

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = Arguments.of(args, kwargs)
        if is_tracing():
            return self._fn(*args, **kwargs)
        return self._lower_for(given.tree, given.types()).deliver(given.leaves)

    def __repr__(self) -> str:
        return f"<compiled {getattr(self._fn, '__name__', type(self._fn).__name__)}>"


def compile(fn: Callable[..., Any], *, policy: Policy = "reuse", fusion: bool = True) -> Compiled:
    """`fn` with the same bits, in less time and memory. See `trace` and `bufferize`.

    It is traced again for new shapes, dtypes or constant arguments, and for nothing else. Under
    `"allocate"`, which stores every value, nothing is fused.
    """
    require_policy(policy)
    if not callable(fn):
        raise refusal("only a function can be compiled", type(fn).__name__)
    return Compiled(fn, policy, fusion and policy == "reuse")
