"""Core operations that keep their operands' bands, run band by band. No value depends on this."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cellfold.backend.launch import map_into
from cellfold.engine import costs, schedule, settings
from cellfold.execute.job import Job, start
from cellfold.execute.windows import selected, window
from cellfold.ir.expression import Expression, copy_of
from cellfold.ir.map_reduce import MapReduce, broadcasting
from cellfold.ir.operations import Concat, Operation, Type
from cellfold.plan import banding
from cellfold.plan.affine import as_map, counters
from cellfold.plan.bands import Plan, geometry_of, scaled, whole_plan
from cellfold.plan.index_maps import upsampled
from cellfold.plan.shapes import broadcast, count_of
from cellfold.plan.views import in_bytes, whole
from cellfold.tensor.storage import Band, Storage, bands_in, rows_of, rows_within

Pieces = Callable[[list[Band]], Iterator[Sequence[np.ndarray]]]
"""From the result's bands, the views for each call of a map: its output, then its inputs."""


class Work(NamedTuple):
    plan: Plan | None
    expression: Expression
    pieces: Pieces


def work_by_bands(
    operation: Operation, result: Type, operands: Sequence[Storage], workers: int
) -> Work | None:
    """None if the result has no bands."""
    if isinstance(operation, MapReduce) and operation.in_order:
        shapes = [x.shape for x in operands if broadcast(x.shape, result.shape) == result.shape]
        if operation.maps == broadcasting(result.shape, shapes):
            return _elementwise(operation, operands, workers)
        if work := _upsampled(operation, operands):
            return work
    if isinstance(operation, Concat):
        return _joined_by_channel(operation, result, operands)
    return _with_rows_in_place(operation, operands[0]) if len(operands) == 1 else None


def moved_to(x: Storage, plan: Plan | None) -> Work:
    """A copy under a plan that covers the rows. Nothing is gathered."""

    def pieces(bands: list[Band]) -> Iterator[Sequence[np.ndarray]]:
        for band in bands:
            yield from ((rows_within(band, rows), piece) for rows, piece in x.pieces(band.rows))

    return Work(plan, copy_of(x.dtype.itemsize), pieces)


def run(work: Work, result: Type, workers: int, out: np.ndarray | None = None) -> Storage:
    plan, expression, pieces = work
    size = result.dtype.itemsize * (1 + len(expression.inputs))
    seconds = count_of(result.shape) * (size * costs.BYTE + len(expression.nodes) * costs.NODE)
    job = Job(*start(result, seconds, workers, (), out))
    if job.out.size:
        for target, *inputs in pieces(bands_in(job.out, plan or whole_plan(result.shape))):
            job.spread(map_into, target, inputs, (expression,))
    return Storage(job.run(), plan)


def _elementwise(operation: MapReduce, operands: Sequence[Storage], workers: int) -> Work | None:
    """Work on whole tensors is banded only where the user asks that everything be split."""
    shape = operation.shape
    plan = banding.leading_plan([x.plan for x in operands if x.shape == shape])
    if plan is None and settings.current().always_split and not operation.copies:
        route = schedule.choose(workers, 0.0)
        plan = banding.plan_for_tasks(geometry_of(shape), route.tasks if route.parallel else 1)
    if plan is None:
        return None

    def read(x: Storage) -> list[np.ndarray]:
        if x.plan is None or x.shape != shape:
            stretched = np.broadcast_to(x.dense(), shape)
            return [rows_of(stretched, rows) for rows in plan.ranges]
        aligned = x if x.plan == plan else run(moved_to(x, plan), Type(shape, x.dtype), workers)
        return _buffers(aligned.bands())

    def pieces(bands: list[Band]) -> Iterator[Sequence[np.ndarray]]:
        return zip(_buffers(bands), *map(read, operands), strict=True)

    return Work(plan, operation.cell, pieces)


def _with_rows_in_place(operation: Operation, x: Storage) -> Work | None:
    view = selected(operation, whole(x.shape)) if x.plan else None
    if view is None or not banding.view_keeps_bands(x.shape, view):
        return None

    def pieces(bands: list[Band]) -> Iterator[Sequence[np.ndarray]]:
        for out, (rows, buffer) in zip(_buffers(bands), x.bands(), strict=True):
            if out.size:
                read = in_bytes(banding.band_view(x.geometry, rows, view), out.itemsize)
                yield out, window(buffer, read)

    return Work(x.plan, copy_of(x.dtype.itemsize), pieces)


def _upsampled(operation: MapReduce, operands: Sequence[Storage]) -> Work | None:
    if not operation.copies or (x := operands[0]).plan is None or 0 in operation.shape:
        return None
    scale = operation.shape[-1] // x.shape[-1] if len(operation.shape) == len(x.shape) > 1 else 0
    if not scale or operation.shape != (*x.shape[:-2], *(n * scale for n in x.shape[-2:])):
        return None
    if operation.maps != (as_map(upsampled(scale, counters(len(x.shape)))),):
        return None

    def pieces(bands: list[Band]) -> Iterator[Sequence[np.ndarray]]:
        for out, buffer in zip(_buffers(bands), _buffers(x.bands()), strict=True):
            channels, rows, columns = buffer.shape
            repeats = out.reshape(channels, rows, scale, columns, scale)
            yield repeats, np.broadcast_to(buffer[:, :, None, :, None], repeats.shape)

    return Work(scaled(x.plan, scale), operation.cell, pieces)


def _joined_by_channel(concat: Concat, result: Type, parts: Sequence[Storage]) -> Work | None:
    if not banding.concat_keeps_bands(result.shape, concat.axis, [x.plan for x in parts]):
        return None
    ends = list(itertools.accumulate(x.shape[concat.axis] for x in parts))

    def pieces(bands: list[Band]) -> Iterator[Sequence[np.ndarray]]:
        for out, *own in zip(_buffers(bands), *(_buffers(x.bands()) for x in parts), strict=True):
            yield from zip(np.split(out, ends[:-1]), own, strict=True)

    return Work(parts[0].plan, copy_of(result.dtype.itemsize), pieces)


def _buffers(bands: Sequence[Band]) -> list[np.ndarray]:
    return [band.buffer for band in bands]
