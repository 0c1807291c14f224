"""Plan the loops of a map_reduce, or of a layout's moves, once, to be run many times."""

import functools
from collections.abc import Sequence

import numpy as np

from cellfold.engine import costs
from cellfold.engine.calls import Call
from cellfold.kernel.indexed import IndexedRecipe, fold_indexed
from cellfold.kernel.loops import copy_into, fold_into, map_into
from cellfold.plan.affine import counters
from cellfold.plan.build import even_split
from cellfold.plan.layout import Move
from cellfold.plan.loops import Axis, coalesce
from cellfold.plan.shapes import Shape, count_of
from cellfold.plan.straighten import Straight, simplify, straighten
from cellfold.plan.views import View, whole
from cellfold.program.forms.nest import Nest, flat, require_valid, single_step
from cellfold.program.running.dispatch import Job, Row, choose, spread, window
from cellfold.program.running.products import product_job
from cellfold.words import element

_NUMPY_RANK = 64


@functools.lru_cache(maxsize=1024)
def nest_job(nest: Nest, shapes: tuple[Shape, ...], out_shape: Shape) -> Job:
    """The fastest way that there is to run a nest: matmul kernel, strided loops or indexed ones."""
    require_valid(nest, shapes, out_shape)
    if 0 in nest.extents:
        return _no_terms(nest)
    offsets = map(flat, (nest.out_map, *nest.maps), (out_shape, *shapes))
    walk = straighten(nest.extents, len(nest.loops), list(offsets))
    if not walk.strided or len(walk.extents) > _NUMPY_RANK or (nest.reduction and not shapes):
        return _indexed(nest, walk)
    tuned = product_job(walk, nest.fold, nest.initial) if nest.reduction else None
    return tuned or _strided(nest, walk)


def moves_job(moves: Sequence[Move], dtype: np.dtype) -> Job:
    """Copy each move's view of an input to its view of the output."""
    planned = [
        (source, window(read, dtype), window(write, dtype))
        for source, read, write in moves
        if 0 not in write.shape
    ]

    def run(out: Row, inputs: Sequence[Row], workers: int) -> None:
        for source, read, write in planned:
            target, row = write.on(out), inputs[source]
            route = choose(workers, 2 * target.nbytes * costs.BYTE, out, (row,))
            spread(copy_into, target, (read.on(row),), (), route)

    return run


def _no_terms(nest: Nest) -> Job:
    initial, finish = element(nest.initial, np.dtype(nest.fold.step.dtype)), nest.fold.finish
    cells = window(whole((count_of(nest.loops),)), np.dtype(finish.dtype))
    return lambda out, inputs, workers: map_into(cells.on(out), initial, finish)


def _strided(nest: Nest, walk: Straight) -> Job:
    count, (step, finish) = len(walk.offsets), nest.fold
    axes = tuple(map(Axis, walk.extents, zip(*map(walk.strides, range(count)), strict=True)))
    cells = coalesce(axes[: walk.outer], count)
    terms = coalesce(axes[walk.outer :], count) if nest.reduction else ()
    target, *windows = (
        window(
            View(
                walk.offsets[operand].constant,
                tuple(axis.extent for axis in loops),
                tuple(axis.strides[operand] for axis in loops),
            ),
            np.dtype(dtype),
        )
        for operand, dtype in enumerate((finish.dtype, *step.inputs[1:]))
        for loops in [cells + terms if operand else cells]
    )
    touched = sum(it.dtype.itemsize for it in (target, *windows) if any(it.strides))
    seconds = count_of(walk.extents) * (touched * costs.BYTE + len(step.nodes) * costs.NODE)
    initial = [element(nest.initial, np.dtype(step.dtype))] if terms else []
    args = (nest.fold if terms else single_step(nest.fold, nest.initial),)

    def run(out: Row, inputs: Sequence[Row], workers: int) -> None:
        views = initial + [it.on(row) for it, row in zip(windows, inputs, strict=True)]
        route = choose(workers, seconds, out, inputs)
        spread(fold_into if terms else map_into, target.on(out), views, args, route)

    return run


def _indexed(nest: Nest, walk: Straight) -> Job:
    """The outermost loop is dealt out to tasks if each turn of it writes the next run of cells."""
    if walk.outer == 0:
        shifted = counters(len(walk.extents) + 1)[1:]
        offsets = tuple(it * 0 + it.at(shifted) for it in walk.offsets)
        walk = Straight((1, *walk.extents), 1, offsets)
    recipe, dtype = IndexedRecipe(walk, nest.fold, nest.initial), np.dtype(nest.fold.finish.dtype)
    turns, outer = walk.extents[0], walk.extents[: walk.outer]
    run_length, seconds = count_of(outer[1:]), count_of(walk.extents) * costs.INDEXED_POINT
    low, high = simplify(walk.offsets[0] - counters(1)[0] * run_length, outer).bounds(outer)
    divisible = low >= 0 and high < run_length

    def run(out: Row, inputs: Sequence[Row], workers: int) -> None:
        route, cells = choose(workers, seconds, out, inputs), out.view(dtype)

        def call(first: int, end: int) -> Call:
            part, skipped = cells[first * run_length : end * run_length], first * run_length
            return Call(fold_indexed, part, tuple(inputs), (recipe, first, end, skipped))

        tasks = even_split((turns,), route.tasks if divisible else 1)
        route.run([[call(*span) for (span,) in boxes] for boxes in tasks])

    return run
