"""The shapes and strides that a graph promises, and tensors that keep the promise."""

import ctypes
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from cellfold.plan.shapes import Shape
from cellfold.torch.compiler.stand_in import TO_NUMPY

Sizes = Mapping[Any, Any]
"""The values of some of a graph's symbols."""

SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool


def known(size: Any, sizes: Sizes) -> int | None:
    if not isinstance(size, torch.SymInt):
        return size if isinstance(size, int) else None
    value = size.node.expr.xreplace(sizes)
    return int(value) if value.is_Integer else None


class Layout(NamedTuple):
    shape: Shape
    strides: Shape
    dtype: torch.dtype

    @staticmethod
    def of(x: Any, sizes: Sizes) -> "Layout | None":
        """That of an example tensor, if its sizes are known and a program can hold it."""
        if not isinstance(x, torch.Tensor) or x.layout is not torch.strided or x.is_nested:
            return None
        if not x.is_cpu or x.dtype not in TO_NUMPY or x.is_neg():
            return None
        parts: Any = [tuple(known(n, sizes) for n in part) for part in (x.shape, x.stride())]
        return None if None in itertools.chain(*parts) else Layout(parts[0], parts[1], x.dtype)

    @property
    def order(self) -> list[int]:
        return memory_order(self.shape, self.strides)

    @property
    def stored(self) -> Shape:
        """The shape, with the axes as they lie in memory."""
        return tuple(self.shape[axis] for axis in self.order)

    @property
    def is_dense(self) -> bool:
        step = 1
        for axis in reversed(self.order):
            if self.shape[axis] > 1 and self.strides[axis] != step:
                return 0 in self.shape
            step *= self.shape[axis]
        return True


def memory_order(shape: Sequence[int], strides: Sequence[int]) -> list[int]:
    """From the slowest axis. One that is a single element, or repeats one, keeps its place."""
    moving = [axis for axis, extent in enumerate(shape) if extent > 1 and strides[axis]]
    ranked = iter(sorted(moving, key=strides.__getitem__, reverse=True))
    return [next(ranked) if axis in moving else axis for axis in range(len(shape))]


def undoing(order: Sequence[int]) -> list[int]:
    return list(map(int, np.argsort(order)))


def in_order(x: torch.Tensor, order: list[int]) -> torch.Tensor:
    """The same elements, lying in this order of the axes."""
    if order == sorted(order):
        return x.contiguous()
    stored = x.permute(order)
    return x if stored.is_contiguous() else stored.contiguous().permute(undoing(order))


def viewer(layout: Layout) -> Callable[[int], np.ndarray]:
    """From an address to whatever lies there when it is read. The array keeps nothing alive."""
    shape, dtype = layout.stored, TO_NUMPY[layout.dtype]
    memory: Any = ctypes.c_char * (math.prod(shape) * dtype.itemsize)
    return lambda address: np.ndarray(shape, dtype, memory.from_address(address))
