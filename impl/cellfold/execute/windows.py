"""How an operand lies in memory, and the strided windows through which loops read it."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.operations import Broadcast, Operation
from cellfold.plan.affine import offset_of
from cellfold.plan.shapes import Shape
from cellfold.plan.straighten import Straight, simplify
from cellfold.plan.views import View, in_bytes, reach, stretched, whole


class Layout(NamedTuple):
    """All that a plan knows of an array. The strides count bytes."""

    shape: Shape
    strides: Shape
    dtype: np.dtype

    @staticmethod
    @functools.lru_cache(maxsize=1024)
    def dense(shape: Shape, dtype: np.dtype) -> "Layout":
        return Layout(shape, tuple(step * dtype.itemsize for step in whole(shape).strides), dtype)

    @property
    def view(self) -> View:
        return View(0, self.shape, self.strides)

    def normal(self) -> "Layout":
        """NumPy gives an axis of extent 1 any stride, which would hide that an array is dense."""
        dense = Layout.dense(self.shape, self.dtype)
        same = self == dense or in_bytes(self.view, 1) == in_bytes(dense.view, 1)
        return dense if same or 0 in self.shape else self


def window(array: np.ndarray, view: View) -> np.ndarray:
    """The view counts bytes from the array's first element. NumPy refuses one that leaves it."""
    offset, shape, strides = view
    if not array.flags.c_contiguous:
        low, high = reach(View(0, array.shape, array.strides))
        first = array[tuple(slice(-1, None) if step < 0 else slice(1) for step in array.strides)]
        span = (high - low) // array.itemsize + 1
        array, offset = as_strided(first, (span,), (array.itemsize,)), offset - low
    return np.ndarray(shape, array.dtype, array, offset, strides)


@functools.lru_cache(maxsize=1024)
def selected(operation: Operation, source: View) -> View | None:
    """The view of its operand that an operation copies in row-major order, if it does just that."""
    if isinstance(operation, Broadcast) and 0 not in operation.shape:
        return stretched(source, operation.shape)
    if not (isinstance(operation, MapReduce) and operation.copies and operation.in_order):
        return None
    if 0 in (shape := operation.shape):
        return None
    offset = simplify(offset_of(operation.maps[0], source.strides), shape)
    walk = Straight(shape, len(shape), (offset,))
    return View(offset.constant, shape, walk.strides(0)) if walk.strided else None
