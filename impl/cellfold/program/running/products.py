"""A map_reduce that sums products runs on the matmul kernel, which keeps the same order.

Loops that only one input follows are rows or columns, and the rest are batches. Where the reduction
loops do not make one stride, as in a convolution, the terms are packed a small block at a time.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from cellfold import dtypes
from cellfold.engine import costs
from cellfold.engine.calls import Call
from cellfold.kernel import processor
from cellfold.kernel.loops import copy_into, map_into
from cellfold.kernel.product import multiply
from cellfold.ops.conversion import conversion
from cellfold.plan.build import Box, depth_for, read_box, slices, split
from cellfold.plan.loops import Axis, coalesce
from cellfold.plan.matmul import task_tile
from cellfold.plan.shapes import MAX_RANK, Shape, count_of
from cellfold.plan.straighten import Straight
from cellfold.plan.views import View
from cellfold.program.forms.nest import trace_combiner
from cellfold.program.running.dispatch import Job, Row, Window, choose, new_row, window
from cellfold.scalar import Expression, Fold, Scalar, fma

PACKED_BYTES = 2**20
"""About the most that one call packs."""

_STILL = Axis(1, (0, 0, 0))

Step = Callable[[Scalar, Scalar, Scalar], Scalar]


def sum_of_products(dtype: np.dtype, fused: bool) -> Fold:
    """The fold of a matrix product. Integers have only one profile."""
    wanted = fused and dtype in dtypes.FLOATS
    return next(fold for fold, is_fused in _spellings(dtype).items() if is_fused == wanted)


def product_job(walk: Straight, fold: Fold, initial: int) -> Job | None:
    """The job for a strided walk, if its fold is a sum of products from +0.0."""
    dtype = np.dtype(fold.finish.dtype)
    if initial != 0 or dtype not in dtypes.NUMBERS or len(walk.extents) > MAX_RANK:
        return None
    if (fused := _spellings(dtype).get(fold)) is None:
        return None
    job = _Product.plan(walk, np.dtype(fold.step.dtype), fused).run
    if dtype not in dtypes.HALVES:
        return job
    return functools.partial(_in_float32, job, conversion(dtype, dtypes.FLOAT32), fold.finish)


@functools.cache
def _spellings(dtype: np.dtype) -> dict[Fold, bool]:
    """Each way to write the step, and whether it is fused. Sums and products commute exactly."""
    steps: list[tuple[Step, bool]] = [
        (lambda total, a, b: total + a * b, False),
        (lambda total, a, b: total + b * a, False),
        (lambda total, a, b: a * b + total, False),
        (lambda total, a, b: b * a + total, False),
    ]
    if dtype in dtypes.FLOATS:
        steps.append((lambda total, a, b: fma(a, b, total), True))
        steps.append((lambda total, a, b: fma(b, a, total), True))
    return {trace_combiner(step, dtype, (dtype, dtype)): fused for step, fused in steps}


class _Product(NamedTuple):
    """Axes: `out` is batches, rows, columns; `left` batches, rows, terms; `right` batches, terms,
    columns. The rows are one axis. The terms and the columns may be several."""

    out: Window
    left: Window
    right: Window
    batches: int
    swapped: bool
    fused: bool

    @staticmethod
    def plan(walk: Straight, dtype: np.dtype, fused: bool) -> "_Product":
        axes = tuple(map(Axis, walk.extents, zip(*map(walk.strides, range(3)), strict=True)))
        cells = list(coalesce(tuple(sorted(axes[: walk.outer], key=_out_stride, reverse=True)), 3))
        terms = list(coalesce(axes[walk.outer :], 3))
        swapped = cells[-1].strides[1] != 0 and cells[-1].strides[2] == 0
        left, right = (2, 1) if swapped else (1, 2)
        columns: list[Axis] = []
        while cells and cells[-1].strides[left] == 0 and (len(terms) > 1 or not columns):
            if cells[-1].strides[0] != count_of(tuple(axis.extent for axis in columns)):
                break
            columns.insert(0, cells.pop())
        columns = columns or [_STILL]
        own = [axis for axis in cells if axis.strides[right] == 0]
        rows = max(own, key=lambda axis: axis.extent, default=_STILL)
        batches = [axis for axis in cells if axis is not rows]

        def on(operand: int, matrix: list[Axis]) -> Window:
            extents = [axis.extent if axis.strides[operand] else 1 for axis in batches]
            extents += [axis.extent for axis in matrix]
            strides = tuple(axis.strides[operand] for axis in batches + matrix)
            return window(View(walk.offsets[operand].constant, tuple(extents), strides), dtype)

        windows = on(0, [rows, *columns]), on(left, [rows, *terms]), on(right, terms + columns)
        return _Product(*windows, len(batches), swapped, fused)

    def run(self, target: Row, inputs: Sequence[Row], workers: int) -> None:
        out, batches = self.out.on(target), self.batches
        left, right = self.left.on(inputs[self.swapped]), self.right.on(inputs[not self.swapped])
        terms = count_of(left.shape[batches + 1 :])
        seconds = costs.of_product(
            out.size * terms, out.size + left.size + right.size, out.itemsize
        )
        route = choose(workers, seconds, target, inputs)
        variant, packs = (processor.instruction_set(), self.fused), left.ndim > batches + 2
        if route.tasks == 1 and not packs:
            multiply(out, left, right, *variant)
            return

        def call(box: Box) -> Call:
            lead, columns = box[:batches], box[batches + 1 :]
            ours = left[slices((*read_box(lead, left.shape[:batches]), box[batches]))]
            every_term = tuple((0, n) for n in right.shape[batches : right.ndim - len(columns)])
            theirs = right[slices((*read_box(lead, right.shape[:batches]), *every_term, *columns))]
            if packs:
                return Call(multiply_packed, out[slices(box)], (ours, theirs), (batches, *variant))
            return Call(multiply, out[slices(box)], (ours, theirs), variant)

        depth = depth_for(route.tasks)
        if packs:
            tile = _packing_tile(out.shape, batches, terms * out.itemsize, route.tasks)
        else:
            tile = task_tile(out.shape, depth)
        route.run([list(map(call, boxes)) for boxes in split(out.shape, tile, depth)])


def _packing_tile(shape: Shape, rows_axis: int, column_bytes: int, tasks: int) -> Shape:
    """Keep the rows whole, and halve the other axes, outermost first, until the block is small."""
    others = [axis for axis in range(len(shape)) if axis != rows_axis]
    columns = count_of(shape) // shape[rows_axis]
    most, tile = min(max(PACKED_BYTES // column_bytes, 64), -(-columns // tasks)), list(shape)
    for axis in others:
        while tile[axis] > 1 and count_of(tuple(tile)) // shape[rows_axis] > most:
            tile[axis] = -(-tile[axis] // 2)
    return tuple(tile)


def multiply_packed(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, batches: int, isa: str, fused: bool
) -> None:
    """Make matrices of the operands, by a copy where their axes do not merge, and multiply."""
    terms, columns = count_of(left.shape[batches + 1 :]), count_of(out.shape[batches + 1 :])
    a = _merged(left, (*left.shape[: batches + 1], terms))
    b = _merged(right, (*right.shape[:batches], terms, columns))
    shape = (*out.shape[: batches + 1], columns)
    if (result := _view(out, shape)) is not None:
        multiply(result, a, b, isa, fused)
    else:
        multiply(result := np.empty(shape, out.dtype), a, b, isa, fused)
        copy_into(out, result.reshape(out.shape))


def _merged(array: np.ndarray, shape: Shape) -> np.ndarray:
    if (view := _view(array, shape)) is not None:
        return view
    copy_into(packed := np.empty(array.shape, array.dtype), array)
    return packed.reshape(shape)


def _view(array: np.ndarray, shape: Shape) -> np.ndarray | None:
    try:
        return np.reshape(array, shape, copy=False)
    except ValueError:
        return None


def _in_float32(
    job: Job, widen: Expression, narrow: Expression, out: Row, inputs: Sequence[Row], workers: int
) -> None:
    result, *wide = (new_row(2 * row.size) for row in (out, *inputs))
    for widened, row in zip(wide, inputs, strict=True):
        map_into(widened.view(np.float32), row.view(np.uint16), widen)
    job(result, wide, workers)
    map_into(out.view(np.uint16), result.view(np.float32), narrow)


def _out_stride(axis: Axis) -> int:
    return abs(axis.strides[0])
