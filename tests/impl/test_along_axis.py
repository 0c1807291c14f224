"""Scans, searches, take, scatter and folds with several totals, against NumPy."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cellfold as cf
from cellfold.backend import launch_indirect, native
from cellfold_laws import validate
from cellfold_laws.validation.concrete import spec_results
from impl.tensor_cases import (
    any_bits,
    assert_same_bits,
    canonical,
    generated,
    handed_out,
    laid_out,
    on_each_engine,
    ordinary,
    problem_of,
    shapes,
)

X = ordinary((5, 11))
AT = np.array([[4, 0, 4, 4, 1, 0, 2, 4, 4, 3, 0]] * 3, "int32")


def moments(x):
    return cf.map_reduce(
        [x],
        lambda total, squares, count, y: (total + y, squares + y * y, count + 1),
        (0, 0, 0),
        shape=x.shape[:1],
        reduction=x.shape[1:],
        maps=[lambda i, k: (i, k)],
        dtype=(x.dtype, x.dtype, "int64"),
    )


def scattered(x, axis, index, source):
    total, places = x.copy(), list(np.indices(index.shape))
    used = source[tuple(places)]
    places[axis] = index
    np.add.at(total, tuple(places), used)
    return total


@on_each_engine
@generated
@given(st.data(), shapes(min_rank=1), st.sampled_from(["float32", "float16", "int32"]))
def test_cumulative_sum(engine, data, shape, dtype):
    x = data.draw(laid_out(ordinary(shape, dtype)))
    axis, first = data.draw(st.integers(-len(shape), len(shape) - 1)), data.draw(st.booleans())
    wide = x.astype("float32" if dtype == "float16" else dtype)
    sums = np.cumulative_sum(wide + 0, axis=axis, dtype=wide.dtype, include_initial=first)
    with handed_out(engine), np.errstate(over="ignore"):
        assert_same_bits(cf.cumulative_sum(x, axis, include_initial=first), sums.astype(dtype))


@pytest.mark.parametrize("shape", [(70_001,), (9, 4100), (4100, 9)])
@pytest.mark.parametrize("axis", [0, -1])
def test_long_lines_and_many_lines(shape, axis):
    x = ordinary(shape)
    index = (np.arange(x.size).reshape(shape) * 7919) % shape[axis]
    assert_same_bits(cf.cumulative_sum(x, axis), np.cumsum(x, axis))
    assert_same_bits(cf.argmin(x, axis), np.argmin(x, axis))
    assert_same_bits(cf.scatter_add(x, axis, index, -x), scattered(x, axis, index, -x))


@on_each_engine
@generated
@given(st.data(), shapes(), st.sampled_from(["float32", "bfloat16", "int64", "bool"]))
def test_the_first_extreme_or_nan_is_found(engine, data, shape, dtype):
    values = [0, -0.0, 1, -np.inf, np.inf, np.nan] if "float" in dtype else [0, 1]
    chosen = data.draw(st.lists(st.sampled_from(values), min_size=1, max_size=4))
    x = np.random.default_rng(0).choice(chosen, shape).astype(dtype)
    axis = data.draw(st.sampled_from([None, *range(len(shape))]))
    for name in "argmax", "argmin":
        if (x.size if axis is None else shape[axis]) == 0:
            assert type(problem_of(getattr(cf, name), cf.tensor(x), axis)) is cf.InvalidArgument
            continue
        expected = getattr(np, name)(x.astype("float64"), axis, keepdims=True)
        with handed_out(engine):
            assert_same_bits(
                getattr(cf, name)(data.draw(laid_out(x)), axis, keepdims=True), expected
            )


@on_each_engine
@generated
@given(st.data(), shapes(min_rank=1), shapes(max_rank=2), st.sampled_from(["f2", "f4", "i8", "?"]))
def test_take(engine, data, shape, counts, dtype):
    x, axis = data.draw(laid_out(any_bits(shape, dtype))), data.draw(st.sampled_from([None, 0, -1]))
    extent = x.size if axis is None else shape[axis]
    counts = counts if extent else (0,)
    at = np.random.default_rng(1).integers(-extent, max(extent, 1), counts)
    at = data.draw(laid_out(np.asarray(at, data.draw(st.sampled_from(["int32", "int64"])))))
    with handed_out(engine):
        assert_same_bits(cf.take(x, at, axis), np.take(x, at, axis))


@on_each_engine
@generated
@given(st.data(), shapes(min_rank=1).filter(all), st.sampled_from(["float32", "int32"]))
def test_scatter_add_folds_in_increasing_position(engine, data, shape, dtype):
    axis = data.draw(st.integers(0, len(shape) - 1))
    used = [data.draw(st.integers(0, 20 if n == axis else it)) for n, it in enumerate(shape)]
    x, source = ordinary(shape, dtype), ordinary([it + 1 for it in used], dtype, seed=1)
    index = np.random.default_rng(2).integers(0, shape[axis], used)
    with handed_out(engine):
        result = cf.scatter_add(*(data.draw(laid_out(x)), axis, data.draw(laid_out(index))), source)
    assert_same_bits(result, scattered(x, axis, index, source))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_vector_of_indices_adds_whole_slices(dtype):
    x, source, index = (
        ordinary((4, 37), dtype),
        ordinary((300, 37), dtype, seed=1),
        np.arange(300) % 3,
    )
    total = x.astype("float32")
    np.add.at(total, index, source.astype("float32"))
    assert_same_bits(cf.scatter_add(x, 0, index, source), total.astype(dtype))
    assert_same_bits(cf.scatter_add(x.T, 1, index, source.T), total.T.astype(dtype))


def test_one_index_repeated_by_its_strides_loses_no_term():
    index = np.broadcast_to(np.int64(1), (40,))
    assert cf.scatter_add([0, 0], 0, index, np.arange(40)).tolist() == [0, 780]


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("at", [5, -6, 2**31 - 1, -(2**63), 2**40])
def test_an_index_out_of_range_is_named(compiled, at):
    for name, function in {
        "take": lambda x, i: cf.take(x, i, 0),
        "scatter_add": lambda x, i: cf.scatter_add(x, 0, i, x[:2]),
    }.items():
        run = cf.compile(function) if compiled else function
        with pytest.raises(cf.InvalidArgument, match=f"^{name}: .*index {at} is out of range"):
            run(X, np.array([0, at]))
        with cf.context(errors="sticky"):
            assert run(cf.tensor(X), np.array([0, at])).problem.operation == name


def test_an_unused_take_still_refuses_its_indices():
    with pytest.raises(cf.InvalidArgument):
        cf.compile(lambda x, i: (cf.take(x, i), x)[1])(X, np.array([55]))


def test_a_kernel_stays_in_bounds_if_an_index_changes_after_its_check():
    frame, at = np.arange(9.0), np.array([-1, 3, 2**50])
    launch_indirect.take_into(
        out := np.empty(3), np.broadcast_to(frame[3:6], (3, 3)), at, (8, "int64")
    )
    assert out.tolist() == [5, 5, 5]


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (cf.InvalidArgument, lambda t: cf.cumulative_sum(t)),
        (cf.InvalidArgument, lambda t: cf.cumulative_sum(t, 2)),
        (cf.DTypeMismatch, lambda t: cf.cumulative_sum(t > 0, 0)),
        (cf.DTypeMismatch, lambda t: cf.take(t, [0.0])),
        (cf.DTypeMismatch, lambda t: cf.take(t, [True])),
        (cf.InvalidArgument, lambda t: cf.take(t[:, :0], [7], 0)),
        (cf.InvalidArgument, lambda t: cf.scatter_add(t, 0, [-1], t[:1])),
        (cf.ShapeMismatch, lambda t: cf.scatter_add(t, 0, [0, 1], t)),
        (cf.ShapeMismatch, lambda t: cf.scatter_add(t, 0, AT, t[:2])),
        (cf.ShapeMismatch, lambda t: cf.scatter_add(t[:, :4], 0, AT, t)),
        (cf.DTypeMismatch, lambda t: cf.scatter_add(t, 0, AT, AT)),
    ],
)
def test_refusals(kind, call):
    with pytest.raises(kind):
        call(cf.tensor(X))


@on_each_engine
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_several_totals(engine, dtype):
    x = ordinary((21, 13), dtype)
    with handed_out(engine):
        total, squares, count = moments(x)
    assert_same_bits(total, cf.sum(x, 1).numpy())
    wide = x.astype("float32")
    assert_same_bits(squares, canonical(np.cumsum(wide * wide, 1)[:, -1].astype(dtype)))
    assert count.tolist() == [13] * 21


@pytest.mark.parametrize("at", [lambda k: k, lambda k: k * 3 % 7])
def test_every_next_total_is_made_from_the_old_ones(at):
    options = {"shape": (), "reduction": (7,), "maps": [at]}
    pair = cf.map_reduce([np.arange(7)], lambda a, b, _: (b, a + b), (0, 1), **options)
    assert [it.item() for it in pair] == [13, 21]
    with cf.context(errors="sticky"):
        first, second = cf.map_reduce([np.arange(7)], lambda a, b, _: a, (0, 1), **options)
    assert "must return 2 totals" in str(first.problem) == str(second.problem)


def test_a_bool_total_under_a_map_with_no_strides():
    options = {"shape": 4, "reduction": 2, "maps": [lambda i, k: (i * 5 + k) % 6]}
    found = cf.map_reduce([np.arange(6) == 0], cf.maximum, False, **options)
    assert found.tolist() == [True, True, False, False]


def everything(x, at):
    running = cf.cumulative_sum(x, 1, include_initial=True)
    rows = cf.take(running, cf.argmax(x, 0), 0)
    return cf.scatter_add(x, 0, at, rows[:, 1:]), cf.argmin(rows), *moments(x)


@pytest.mark.parametrize("policy", ["reuse", "allocate"])
def test_compiled_equals_eager_and_the_spec_and_validates(policy):
    lowered = cf.compile(everything, policy=policy).lower(X, AT)
    for results in lowered(X, AT), lowered.source(X, AT), spec_results(lowered, [X, AT]):
        for ours, eager in zip(results, everything(cf.tensor(X), AT), strict=True):
            assert_same_bits(ours, eager.numpy())
    assert validate(lowered.source, lowered).verdict == "proved"
    assert all(f"\n  {name} b" in str(lowered) for name in ("scan", "take", "scatter"))


@pytest.mark.parametrize(
    ("source", "wrong"),
    [
        (lambda x, i: cf.cumulative_sum(x, 0), lambda x, i: cf.cumulative_sum(x, 1)),
        (lambda x, i: cf.take(x, i, 0), lambda x, i: cf.take(x, i, 1)),
        (lambda x, i: cf.scatter_add(x, 0, i, -x), lambda x, i: cf.scatter_add(-x, 0, i, x)),
        (lambda x, i: cf.argmax(x), lambda x, i: cf.argmin(x)),
        (lambda x, i: (x * 2, cf.take(x, i))[0], lambda x, i: x * 2),
    ],
)
def test_a_wrong_lowering_is_refuted(source, wrong):
    inputs = X[:, :5].copy(), np.arange(5)
    program, lowered = cf.trace(source, *inputs), cf.compile(wrong).lower(*inputs)
    assert validate(program, dataclasses.replace(lowered, source=program)).verdict == "refuted"


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x + x,
        cf.gelu,
        lambda x: cf.sum(x, 1),
        lambda x: cf.argmax(x, 1),
        lambda x: cf.cumulative_sum(x, 1),
        cf.softmax,
        cf.layer_norm,
    ],
)
def test_a_thousand_new_shapes_compile_nothing(function, monkeypatch):
    function(cf.tensor(ordinary((4, 16))))
    monkeypatch.setattr(native, "_object_code", lambda recipe: pytest.fail(f"compiled {recipe}"))
    for rows in range(2, 27):
        for columns in range(2, 42):
            assert function(cf.tensor(np.ones((rows, columns), "float32"))).shape[0] == rows
