"""Layout operations on one tensor. They move bits unchanged, and `plan/layout.py` says where."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cellfold.base.arguments import integer, integers
from cellfold.engine import memory
from cellfold.ir.expression import identity
from cellfold.ir.map_reduce import MapReduce, copying, mapping
from cellfold.ir.operations import Broadcast
from cellfold.ops.bind import Operand, bind, operand, peek
from cellfold.ops.operation import operation
from cellfold.plan import layout as plans
from cellfold.plan.affine import as_map, counters
from cellfold.plan.index_maps import unravelled
from cellfold.plan.indexing import Subscript, plan_index
from cellfold.plan.layout import Selection
from cellfold.plan.shapes import Shape, count_of, padded, require_fit
from cellfold.plan.views import View
from cellfold.tensor import Tensor
from cellfold.tensor.traced import Traced, refusal

__all__ = [
    "broadcast_to", "copy", "flip", "gather", "reshape", "slice", "transpose", "upsample_nearest",
]  # fmt: skip


@operation
def copy(t: Any) -> Tensor:
    """The same values and bands in new memory."""
    x = operand("copy", t)
    return bind("copy", copying(x.shape, x.dtype), x)


@operation
def reshape(t: Any, shape: Sequence[int]) -> Tensor:
    """The same elements in row-major order. A dense tensor is not copied. No extent is inferred."""
    x = operand("reshape", t)
    relabelling = reshaping(x.shape, x.dtype, integers("reshape", x.shape, "shape", shape))
    result: Tensor = (peek if isinstance(x, Tensor) else bind)("reshape", relabelling, x)
    return result


@operation
def transpose(t: Any, order: Sequence[int]) -> Tensor:
    """Axis i of the result is axis `order[i]` of `t`."""
    x = operand("transpose", t)
    axes = integers("transpose", x.shape, "order", order)
    return _select("transpose", x, plans.plan_transpose, axes)


@operation
def flip(t: Any, axis: int) -> Tensor:
    """One axis in reverse."""
    x = operand("flip", t)
    return _select("flip", x, plans.plan_flip, integer("flip", x.shape, "axis", axis))


@operation
def slice(t: Any, axis: int, start: int, count: int, step: int = 1) -> Tensor:
    """`count` indices along an axis. It keeps the rank, and refuses to run past the end."""
    x, given = operand("slice", t), {"axis": axis, "start": start, "count": count, "step": step}
    numbers = (integer("slice", x.shape, *argument) for argument in given.items())
    return _select("slice", x, plans.plan_slice, *numbers)


@operation
def index(t: Any, key: Any) -> Tensor:
    """`t[key]`, in one copy."""
    x = operand("index", t)
    for part in key if isinstance(key, tuple) else (key,):
        for item in (part, *(getattr(part, end, None) for end in ("start", "stop", "step"))):
            if isinstance(item, Traced):
                raise refusal("non-constant subscript; cf.get takes a computed index", item)
    subscript = plan_index(x.shape, key)
    require_fit("index", subscript.shape, memory.capacity(x.dtype))
    return _select("index", x, _subscripted, subscript)


@operation
def broadcast_to(t: Any, shape: Sequence[int]) -> Tensor:
    """Add leading axes and stretch extents of 1, as NumPy does."""
    name, x = "broadcast_to", operand("broadcast_to", t)
    wanted = integers(name, x.shape, "shape", shape)
    plans.plan_broadcast(x.shape, wanted, memory.capacity(x.dtype))
    return bind(name, Broadcast(wanted), reshaped(name, x, padded(x.shape, len(wanted))))


@operation
def gather(
    t: Any,
    shape: Sequence[int],
    strides: Sequence[int],
    *,
    offset: int = 0,
    reverse: Sequence[int] = (),
) -> Tensor:
    """The row-major elements at `offset + dot(index, strides)`, then with some axes reversed."""
    x, given = operand("gather", t), {"shape": shape, "strides": strides, "reverse": reverse}
    extents, steps, axes = (integers("gather", x.shape, *argument) for argument in given.items())
    view = View(integer("gather", x.shape, "offset", offset), extents, steps)
    return _select("gather", x, plans.plan_gather, view, axes, memory.capacity(x.dtype))


@operation
def upsample_nearest(t: Any, scale: int) -> Tensor:
    """Repeat each element `scale` times along each of the last two axes. Bands grow with it."""
    name, x = "upsample_nearest", operand("upsample_nearest", t)
    scale = integer(name, x.shape, "scale", scale)
    return _select(name, x, plans.plan_upsample, scale, memory.capacity(x.dtype))


def reshaped(name: str, x: Operand, shape: Shape) -> Any:
    """`reshape` for a caller that only hands the result on, so that nothing need be copied."""
    if x.shape == shape:
        return x
    if isinstance(x, np.ndarray) and [n for n in x.shape if n != 1] == [n for n in shape if n != 1]:
        return x.reshape(shape)
    return peek(name, reshaping(x.shape, x.dtype, shape), x)


def selecting(plan: Selection, rank: int, dtype: np.dtype) -> MapReduce:
    """An empty result reads nothing, and its plan may divide by zero."""
    source = (0,) * rank if 0 in plan.shape else plan.source(counters(len(plan.shape)))
    return mapping(plan.shape, [as_map(source)], identity(dtype.name))


def _select(name: str, x: Operand, plan: Callable[..., Selection], *arguments: Any) -> Tensor:
    return bind(name, _planned(plan, x.shape, x.dtype, *arguments), x)


@functools.lru_cache(maxsize=1024)
def _planned(
    plan: Callable[..., Selection], shape: Shape, dtype: np.dtype, *arguments: Any
) -> MapReduce:
    return selecting(plan(shape, *arguments), len(shape), dtype)


def _subscripted(_: Shape, subscript: Subscript) -> Selection:
    return Selection(subscript.shape, subscript.source)


@functools.lru_cache(maxsize=1024)
def reshaping(source: Shape, dtype: np.dtype, shape: Shape) -> MapReduce:
    """One loop over the positions, which both maps turn into indices."""
    if plans.plan_reshape(source, shape, memory.capacity(dtype)) == source:
        return copying(shape, dtype)
    if 0 in shape:
        return selecting(Selection(shape, tuple), len(source), dtype)
    read, write = (as_map(unravelled(it, *counters(1))) for it in (source, shape))
    return replace(
        mapping((count_of(shape),), [read], identity(dtype.name)), shape=shape, out_map=write
    )
