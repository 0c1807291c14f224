"""Copy a tensor's elements into the bands of a plan."""

from collections.abc import Sequence
from typing import Any

from cellfold.ops.job import Job
from cellfold.plan.bands import Plan, dense_view
from cellfold.storage import Storage, rows_within, window
from cellfold.tensor import Tensor


def repartitioned(name: str, operands: Sequence[Any], x: Storage, plan: Plan | None) -> Tensor:
    """The same values in new memory, under a plan that covers the rows. Nothing is gathered."""
    job = Job(name, operands, [x.block], x.block.shape, x.block.dtype)
    if plan == x.plan:
        job.copy(job.out, x.block)
    elif x.plan is None:
        dense = x.block if x.block.flags.c_contiguous else x.block.copy()
        for rows, buffer in Storage(job.out, plan).bands():
            job.copy(buffer, window(dense, dense_view(x.geometry, rows)))
    else:
        for band in Storage(job.out, plan).bands():
            for rows, piece in x.pieces(band.rows):
                job.copy(rows_within(band, rows), piece)
    return job.finish(plan)
