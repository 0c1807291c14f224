"""A map_reduce that sums products runs on the matmul kernel, which keeps the same order.

The operands of a matrix product go to the kernel as they are. In any other sum of products, loops
that only one input follows are rows or columns, and the rest are batches. Where the reduction loops
do not make one stride, as in a convolution, the terms are packed a small block at a time.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from cellfold.backend import processor
from cellfold.backend.launch import copy_into
from cellfold.backend.matmul.product import multiply
from cellfold.base.errors import CellfoldError
from cellfold.engine import costs
from cellfold.engine.calls import Call
from cellfold.execute.job import Inputs, Out, start
from cellfold.execute.strided import Step
from cellfold.execute.windows import Layout, window
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.operations import Type
from cellfold.ir.products import TURNS, product, seen
from cellfold.plan.build import Box, depth_for, read_box, slices, split
from cellfold.plan.loops import Axis, coalesce
from cellfold.plan.matmul import MatmulPlan, panels, plan_matmul, task_tile
from cellfold.plan.shapes import MAX_SPAN, Shape, count_of
from cellfold.plan.straighten import Straight
from cellfold.plan.views import View, in_bytes

PACKED_BYTES = 2**20
"""About the most that one call packs."""

_STILL = Axis(1, (0, 0, 0))

Variant = tuple[str, bool]
"""Whose tiles to use, and whether the profile is the fused one."""

Opener = Callable[[np.ndarray, Inputs], Inputs]
"""Gives the result and the inputs as `out`, `left` and `right`, each with the same batch axes."""


def matmul_step(
    operation: MapReduce, result: Type, layouts: Sequence[Layout], fused: bool
) -> Step | None:
    """The step for an operation that is exactly `ir.products.product`."""
    left, right = (layout.shape for layout in layouts)
    for turn in TURNS:
        try:
            plan = plan_matmul(seen(left, turn == 0), seen(right, turn == 1), MAX_SPAN)
        except CellfoldError:
            continue
        if operation == product(plan.output, left, right, operation.fold, turn):
            opened = functools.partial(_as_planned, plan, turn)
            shapes = plan.product, plan.left, plan.right
            return _step(result, opened, shapes, len(plan.product) - 2, fused)
    return None


def _as_planned(plan: MatmulPlan, turn: int | None, out: np.ndarray, inputs: Inputs) -> Inputs:
    left, right = inputs
    left, right = left.mT if turn == 0 else left, right.mT if turn == 1 else right
    return out.reshape(plan.product), left.reshape(plan.left), right.reshape(plan.right)


def product_step(walk: Straight, result: Type, fused: bool) -> Step:
    """Axes: `out` is batches, rows, columns; `left` batches, rows, terms; `right` batches, terms,
    columns. The rows are one axis. The terms and the columns may be several."""
    axes = tuple(map(Axis, walk.extents, zip(*map(walk.strides, range(3)), strict=True)))
    in_order = sorted(axes[: walk.outer], key=lambda axis: -abs(axis.strides[0]))
    cells, terms = list(coalesce(tuple(in_order), 3)), list(coalesce(axes[walk.outer :], 3))
    left, right = (2, 1) if cells[-1].strides[1] != 0 and cells[-1].strides[2] == 0 else (1, 2)
    columns: list[Axis] = []
    while cells and cells[-1].strides[left] == 0 and (len(terms) > 1 or not columns):
        if cells[-1].strides[0] != count_of(
            (result.dtype.itemsize, *(it.extent for it in columns))
        ):
            break
        columns.insert(0, cells.pop())
    columns = columns or [_STILL]
    own = [axis for axis in cells if axis.strides[right] == 0]
    rows = max(own, key=lambda axis: axis.extent, default=_STILL)
    batches = [axis for axis in cells if axis is not rows]

    def of(operand: int, matrix: list[Axis]) -> View:
        extents = [axis.extent if axis.strides[operand] else 1 for axis in batches]
        extents += [axis.extent for axis in matrix]
        strides = tuple(axis.strides[operand] for axis in batches + matrix)
        return in_bytes(View(walk.offsets[operand].constant, tuple(extents), strides), 1)

    views = of(0, [rows, *columns]), of(left, [rows, *terms]), of(right, terms + columns)

    def opened(out: np.ndarray, inputs: Inputs) -> Inputs:
        return list(map(window, (out, inputs[left - 1], inputs[right - 1]), views))

    return _step(result, opened, [view.shape for view in views], len(batches), fused)


def _step(result: Type, opened: Opener, shapes: Sequence[Shape], batches: int, fused: bool) -> Step:
    terms, packs = count_of(shapes[1][batches + 1 :]), len(shapes[1]) > batches + 2
    touched = sum(map(count_of, shapes))
    seconds = costs.of_product(count_of(result.shape) * terms, touched, result.dtype.itemsize)

    def step(inputs: Inputs, workers: int, target: Out) -> np.ndarray:
        route, target = start(result, seconds, workers, inputs, target)
        (out, left, right), variant = opened(target, inputs), (processor.instruction_set(), fused)
        if packs:
            route.run(_packing_tasks(out, left, right, batches, route.tasks, variant))
        elif route.tasks == 1:
            multiply(out, left, right, *variant)
        else:
            route.run(build_tasks(out, left, right, depth_for(route.tasks), variant))
        return target

    return step


def build_tasks(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, depth: int, variant: Variant
) -> list[list[Call]]:
    """The build as calls, each on views of one box of the output and the panels that it reads."""
    return [
        [box_call(out, left, right, box, variant) for box in boxes]
        for boxes in split(out.shape, task_tile(out.shape, depth), depth)
    ]


def box_call(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, box: Box, variant: Variant
) -> Call:
    ours, theirs = panels(box, left.shape, right.shape)
    return Call(multiply, out[slices(box)], (left[slices(ours)], right[slices(theirs)]), variant)


def _packing_tasks(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, batches: int, tasks: int, variant: Variant
) -> list[list[Call]]:
    terms = left.shape[batches + 1 :]

    def call(box: Box) -> Call:
        lead, columns = box[:batches], box[batches + 1 :]
        ours = left[slices((*read_box(lead, left.shape[:batches]), box[batches]))]
        every_term = ((0, extent) for extent in terms)
        theirs = right[slices((*read_box(lead, right.shape[:batches]), *every_term, *columns))]
        return Call(multiply_packed, out[slices(box)], (ours, theirs), (batches, *variant))

    tile = _packing_tile(out.shape, batches, count_of(terms) * out.itemsize, tasks)
    return [list(map(call, boxes)) for boxes in split(out.shape, tile, depth_for(tasks))]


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


def _view(array: np.ndarray, shape: Shape) -> Out:
    try:
        return np.reshape(array, shape, copy=False)
    except ValueError:
        return None
