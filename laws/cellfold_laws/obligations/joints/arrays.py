"""A stand-in for a strided array, whose address, extents and strides may be symbols."""

import math
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from cellfold_laws.obligations.loops.one_cell import require
from cellfold_laws.provers.symbolic import Undecided
from cellfold_spec.loops import Operand
from cellfold_spec.shapes import Index, Shape


class Partial(SimpleNamespace):
    """A stand-in for part of something. Code that asks for the rest is not thereby wrong."""

    def __getattr__(self, name: str) -> Any:
        return unknown(self, name)


def unknown(_: object, name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    raise Undecided(f"the code uses `{name}`, which its stand-in for NumPy lacks")


@dataclass(frozen=True, eq=False)
class Array:
    """It does what NumPy's documentation says of views, and refuses what would need a copy."""

    start: int
    shape: Shape
    strides: Shape
    dtype: np.dtype
    corner: Index = ()
    """If it is a slice, the index at which it starts in the whole."""

    flags = SimpleNamespace(c_contiguous=False)
    __getattr__ = unknown

    @staticmethod
    def dense(start: int, shape: Shape, dtype: np.dtype) -> "Array":
        strides = (math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape)))
        return Array(start, tuple(shape), tuple(strides), dtype)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def mT(self) -> "Array":
        return self.moveaxis(-2, -1)

    def address(self, index: Index) -> int:
        return Operand(self.start, self.strides).address(index)

    def moveaxis(self, axis: int, last: int) -> "Array":
        require(last == -1, "an axis is moved to the end")
        order = list(range(len(self.shape)))
        order.append(order.pop(axis))
        shape, strides = (tuple(it[n] for n in order) for it in (self.shape, self.strides))
        return replace(self, shape=shape, strides=strides)

    def broadcast_to(self, shape: Shape) -> "Array":
        axes = list(zip(self.shape, self.strides, shape, strict=True))
        require(all(own in (1, extent) for own, _, extent in axes), "only an extent of 1 stretches")
        return replace(self, shape=shape, strides=tuple(0 if n == 1 else by for n, by, _ in axes))

    def reshape(self, shape: Shape) -> "Array":
        kept = [(n, by) for n, by in zip(self.shape, self.strides, strict=True) if n != 1]
        same = [n for n, _ in kept] == [n for n in shape if n != 1]
        require(same, "a reshape only adds and drops axes of extent 1")
        return replace(
            self, shape=shape, strides=tuple(0 if n == 1 else kept.pop(0)[1] for n in shape)
        )

    def __getitem__(self, key: Any) -> "Array":
        """Slices with a step of 1, which may not reach past an end."""
        if any(part is Ellipsis for part in key[:-1]):
            unknown(self, "...")
        parts = [part for part in key if part is not Ellipsis]
        parts += [slice(None)] * (len(self.shape) - len(parts))
        spans = []
        for part, extent in zip(parts, self.shape, strict=True):
            first, end = part.start or 0, extent if part.stop is None else part.stop
            spans.append((first + extent if first < 0 else first, end))
            require(part.step is None and 0 <= spans[-1][0] <= end <= extent, "a slice lies inside")
        corner = tuple(first for first, _ in spans)
        shape = tuple(end - first for first, end in spans)
        return Array(self.address(corner), shape, self.strides, self.dtype, corner)
