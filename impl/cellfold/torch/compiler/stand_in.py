"""A PyTorch tensor with no values, which is a view of a traced cellfold tensor."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch._prims_common import make_contiguous_strides_for

import cellfold as cf
from cellfold.base import dtypes
from cellfold.plan.shapes import Shape
from cellfold.tensor.traced import Traced

TO_TORCH = {dtype: getattr(torch, dtype.name) for dtype in dtypes.ALL}
TO_NUMPY = {theirs: ours for ours, theirs in TO_TORCH.items()}


class Untraceable(Exception):
    """The call cannot be part of a program, and runs as in the block."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Untraceable(otherwise)


class Array(Traced):
    """With the methods that the rules call on borrowed memory."""

    __slots__ = ()

    def reshape(self, *shape: Any) -> "Array":
        result: Any = cf.reshape(self, np.broadcast_to(0, self.shape).reshape(*shape).shape)
        return Array(result.recorder, result.value)

    def ravel(self) -> "Array":
        return self.reshape(-1)


@dataclass
class Memory:
    """What views share: the elements in row-major order. A write replaces the value."""

    value: Any


class Window(NamedTuple):
    """A view as a box of its memory, once that has this `shape`.

    `axes` are those of the view that move through memory, from the slowest. The box has one more.
    """

    axes: list[int]
    shape: Shape
    starts: Shape
    counts: Shape


class StandIn(torch.Tensor):  # type: ignore[misc]
    """Views have PyTorch's strides. Every other result is contiguous, which no bit depends on."""

    memory: Memory
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def of(value: Any) -> "StandIn":
        return _seen(Memory(value), value.shape, make_contiguous_strides_for(value.shape), 0)

    @classmethod
    def __torch_dispatch__(cls, func: Any, *_: Any, **__: Any) -> Any:
        raise Untraceable(f"{func} is called on a traced tensor, out of the tracer's sight")

    def __repr__(self) -> str:
        return f"StandIn({self.memory.value}, {tuple(self.shape)}, {self.stride()})"

    def viewed(self, view: Any, *args: Any, **options: Any) -> Any:
        """PyTorch works out the view, on a tensor that has only a layout."""
        whole = torch.empty(self.memory.value.size, dtype=self.dtype, device="meta")
        twin = whole.as_strided(self.shape, self.stride(), self.storage_offset())

        def follow(x: torch.Tensor) -> StandIn:
            expect(x.dtype == self.dtype and not x.is_neg(), "a view changes what the bits mean")
            return _seen(self.memory, x.shape, x.stride(), x.storage_offset())

        result = view(twin, *args, **options)
        return follow(result) if torch.is_tensor(result) else list(map(follow, result))

    def read(self) -> Array:
        value, shape = self.memory.value, tuple(self.shape)
        if 0 in shape:
            return self.constant(np.empty(shape, value.dtype))
        if self.is_contiguous() and self.numel() == value.size:
            value = _reshaped(value, shape)
        elif window := self._window():
            value = _reshaped(value, window.shape[:-1] if window.shape[-1] == 1 else window.shape)
            for axis, extent in enumerate(value.shape):
                if window.counts[axis] < extent:
                    value = cf.slice(value, axis, window.starts[axis], window.counts[axis])
            value = _reshaped(value, window.counts[:-1])
            value = cf.transpose(value, np.argsort(window.axes).tolist())
            value = _reshaped(value, [n if at in window.axes else 1 for at, n in enumerate(shape)])
            value = value if value.shape == shape else cf.broadcast_to(value, shape)
        else:
            value = cf.gather(value, shape, self.stride(), offset=self.storage_offset())
        return Array(value.recorder, value.value)

    def write(self, value: Any) -> "StandIn":
        """Store a value of this shape and dtype, for every view of the memory to see."""
        if self.numel():
            window = self._window()
            if window is None or math.prod(window.counts) != self.numel():
                raise Untraceable("a write through strides that are not those of a box")
            value = _reshaped(self.constant(value), [n for n in self.shape if n > 1])
            value = cf.transpose(value, [sorted(window.axes).index(at) for at in window.axes])
            if self.numel() < self.memory.value.size:
                whole = _reshaped(self.memory.value, window.shape)
                value = _inserted(whole, window.starts, _reshaped(value, window.counts))
            self.memory.value = value
        return self

    def constant(self, array: Any) -> Array:
        """A value in the same trace as this tensor."""
        recorder = self.memory.value.recorder
        return Array(recorder, recorder.value("torch.compile", array))

    def _window(self) -> Window | None:
        strides = self.stride()
        axes = [axis for axis, extent in enumerate(self.shape) if extent > 1 and strides[axis]]
        axes.sort(key=strides.__getitem__, reverse=True)
        steps = [self.memory.value.size, *(strides[axis] for axis in axes), 1]
        if any(outer % inner for outer, inner in itertools.pairwise(steps)):
            return None
        shape = tuple(outer // inner for outer, inner in itertools.pairwise(steps))
        starts = tuple(map(int, np.unravel_index(self.storage_offset(), shape)))
        counts = (*(self.shape[axis] for axis in axes), 1)
        fits = all(at + count <= n for at, count, n in zip(starts, counts, shape, strict=True))
        return Window(axes, shape, starts, counts) if fits else None


def _seen(memory: Memory, shape: Sequence[int], strides: Sequence[int], offset: int) -> StandIn:
    dtype = TO_TORCH[memory.value.dtype]
    result: StandIn = torch.Tensor._make_wrapper_subclass(
        StandIn, shape, strides=strides, storage_offset=offset, dtype=dtype, device="cpu"
    )
    result.memory = memory
    return result


def _reshaped(value: Any, shape: Sequence[int]) -> Any:
    return value if value.shape == tuple(shape) else cf.reshape(value, shape)


def _inserted(whole: Any, starts: Shape, part: Any) -> Any:
    for axis, (start, count) in enumerate(zip(starts, part.shape, strict=True)):
        if count < whole.shape[axis]:
            inner = _inserted(cf.slice(whole, axis, start, count), starts, part)
            return cf.set_slice(whole, axis, start, inner)
    return part
