"""Tensors as bands of rows: the pieces in which workers hold and compute them.

The last three axes of a tensor are channels, rows and columns, and the axes before them number the
images. A band is a run of rows of one image. Banding never shows in a value.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from cellfold.base.arguments import integer, integers, one_dtype, require_function
from cellfold.base.errors import DTypeMismatch, InvalidArgument, ShapeMismatch
from cellfold.engine import memory
from cellfold.ir.expression import copy_of
from cellfold.ir.operations import Type
from cellfold.ops import user_functions
from cellfold.ops.bind import filled, operand
from cellfold.ops.operation import eager_only, operation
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
from cellfold.plan.shapes import Shape, require_fit
from cellfold.tensor import by_bands
from cellfold.tensor.storage import Band, Storage, rows_within
from cellfold.tensor.tensor import Tensor, borrow, fill_of, workers_of

__all__ = [
    "Band", "Geometry", "Inspection", "Plan", "Rows", "align", "bands_of", "combine", "covers",
    "fork", "gather", "geometry_of", "global_index", "image_plan", "inspect", "leaf", "map",
    "map_indexed", "plan_of", "read_range", "repartition", "row_plan", "split", "transform",
]  # fmt: skip

map, map_indexed = user_functions.apply, user_functions.apply_indexed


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


@eager_only
def split(t: Any, plan: Plan | int) -> Tensor:
    """The same values under a plan, or with each image's rows halved that many times.

    A tensor that is whole, and stays so, is not copied.
    """
    x = _stored("split", t)
    if not isinstance(plan, Plan):
        depth = integer("split", x.shape, "plan", plan)
        if depth < 0:
            raise InvalidArgument("split", x.shape, "the depth is negative")
        plan = image_plan(x.geometry.batch, x.geometry.height, depth)
    return _aligned("split", t, x, plan)


@eager_only
def align(t: Any, plan: Plan) -> Tensor:
    """`t` itself if it has this plan, and otherwise `repartition(t, plan)`."""
    return _aligned("align", t, _stored("align", t), plan)


@eager_only
def repartition(t: Any, plan: Plan) -> Tensor:
    """The same values in new bands, read straight from the old ones."""
    x = _stored("repartition", t)
    return _repartitioned("repartition", t, _covering("repartition", x.shape, plan))


def gather(t: Any, *, out: np.ndarray | None = None) -> np.ndarray:
    """The values in row-major order, written to `out`, or else as a read-only view."""
    x = _owned("gather", t)
    if out is None:
        return Tensor(x, 1).numpy()
    _require_writeable("gather", x, out)
    if out.size != x.geometry.elements or not out.flags.c_contiguous:
        raise ShapeMismatch("gather", x.shape, out.shape, "out must be contiguous too")
    x.gather_into(out)
    return out


def read_range(
    t: Any, first: int, end: int, *, out: np.ndarray | None = None, offset: int = 0
) -> np.ndarray:
    """Copy rows `first` up to `end` into a (channels, rows, width) buffer, from its row `offset`.

    This is how a band gets its halo. Only the bands that hold those rows are read.
    """
    name, x = "read_range", _owned("read_range", t)
    first, end, offset = integers(name, x.shape, "(first, end, offset)", (first, end, offset))
    geometry, wanted = x.geometry, Rows(first, end)
    if not (0 <= first <= end <= geometry.rows and offset >= 0):
        raise InvalidArgument(name, x.shape, "it has no such rows")
    least = (geometry.channels, offset + wanted.size, geometry.width)
    if out is None and offset:
        raise InvalidArgument(name, x.shape, "an offset needs out")
    out = np.empty(least, x.dtype) if out is None else out
    _require_writeable(name, x, out)
    if out.ndim != 3 or out.shape[::2] != least[::2] or out.shape[1] < least[1]:
        raise ShapeMismatch(name, least, out.shape)
    for rows, piece in x.pieces(wanted):
        np.copyto(rows_within(Band(wanted, out[:, offset:]), rows), piece)
    return out


@operation
def combine(a: Any, b: Any, fn: Callable[[Any, Any], Any]) -> Tensor:
    """`cellfold.combine` for tensors of one shape and one plan. It never aligns or broadcasts."""
    x, y = operand("combine", a), operand("combine", b)
    if x.shape != y.shape:
        raise ShapeMismatch("combine", x.shape, y.shape)
    if len({it._storage.plan if isinstance(it, Tensor) else None for it in (x, y)}) > 1:
        raise InvalidArgument("combine", x.shape, "the plans differ: align them first")
    return user_functions.combine(x, y, fn)


@eager_only
def transform(
    t: Any, fn: Callable[[Band], Iterable[Band]], *, shape: Sequence[int] | None = None
) -> Tensor:
    """Replace each band by the one or more that `fn` returns for it. `fn` runs in this thread.

    The new bands must cover the rows of `shape`, which is `t`'s unless it is given.
    """
    name, x = "transform", _owned("transform", t)
    extents = x.shape if shape is None else integers(name, x.shape, "shape", shape)
    require_function(name, x.shape, fn)
    groups = [_new_bands(x.shape, fn(band)) for band in x.bands()]
    bands = [band for group in groups for band in group]
    if not covers(geometry_of(extents), _inspection(geometry_of(extents), bands)):
        raise InvalidArgument(name, extents, "the new bands do not cover the rows exactly")
    parts = [fork(*(leaf(*band.rows) for band in group)) for group in groups]
    plan = plans.grafted(x.full_plan(), parts)
    buffers = [band.buffer for band in bands]
    dtype = one_dtype(name, [buffer.dtype for buffer in buffers])

    def pieces(outs: list[Band]) -> Iterator[Sequence[np.ndarray]]:
        for (_, out), buffer in zip(outs, buffers, strict=True):
            if buffer.shape not in (out.shape, (out.size,)):
                raise ShapeMismatch(name, out.shape, buffer.shape)
            yield out, buffer.reshape(out.shape)

    return _made(
        name, t, by_bands.Work(plan, copy_of(dtype.itemsize), pieces), Type(extents, dtype)
    )


def _new_bands(shape: Shape, returned: Any) -> list[Band]:
    bands = list(returned) if np.iterable(returned) else []
    if not bands or not all(isinstance(band, Band) and len(band.rows) == 2 for band in bands):
        raise InvalidArgument("transform", shape, "fn must return a list of one or more Bands")
    return [
        Band(Rows(*integers("transform", shape, "rows", rows)), borrow("transform", buffer))
        for rows, buffer in bands
    ]


def _stored(name: str, t: Any) -> Storage:
    """A borrowed array keeps its strides, so only its `pieces` may be asked for."""
    return t.expect()._storage if isinstance(t, Tensor) else Storage(borrow(name, t)[...])


def _owned(name: str, t: Any) -> Storage:
    return _stored(name, t if isinstance(t, Tensor) else _repartitioned(name, t, None))


def _repartitioned(name: str, t: Any, plan: Plan | None) -> Tensor:
    x = _stored(name, t)
    return _made(name, t, by_bands.moved_to(x, plan), Type(x.shape, x.dtype))


def _made(name: str, t: Any, work: by_bands.Work, result: Type) -> Tensor:
    require_fit(name, result.shape, memory.capacity(result.dtype))
    workers, fill = workers_of(t), fill_of(t)
    out = None if fill is None else filled(result, fill)
    return Tensor(by_bands.run(work, result, workers, out), workers)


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
    if _covering(name, x.shape, plan) == x.full_plan() and isinstance(t, Tensor):
        return t
    return _repartitioned(name, t, plan)


def _require_writeable(name: str, x: Storage, out: Any) -> None:
    if not (isinstance(out, np.ndarray) and out.flags.writeable):
        raise InvalidArgument(name, x.shape, "out must be a writeable NumPy array")
    if out.dtype != x.dtype:
        raise DTypeMismatch(name, [x.dtype, out.dtype])
