"""Layout operations that put a tensor together from parts: concat, pad and set_slice."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellfold.base.arguments import integer, integers, one_dtype
from cellfold.base.bits import bits
from cellfold.base.errors import InvalidArgument
from cellfold.engine import memory
from cellfold.ir.map_reduce import copying
from cellfold.ir.operations import Concat, Pad
from cellfold.ops.bind import Operand, bind, operand, peek
from cellfold.ops.layout import broadcast_to, selecting
from cellfold.ops.operands import single
from cellfold.ops.operation import composite, operation
from cellfold.plan.assembly import edge_shape, padded_shape, plan_concat
from cellfold.plan.layout import plan_set_slice
from cellfold.plan.shapes import Shape
from cellfold.plan.views import replaced, whole
from cellfold.tensor import Tensor
from cellfold.tensor.traced import Traced

__all__ = ["concat", "pad", "set_slice"]

_EDGE_AXES = 4
"""Edge padding takes 3^n moves for n axes, so more axes than this take several rounds."""


@operation
def concat(parts: Sequence[Any], axis: int) -> Tensor:
    """Join along an axis. Parts with the same bands keep them when they are joined by channel."""
    if not isinstance(parts, list | tuple):
        raise InvalidArgument("concat", (), "parts must be a list or a tuple")
    operands = [operand("concat", part) for part in parts]
    axis = integer("concat", operands[0].shape if operands else (), "axis", axis)
    capacity = memory.capacity(operands[0].dtype) if operands else 0
    shape = plan_concat([whole(x.shape) for x in operands], axis, capacity).shape
    return bind("concat", Concat(axis % len(shape)), *operands)


@composite
def set_slice(t: Any, axis: int, start: int, part: Any) -> Tensor:
    """`t` with `part` in place of some indices of one axis. The part does not broadcast."""
    name = "set_slice"
    x, y = operand(name, t), operand(name, part)
    axis, start = integer(name, x.shape, "axis", axis), integer(name, x.shape, "start", start)
    kept = plan_set_slice(x.shape, axis, start, y.shape)
    one_dtype(name, [x.dtype, y.dtype])
    head, tail = (peek(name, selecting(plan, len(x.shape), x.dtype), x) for plan in kept)
    return bind(name, Concat(axis % len(x.shape)), head, y, tail)


@operation
def pad(
    t: Any, before: Sequence[int], after: Sequence[int], *, mode: str = "constant", value: Any = 0
) -> Tensor:
    """Add cells before and after each axis: `value`, or with `mode="edge"` the nearest element."""
    name = "pad_edge" if isinstance(mode, str) and mode == "edge" else "pad"
    x = operand(name, t)
    if not (isinstance(mode, str) and mode in ("constant", "edge")):
        raise InvalidArgument(name, x.shape, f"mode is {mode!r}, not 'constant' or 'edge'")
    low, high = integers(name, x.shape, "before", before), integers(name, x.shape, "after", after)
    if mode == "edge":
        edge_shape(x.shape, low, high, memory.capacity(x.dtype))
        padded = _with_edges(x, low, high)
    else:
        padded_shape(name, x.shape, low, high, memory.capacity(x.dtype))
        padded = _with_border(x, low, high, single(name, x, "value", value))
    return bind(name, copying(x.shape, x.dtype), x) if isinstance(padded, np.ndarray) else padded


def _with_edges(x: Any, before: Shape, after: Shape) -> Any:
    axes = [axis for axis in range(len(before)) if before[axis] or after[axis]]
    for first in range(0, len(axes), _EDGE_AXES):
        chosen = axes[first : first + _EDGE_AXES]
        low, high = (
            tuple(count if axis in chosen else 0 for axis, count in enumerate(counts))
            for counts in (before, after)
        )
        x = bind("pad_edge", Pad(low, high, None), x)
    return x


def _with_border(x: Any, before: Shape, after: Shape, value: Operand) -> Any:
    """The core operation takes a constant, so a computed value is joined on at each end."""
    if not isinstance(value, Traced):
        word = int(bits(np.asarray(value)))
        return bind("pad", Pad(before, after, word), x) if any(before + after) else x
    for axis, counts in enumerate(zip(before, after, strict=True)):
        if any(counts):
            head, tail = (broadcast_to(value, replaced(x.shape, axis, count)) for count in counts)
            x = concat([head, x, tail], axis)
    return x
