"""Reductions. Each cell is a left fold in increasing index, so it has one defined value."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold import dtypes
from cellfold.arguments import integers
from cellfold.engine import costs, memory
from cellfold.engine.calls import Call
from cellfold.kernel.loops import fold_into
from cellfold.ops import opaque as in_python
from cellfold.ops.job import Job
from cellfold.ops.operands import first_total, require_function, tracing_for
from cellfold.ops.operation import operation
from cellfold.plan.elements import plan_reduce
from cellfold.plan.shapes import Shape, count_of
from cellfold.scalar import Fold, functions, trace_fold
from cellfold.storage import Storage, window
from cellfold.tensor import Tensor, fill_of, storage_of, workers_of

Axes = int | Sequence[int] | None
"""One axis, several, or None for all. Several fold as one, in row-major order."""


@operation
def reduce_axis(
    t: Any,
    axis: Axes,
    op: Callable[[Any, Any], Any],
    initial: Any,
    *,
    name: str = "reduce_axis",
    opaque: bool = False,
) -> Tensor:
    """Remove an axis by `total = op(total, element)`, from `initial`. Problems carry `name`.

    `op` is traced like the function of `apply`. Half precision folds in float32 and rounds once.
    """
    x = storage_of(name, t)
    terms, shape = _terms(name, x, axis)
    require_function(name, x.block.shape, op)
    start = first_total(name, x.block, initial)
    if opaque:
        out = in_python.folded(name, op, terms, start, len(shape))
        return Tensor(out, workers_of(t), fill=fill_of(t))
    with tracing_for(name):
        fold = trace_fold(name, op, terms.dtype)
    return run_fold(name, fold, (t,), start, (terms,), shape)


@operation
def sum(t: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """A fold from +0.0, with a fold's accuracy: 20 million float32 ones sum to 16777216."""
    return _reduce("sum", t, axis, keepdims)


@operation
def max(t: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """NaN wins, and -0.0 is below +0.0. Of nothing it is the dtype's lowest value, such as -inf."""
    return _reduce("max", t, axis, keepdims)


@operation
def min(t: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """NaN wins, and -0.0 is below +0.0. Of nothing it is the dtype's highest value, such as inf."""
    return _reduce("min", t, axis, keepdims)


STEPS = {"sum": functions.add, "max": functions.maximum, "min": functions.minimum}


def initial_of(name: str, dtype: np.dtype) -> float:
    """The value that `sum`, `max` or `min` starts from."""
    if name == "sum":
        return 0
    if dtype == dtypes.BOOL:
        return name == "min"
    if dtype in dtypes.INTEGERS:
        return np.iinfo(dtype).max if name == "min" else np.iinfo(dtype).min
    return math.inf if name == "min" else -math.inf


def run_fold(
    name: str,
    fold: Fold,
    operands: Sequence[Any],
    initial: np.ndarray,
    inputs: Sequence[np.ndarray],
    shape: Shape,
) -> Tensor:
    """Each input has the result's shape and then the axes to fold. Only cells are split."""
    terms = count_of(inputs[0].shape[len(shape) :])
    cost = terms * (len(fold.step.nodes) * costs.NODE + inputs[0].itemsize * costs.BYTE)
    job = Job(name, operands, inputs, shape, dtypes.resolve(name, fold.finish.dtype), cost)
    out, arrays = job.out, (np.broadcast_to(initial, shape), *inputs)
    job.spread(out, lambda cut: Call(fold_into, out[cut], tuple(x[cut] for x in arrays), (fold,)))
    return job.finish()


def _reduce(name: str, t: Any, axis: Axes, keepdims: bool) -> Tensor:
    x = storage_of(name, t)
    terms, shape = _terms(name, x, axis)
    start = first_total(name, x.block, initial_of(name, terms.dtype))
    result = run_fold(name, _fold(name, terms.dtype), (t,), start, (terms,), shape)
    if not keepdims:
        return result
    kept = np.expand_dims(result.numpy(), axes_of(name, x.block.shape, axis))
    return Tensor(kept, result.workers, fill=result.fill)


@functools.cache
def _fold(name: str, dtype: np.dtype) -> Fold:
    with tracing_for(name):
        return trace_fold(name, STEPS[name], dtype)


def axes_of(name: str, shape: Shape, axis: Axes) -> Shape:
    return tuple(range(len(shape))) if axis is None else integers(name, shape, "axis", axis)


def _terms(name: str, x: Storage, axis: Axes) -> tuple[np.ndarray, Shape]:
    axes = axes_of(name, x.block.shape, axis)
    shape, read = plan_reduce(name, x.view(), axes, memory.capacity(x.block.dtype))
    return window(x.buffer(), read), shape
