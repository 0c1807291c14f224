"""The steps of scan, take and scatter. A line is never cut where its order matters."""

from collections.abc import Sequence

import numpy as np

from cellfold.backend import launch, launch_indirect
from cellfold.base.bits import compact
from cellfold.base.errors import InvalidArgument
from cellfold.engine import costs
from cellfold.execute.job import Inputs, Job, Out, start
from cellfold.execute.strided import Loop, Step, Strided
from cellfold.execute.windows import Layout
from cellfold.ir.along_axis import Indexed, Scan, Scatter, Take
from cellfold.ir.operations import Type
from cellfold.plan.shapes import count_of
from cellfold.plan.views import last_of, stretched, taken_from


def scan_step(scan: Scan, result: Type, layouts: Sequence[Layout]) -> Step:
    views = tuple(last_of(it.view, scan.axis) for it in (Layout.dense(*result), *layouts))
    loop = Loop(launch.scan_into, launch.scan_launches, scan.fold, views, axes=-1)
    cells = count_of(result.shape)
    return Strided(result, layouts, cells * costs.INDEXED_POINT, [loop] if cells else [])


def take_step(take: Take, result: Type, layouts: Sequence[Layout]) -> Step:
    (tensor, indices), cells = layouts, count_of(result.shape)
    source = taken_from(tensor.view, take.axis, result.shape)
    views = Layout.dense(*result).view, source, stretched(indices.view, result.shape)
    sizes = tensor.dtype.itemsize, indices.dtype.name
    loop = Loop(launch_indirect.take_into, launch_indirect.take_launches, sizes, views)
    loops = [loop] if cells and tensor.shape[take.axis] else []
    move = Strided(result, layouts, cells * 3 * tensor.dtype.itemsize * costs.BYTE, loops)

    def step(inputs: Inputs, workers: int, out: Out) -> np.ndarray:
        _require_in_range(take, *inputs)
        return move(inputs, workers, out)

    return step


def scatter_step(scatter: Scatter, result: Type, layouts: Sequence[Layout]) -> Step:
    seconds = count_of(result.shape) * 2 * result.dtype.itemsize * costs.BYTE
    seconds += count_of(layouts[2].shape) * costs.INDEXED_POINT

    def step(inputs: Inputs, workers: int, out: Out) -> np.ndarray:
        tensor, indices, source = inputs
        _require_in_range(scatter, tensor, indices)
        job = Job(*start(result, seconds, workers, inputs, out))
        if source.size == 0:
            job.copy(job.out, tensor)
            return job.run()
        arrays = job.out, tensor, np.broadcast_to(indices, source.shape), source
        target, *lines = (np.moveaxis(x, scatter.axis, -1) for x in arrays)
        job.spread(launch_indirect.scatter_into, target, lines, (scatter.step,), axes=-1)
        return job.run()

    return step


def _require_in_range(operation: Indexed, tensor: np.ndarray, indices: np.ndarray) -> None:
    extent, given = tensor.shape[operation.axis], compact(indices)
    if given.size and not 0 <= int(given.min()) <= int(given.max()) < extent:
        first = given[(given < 0) | (given.astype(np.int64) >= extent)].flat[0]
        why = f"index {first} is out of range for axis {operation.axis}"
        raise InvalidArgument(operation.name, tensor.shape, why)
