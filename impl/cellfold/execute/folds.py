"""The fastest way to run a map_reduce: matmul kernel, strided loops or indexed ones."""

import functools
from collections.abc import Sequence

import numpy as np

from cellfold.backend import launch, processor
from cellfold.backend.launch_windows import pitch_of, window_launches
from cellfold.backend.matmul.launches import Product, product_launches
from cellfold.engine import costs, memory
from cellfold.engine.calls import Call
from cellfold.execute.job import Inputs, Out, start
from cellfold.execute.products import deal_product, multiply_into
from cellfold.execute.strided import Loop, Step, Strided
from cellfold.execute.windows import Layout
from cellfold.ir.expression import WIDTHS, Fold
from cellfold.ir.map_reduce import MapReduce, initial_totals
from cellfold.ir.operations import Type
from cellfold.ir.products import profile_of
from cellfold.ir.scalar import inline, trace
from cellfold.plan.affine import Index, IndexMap, counters, offset_of
from cellfold.plan.build import even_split
from cellfold.plan.loops import Axis, coalesce
from cellfold.plan.products import is_matrix_product
from cellfold.plan.shapes import count_of, require_fit
from cellfold.plan.straighten import Straight, simplify, straighten
from cellfold.plan.views import View


@functools.lru_cache(maxsize=1024)
def fold_step(operation: MapReduce, result: Type, layouts: tuple[Layout, ...]) -> Step:
    if 0 in operation.extents:
        return _no_terms(operation.fold, result, layouts)
    walk = walk_of(operation, (Layout.dense(*result), *layouts))
    if walk.strided and (layouts or not operation.reduction):
        loop, seconds = loop_of(operation, walk), seconds_of(operation)
        dealer = (
            functools.partial(deal_product, operation) if loop.plan is product_launches else None
        )
        return Strided(result, layouts, seconds, [loop], dealer)
    dense = tuple(Layout.dense(layout.shape, layout.dtype) for layout in layouts)
    if dense != layouts:
        return functools.partial(_on_dense_copies, fold_step(operation, result, dense))
    return _indexed(operation.fold, result, walk)


def walk_of(operation: MapReduce, layouts: Sequence[Layout]) -> Straight:
    """The offsets in bytes of the output and the inputs, which have these layouts."""
    maps, strides = (operation.out_map, *operation.maps), (it.strides for it in layouts)
    return straighten(operation.extents, len(operation.loops), list(map(offset_of, maps, strides)))


def loop_of(operation: MapReduce, walk: Straight, kept: int = 0) -> Loop:
    """For a walk with no division. Its first loops are `kept`, and the others merged."""
    count, fold = len(walk.offsets), operation.fold
    axes = tuple(map(Axis, walk.extents, zip(*map(walk.strides, range(count)), strict=True)))
    others = () if 0 < kept == walk.outer else coalesce(axes[kept : walk.outer], count)
    cells = axes[:kept] + others
    terms = coalesce(axes[walk.outer :], count) if operation.reduction else ()
    views = tuple(
        View(offset.constant, tuple(it.extent for it in own), tuple(it.strides[n] for it in own))
        for n, offset in enumerate(walk.offsets)
        for own in [cells + terms if n else cells]
    )
    if not terms:
        return Loop(launch.map_into, launch.map_launches, operation.cell, views)
    if (fused := profile_of(fold)) is not None and is_matrix_product(cells, terms):
        names = fold.finish.dtype, *fold.elements
        what = Product(names, fold.totals[0], processor.instruction_set(), fused)
        return Loop(multiply_into, product_launches, what, views)
    plan = launch.fold_launches if pitch_of(fold, views) is None else window_launches
    return Loop(launch.fold_into, plan, fold, views)


def seconds_of(operation: MapReduce) -> float:
    fold, points = operation.fold, count_of(operation.extents)
    item, *items = (WIDTHS[dtype] // 8 for dtype in (fold.finish.dtype, *fold.elements))
    written = count_of(operation.shape) * item * costs.BYTE
    if operation.reduction and profile_of(fold) is not None:
        read = (count_of(tuple(operation.extents[n] for n in _loops(it))) for it in operation.maps)
        return written + costs.of_product(points, sum(read), WIDTHS[fold.totals[0]] // 8)
    nodes = sum(len(step.nodes) for step in fold.steps)
    return written + points * (sum(items) * costs.BYTE + nodes * costs.NODE)


def _loops(index: IndexMap) -> set[int]:
    return {loop for part in index for loop in part.loops()}


def _no_terms(fold: Fold, result: Type, layouts: Sequence[Layout]) -> Step:
    cell = trace(lambda: inline(fold.finish, *initial_totals(fold)), ())
    cells = View(0, (count_of(result.shape),), (result.dtype.itemsize,))
    loops = (
        [Loop(launch.map_into, launch.map_launches, cell, (cells,), slice(0))]
        if cells.shape[0]
        else []
    )
    return Strided(result, layouts, cells.shape[0] * result.dtype.itemsize * costs.BYTE, loops)


def _indexed(fold: Fold, result: Type, walk: Straight) -> Step:
    """The outermost loop is dealt out to tasks if each turn of it writes the next run of cells."""
    if walk.outer == 0:
        shifted = counters(len(walk.extents) + 1)[1:]
        walk = Straight(
            (1, *walk.extents), 1, tuple(Index() + it.at(shifted) for it in walk.offsets)
        )
    turns, outer = walk.extents[0], walk.extents[: walk.outer]
    run_bytes = count_of(outer[1:]) * result.dtype.itemsize
    low, high = simplify(walk.offsets[0] - counters(1)[0] * run_bytes, outer).bounds(outer)
    divisible, seconds = low >= 0 and high < run_bytes, count_of(walk.extents) * costs.INDEXED_POINT

    def step(inputs: Inputs, workers: int, out: Out) -> np.ndarray:
        route, out = start(result, seconds, workers, inputs, out)
        cells, rows = out.reshape(turns, -1), tuple(x.reshape(-1) for x in inputs)

        def call(first: int, end: int) -> Call:
            part = cells[first:end].reshape(-1)
            return Call(
                launch.fold_indexed, part, rows, (walk, fold, first, end, first * run_bytes)
            )

        tasks = even_split((turns,), route.tasks if divisible else 1)
        route.run([[call(*span) for (span,) in boxes] for boxes in tasks])
        return out

    return step


def _on_dense_copies(step: Step, inputs: Inputs, workers: int, out: Out) -> np.ndarray:
    dense = list(inputs)
    for number, x in enumerate(inputs):
        if not x.flags.c_contiguous:
            require_fit(MapReduce.name, x.shape, memory.capacity(x.dtype))
            dense[number] = np.empty(x.shape, x.dtype)
            launch.copy_into(dense[number], x)
    return step(dense, workers, out)
