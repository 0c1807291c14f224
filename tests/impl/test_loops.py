"""The loop kernels, and the order in which they visit cells."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellfold.backend.launch import copy_into, fold_into, map_into
from cellfold.ir.scalar import Fold, identity, trace, trace_fold, where
from cellfold.plan.loops import RUN, Axis, Nest, coalesce, fold_nests, map_nests
from impl.tensor_cases import (
    any_bits,
    assert_same_bits,
    canonical,
    generated,
    laid_out,
    ordinary,
    shapes,
)


def visited(nest):
    offsets = np.array([nest.offsets])
    for extent, strides in nest.axes:
        offsets = (offsets[:, None] + np.outer(range(extent), strides)).reshape(-1, len(strides))
    return list(map(tuple, offsets.tolist()))


strides = st.sampled_from([0, 1, -1, 2, 4, 6, 8, 17, 70, 5000])
axes = st.builds(Axis, st.sampled_from([1, 2, 3, 17]), st.tuples(strides, strides))
long_axes = st.builds(Axis, st.sampled_from([70, RUN, RUN + 5]), st.tuples(strides, strides))


@generated
@given(st.lists(axes, max_size=4))
def test_coalescing_keeps_the_order(axes):
    assert visited(Nest((0, 0), coalesce(tuple(axes), 2))) == visited(Nest((0, 0), axes))


@pytest.mark.parametrize("planner", [map_nests, fold_nests])
@generated
@given(st.lists(axes.filter(lambda axis: axis.extent < 4), max_size=1), long_axes, axes)
def test_nests_visit_each_cell_once(planner, outer, long, inner):
    axes = (*outer, long, inner._replace(extent=3) if outer or long.extent > 70 else inner)
    seen = itertools.chain.from_iterable(map(visited, planner(axes, 2)))
    assert sorted(seen) == sorted(visited(Nest((0, 0), axes)))


@pytest.mark.parametrize("dtype", ["bool", "float16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(131, 37), (3, RUN + 9), (RUN + 9, 3)])
def test_copy_writes_its_view_and_nothing_else(shape, dtype):
    source = any_bits(shape[::-1], dtype).T
    frame = any_bits((shape[0] + 2, shape[1] + 2), dtype, seed=1)
    expected = frame.copy()
    expected[1:-1, 1:-1] = source
    copy_into(frame[1:-1, 1:-1], source)
    assert_same_bits(frame, expected)


def test_map_in_place():
    x, row = np.arange(60).reshape(3, 20), np.broadcast_to(np.arange(20), (3, 20))
    map_into(x, x, row, trace(lambda x, y: x - y, ["int64"] * 2))
    assert x.tolist() == [[20 * row] * 20 for row in range(3)]


@generated
@given(st.data(), shapes(max_rank=2), shapes(min_rank=1, max_rank=2).filter(all))
def test_fold_takes_terms_in_row_major_order(data, cells, terms):
    x, y = data.draw(laid_out(ordinary(cells + terms))), ordinary((1,) * len(cells) + terms, seed=1)
    step = trace(lambda total, x, y: x * y - total, ["float32"] * 3)
    expected = np.full(cells, 1.5, "float32")
    for index in np.ndindex(terms):
        expected = x[..., *index] * y[..., *index] - expected
    out = np.empty(cells, "float32")
    fold = Fold((0x3FC00000,), (step,), trace(lambda total: total / 3, ["float32"]))
    fold_into(out, x, np.broadcast_to(y, x.shape), fold)
    assert_same_bits(out, expected / np.float32(3))


@pytest.mark.parametrize("turned", [False, True])
def test_fold_of_more_cells_than_one_run(turned):
    x = ordinary((11, 2 * RUN + 13)).T if turned else ordinary((2 * RUN + 13, 11))
    out = np.empty(len(x), "float32")
    fold_into(out, x, trace_fold("sum", np.add, "float32", 0))
    assert_same_bits(out, np.add.accumulate(x, 1)[:, -1])


def test_a_step_that_reads_the_totals_bits_sees_the_canonical_nan():
    def step(total, x):
        return where(total != total, total.view("int32").astype("float32"), total) + x

    x, out = np.array([0xFFC00123, 0], "uint32").view("float32"), np.empty((), "float32")
    fold_into(out, x, Fold((0,), (trace(step, ["float32"] * 2),), identity("float32")))
    assert out == canonical(x).view("int32")[0]


def test_operands_that_do_not_fit_never_reach_the_kernel():
    with pytest.raises(TypeError, match="differ in shape"):
        copy_into(np.empty(4), np.empty(3))
    with pytest.raises(TypeError, match="bytes"):
        copy_into(np.empty(4), np.empty(4, "float32"))
