"""Functions that cannot be traced: called in this thread, on each element as a NumPy scalar."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.base.errors import DTypeMismatch
from cellfold.engine import memory
from cellfold.ir.operations import Type
from cellfold.plan.banding import leading_plan
from cellfold.plan.shapes import Shape, count_of, require_fit
from cellfold.tensor import by_bands
from cellfold.tensor.foreign import number
from cellfold.tensor.storage import Storage
from cellfold.tensor.tensor import Tensor, workers_of


def mapped(
    name: str,
    function: Callable[..., Any],
    operands: Sequence[Any],
    shape: Shape,
    indexed: bool = False,
) -> Tensor:
    """The results take the operands' dtype, or bool if the first one is a bool."""
    dtype = operands[0].dtype
    require_fit(name, shape, memory.capacity(dtype))
    columns: list[Iterable[Any]] = [np.broadcast_to(np.asarray(x), shape).flat for x in operands]
    results = map(function, *([range(count_of(shape))] * indexed), *columns)
    out = np.empty(shape, dtype)
    for place, result in enumerate(results):
        if place == 0 and isinstance(result, bool | np.bool_) and not indexed:
            out = np.empty(shape, dtypes.BOOL)
        out.flat[place] = _element(name, result, out.dtype)
    tensors, workers = [x for x in operands if isinstance(x, Tensor)], workers_of(*operands)
    plan = leading_plan([x._storage.plan for x in tensors if x.shape == shape])
    work = by_bands.moved_to(Storage(out), plan)
    return Tensor(by_bands.run(work, Type(shape, out.dtype), workers) if plan else out, workers)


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
