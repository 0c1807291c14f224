"""The launches of a sum of products over any strides: the matmul kernel, and copies around it."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from cellfold.backend.launch import SCRATCH, Launch, axes_of, map_launches
from cellfold.backend.matmul import product
from cellfold.ir.expression import WIDTHS, copy_of
from cellfold.ir.scalar.tracing import conversion
from cellfold.plan.loops import Axis
from cellfold.plan.products import Arrangement, arrange, column_runs
from cellfold.plan.tiles import TILES
from cellfold.plan.views import View, narrowed


class Product(NamedTuple):
    """`dtypes` are those of the output and the two inputs."""

    dtypes: tuple[str, ...]
    total: str
    instruction_set: str
    fused: bool


def loops_of(views: tuple[View, ...]) -> tuple[tuple[Axis, ...], tuple[Axis, ...]]:
    """The loops over cells and over terms. The inputs have the output's axes, then the terms."""
    out, *inputs = views
    rank, shape = len(out.shape), inputs[0].shape
    axes = axes_of([View(0, shape, out.strides + (0,) * (len(shape) - rank)), *inputs])
    return axes[:rank], axes[rank:]


@functools.lru_cache(maxsize=1024)
def arrangement_of(what: Product, views: tuple[View, ...]) -> Arrangement:
    converted = [dtype != what.total for dtype in what.dtypes]
    offsets = [view.offset for view in views]
    return arrange(*loops_of(views), offsets, converted, WIDTHS[what.total] // 8)


@functools.lru_cache(maxsize=1024)
def product_launches(what: Product, views: tuple[View, ...]) -> list[Launch]:
    """The staged operands lie first in scratch memory, and the kernel's own after them."""
    order, matrices, staged, size = arrangement_of(what, views)
    room, total = size + product.SCRATCH_BYTES, np.dtype(what.total)

    def copies(operand: int) -> list[Launch]:
        if operand not in staged:
            return []
        ends = [(SCRATCH, what.total, staged[operand].scratch)]
        ends.insert(operand > 0, (operand, what.dtypes[operand], staged[operand].own))
        numbers, (target, source), seen = zip(*ends, strict=True)
        move = copy_of(total.itemsize) if source == target else conversion(source, target)
        return [it.on(*numbers, scratch=room) for it in map_launches(move, seen)]

    def multiplying(first: int, count: int) -> Launch:
        """For a run of the columns."""
        out, left, right = matrices
        out, right = (narrowed(it, len(it.shape) - 1, first, count) for it in (out, right))
        layouts = out[1:], left[1:], right[1:]
        kernel, swapped, words = product.launch_for(*layouts, total, *what[2:])
        target, *inputs = (
            (SCRATCH if operand in staged else operand, matrix.offset)
            for operand, matrix in zip(order, (out, left, right), strict=True)
        )
        return Launch(
            kernel, (target, *inputs[:: -1 if swapped else 1], (SCRATCH, size)), words, room
        )

    lanes = TILES[what.instruction_set, total.itemsize].wide.lanes
    runs = column_runs(matrices[0].shape[-2], matrices[0].shape[-1], lanes)
    return [*copies(1), *copies(2), *itertools.starmap(multiplying, runs), *copies(0)]
