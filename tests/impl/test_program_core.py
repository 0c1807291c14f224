"""get, set, map_reduce, conv2d and max_pool2d, run eagerly."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cellfold as cf
import cellfold_spec as spec
from cellfold.backend.matmul.launches import product_launches
from cellfold.execute import folds
from cellfold.plan.affine import Index, counters
from cellfold.plan.straighten import straighten
from cellfold_spec.arithmetic import same_bits

random = np.random.default_rng(0)


def normal(*shape, dtype="float32"):
    return (random.normal(size=shape) * 9).astype(dtype)


def first(_, element):
    return element


def test_set_leaves_the_old_tensor_readable():
    old = cf.tensor([[1.0, 2.0], [3.0, 4.0]])
    new = cf.set(old, (1, 0), cf.get(old, (0, 1)))
    assert (old.tolist(), new.tolist()) == ([[1, 2], [3, 4]], [[1, 2], [2, 4]])
    assert cf.get(cf.set(np.float32(1), (), 5), ()).item() == 5


@pytest.mark.parametrize("index", [(2, 0), (0, -1), (0,), (0, 0, 0), (0.5, 0), None])
def test_an_index_names_exactly_one_cell(index):
    for operation in (cf.get, lambda *args: cf.set(*args, 1)):
        with pytest.raises(cf.InvalidArgument):
            operation(normal(2, 2), index)
        with pytest.raises(cf.InvalidArgument):
            cf.trace(lambda x, operation=operation: operation(x, index), normal(2, 2))


def test_the_last_reduction_loop_is_innermost():
    digits = np.arange(1, 7).reshape(2, 3)
    options = {"shape": (), "reduction": (3, 2), "maps": [lambda j, i: (i, j)]}
    assert cf.map_reduce([digits], lambda n, d: 10 * n + d, 9, **options).item() == 9142536


def test_inputs_keep_their_own_dtypes():
    values, mask = normal(5), np.array([True, False, True, True, False])
    result = cf.map_reduce(
        [values, mask],
        lambda total, x, keep: cf.where(keep & (x > 0), total + 1, total),
        0,
        shape=(),
        reduction=(5,),
        maps=[lambda i: i, lambda i: i],
        dtype="int32",
    )
    assert same_bits(result.numpy(), np.array((mask & (values > 0)).sum(), np.int32))


@pytest.mark.parametrize(("reduction", "expected"), [((), 8), ((0,), 7), ((3, 0), 7), ((2, 3), 13)])
def test_the_combiner_runs_once_for_each_point_even_with_no_inputs(reduction, expected):
    result = cf.map_reduce([], lambda n: n + 1, 7, shape=(2,), reduction=reduction, maps=[])
    assert result.tolist() == [expected] * 2


@pytest.mark.parametrize("engine", ["inline", "threads", "processes"])
def test_maps_that_no_split_makes_strided(engine):
    x = normal(7, 5)
    options = {"shape": (9, 4), "reduction": (3,)}
    options["maps"] = [lambda i, j, k: ((i - 3 * k) % 7, (i + j - 2) // 3 % 5)]
    with cf.context(engine=engine, workers=2, always_split=True):
        for out_map in (lambda i, j: (i, j), lambda i, j: ((2 * i + j) % 9, j)):
            results = (
                on.map_reduce([x], lambda t, v: t * 3 - v, 1, out_map=out_map, **options)
                for on in (cf, spec)
            )
            assert same_bits(*map(np.asarray, results))


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"out_map": lambda i: i // 2}, "misses a cell"),
        ({"out_map": lambda i: 2 * i % 4}, "misses a cell"),
        ({"loops": (3,)}, "misses a cell"),
        ({"loops": (4, 2), "maps": [lambda i, j: i], "out_map": lambda i, j: i}, "repeats a cell"),
        ({"out_map": lambda i: i + 1}, "output map leaves axis 0"),
        ({"reduction": (1,), "maps": [lambda i, k: i], "out_map": lambda i, k: i}, "of 1 loop"),
        ({"maps": [lambda i: i - 1]}, "input 0 leaves axis 0"),
        ({"maps": [lambda i: 3 * i % 5]}, "input 0 leaves axis 0"),
        ({"maps": [lambda i: (i, 0)]}, "gives 2 indices"),
        ({"maps": []}, "1 inputs and 0 maps"),
        ({"maps": [lambda i: i * i]}, "product of counters"),
        ({"maps": [lambda i: 0 if i == 0 else 1]}, "a comparison"),
        ({"maps": [lambda i: i // 0]}, "divisor of 0"),
        ({"maps": [lambda i: i * 0.5]}, "a float"),
        ({"maps": [lambda i: i * 2**70 % 4]}, "past 2"),
        ({"reduction": (-1,), "maps": [lambda i, k: i]}, "negative"),
        ({"reduction": (2**40,), "maps": [lambda i, k: (i + k) % 5]}, "2.26 points"),
        ({"dtype": "int32"}, "accumulator's dtype"),
    ],
)
def test_a_bad_map_reduce_is_refused(options, why):
    with pytest.raises(cf.CellfoldError, match=why):
        cf.map_reduce([normal(4)], first, 0, **{"shape": (4,), "maps": [lambda i: i], **options})


@pytest.mark.parametrize("dtype", ["float32", "float16", "int32"])
@pytest.mark.parametrize("turned", [False, True])
def test_a_sum_of_products_runs_on_the_matmul_kernel(monkeypatch, dtype, turned):
    loops, loop_of = [], folds.loop_of
    monkeypatch.setattr(folds, "loop_of", lambda *args: loops.append(loop_of(*args)) or loops[-1])
    a, b = normal(3, 9, 20, dtype=dtype), normal(11, 20, dtype=dtype)
    result = cf.map_reduce(
        [a, b],
        lambda total, x, y: y * x + total,
        0,
        shape=(11, 3, 9) if turned else (3, 9, 11),
        loops=(3, 9, 11),
        reduction=(20,),
        maps=[lambda n, i, j, k: (n, 8 - i, k), lambda n, i, j, k: (j, k)],
        out_map=lambda n, i, j: (j, n, i) if turned else (n, i, j),
    ).numpy()
    assert [loop.plan for loop in loops] == [product_launches]
    expected = cf.matmul(a[:, ::-1], b.T).numpy()
    assert same_bits(result, np.moveaxis(expected, 2, 0) if turned else expected)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.data())
def test_any_strided_sum_of_products_is_right(data):
    extents = st.lists(st.sampled_from([3, 1, 2, 9]), max_size=3).map(tuple)
    loops, reduction = data.draw(extents), data.draw(extents.filter(len))
    points = np.indices(loops + reduction)
    order = data.draw(st.permutations(range(len(loops))))
    parts, maps = [], []
    for _ in range(2):
        weights = [data.draw(st.sampled_from([0, 1, 0, -1, 3, 9])) for _ in points]
        offsets = np.tensordot(weights, points, 1)
        start = -offsets.min()
        parts.append(normal(np.ptp(offsets) + 1, dtype="int32"))
        maps.append(lambda *at, w=weights, o=start: sum(map(operator.mul, at, w)) + o)
    terms = parts[0][maps[0](*points)] * parts[1][maps[1](*points)]
    expected = terms.reshape(*loops, -1).sum(-1).transpose(order)
    with cf.context(engine="threads", workers=2, always_split=data.draw(st.booleans())):
        result = cf.map_reduce(
            parts,
            lambda total, x, y: total + x * y,
            0,
            shape=expected.shape,
            loops=loops,
            reduction=reduction,
            maps=maps,
            out_map=lambda *at: [loops[n] - 1 - at[n] if n == 1 else at[n] for n in order],
        )
    assert np.array_equal(result, np.flip(expected, order.index(1)) if 1 in order else expected)


indices = st.recursive(
    st.sampled_from([*counters(3), Index(1), Index(-4)]),
    lambda inner: st.one_of(
        st.builds(Index.__add__, inner, inner),
        st.builds(Index.__mul__, inner, st.integers(-3, 6)),
        st.builds(Index.__floordiv__, inner, st.integers(1, 6)),
        st.builds(Index.__mod__, inner, st.integers(1, 6)),
    ),
)


@settings(max_examples=200, deadline=None)
@given(st.lists(indices, min_size=1, max_size=3), st.tuples(*[st.sampled_from([1, 4, 6, 7])] * 3))
def test_straightening_keeps_every_offset_and_their_order(offsets, extents):
    walk = straighten(extents, 2, offsets)
    assert np.prod(walk.extents[: walk.outer]) == extents[0] * extents[1]
    for old, new in zip(offsets, walk.offsets, strict=True):
        values = [old.at(point) for point in np.ndindex(extents)]
        assert values == [new.at(point) for point in np.ndindex(walk.extents)]
        low, high = old.bounds(extents)
        assert low <= min(values) <= max(values) <= high


def test_reshapes_and_upsampling_need_no_division_at_run_time(monkeypatch):
    monkeypatch.setattr(folds, "_indexed", None)
    x = normal(6, 35)

    def function(x):
        return cf.upsample_nearest(cf.reshape(x, (7, 3, 10)), 3)

    assert cf.compile(function, policy="allocate")(x).digest() == function(x).digest()


@pytest.mark.parametrize(("stride", "padding"), [(1, 0), (2, 1), ((1, 3), (2, 0))])
def test_windows_match_pytorch_on_exact_inputs(stride, padding):
    torch = pytest.importorskip("torch")
    x, w, b = (normal(*shape).round() for shape in ((3, 16, 70, 61), (5, 16, 4, 3), (5,)))
    options = {"stride": stride, "padding": padding}
    expected = torch.conv2d(*map(torch.tensor, (x, w, b)), **options)
    with cf.context(engine="threads", workers=2, always_split=stride == 2):
        assert np.array_equal(cf.conv2d(x, w, b, **options), expected)
        pooled = cf.max_pool2d(x, (4, 3), **options)
    assert np.array_equal(pooled, torch.max_pool2d(torch.tensor(x), (4, 3), **options))


@pytest.mark.parametrize(
    ("shapes", "options", "error"),
    [
        ([(5, 5), (1, 1, 3, 3)], {}, cf.InvalidArgument),
        ([(2, 5, 5), (1, 3, 3, 3)], {}, cf.ShapeMismatch),
        ([(1, 2, 5), (1, 1, 3, 3)], {}, cf.ShapeMismatch),
        ([(1, 5, 5), (1, 1, 3, 3), (2,)], {}, cf.ShapeMismatch),
        ([(1, 5, 5), (1, 1, 3, 3)], {"stride": 0}, cf.InvalidArgument),
        ([(1, 5, 5), (1, 1, 3, 3)], {"padding": (1, 1, 1)}, cf.InvalidArgument),
        ([(1, 5, 5), (1, 1, 3, 3)], {"padding": 2**40}, cf.InvalidArgument),
    ],
)
def test_a_bad_convolution_is_refused_by_name(shapes, options, error):
    operands = [normal(*shape) for shape in shapes]
    with pytest.raises(error, match=r"^conv2d: "):
        cf.conv2d(*operands, **options)
    with cf.context(errors="sticky"):
        assert isinstance(cf.conv2d(*operands, **options).problem, error)
