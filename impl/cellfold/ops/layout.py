"""Layout operations. They move bits unchanged, and `plan/layout.py` says where."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellfold.arguments import integer, integers
from cellfold.engine import memory
from cellfold.errors import InvalidArgument
from cellfold.ops.job import Job
from cellfold.ops.operands import element, one_dtype
from cellfold.ops.operation import operation
from cellfold.ops.partition import repartitioned
from cellfold.plan import layout as plans
from cellfold.plan.banding import band_view, concat_keeps_bands, view_keeps_bands
from cellfold.plan.bands import scaled
from cellfold.plan.indexing import plan_index
from cellfold.plan.layout import Layout
from cellfold.plan.padding import edge_shape, plan_pad, plan_pad_edge
from cellfold.plan.shapes import Shape, require_fit
from cellfold.plan.views import View, narrowed, whole
from cellfold.storage import Storage
from cellfold.tensor import Tensor, storage_of

_EDGE_AXES = 4
"""Edge padding takes 3^n moves for n axes, so more axes than this take several rounds."""


@operation
def copy(t: Any) -> Tensor:
    """The same values and bands in new memory."""
    x = storage_of("copy", t)
    return repartitioned("copy", (t,), x, x.plan)


@operation
def reshape(t: Any, shape: Sequence[int]) -> Tensor:
    """The same elements in row-major order. A dense tensor is not copied. No extent is inferred."""
    x = storage_of("reshape", t)
    wanted = integers("reshape", x.block.shape, "shape", shape)
    return _relabelled("reshape", t, x, plans.plan_reshape(x.block.shape, wanted, _capacity(x)))


@operation
def transpose(t: Any, order: Sequence[int]) -> Tensor:
    """Axis i of the result is axis `order[i]` of `t`."""
    x = storage_of("transpose", t)
    axes = integers("transpose", x.block.shape, "order", order)
    return _select("transpose", t, x, plans.plan_transpose(x.view(), axes))


@operation
def flip(t: Any, axis: int) -> Tensor:
    """One axis in reverse."""
    x = storage_of("flip", t)
    return _select("flip", t, x, plans.plan_flip(x.view(), *_integers("flip", x, axis=axis)))


@operation
def slice(t: Any, axis: int, start: int, count: int, step: int = 1) -> Tensor:
    """`count` indices along an axis. It keeps the rank, and refuses to run past the end."""
    x = storage_of("slice", t)
    numbers = _integers("slice", x, axis=axis, start=start, count=count, step=step)
    return _select("slice", t, x, plans.plan_slice(x.view(), *numbers))


@operation
def index(t: Any, key: Any) -> Tensor:
    """`t[key]`, in one copy."""
    x = storage_of("index", t)
    view, (taken, shape) = x.view(), plan_index(x.block.shape, key)
    require_fit("index", shape, _capacity(x))
    for axis, indices in enumerate(taken):
        view = narrowed(view, axis, indices.start, len(indices), indices.step)
    result = _select("index", t, x, plans.selection(view))
    if result.shape == shape:
        return result
    return _relabelled("index", result, storage_of("index", result), shape)


@operation
def broadcast_to(t: Any, shape: Sequence[int]) -> Tensor:
    """Add leading axes and stretch extents of 1, as NumPy does."""
    x = storage_of("broadcast_to", t)
    wanted = integers("broadcast_to", x.block.shape, "shape", shape)
    return _select("broadcast_to", t, x, plans.plan_broadcast(x.view(), wanted, _capacity(x)))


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
    x = storage_of("gather", t)
    extents, steps, axes = (
        integers("gather", x.block.shape, *argument)
        for argument in (("shape", shape), ("strides", strides), ("reverse", reverse))
    )
    view = View(integer("gather", x.block.shape, "offset", offset), extents, steps)
    layout = plans.plan_gather(x.block.shape, view, axes, _capacity(x))
    if not x.block.flags.c_contiguous:
        x = storage_of("gather", repartitioned("gather", (t,), x, None))
    return _select("gather", t, x, layout)


@operation
def set_slice(t: Any, axis: int, start: int, part: Any) -> Tensor:
    """`t` with `part` in place of some indices of one axis. The part does not broadcast."""
    x, y = storage_of("set_slice", t), storage_of("set_slice", part)
    axis, start = _integers("set_slice", x, axis=axis, start=start)
    return _move(
        "set_slice", (t, part), (x, y), plans.plan_set_slice(x.view(), axis, start, y.view())
    )


@operation
def concat(parts: Sequence[Any], axis: int) -> Tensor:
    """Join along an axis. Parts with the same bands keep them when they are joined by channel."""
    if not isinstance(parts, list | tuple):
        raise InvalidArgument("concat", (), "parts must be a list or a tuple")
    stored = [storage_of("concat", part) for part in parts]
    axis = integer("concat", stored[0].block.shape if stored else (), "axis", axis)
    capacity = _capacity(stored[0]) if stored else 0
    layout = plans.plan_concat([x.view() for x in stored], axis, capacity)
    if not concat_keeps_bands(layout.shape, axis % len(layout.shape), [x.plan for x in stored]):
        return _move("concat", parts, stored, layout)
    job, plan = _job("concat", parts, stored, layout.shape), stored[0].plan
    for bands in zip(Storage(job.out, plan).bands(), *(x.bands() for x in stored), strict=True):
        out, *buffers = (band.buffer for band in bands)
        job.move(plans.plan_concat([whole(x.shape) for x in buffers], 0, capacity), out, buffers)
    return job.finish(plan)


@operation
def upsample_nearest(t: Any, scale: int) -> Tensor:
    """Repeat each element `scale` times along each of the last two axes. Bands grow with it."""
    name = "upsample_nearest"
    x = storage_of(name, t)
    (scale,), capacity = _integers(name, x, scale=scale), _capacity(x)
    layout = plans.plan_upsample(x.view(), scale, capacity)
    if x.plan is None or 0 in layout.shape:
        return _move(name, (t,), (x,), layout)
    job, plan = _job(name, (t,), (x,), layout.shape), scaled(x.plan, scale)
    for (_, out), (_, buffer) in zip(Storage(job.out, plan).bands(), x.bands(), strict=True):
        job.move(plans.plan_upsample(whole(buffer.shape), scale, capacity), out, (buffer,))
    return job.finish(plan)


@operation
def pad(
    t: Any, before: Sequence[int], after: Sequence[int], *, mode: str = "constant", value: Any = 0
) -> Tensor:
    """Add cells before and after each axis: `value`, or with `mode="edge"` the nearest element."""
    x = storage_of(name := pad_name(mode), t)
    shape = x.block.shape
    counts = pad_counts(shape, before, after, mode)
    if mode == "edge":
        return _pad_edges(t, x, *counts)
    layout = plan_pad(x.view(), *counts, _capacity(x))
    filler = Storage(element(name, x.block, "value", value))
    return (
        _unchanged(name, t, x) if layout.shape == shape else _move(name, (t,), (x, filler), layout)
    )


def pad_name(mode: object) -> str:
    """The operation that a problem of `pad` names."""
    return "pad_edge" if isinstance(mode, str) and mode == "edge" else "pad"


def pad_counts(shape: Shape, before: Any, after: Any, mode: object) -> tuple[Shape, Shape]:
    name = pad_name(mode)
    if not (isinstance(mode, str) and mode in ("constant", "edge")):
        raise InvalidArgument(name, shape, f"mode is {mode!r}, not 'constant' or 'edge'")
    return integers(name, shape, "before", before), integers(name, shape, "after", after)


def _pad_edges(t: Any, x: Storage, before: Shape, after: Shape) -> Tensor:
    name, shape = "pad_edge", x.block.shape
    edge_shape(shape, before, after, _capacity(x))
    axes = [axis for axis in range(len(shape)) if before[axis] or after[axis]]
    for first in range(0, len(axes), _EDGE_AXES):
        chosen = axes[first : first + _EDGE_AXES]
        low, high = (
            tuple(count if axis in chosen else 0 for axis, count in enumerate(counts))
            for counts in (before, after)
        )
        t = _move(name, (t,), (x,), plan_pad_edge(x.view(), low, high, _capacity(x)))
        x = storage_of(name, t)
    return _unchanged(name, t, x)


def _select(name: str, t: Any, x: Storage, layout: Layout) -> Tensor:
    """Copy one view, band by band if it leaves the rows in place."""
    ((_, read, _),) = layout.moves
    if x.plan is None or not view_keeps_bands(x.block.shape, read):
        return _move(name, (t,), (x,), layout)
    job = _job(name, (t,), (x,), layout.shape)
    for (rows, out), (_, buffer) in zip(Storage(job.out, x.plan).bands(), x.bands(), strict=True):
        job.move(plans.selection(band_view(x.geometry, rows, read)), out, (buffer,))
    return job.finish(x.plan)


def _move(name: str, operands: Sequence[Any], stored: Sequence[Storage], layout: Layout) -> Tensor:
    job = _job(name, operands, stored, layout.shape)
    if job.out.size:
        job.move(layout, job.out, [x.buffer() for x in stored])
    return job.finish()


def _job(name: str, operands: Sequence[Any], stored: Sequence[Storage], shape: Shape) -> Job:
    blocks: list[np.ndarray] = [x.block for x in stored]
    return Job(name, operands, blocks, shape, one_dtype(name, blocks))


def _unchanged(name: str, t: Any, x: Storage) -> Tensor:
    """A tensor as it is, or a copy of a borrowed array."""
    return t if isinstance(t, Tensor) else repartitioned(name, (), x, None)


def _relabelled(name: str, t: Any, x: Storage, shape: Shape) -> Tensor:
    own = _unchanged(name, t, x)
    return Tensor(storage_of(name, own).dense().reshape(shape), own.workers, fill=own.fill)


def _integers(name: str, x: Storage, **arguments: Any) -> Shape:
    return tuple(integer(name, x.block.shape, *argument) for argument in arguments.items())


def _capacity(x: Storage) -> int:
    return memory.capacity(x.block.dtype)
