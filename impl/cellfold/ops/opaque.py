"""Functions that cannot be traced: called in this thread, on each element as a NumPy scalar."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from cellfold import dtypes
from cellfold.arguments import number
from cellfold.engine import memory
from cellfold.errors import DTypeMismatch
from cellfold.ops.partition import repartitioned
from cellfold.plan.banding import leading_plan
from cellfold.plan.shapes import Shape, count_of, require_fit
from cellfold.storage import Storage
from cellfold.tensor import Tensor


def mapped(
    name: str,
    function: Callable[..., Any],
    operands: Sequence[Any],
    stored: Sequence[Storage],
    shape: Shape,
    indexed: bool = False,
) -> Tensor:
    """The results take the operands' dtype, or bool if the first one is a bool."""
    dtype = stored[0].block.dtype
    require_fit(name, shape, memory.capacity(dtype))
    columns: list[Iterable[Any]] = [np.broadcast_to(x.dense(), shape).flat for x in stored]
    results = map(function, *([range(count_of(shape))] * indexed), *columns)
    out = np.empty(shape, dtype)
    for place, result in enumerate(results):
        if place == 0 and isinstance(result, bool | np.bool_) and not indexed:
            out = np.empty(shape, dtypes.BOOL)
        out.flat[place] = _element(name, result, out.dtype)
    plan = leading_plan([x.plan for x in stored if x.block.shape == shape])
    return repartitioned(name, operands, Storage(out), plan)


def folded(
    name: str,
    function: Callable[[Any, Any], Any],
    terms: np.ndarray,
    initial: np.ndarray,
    rank: int,
) -> np.ndarray:
    """Fold the axes after the first `rank`. The total has `initial`'s dtype throughout."""

    def step(total: Any, term: Any) -> Any:
        return _element(name, function(total, initial.dtype.type(term)), initial.dtype)

    out = np.empty(terms.shape[:rank], terms.dtype)
    for cell in np.ndindex(out.shape):
        out[cell] = functools.reduce(step, terms[(*cell, ...)].flat, initial[()])
    return out


def _element(name: str, value: Any, dtype: np.dtype) -> Any:
    if type(value) is dtype.type:
        return value
    plain = value.item() if getattr(value, "shape", None) == () else value
    if not isinstance(plain, int | float):
        raise DTypeMismatch(name, [dtype, type(value).__name__], "fn must return a number")
    return number(name, plain, dtype)[()]
