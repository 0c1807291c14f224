"""Reductions. Each cell is a left fold in increasing index, so it has one defined value."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.base.arguments import integers, problems_of, require_function
from cellfold.base.bits import element
from cellfold.engine import memory
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.operations import Type
from cellfold.ir.scalar import Fold, functions, identity, trace, trace_fold
from cellfold.ops import opaque as in_python
from cellfold.ops.bind import Operand, bind, operand
from cellfold.ops.operands import first_total
from cellfold.ops.operation import operation
from cellfold.ops.precision import narrowed, total_dtype
from cellfold.plan.affine import Index, as_map, counters
from cellfold.plan.elements import Reduction, plan_reduce
from cellfold.plan.shapes import Shape
from cellfold.tensor.tensor import Tensor, workers_of

__all__ = ["max", "min", "reduce_axis", "sum"]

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
    x = operand(name, t)
    axes = axes_of(name, x.shape, axis)
    plan = plan_reduce(name, x.shape, axes, memory.capacity(x.dtype))
    require_function(name, x.shape, op)
    start, rank = first_total(name, x, initial), len(plan.shape)
    if opaque:
        terms = np.moveaxis(np.asarray(x), plan.axes, range(rank, len(x.shape)))
        out = in_python.folded(name, op, terms, element(start, dtypes.wide(x.dtype)), rank)
        return Tensor(out, workers_of(x))
    with problems_of(name):
        fold = trace_fold(name, op, x.dtype, start)
    return bind(name, folding(plan, fold, keepdims=False), x)


@operation
def sum(
    t: Any, axis: Axes = None, *, keepdims: bool = False, accumulator: str | None = None
) -> Tensor:
    """A fold from +0.0, with a fold's accuracy: 20 million float32 ones sum to 16777216.

    With `accumulator="float64"` the total is that wide, and is rounded once at the end.
    """
    if accumulator is None:
        return _reduce("sum", t, axis, keepdims)
    x = operand("sum", t)
    return narrowed(unrounded_sum(x, axis, keepdims, accumulator), x)


@operation
def max(t: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """NaN wins, and -0.0 is below +0.0. Of nothing it is the dtype's lowest value, such as -inf."""
    return _reduce("max", t, axis, keepdims)


@operation
def min(t: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """NaN wins, and -0.0 is below +0.0. Of nothing it is the dtype's highest value, such as inf."""
    return _reduce("min", t, axis, keepdims)


_STEPS = {"sum": functions.add, "max": functions.maximum, "min": functions.minimum}


def initial_of(name: str, dtype: np.dtype) -> float:
    """The value that `sum`, `max` or `min` starts from."""
    if name == "sum":
        return 0
    if dtype == dtypes.BOOL:
        return name == "min"
    if dtype in dtypes.INTEGERS:
        return np.iinfo(dtype).max if name == "min" else np.iinfo(dtype).min
    return math.inf if name == "min" else -math.inf


def axes_of(name: str, shape: Shape, axis: Axes) -> Shape:
    return tuple(range(len(shape))) if axis is None else integers(name, shape, "axis", axis)


def folding(plan: Reduction, fold: Fold, keepdims: bool) -> MapReduce:
    """A fold over the planned axes of one operand."""
    source = as_map(plan.source(counters(len(plan.shape + plan.terms))))
    shape, out_map = list(plan.shape), list(counters(len(plan.shape)))
    for axis in plan.axes if keepdims else ():
        shape.insert(axis, 1)
        out_map.insert(axis, Index())
    return MapReduce(tuple(shape), plan.shape, plan.terms, (source,), tuple(out_map), fold)


def unrounded_sum(x: Operand, axis: Axes, keepdims: bool, accumulator: Any) -> Tensor:
    """`sum` in the dtype of its total."""
    return _reduce("sum", x, axis, keepdims, total_dtype("sum", x, accumulator))


def _reduce(name: str, t: Any, axis: Axes, keepdims: bool, total: str | None = None) -> Tensor:
    x = operand(name, t)
    axes = axes_of(name, shape := x.shape, axis)
    return bind(name, _planned(name, shape, x.dtype, axes, bool(keepdims), total), x)


@functools.lru_cache(maxsize=1024)
def _planned(
    name: str, shape: Shape, dtype: np.dtype, axes: Shape, keepdims: bool, total: str | None
) -> MapReduce:
    plan = plan_reduce(name, shape, axes, memory.capacity(dtype))
    return folding(plan, fold_of(name, dtype, total), keepdims)


@functools.cache
def fold_of(name: str, dtype: np.dtype, total: str | None = None) -> Fold:
    """If a dtype is named for the total, the result has it too."""
    if total is not None:
        step = trace(lambda so_far, x: so_far + x.astype(total), (total, dtype))
        return Fold((0,), (step,), identity(total))
    start = first_total(name, Type((), dtype), initial_of(name, dtype))
    with problems_of(name):
        return trace_fold(name, _STEPS[name], dtype, start)
