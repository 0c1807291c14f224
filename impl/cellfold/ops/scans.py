"""Scans: every partial result of a left fold."""

import functools
from typing import Any

import numpy as np

from cellfold.base.arguments import integer
from cellfold.ir.along_axis import Scan
from cellfold.ir.scalar import Fold, functions, trace_fold
from cellfold.ops.assembly import pad
from cellfold.ops.bind import bind, operand
from cellfold.ops.operands import first_total
from cellfold.ops.operation import composite
from cellfold.plan.along_axis import plan_cumulative_sum
from cellfold.plan.views import replaced
from cellfold.tensor import Tensor

__all__ = ["cumulative_sum"]


@composite
def cumulative_sum(t: Any, axis: int | None = None, *, include_initial: bool = False) -> Tensor:
    """Cell i along the axis is `sum` of the first i + 1. Only a vector may leave the axis out."""
    name = "cumulative_sum"
    x = operand(name, t)
    axis = plan_cumulative_sum(
        x.shape, axis if axis is None else integer(name, x.shape, "axis", axis)
    )
    sums = bind(name, Scan(axis, _running_sum(x.dtype)), x)
    none = (0,) * len(x.shape)
    return pad(sums, replaced(none, axis, 1), none) if include_initial else sums


def running_product(x: Any, axis: int) -> Tensor:
    """For `torch/`. Cell i along the axis is 1 times each of the first i + 1 in turn."""
    fold = trace_fold("cumprod", functions.multiply, x.dtype, first_total("cumprod", x, 1))
    return bind("cumprod", Scan(axis, fold), x)


@functools.cache
def _running_sum(dtype: np.dtype) -> Fold:
    return trace_fold("cumulative_sum", functions.add, dtype, 0)
