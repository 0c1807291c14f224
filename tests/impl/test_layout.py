"""Layout operations: NumPy's bits on generated shapes, and each refusal."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cellfold as cf
from impl.tensor_cases import (
    DTYPES,
    any_bits,
    assert_same_bits,
    generated,
    handed_out,
    on_each_engine,
    operands,
    problem_of,
    shapes,
)

GRID = np.arange(6, dtype="float32").reshape(2, 3)


def axis_of(draw, x):
    return draw(st.integers(-x.ndim, x.ndim - 1))


def counts(draw, x):
    return [draw(st.sampled_from([0, 0, 1, 3])) for _ in x.shape]


def resized(x, axis, extent):
    shape = list(x.shape)
    shape[axis] = extent
    return any_bits(shape, x.dtype, seed=extent + 1)


def copy(draw, x, t):
    return cf.copy(t), x


def reshape(draw, x, t):
    shape = draw(st.permutations([*x.shape, 1]))
    return cf.reshape(t, shape), x.reshape(shape)


def transpose(draw, x, t):
    order = draw(st.permutations(range(x.ndim)))
    return cf.transpose(t, order), x.transpose(order)


def flip(draw, x, t):
    axis = axis_of(draw, x)
    return cf.flip(t, axis), np.flip(x, axis)


def slice_(draw, x, t):
    axis, step = axis_of(draw, x), draw(st.integers(1, 3))
    start = draw(st.integers(0, x.shape[axis]))
    count = draw(st.integers(0, len(range(start, x.shape[axis], step))))
    return cf.slice(t, axis, start, count, step), x.take(start + step * np.arange(count), axis)


def set_slice(draw, x, t):
    axis, expected = axis_of(draw, x), x.copy()
    start = draw(st.integers(0, x.shape[axis]))
    part = resized(x, axis, draw(st.integers(0, x.shape[axis] - start)))
    expected.swapaxes(0, axis)[start : start + part.shape[axis]] = part.swapaxes(0, axis)
    return cf.set_slice(t, axis, start, draw(operands(part))), expected


def concat(draw, x, t):
    axis = axis_of(draw, x)
    others = [resized(x, axis, extent) for extent in draw(st.lists(st.integers(0, 3), max_size=2))]
    parts = [t, *(draw(operands(other)) for other in others), t]
    return cf.concat(parts, axis), np.concatenate([x, *others, x], axis)


def broadcast_to(draw, x, t):
    lead = draw(st.lists(st.integers(1, 2), max_size=1))
    shape = lead + [draw(st.sampled_from([2, 1, 0])) if n == 1 else n for n in x.shape]
    return cf.broadcast_to(t, shape), np.broadcast_to(x, shape)


def upsample(draw, x, t):
    scale = draw(st.sampled_from([2, 3, 1, 0]))
    return cf.upsample_nearest(t, scale), x.repeat(scale, -1).repeat(scale, -2)


def pad(draw, x, t):
    before, after, value = counts(draw, x), counts(draw, x), any_bits((), x.dtype, seed=5)
    expected = np.full(np.sum([before, x.shape, after], 0, int), value)
    expected[tuple(slice(at, at + n) for at, n in zip(before, x.shape, strict=True))] = x
    return cf.pad(t, before, after, value=value), expected


def pad_edge(draw, x, t):
    before, after = (np.where(x.shape, counts(draw, x), 0) for _ in range(2))
    return cf.pad(t, before, after, mode="edge"), np.pad(x, np.c_[before, after], mode="edge")


def subscript(draw, x):
    parts = [st.slices(n) | st.integers(-n, n - 1) if n else st.slices(n) for n in x.shape]
    key = list(map(draw, parts))
    start = draw(st.integers(0, x.ndim))
    key[start : draw(st.integers(start, x.ndim))] = [...]
    key.insert(draw(st.integers(0, len(key))), None)
    return tuple(key[: len(key) - (key[-1] is None)])


def index(draw, x, t):
    key = subscript(draw, x)
    return cf.copy(t)[key], x[key]


LOWEST_RANKS = {
    **dict.fromkeys([copy, reshape, transpose, broadcast_to, pad, index], 0),
    **dict.fromkeys([flip, slice_, set_slice, concat, pad_edge], 1),
    upsample: 2,
}


@on_each_engine
@pytest.mark.parametrize("case", LOWEST_RANKS, ids=lambda case: case.__name__)
@generated
@given(st.data(), st.sampled_from(DTYPES))
def test_layout_has_numpys_bits(engine, case, data, dtype):
    x = any_bits(data.draw(shapes(min_rank=LOWEST_RANKS[case])), dtype)
    t = data.draw(operands(x))
    with handed_out(engine):
        result, expected = case(data.draw, x, t)
    assert_same_bits(result, expected)
    assert_same_bits(t, x)
    assert not (isinstance(t, np.ndarray) and np.shares_memory(result.numpy(), t))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("transpose", lambda t: cf.transpose(t, (0,))),
        ("transpose", lambda t: cf.transpose(t, (1, -1))),
        ("transpose", lambda t: cf.transpose(t, (0, 2))),
        ("transpose", lambda t: cf.transpose(t, None)),
        ("flip", lambda t: cf.flip(t, -3)),
        ("flip", lambda t: cf.flip(t, 1.0)),
        ("slice", lambda t: cf.slice(t, 2, 0, 1)),
        ("slice", lambda t: cf.slice(t, 1, 1, 2, 2)),
        ("slice", lambda t: cf.slice(t, 1, 4, 0)),
        ("slice", lambda t: cf.slice(t, 1, 0, 0, 0)),
        ("slice", lambda t: cf.slice(t, 1, -1, 1)),
        ("slice", lambda t: cf.slice(t, 1, 0, -1)),
        ("slice", lambda t: cf.slice(t, 1, 2, 2, -1)),
        ("upsample_nearest", lambda t: cf.upsample_nearest(t, -1)),
        ("upsample_nearest", lambda t: cf.upsample_nearest(t, 2**25)),
        ("concat", lambda t: cf.concat([t, t], 2)),
        ("concat", lambda t: cf.concat([t, t[0]], 0)),
        ("concat", lambda t: cf.concat([t, t.T], 0)),
        ("broadcast_to", lambda t: cf.broadcast_to(t, (2**50, 2, 3))),
        ("pad", lambda t: cf.pad(t, [1], [1, 1])),
        ("pad", lambda t: cf.pad(t, [1, -1], [1, 1])),
        ("pad", lambda t: cf.pad(t, [2**50, 0], [0, 0])),
        ("pad", lambda t: cf.pad(t, [1, 1], [1, 1], mode="wrap")),
        ("pad", lambda t: cf.pad(t, [1, 1], [1, 1], value=[1.0])),
        ("pad_edge", lambda t: cf.pad(t, [1], [1], mode="edge")),
        ("pad_edge", lambda t: cf.pad(t, [2**50, 0], [0, 0], mode="edge")),
        ("gather", lambda t: cf.gather(t, [3], [3])),
        ("gather", lambda t: cf.gather(t, [2], [-1])),
        ("gather", lambda t: cf.gather(t, [2], [1, 1])),
        ("gather", lambda t: cf.gather(t, [2], [1], reverse=[1])),
        ("gather", lambda t: cf.gather(t, [2**50], [0])),
        ("index", lambda t: t[2]),
        ("index", lambda t: t[0, 0, 0]),
        ("index", lambda t: t[::0]),
        ("index", lambda t: t[[0, 1]]),
        ("index", lambda t: t[t > 1]),
    ],
)
def test_invalid_arguments_name_the_operation_and_shape(name, call):
    problem = problem_of(call, cf.tensor(GRID))
    assert isinstance(problem, cf.InvalidArgument)
    assert (problem.operation, problem.shape) == (name, (2, 3))


@pytest.mark.parametrize(
    ("name", "other", "call"),
    [
        ("reshape", (4, 2), cf.reshape),
        ("reshape", (-1, 2), cf.reshape),
        ("reshape", (-2, -3), cf.reshape),
        ("broadcast_to", (3,), cf.broadcast_to),
        ("broadcast_to", (2, 1), cf.broadcast_to),
        ("set_slice", (1, 1), lambda t, shape: cf.set_slice(t, 0, 0, cf.full(shape, 0.0))),
        ("set_slice", (3,), lambda t, shape: cf.set_slice(t, 0, 0, cf.full(shape, 0.0))),
        ("set_slice", (0, 2), lambda t, shape: cf.set_slice(t, 0, 0, cf.full(shape, 0.0))),
        ("set_slice", (2, 3), lambda t, shape: cf.set_slice(t, 0, 1, cf.full(shape, 0.0))),
        ("set_slice", (2, 3), lambda t, shape: cf.set_slice(t, 2, 0, cf.full(shape, 0.0))),
    ],
)
def test_shape_mismatches_carry_both_shapes(name, other, call):
    problem = problem_of(call, GRID, other)
    assert isinstance(problem, cf.ShapeMismatch)
    assert (problem.operation, problem.left, problem.right) == (name, (2, 3), other)


def test_other_refusals():
    huge = np.broadcast_to(np.float32(0), (2**50,))
    assert type(problem_of(cf.concat, [huge, huge], 0)) is cf.InvalidShape
    assert type(problem_of(cf.copy, huge)) is cf.InvalidShape
    assert type(problem_of(cf.concat, [], 0)) is cf.InvalidArgument
    assert type(problem_of(cf.upsample_nearest, [1.0], 2)) is cf.InvalidArgument
    assert type(problem_of(cf.concat, [GRID, GRID.astype(int)], 0)) is cf.DTypeMismatch
    assert type(problem_of(cf.pad, [1, 2], [1], [1], value=0.5)) is cf.DTypeMismatch
    assert problem_of(cf.pad, GRID[:0], [1, 0], [0, 0], mode="edge").operation == "pad_edge"


def test_a_step_that_is_never_taken_may_be_huge():
    assert cf.slice(GRID, 1, 2, 1, 10**30).tolist() == [[2], [5]]
    assert cf.tensor(GRID)[:: -(10**30)].tolist() == [[3, 4, 5]]


def test_edge_padding_of_many_axes():
    x = any_bits((2,) * 9)
    assert_same_bits(cf.pad(x, [1] * 9, [1] * 9, mode="edge"), np.pad(x, 1, mode="edge"))


def test_reshape_shares_memory_and_copy_does_not():
    t = cf.tensor(GRID)
    assert np.shares_memory(cf.reshape(t, (3, 2)).numpy(), t.numpy())
    assert not np.shares_memory(cf.copy(t).numpy(), t.numpy())


@pytest.mark.parametrize("source", [GRID, np.asfortranarray(GRID), cf.tensor(GRID)])
def test_gather_reads_row_major_offsets(source):
    windows = cf.gather(source, (2, 3), (2, 1), offset=1, reverse=[-1])
    assert windows.tolist() == [[3, 2, 1], [5, 4, 3]]
    assert cf.gather(source, (0, 9), (99, 99)).shape == (0, 9)
