"""The build's laws, tested on the compiled kernels and on the tasks that `matmul` really makes."""

import functools
from unittest import mock

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold.backend import processor
from cellfold.execute.products import build_tasks
from cellfold.plan.tiles import TILES, Tiles
from cellfold_laws.generators.operands import engine
from cellfold_laws.generators.products import operands, valid_shapes
from cellfold_laws.obligations import property_test
from cellfold_laws.provers.sampling import Draw
from cellfold_spec.arithmetic import accumulator, array_of, values_of
from cellfold_spec.build import (
    Branch,
    Layout,
    batched_build_balanced,
    batched_build_cells,
    batched_build_covers,
    batched_build_fits_words,
    batched_build_logical_cells,
)
from cellfold_spec.law import assume
from cellfold_spec.matmul import product_cell


def _around(*edges: int) -> st.SearchStrategy[int]:
    return st.sampled_from(sorted({max(edge + step, 1) for edge in edges for step in (-1, 0, 1)}))


def _cells(instruction_set: str | None, draw: Draw) -> bool:
    """The definition is slow, so it is asked for the last cell and a few others."""
    instruction_set = instruction_set or processor.instruction_set()
    dtype = np.dtype(draw(st.sampled_from(["float32", "float64"]), "dtype"))
    kind = draw(st.sampled_from(Tiles._fields), "tile")
    tile = getattr(TILES[instruction_set, dtype.itemsize], kind)
    m = st.just(1) if tile.rows == 1 else _around(tile.rows, 4 * tile.rows)
    wide = (4 * tile.lanes, tile.block_columns) if kind == "wide" or tile.rows == 1 else ()
    sizes = st.tuples(m, _around(4, min(tile.block_depth, 1024), 515), _around(tile.lanes, *wide))
    m, k, n = draw(sizes, "m, k and n")
    a, b, fused = operands(draw, ((m, k), (k, n)), st.just(dtype))
    with (
        engine(draw),
        mock.patch.object(processor, "instruction_set", return_value=instruction_set),
    ):
        result = cf.matmul(a, b, fused=fused).numpy()
    places = st.lists(
        st.tuples(st.integers(0, m - 1), st.integers(0, n - 1)), min_size=2, max_size=2
    )
    for i, j in (m - 1, n - 1), *draw(places, "cells"):
        x, y = values_of(a[i : i + 1]), values_of(b[:, j : j + 1])
        fold = array_of(
            dtype, (1, 1), functools.partial(product_cell, accumulator(dtype), fused, x, y)
        )
        if not batched_build_cells(result[i, j].tobytes(), fold.tobytes()):
            return False
    return True


_EDGES = "compiled, on every engine; the edges of {} tiles; special values; 3 cells a case"

property_test(batched_build_cells, _EDGES.format("this processor's"), (25, 60, 1000))(
    functools.partial(_cells, None)
)


@property_test(batched_build_cells, _EDGES.format("the other processors'"), cases=(5, 60, 1000))
def _cells_elsewhere(draw: Draw) -> bool:
    others = [name for name in processor.INSTRUCTION_SETS if name != processor.instruction_set()]
    return _cells(draw(st.sampled_from(others), "instruction set"), draw)


@property_test(batched_build_logical_cells, "compiled, on every engine; ranks to 6", (30, 60, 600))
def _logical_cells(draw: Draw) -> bool:
    """Each element is its own address, and the other operand picks out term k."""
    shapes = draw(valid_shapes(4, least_rank=2), "shapes")
    assume(0 not in shapes[0] + shapes[1])
    a, b = (np.arange(np.prod(shape), dtype=np.float64).reshape(shape) for shape in shapes)
    k = draw(st.integers(0, a.shape[-1] - 1), "k")
    only_a, only_b = np.zeros_like(a), np.zeros_like(b)
    only_a[..., k] = only_b[..., k, :] = 1
    with engine(draw):
        from_a, from_b = cf.matmul(a, only_b).numpy(), cf.matmul(only_a, b).numpy()
    left, right = (Layout(0, x.shape, tuple(s // x.itemsize for s in x.strides)) for x in (a, b))
    return all(
        batched_build_logical_cells(left, right, cell, k, (from_a.item(cell), from_b.item(cell)))
        for cell in np.ndindex(from_a.shape)
    )


def _tasks(draw: Draw) -> tuple[np.ndarray, int, list[list[np.ndarray]]]:
    batch = draw(st.lists(st.integers(1, 5), max_size=3), "batch")
    matrix = draw(st.tuples(st.integers(1, 40), st.integers(1, 1100)), "rows and columns")
    depth, out = draw(st.integers(0, 6), "depth"), np.zeros((*batch, *matrix), np.int8)
    tasks = build_tasks(out, out[..., :1], out[..., :1, :], depth, ("", False))
    return out, depth, [[call.out for call in task] for task in tasks]


_TASKS = "the tasks that `matmul` makes; ranks to 5; depths to 6"


@property_test(batched_build_covers, _TASKS)
def _covers(draw: Draw) -> bool:
    out, _, tasks = _tasks(draw)
    for box in (box for task in tasks for box in task):
        box += 1
    return bool(batched_build_covers([out]).all())


@property_test(batched_build_balanced, _TASKS)
def _balanced(draw: Draw) -> bool:
    _, depth, tasks = _tasks(draw)
    counts = [len(task) for task in tasks] + [0] * (2**depth - len(tasks))
    branches = [Branch(0, count) for count in counts]
    return len(counts) == 2**depth and batched_build_balanced(0, 1, min(counts), branches)


@property_test(batched_build_fits_words, "`cf.matmul` of empty operands; extents to 2^40")
def _fits_words(draw: Draw) -> bool:
    m, n = (2**power for power in draw(st.tuples(*[st.integers(0, 40)] * 2), "powers of two"))
    try:
        result = cf.matmul(np.empty((0, m, 0)), np.empty((0, 0, n)))
    except cf.InvalidShape:
        assume(False)
    return batched_build_fits_words(result.shape, result.dtype.itemsize)
