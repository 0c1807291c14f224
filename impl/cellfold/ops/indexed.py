"""Reading and accumulating at positions that a tensor of integers names."""

import functools
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.base.arguments import integer, one_dtype
from cellfold.base.errors import DTypeMismatch
from cellfold.engine import memory
from cellfold.ir.along_axis import Scatter, Take
from cellfold.ir.scalar import Expression, Scalar, functions, trace, where
from cellfold.ops import layout
from cellfold.ops.assembly import set_slice
from cellfold.ops.bind import Operand, bind, operand
from cellfold.ops.mapping import elementwise
from cellfold.ops.operation import composite
from cellfold.ops.precision import narrowed, widened
from cellfold.plan.along_axis import plan_scatter, plan_take
from cellfold.plan.shapes import count_of
from cellfold.plan.views import replaced
from cellfold.tensor import Tensor

__all__ = ["scatter_add", "take"]


@composite
def take(t: Any, indices: Any, axis: int | None = None) -> Tensor:
    """The elements at some positions of an axis, or of the flattened tensor, as `numpy.take`.

    A negative position counts from the end, and one outside the axis is refused.
    """
    name = "take"
    x, at = operand(name, t), indices_from(name, indices)
    if axis is None:
        x, axis = layout.reshaped(name, x, (count_of(x.shape),)), 0
    axis = integer(name, x.shape, "axis", axis)
    axis, shape = plan_take(x.shape, at.shape, axis, memory.capacity(x.dtype))
    _require_integers(name, at)
    at = elementwise(name, _from_the_start, at, np.array(x.shape[axis], np.int64), tests=1)
    at = layout.reshape(at, replaced((1,) * len(x.shape), axis, count_of(at.shape)))
    return layout.reshape(bind(name, Take(axis), x, at), shape)


@composite
def scatter_add(t: Any, axis: int, index: Any, source: Any) -> Tensor:
    """`t`, with each element of `source` added, in order, where `index` says along the axis.

    `index` has `t`'s rank, as in `torch.scatter_add`, or is a vector, as in `torch.index_add`. A
    position outside the axis is refused, and so is a negative one.
    """
    name = "scatter_add"
    x, at, terms = operand(name, t), indices_from(name, index), operand(name, source)
    axis = integer(name, x.shape, "axis", axis)
    axis, positions, used = plan_scatter(x.shape, axis, at.shape, terms.shape)
    _require_integers(name, at)
    if one_dtype(name, [x.dtype, terms.dtype]) not in dtypes.NUMBERS:
        raise DTypeMismatch(name, [x.dtype], "it takes numbers")
    if terms.shape != used:
        terms = layout.index(terms, tuple(map(slice, used)))
    sums = _scattered(widened(x), axis, layout.reshaped(name, at, positions), widened(terms))
    return narrowed(sums, x)


def _scattered(x: Any, axis: int, at: Operand, terms: Operand) -> Tensor:
    """If the terms reach only a corner of `x`, the rest is kept as it is."""
    for other, count in enumerate(terms.shape):
        if other != axis and count < x.shape[other]:
            corner = _scattered(layout.slice(x, other, 0, count), axis, at, terms)
            return set_slice(x, other, 0, corner)
    return bind("scatter_add", Scatter(axis, _addition(x.dtype)), x, at, terms)


@functools.cache
def _addition(dtype: np.dtype) -> Expression:
    return trace(functions.add, (dtype, dtype))


def _from_the_start(position: Scalar, extent: Scalar) -> Scalar:
    """One that is out of range stays as it is, so that the refusal shows it."""
    position = position.astype(extent.dtype)
    return where((position < 0) & (position >= -extent), position + extent, position)


def indices_from(name: str, given: Any) -> Any:
    """An empty list has no dtype of its own."""
    empty = isinstance(given, list | tuple | range) and not given
    return np.empty(0, np.int64) if empty else operand(name, given)


def _require_integers(name: str, indices: Operand) -> None:
    if indices.dtype not in dtypes.INTEGERS:
        raise DTypeMismatch(name, [indices.dtype], "indices are int32 or int64")
