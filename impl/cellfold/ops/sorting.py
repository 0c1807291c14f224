"""Sorting. NaN is the largest, -0.0 equals +0.0, and of equal elements the earlier comes first.

Each element becomes an integer that is ordered as it is. The stable order of those is unique, so
NumPy may find it. No core operation sorts, so these cannot be traced.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.base.arguments import integer
from cellfold.base.errors import InvalidArgument
from cellfold.engine import memory
from cellfold.ir.expression import is_float
from cellfold.ir.scalar import Scalar, where
from cellfold.ops.bind import operand
from cellfold.ops.mapping import elementwise
from cellfold.ops.operation import eager_only
from cellfold.plan.shapes import require_fit
from cellfold.plan.views import replaced
from cellfold.tensor.tensor import Tensor, borrow, workers_of

__all__ = ["argsort", "sort", "topk"]


@eager_only
def argsort(t: Any, axis: int = -1, *, descending: bool = False) -> Tensor:
    """The positions along the axis, in the order of their elements."""
    return _leading("argsort", t, axis, descending)[1]


@eager_only
def sort(t: Any, axis: int = -1, *, descending: bool = False) -> Tensor:
    """The elements at the positions that `argsort` gives, with their bits unchanged."""
    return _leading("sort", t, axis, descending)[0]


@eager_only
def topk(t: Any, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Tensor, Tensor]:
    """The first `k` of `sort`, and of `argsort`."""
    return _leading("topk", t, axis, largest, k)


def _leading(name: str, t: Any, axis: Any, descending: bool, *k: Any) -> tuple[Tensor, Tensor]:
    x = operand(name, t)
    if not -len(x.shape) <= (axis := integer(name, x.shape, "axis", axis)) < len(x.shape):
        raise InvalidArgument(name, x.shape, f"it has no axis {axis}")
    count = integer(name, x.shape, "k", *k) if k else x.shape[axis]
    if not 0 <= count <= x.shape[axis]:
        raise InvalidArgument(name, x.shape, f"k is {count}, not from 0 to {x.shape[axis]}")
    shape = replaced(x.shape, axis % len(x.shape), count)
    require_fit(name, shape, memory.capacity(np.dtype(np.int64)))
    if 0 in shape:
        values, positions = np.empty(shape, x.dtype), np.empty(shape, np.int64)
    else:
        keys = borrow(name, elementwise(name, _key(bool(descending)), x))
        positions = _least(keys.swapaxes(axis, -1), count).swapaxes(axis, -1)
        values = np.take_along_axis(borrow(name, x), positions, axis)
    results = (Tensor(np.ascontiguousarray(it), workers_of(x)) for it in (values, positions))
    return next(results), next(results)


def _least(keys: np.ndarray, count: int) -> np.ndarray:
    """Only the keys up to the last one wanted are sorted. The earliest of its equals are taken."""
    if count == keys.shape[-1]:
        return keys.argsort(kind="stable")
    last = np.partition(keys, count - 1)[..., count - 1, None]
    below, equal = keys < last, keys == last
    room = count - below.sum(-1, keepdims=True)
    taken = np.flatnonzero(below | (equal & (equal.cumsum(-1) <= room))) % keys.shape[-1]
    positions = taken.reshape(*keys.shape[:-1], count)
    order = np.take_along_axis(keys, positions, -1).argsort(kind="stable")
    return np.take_along_axis(positions, order, -1)


@functools.cache
def _key(descending: bool) -> Callable[[Scalar], Scalar]:
    def key(x: Scalar) -> Scalar:
        if is_float(x.dtype):
            x = _signed_size(x.astype(dtypes.wide(np.dtype(x.dtype))))
        return ~x if descending else x

    return key


def _signed_size(x: Scalar) -> Scalar:
    """The bits of a float's size grow with it."""
    size = abs(x).view("int64" if x.dtype == "float64" else "int32")
    return where(x != x, np.iinfo(size.dtype).max, where(x < 0, -size, size))
