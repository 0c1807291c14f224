"""The fastest way to run a map_reduce: matmul kernel, strided loops or indexed ones."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cellfold.backend import launch
from cellfold.base import dtypes
from cellfold.base.bits import compact
from cellfold.engine import costs, memory
from cellfold.engine.calls import Call
from cellfold.execute.job import Inputs, Out, start
from cellfold.execute.products import matmul_step, product_step
from cellfold.execute.strided import Loop, Step, Strided
from cellfold.execute.windows import Layout
from cellfold.ir.expression import Fold
from cellfold.ir.map_reduce import MapReduce, initial_totals
from cellfold.ir.operations import Type
from cellfold.ir.products import spellings, sum_of_products
from cellfold.ir.scalar import inline, trace
from cellfold.ir.scalar.tracing import conversion
from cellfold.plan.affine import Index, counters, offset_of
from cellfold.plan.build import even_split
from cellfold.plan.loops import Axis, coalesce
from cellfold.plan.shapes import MAX_RANK, count_of, require_fit
from cellfold.plan.straighten import Straight, simplify, straighten
from cellfold.plan.views import View


@functools.lru_cache(maxsize=1024)
def fold_step(operation: MapReduce, result: Type, layouts: tuple[Layout, ...]) -> Step:
    if 0 in operation.extents:
        return _no_terms(operation.fold, result)
    fused = (
        spellings(result.dtype).get(operation.fold) if _may_multiply(operation, result) else None
    )
    if fused is not None and result.dtype in dtypes.HALVES:
        wide = replace(operation, fold=sum_of_products(dtypes.FLOAT32, fused))
        return functools.partial(_in_float32, wide, result)
    if fused is not None and (step := matmul_step(operation, result, layouts, fused)):
        return step
    strides = (Layout.dense(*result).strides, *(layout.strides for layout in layouts))
    offsets = list(map(offset_of, (operation.out_map, *operation.maps), strides))
    walk = straighten(operation.extents, len(operation.loops), offsets)
    if walk.strided and fused is not None and len(walk.extents) <= MAX_RANK:
        return product_step(walk, result, fused)
    if walk.strided and (layouts or not operation.reduction):
        return _strided(operation, result, layouts, walk)
    dense = tuple(Layout.dense(layout.shape, layout.dtype) for layout in layouts)
    if dense != layouts:
        return functools.partial(_on_dense_copies, fold_step(operation, result, dense))
    return _indexed(operation.fold, result, walk)


def _may_multiply(operation: MapReduce, result: Type) -> bool:
    return bool(operation.reduction) and len(operation.maps) == 2 and result.dtype in dtypes.NUMBERS


def _no_terms(fold: Fold, result: Type) -> Step:
    cell = trace(lambda: inline(fold.finish, *initial_totals(fold)), ())
    cells = View(0, (count_of(result.shape),), (result.dtype.itemsize,))
    loops = (
        [Loop(launch.map_into, launch.map_launches, cell, (cells,), slice(0))]
        if cells.shape[0]
        else []
    )
    return Strided(result, (), cells.shape[0] * result.dtype.itemsize * costs.BYTE, loops)


def _strided(operation: MapReduce, result: Type, layouts: Sequence[Layout], walk: Straight) -> Step:
    count, fold = len(walk.offsets), operation.fold
    axes = tuple(map(Axis, walk.extents, zip(*map(walk.strides, range(count)), strict=True)))
    cells = coalesce(axes[: walk.outer], count)
    terms = coalesce(axes[walk.outer :], count) if operation.reduction else ()
    views = tuple(
        View(offset.constant, tuple(it.extent for it in own), tuple(it.strides[n] for it in own))
        for n, offset in enumerate(walk.offsets)
        for own in [cells + terms if n else cells]
    )
    if terms:
        loop = Loop(launch.fold_into, launch.fold_launches, fold, views)
    else:
        loop = Loop(launch.map_into, launch.map_launches, operation.cell, views)
    work = sum(it.dtype.itemsize for it in layouts) * costs.BYTE
    work += sum(len(step.nodes) for step in fold.steps) * costs.NODE
    written = count_of(result.shape) * result.dtype.itemsize * costs.BYTE
    return Strided(result, layouts, count_of(walk.extents) * work + written, [loop])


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


def _in_float32(
    wide: MapReduce, result: Type, inputs: Inputs, workers: int, out: Out
) -> np.ndarray:
    """The matmul kernel has no half precision. The copies lie as the operands do."""
    widened = []
    for x in inputs:
        source = compact(x)
        copy = np.empty_like(source, dtypes.FLOAT32)
        launch.map_into(copy, source, conversion(x.dtype, copy.dtype))
        widened.append(copy if copy.shape == x.shape else np.broadcast_to(copy, x.shape))
    layouts = tuple(Layout(x.shape, x.strides, x.dtype).normal() for x in widened)
    totals = fold_step(wide, Type(result.shape, dtypes.FLOAT32), layouts)(widened, workers, None)
    out = np.empty(*result) if out is None else out
    launch.map_into(out, totals, conversion(totals.dtype, out.dtype))
    return out
