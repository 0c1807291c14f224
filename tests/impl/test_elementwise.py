"""Elementwise operations and reductions."""

import functools
import math
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cellfold as cf
import cellfold_spec
from cellfold.engine import costs
from cellfold.execute.sweeps import Native
from impl.tensor_cases import (
    DTYPES,
    FLOATS,
    NUMBERS,
    assert_same_bits,
    awkward,
    canonical,
    generated,
    handed_out,
    on_each_engine,
    operands,
    ordinary,
    problem_of,
    shapes,
)

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BINARY = [
    *(operator.add, operator.sub, operator.mul, operator.truediv),
    *(operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne),
]


def shrunk(draw, shape):
    """A shape that broadcasts to this one."""
    kept = shape[draw(st.sampled_from([0, 0, 1, len(shape)])) :]
    return tuple(draw(st.sampled_from([extent, extent, 1])) for extent in kept)


@on_each_engine
@generated
@given(st.data(), shapes())
def test_combine_broadcasts_both_sides_in_order(engine, data, shape):
    x, y = (ordinary(shrunk(data.draw, shape), seed=seed) for seed in (1, 2))
    a, b = data.draw(operands(x)), data.draw(operands(y))
    with handed_out(engine):
        assert_same_bits(cf.combine(a, b, lambda x, y: x * 0.1 - y), x * np.float32(0.1) - y)
        assert_same_bits(cf.where(x < y, a, 0), np.where(x < y, x, 0))


@on_each_engine
@generated
@given(st.data(), shapes())
def test_indexed_map_sees_row_major_indices(engine, data, shape):
    x = ordinary(shape, "int32")
    t = data.draw(operands(x))
    with handed_out(engine):
        result = cf.apply_indexed(t, lambda index, x: index * 3 - x)
    assert_same_bits(result, np.arange(x.size, dtype="int32").reshape(shape) * 3 - x)


@pytest.mark.parametrize("dtype", NUMBERS)
def test_operators_have_numpys_bits(dtype):
    x, y = awkward(dtype), awkward(dtype)[:, None]
    t = cf.tensor(x)
    for function in BINARY:
        if function is not operator.truediv or dtype in FLOATS:
            assert_same_bits(function(t, y), canonical(function(x, y)))
    assert_same_bits(-t, canonical(-x))
    assert_same_bits(abs(t), canonical(abs(x)))
    assert_same_bits(cf.where(x < y, t, y), np.where(x < y, x, y))


def test_reflected_operators_and_named_functions():
    x = np.float32([1, 2, 4])
    t = cf.tensor(x)
    for function in BINARY:
        assert isinstance(function(x[::-1], t), cf.Tensor)
        assert_same_bits(function(x[::-1], t), function(x[::-1], x))
        assert_same_bits(function(2, t), function(2, x))
    assert_same_bits(cf.sqrt(t) ** 2, np.sqrt(x) ** 2)
    assert (cf.maximum(t, 2).tolist(), cf.minimum(2, t).tolist()) == ([2, 2, 4], [1, 2, 2])
    assert (((t > 1) & (t < 4) | ~(t > 1)) ^ True).tolist() == [False, False, True]
    assert cf.fma(1 + 2**-12, 1 + 2**-12, -1 - 2**-11).item() == 2**-24


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_python_number_takes_the_tensors_dtype(dtype):
    x = ordinary(9, dtype)
    expected = x * np.array(0.1, dtype)
    assert_same_bits(cf.tensor(x) * 0.1, expected)
    assert_same_bits(cf.apply(x, lambda x: x * 0.1), expected)
    assert_same_bits(cf.combine(x, 0.1, operator.mul), expected)


def test_a_closure_is_read_at_each_call():
    def scaled(x):
        return cf.where(x > 0, cf.maximum(x, 2) * factor, 0.0)

    for factor in (2, 3):
        assert cf.apply([-1.0, 1.0, 5.0], scaled).tolist() == [0, 2 * factor, 5 * factor]


def test_the_cost_hint_changes_only_the_route(monkeypatch):
    x, workers, run = ordinary((60, 5)), [], Native.run
    monkeypatch.setattr(Native, "run", lambda *a: workers.append(a[2]) or run(*a))
    monkeypatch.setattr("cellfold.engine.settings.usable_cores", lambda: 2)
    with cf.context(engine="threads", workers=2):
        cheap = cf.negative(x)
        monkeypatch.setattr(costs, "NODE", 1.0e-3)
        dear = cf.negative(x[None, None, None, None, None, None, None])  # Not planned before.
    assert workers == [1, 2]
    assert cheap.numpy().tobytes() == dear.numpy().tobytes()


def test_opaque_functions_run_in_python():
    x = ordinary((4, 3))
    banded = cf.bands.split(x, 1)
    result = cf.apply(banded, math.atan, opaque=True)
    assert_same_bits(result, np.float32([[math.atan(v) for v in row] for row in x]))
    assert cf.bands.plan_of(result) == cf.bands.plan_of(banded)
    assert_same_bits(cf.combine(banded, x[0], max, opaque=True), np.maximum(x, x[0]))
    assert_same_bits(cf.apply(x, lambda v: v > 0 and v < 1, opaque=True), (x > 0) & (x < 1))
    assert cf.apply_indexed([5, 5], lambda i, v: "ab".index("ba"[i]), opaque=True).tolist() == [
        1,
        0,
    ]
    assert cf.reduce_axis([[12, 18], [7, 0]], 1, math.gcd, 0, opaque=True).tolist() == [6, 7]
    assert type(problem_of(cf.apply, [1], math.atan, opaque=True)) is cf.DTypeMismatch
    assert type(problem_of(cf.apply, [1], str, opaque=True)) is cf.DTypeMismatch


@pytest.mark.parametrize("opaque", [False, True])
def test_an_indexed_map_of_nothing_makes_no_calls(opaque):
    assert cf.apply_indexed(np.ones((3, 0)), pytest.fail, opaque=opaque).shape == (3, 0)


@pytest.mark.parametrize(
    ("name", "kind", "call"),
    [
        ("add", cf.ShapeMismatch, lambda: cf.add([1, 2], [1, 2, 3])),
        ("add", cf.InvalidShape, lambda: cf.add(np.ones(2**22, "f2"), np.ones((2**22, 1), "f2"))),
        ("add", cf.DTypeMismatch, lambda: cf.add([1.0], np.ones(1))),
        ("add", cf.DTypeMismatch, lambda: cf.add([True], [True])),
        ("multiply", cf.DTypeMismatch, lambda: cf.multiply([1], 0.5)),
        ("divide", cf.DTypeMismatch, lambda: cf.divide([4], [2])),
        ("sqrt", cf.DTypeMismatch, lambda: cf.sqrt([4])),
        ("where", cf.DTypeMismatch, lambda: cf.where([1], 1.0, 2.0)),
        ("combine", cf.DTypeMismatch, lambda: cf.combine([1], [1.0], lambda x, y: x)),
        ("apply", cf.DTypeMismatch, lambda: cf.apply([1], lambda x: x.astype("uint8"))),
        ("apply", cf.CellfoldError, lambda: cf.apply([1.0], math.sin)),
        ("apply", cf.InvalidArgument, lambda: cf.apply([1.0], 3)),
        ("apply_indexed", cf.DTypeMismatch, lambda: cf.apply_indexed([1], operator.lt)),
        ("sum", cf.DTypeMismatch, lambda: cf.sum([True], 0)),
        ("sum", cf.InvalidArgument, lambda: cf.sum(1.0, 0)),
        ("max", cf.InvalidArgument, lambda: cf.max([[1.0]], (0, -2))),
        ("min", cf.InvalidShape, lambda: cf.min(np.ones((2**50, 0)), 1)),
        ("mine", cf.InvalidArgument, lambda: cf.reduce_axis([1], 1, operator.add, 0, name="mine")),
        ("reduce_axis", cf.DTypeMismatch, lambda: cf.reduce_axis([1], 0, operator.lt, 0)),
    ],
)
def test_refusals(name, kind, call):
    problem = problem_of(call)
    assert (problem.operation, type(problem)) == (name, kind)


def folded(x, axis, step, initial):
    terms = np.moveaxis(x, axis, 0)
    return functools.reduce(step, terms, np.full(terms.shape[1:], initial, x.dtype))


@on_each_engine
@generated
@given(st.data(), shapes(min_rank=1))
def test_reduce_axis_folds_from_the_left(engine, data, shape):
    def step(total, x):
        return total * 0.5 - x

    x, axis = ordinary(shape), data.draw(st.integers(-len(shape), len(shape) - 1))
    t = data.draw(operands(x))
    with handed_out(engine):
        assert_same_bits(cf.reduce_axis(t, axis, step, 3), folded(x, axis, step, 3))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("axis", [0, 1])
def test_sum_max_and_min(dtype, axis):
    x = ordinary((21, 27), dtype)
    assert_same_bits(cf.max(x, axis), x.max(axis))
    assert_same_bits(cf.min(x, axis, keepdims=True), x.min(axis, keepdims=True))
    if dtype != "bool":
        wide = x.astype("float32") if x.itemsize == 2 else x
        assert_same_bits(cf.sum(x, axis), folded(wide, axis, np.add, 0).astype(dtype))


def test_several_axes_fold_in_row_major_order():
    x = ordinary((5, 3, 7))
    assert_same_bits(cf.sum(x), np.add.accumulate(x.ravel())[-1])
    assert_same_bits(cf.sum(x, (2, 0)), cf.sum(x.transpose(1, 0, 2).reshape(3, 35), 1))


def test_special_values_in_reductions():
    assert cf.sum(np.broadcast_to(np.float32(1), 20_000_000), 0).item() == 16777216
    assert_same_bits(cf.sum([-0.0], 0), np.float32(0))
    assert_same_bits(cf.sum([math.inf, -math.inf], 0), np.float32("nan"))
    assert_same_bits(cf.max([[-0.0, 0], [0, -0.0], [-math.nan, 1]], 1), np.float32([0, 0, "nan"]))
    assert_same_bits(cf.min([[-0.0, 0], [0, -0.0]], 1), np.float32([-0.0, -0.0]))
    assert (cf.max([], 0).item(), cf.min(np.int32([]), 0).item()) == (-math.inf, 2**31 - 1)
    assert cf.sum(np.int32([2**31 - 1, 1]), 0).item() == -(2**31)


def test_the_callers_floating_point_mode_does_not_show():
    torch = pytest.importorskip("torch")
    tiny = np.uint32([1, 2, 3] * 4).view("float32")

    def digests():
        t = cf.tensor(tiny)
        results = t + t, t + 1e-40, t > 0, cf.sum(t), cf.tensor([1e-40]), t.astype("bfloat16")
        return [result.digest() for result in results], t.tolist()

    expected = digests()
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush subnormals")
    try:
        actual, flushed = digests(), (tiny + tiny).view("uint32")
    finally:
        torch.set_flush_denormal(False)
    assert actual == expected
    assert not flushed.any()


def test_the_spec_agrees_on_functions_that_only_move_a_nan_or_change_the_dtype():
    x = np.array([0xFFC00123], np.uint32).view(np.float32)
    for library in cf, cellfold_spec:
        moved = (
            library.apply(x, lambda a: a),
            library.combine(x, x, lambda a, b: b),
            library.apply_indexed(x, lambda i, a: a),
        )
        assert [np.asarray(t).view(np.uint32).item() for t in moved] == [0xFFC00123] * 3
        assert np.asarray(library.apply(x, lambda a: a + 1)).view(np.uint32) == 0x7FC00000
        with pytest.raises(ValueError, match=r"(?i)dtype"):
            library.apply_indexed(x, lambda i, a: a > 0)
