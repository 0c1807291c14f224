"""Tensors as bands of rows: the pieces in which workers hold and compute them.

The last three axes of a tensor are channels, rows and columns, and the axes before them number the
images. A band is a run of rows of one image. Banding never shows in a value.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from cellfold.arguments import integer, integers
from cellfold.errors import DTypeMismatch, InvalidArgument, ShapeMismatch
from cellfold.ops import elementwise
from cellfold.ops.job import Job
from cellfold.ops.operands import one_dtype, require_function
from cellfold.ops.operation import operation
from cellfold.ops.partition import repartitioned
from cellfold.plan import bands as plans
from cellfold.plan.bands import (
    Geometry,
    Inspection,
    Plan,
    Rows,
    covers,
    fork,
    geometry_of,
    global_index,
    image_plan,
    leaf,
    row_plan,
)
from cellfold.plan.shapes import Shape
from cellfold.storage import Band, Storage, rows_within
from cellfold.tensor import Tensor, borrow, storage_of

__all__ = [
    "Band", "Geometry", "Inspection", "Plan", "Rows", "align", "bands_of", "combine", "covers",
    "fork", "gather", "geometry_of", "global_index", "image_plan", "inspect", "leaf", "map",
    "map_indexed", "plan_of", "read_range", "repartition", "row_plan", "split", "transform",
]  # fmt: skip

map, map_indexed = elementwise.apply, elementwise.apply_indexed


def plan_of(t: Any) -> Plan:
    """A tensor that was never split has one band for each image."""
    return _owned("plan_of", t).full_plan()


def bands_of(t: Any) -> list[Band]:
    """Each band's rows, and a read-only view of its buffer."""
    return _owned("bands_of", t).bands()


def inspect(t: Any) -> Inspection:
    """Whether the bands are valid, their first and end rows, and how many there are."""
    x = _owned("inspect", t)
    return _inspection(x.geometry, x.bands())


@operation
def split(t: Any, plan: Plan | int) -> Tensor:
    """The same values under a plan, or with each image's rows halved that many times.

    A tensor that is whole, and stays so, is not copied.
    """
    x = storage_of("split", t)
    if not isinstance(plan, Plan):
        depth = integer("split", x.block.shape, "plan", plan)
        if depth < 0:
            raise InvalidArgument("split", x.block.shape, "the depth is negative")
        plan = image_plan(x.geometry.batch, x.geometry.height, depth)
    return _aligned("split", t, x, plan)


@operation
def align(t: Any, plan: Plan) -> Tensor:
    """`t` itself if it has this plan, and otherwise `repartition(t, plan)`."""
    return _aligned("align", t, storage_of("align", t), plan)


@operation
def repartition(t: Any, plan: Plan) -> Tensor:
    """The same values in new bands, read straight from the old ones."""
    x = storage_of("repartition", t)
    return repartitioned("repartition", (t,), x, _covering("repartition", x.block.shape, plan))


def gather(t: Any, *, out: np.ndarray | None = None) -> np.ndarray:
    """The values in row-major order, written to `out`, or else as a read-only view."""
    x = _owned("gather", t)
    if out is None:
        return Tensor(x, 1).numpy()
    _require_writeable("gather", x, out)
    if out.size != x.block.size or not out.flags.c_contiguous:
        raise ShapeMismatch("gather", x.block.shape, out.shape, "out must be contiguous too")
    x.gather_into(out)
    return out


def read_range(
    t: Any, first: int, end: int, *, out: np.ndarray | None = None, offset: int = 0
) -> np.ndarray:
    """Copy rows `first` up to `end` into a (channels, rows, width) buffer, from its row `offset`.

    This is how a band gets its halo. Only the bands that hold those rows are read.
    """
    name, x = "read_range", _owned("read_range", t)
    first, end, offset = integers(name, x.block.shape, "(first, end, offset)", (first, end, offset))
    geometry, wanted = x.geometry, Rows(first, end)
    if not (0 <= first <= end <= geometry.rows and offset >= 0):
        raise InvalidArgument(name, x.block.shape, "it has no such rows")
    least = (geometry.channels, offset + wanted.size, geometry.width)
    if out is None and offset:
        raise InvalidArgument(name, x.block.shape, "an offset needs out")
    out = np.empty(least, x.block.dtype) if out is None else out
    _require_writeable(name, x, out)
    if out.ndim != 3 or out.shape[::2] != least[::2] or out.shape[1] < least[1]:
        raise ShapeMismatch(name, least, out.shape)
    for rows, piece in x.pieces(wanted):
        np.copyto(rows_within(Band(wanted, out[:, offset:]), rows), piece)
    return out


@operation
def combine(a: Any, b: Any, fn: Callable[[Any, Any], Any]) -> Tensor:
    """`cellfold.combine` for tensors of one shape and one plan. It never aligns or broadcasts."""
    x, y = storage_of("combine", a), storage_of("combine", b)
    if x.block.shape != y.block.shape:
        raise ShapeMismatch("combine", x.block.shape, y.block.shape)
    if x.plan != y.plan:
        raise InvalidArgument("combine", x.block.shape, "the plans differ: align them first")
    return elementwise.combine(a, b, fn)


@operation
def transform(
    t: Any, fn: Callable[[Band], Iterable[Band]], *, shape: Sequence[int] | None = None
) -> Tensor:
    """Replace each band by the one or more that `fn` returns for it. `fn` runs in this thread.

    The new bands must cover the rows of `shape`, which is `t`'s unless it is given.
    """
    name, x = "transform", _owned("transform", t)
    extents = x.block.shape if shape is None else integers(name, x.block.shape, "shape", shape)
    require_function(name, x.block.shape, fn)
    groups = [_new_bands(x.block.shape, fn(band)) for band in x.bands()]
    bands = [band for group in groups for band in group]
    if not covers(geometry_of(extents), _inspection(geometry_of(extents), bands)):
        raise InvalidArgument(name, extents, "the new bands do not cover the rows exactly")
    parts = [fork(*(leaf(*band.rows) for band in group)) for group in groups]
    plan = plans.grafted(x.full_plan(), parts)
    buffers = [band.buffer for band in bands]
    job = Job(name, (t,), buffers, extents, one_dtype(name, buffers))
    for (_, out), buffer in zip(Storage(job.out, plan).bands(), buffers, strict=True):
        if buffer.shape not in (out.shape, (out.size,)):
            raise ShapeMismatch(name, out.shape, buffer.shape)
        job.copy(out, buffer.reshape(out.shape))
    return job.finish(plan)


def _new_bands(shape: Shape, returned: Any) -> list[Band]:
    bands = list(returned) if np.iterable(returned) else []
    if not bands or not all(isinstance(band, Band) and len(band.rows) == 2 for band in bands):
        raise InvalidArgument("transform", shape, "fn must return a list of one or more Bands")
    return [
        Band(Rows(*integers("transform", shape, "rows", rows)), borrow("transform", buffer))
        for rows, buffer in bands
    ]


def _owned(name: str, t: Any) -> Storage:
    x = storage_of(name, t)
    return x if isinstance(t, Tensor) else storage_of(name, repartitioned(name, (), x, None))


def _inspection(geometry: Geometry, bands: Sequence[Band]) -> Inspection:
    return plans.inspect(geometry, [x.rows for x in bands], [x.buffer.size for x in bands])


def _covering(name: str, shape: Shape, plan: Any) -> Plan:
    geometry = geometry_of(shape)
    if not (isinstance(plan, Plan) and 0 < len(plan.ranges) == len(plan.depths)):
        raise InvalidArgument(name, shape, "it takes a Plan")
    lengths = [plans.local_count(geometry, rows) for rows in plan.ranges]
    if not covers(geometry, plans.inspect(geometry, plan.ranges, lengths)):
        raise InvalidArgument(name, shape, "the plan must cover each row once and cross no image")
    return plan


def _aligned(name: str, t: Any, x: Storage, plan: Plan) -> Tensor:
    if _covering(name, x.block.shape, plan) == x.full_plan() and isinstance(t, Tensor):
        return t
    return repartitioned(name, (t,), x, plan)


def _require_writeable(name: str, x: Storage, out: Any) -> None:
    if not (isinstance(out, np.ndarray) and out.flags.writeable):
        raise InvalidArgument(name, x.block.shape, "out must be a writeable NumPy array")
    if out.dtype != x.block.dtype:
        raise DTypeMismatch(name, [x.block.dtype, out.dtype])
