"""Where the extremes are. Each is one fold with three totals: the best, its place and a count."""

import functools
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.engine import memory
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.operations import Type
from cellfold.ir.scalar import Fold, Scalar, trace, where
from cellfold.ops.bind import bind, operand
from cellfold.ops.operands import first_total
from cellfold.ops.operation import operation
from cellfold.ops.reductions import Axes, axes_of, folding, initial_of
from cellfold.plan.along_axis import plan_search
from cellfold.plan.shapes import Shape
from cellfold.tensor import Tensor

__all__ = ["argmax", "argmin"]

_INT64 = np.dtype(np.int64)


@operation
def argmax(t: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The row-major place of the first NaN, or else of the first largest. -0.0 equals +0.0."""
    return _search("argmax", t, axis, keepdims)


@operation
def argmin(t: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The row-major place of the first NaN, or else of the first smallest. -0.0 equals +0.0."""
    return _search("argmin", t, axis, keepdims)


def _search(name: str, t: Any, axis: Axes, keepdims: bool) -> Tensor:
    x = operand(name, t)
    axes = axes_of(name, x.shape, axis)
    return bind(name, _planned(name, x.shape, x.dtype, axes, bool(keepdims)), x)


@functools.lru_cache(maxsize=1024)
def _planned(name: str, shape: Shape, dtype: np.dtype, axes: Shape, keepdims: bool) -> MapReduce:
    plan = plan_search(name, shape, axes, memory.capacity(_INT64))
    return folding(plan, _fold(name, dtype), keepdims)


@functools.cache
def _fold(name: str, dtype: np.dtype) -> Fold:
    def step(best: Scalar, place: Scalar, count: Scalar, x: Scalar) -> tuple[Scalar, ...]:
        x = x.astype(best.dtype)
        better = ~(x <= best if name == "argmax" else x >= best) & (best == best)
        return where(better, x, best), where(better, count, place), count + 1

    totals = dtypes.wide(dtype), _INT64, _INT64
    steps = tuple(trace(lambda *it, n=n: step(*it)[n], (*totals, dtype)) for n in range(3))
    worst = first_total(name, Type((), dtype), initial_of(name.removeprefix("arg"), dtype))
    return Fold((worst, 0, 0), steps, trace(lambda best, place, count: place, totals))
