"""Bands: their plans, their buffers, and the operations that keep them."""

import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cellfold as cf
from cellfold import bands
from cellfold.bands import Band, Geometry, Rows, fork, image_plan, leaf, plan_of, row_plan
from cellfold.engine import memory, processes, schedule
from cellfold.plan import bands as plans
from cellfold.tensor import storage
from cellfold.tensor.storage import Storage
from impl.tensor_cases import (
    any_bits,
    assert_same_bits,
    generated,
    handed_out,
    on_each_engine,
    ordinary,
    problem_of,
    shapes,
)

IMAGES = np.arange(2 * 3 * 5 * 4, dtype="float32").reshape(2, 3, 5, 4)


@st.composite
def covering_plans(draw, shape):
    """Cuts anywhere in each image, empty bands included."""
    batch, _, height, _ = bands.geometry_of(shape)
    cuts = draw(st.lists(st.integers(0, batch * height), max_size=4))
    edges = sorted([*cuts, *(image * height for image in range(batch + 1)), 0])
    return fork(*itertools.starmap(leaf, itertools.pairwise(edges)))


@pytest.fixture
def no_gather(monkeypatch):
    """Call it, and from then on a gather fails the test. It returns the way to undo that."""

    def forbid():
        monkeypatch.setattr(Storage, "gather_into", lambda *_: pytest.fail("gathered"))
        return monkeypatch.undo

    return forbid


def sizes(plan):
    return [rows.size for rows in plan.ranges]


def test_geometries():
    assert bands.geometry_of((7, 2, 3, 5, 4)) == Geometry(14, 3, 5, 4)
    assert bands.geometry_of((5, 4)) == Geometry(1, 1, 5, 4)
    assert (Geometry(2, 3, 5, 4).elements, bands.geometry_of(()).elements) == (120, 1)


def test_plans():
    assert (sizes(row_plan(0, 5, 2)), sizes(row_plan(0, 7, 1))) == ([1, 1, 1, 2], [3, 4])
    assert row_plan(3, 1, 9) == leaf(3, 4)
    a, b, c = leaf(0, 2), leaf(2, 4), leaf(4, 6)
    assert image_plan(3, 2, 0) == fork(a, fork(b, c)) != fork(fork(a, b), c)
    assert image_plan(0, 2, 3) == leaf(0, 0)
    assert (fork(b, c).first, fork(b, c).end) == (2, 6)
    assert (fork(b, c).within_one_image(6), fork(b, c).within_one_image(4)) == (True, False)
    assert image_plan(5000, 2, 1) == pickle.loads(pickle.dumps(image_plan(5000, 2, 1)))


@pytest.mark.parametrize(
    ("ranges", "lengths", "valid", "covers"),
    [
        ([(0, 2), (2, 3), (3, 4)], [4, 2, 2], True, True),
        ([(0, 2), (2, 3)], [4, 2], True, False),
        ([(2, 4)], [4], True, False),
        ([(0, 3), (3, 4)], [6, 2], False, False),
        ([(0, 2), (2, 4), (4, 5)], [4, 4, 2], False, False),
        ([(0, 2), (2, 4)], [4, 5], False, False),
        ([(0, 1), (2, 4)], [2, 4], False, False),
        ([(0, 2), (1, 2), (2, 4)], [4, 2, 4], False, False),
    ],
)
def test_inspection(ranges, lengths, valid, covers):
    geometry = Geometry(2, 1, 2, 2)
    found = plans.inspect(geometry, [Rows(*rows) for rows in ranges], lengths)
    assert found == (valid, ranges[0][0], ranges[-1][1], len(ranges))
    assert bands.covers(geometry, found) == covers


@on_each_engine
@generated
@given(st.data(), shapes(max_rank=5))
def test_any_plan_holds_the_same_elements(engine, data, shape):
    x, geometry = any_bits(shape), bands.geometry_of(shape)
    first, second = data.draw(covering_plans(shape)), data.draw(covering_plans(shape))
    with handed_out(engine):
        t = bands.split(x, first)
        moved = bands.repartition(t, second)
        indices = bands.map_indexed(bands.split(np.zeros(shape, "int32"), first), lambda i, _: i)
    assert (plan_of(t), plan_of(moved)) == (first, second)
    assert bands.covers(geometry, bands.inspect(moved))
    assert_same_bits(indices, np.arange(x.size, dtype="int32").reshape(shape))
    for banded in t, moved:
        assert_same_bits(bands.gather(banded, out=np.empty_like(x)), x)
        for rows, buffer in bands.bands_of(banded):
            at = [bands.global_index(geometry, rows, local) for local in range(buffer.size)]
            assert buffer.flags.c_contiguous
            assert_same_bits(buffer.ravel(), x.ravel()[at])


@generated
@given(st.data(), st.integers(0, 10), st.integers(0, 10))
def test_a_range_read_crosses_bands_and_images(data, first, end):
    first, end = sorted((first, end))
    rows = np.concatenate(list(IMAGES), axis=1)[:, first:end]
    for t in IMAGES, bands.split(IMAGES, data.draw(covering_plans(IMAGES.shape))):
        assert_same_bits(bands.read_range(t, first, end), rows)
        halo = bands.read_range(
            t, first, end, out=np.zeros((3, end - first + 2, 4), "f4"), offset=1
        )
        assert_same_bits(halo, np.pad(rows, [(0, 0), (1, 1), (0, 0)]))


def test_a_range_read_skips_other_bands(monkeypatch):
    t, looked_at, band = bands.split(IMAGES, 3), [], storage._band
    monkeypatch.setattr(storage, "_band", lambda x, rows: looked_at.append(rows) or band(x, rows))
    bands.read_range(t, 4, 6)
    assert looked_at == [(4, 5), (5, 6)]


def test_one_whole_image_is_never_copied():
    t = cf.tensor(IMAGES[0])
    ((rows, buffer),) = bands.bands_of(bands.split(t, 0))
    assert rows == (0, 5)
    assert np.shares_memory(buffer, t.numpy())
    assert np.shares_memory(bands.gather(t), t.numpy())
    assert not buffer.flags.writeable


def test_aligning_and_padding_by_nothing_do_nothing():
    t = bands.split(IMAGES, 1)
    assert bands.align(t, plan_of(t)) is t
    assert cf.pad(t, [0] * 4, [0] * 4) is cf.pad(t, [0] * 4, [0] * 4, mode="edge") is t
    assert plan_of(bands.align(t, image_plan(2, 5, 2))) == image_plan(2, 5, 2)


@on_each_engine
@pytest.mark.parametrize(
    "function",
    [
        cf.copy,
        lambda t: bands.map(t, lambda x: x * x) - 1,
        lambda t: bands.map_indexed(t, lambda index, x: x * index),
        lambda t: bands.combine(t, t, lambda x, y: x + y),
        lambda t: IMAGES[0, :, :, :1] - t * IMAGES[:, :1, :1],
        lambda t: cf.concat([t, t[:, 1:]], 1),
        lambda t: cf.flip(cf.slice(t, 3, 1, 2, 2), 1),
        lambda t: t[:, ::-2, :, ::-1],
        lambda t: t[:, :2, :, :1],
        lambda t: cf.broadcast_to(t[:, :1], (2, 6, 5, 4)),
        lambda t: cf.gather(t, (2, 2, 5, 3), (60, 40, 4, 1), offset=1, reverse=[1, 3]),
    ],
)
def test_operations_that_keep_the_bands(engine, function, no_gather):
    t, expected = bands.split(IMAGES, 2), function(cf.tensor(IMAGES)).numpy()
    allow = no_gather()
    with handed_out(engine):
        result = function(t)
    assert (plan_of(result), result.shape, result.workers) == (
        plan_of(t),
        expected.shape,
        t.workers,
    )
    allow()
    assert_same_bits(result, expected)


@generated
@given(st.tuples(*[st.sampled_from([0, 1, -1, 4, 20, -20])] * 2), st.integers(0, 59))
def test_any_view_of_bands_selects_what_it_does_of_the_dense_tensor(steps, offset):
    view = (2, 2, 5, 2), (60, steps[0], 4, steps[1])
    with cf.context(errors="sticky"):
        banded, dense = (
            cf.gather(t, *view, offset=offset) for t in (bands.split(IMAGES, 1), IMAGES)
        )
    assert str(banded.problem) == str(dense.problem)
    assert_same_bits(banded.check()[0], dense.check()[0])


def test_a_map_over_a_corner_is_no_broadcast():
    options = {"shape": (4, 3), "maps": [lambda i, j: (i, j)]}
    with handed_out("threads"):
        corner = cf.map_reduce([IMAGES[0, 0]], lambda _, x: -x, 0, **options)
    assert_same_bits(corner, -IMAGES[0, 0, :4, :3])


def test_operations_that_gather():
    t, whole = bands.split(IMAGES, 1), image_plan(2, 5, 0)
    for result in cf.flip(t, 2), cf.concat([t, t], 3), cf.concat([t, bands.split(t, 2)], 1):
        assert plan_of(result) == whole
    assert plan_of(cf.upsample_nearest(t, 0)) == image_plan(2, 0, 0)


def test_which_operand_decides_the_bands(no_gather):
    whole, coarse, fine = (bands.split(IMAGES, depth) for depth in range(3))
    other = bands.split(IMAGES, fork(leaf(0, 1), leaf(1, 5), leaf(5, 6), leaf(6, 10)))
    allow = no_gather()
    results = [whole + fine, fine + coarse, coarse + other, other + coarse]
    assert list(map(plan_of, results)) == list(map(plan_of, [fine, coarse, coarse, other]))
    allow()
    assert {result.digest() for result in results} == {(whole * 2).digest()}


def test_a_chain_stays_in_shared_memory(no_gather, monkeypatch):
    x, sent, run = ordinary((1, 3, 200, 300)), [], processes.Pool.run
    with handed_out("processes"):
        t = cf.tensor(x)
        allow = no_gather()
        monkeypatch.setattr(
            processes._Staging, "_like", small_copies_only(processes._Staging._like)
        )
        monkeypatch.setattr(processes.Pool, "run", lambda *a: sent.extend(a[2]) or run(*a))
        large = cf.upsample_nearest(abs(t * 2 + t), 2)
        result = cf.concat([large, -large], 1)
    assert sizes(plan_of(result)) == [200, 200]
    assert all(memory.is_shared(band.buffer) for band in bands.bands_of(result))
    assert len(sent) == 12
    assert max(map(len, sent)) < 2000
    allow()
    expected = abs(x * 2 + x).repeat(2, 2).repeat(2, 3)
    assert_same_bits(result, np.concatenate([expected, -expected], 1))


def small_copies_only(like):
    return lambda self, array: like(self, array) if array.size == 1 else pytest.fail("copied")


def test_little_work_or_one_worker_stays_inline(monkeypatch):
    routes, run = [], schedule.Route.run
    monkeypatch.setattr(schedule.Route, "run", lambda *a: routes.append(a[0].engine) or run(*a))
    with cf.context(engine="threads"):
        -bands.split(IMAGES, 2).with_workers(4)
    with cf.context(engine="threads", workers=1):
        -bands.split(np.ones((2, 999, 999), "float32"), 2)
    assert set(routes) == {"inline"}


def test_transform_replaces_bands():
    def doubled(band):
        first, end = band.rows
        rows = band.buffer.repeat(2, 1)
        return [
            Band(Rows(2 * first, first + end), rows[:, : end - first]),
            Band(Rows(first + end, 2 * end), rows[:, end - first :]),
        ]

    result = bands.transform(IMAGES, doubled, shape=(2, 3, 10, 4))
    assert_same_bits(result, IMAGES.repeat(2, 2))
    assert plan_of(result) == image_plan(2, 10, 1)


@pytest.mark.parametrize(
    ("kind", "call"),
    [
        (cf.InvalidArgument, lambda t: bands.split(t, leaf(0, 10))),
        (cf.InvalidArgument, lambda t: bands.split(t, -1)),
        (cf.InvalidArgument, lambda t: bands.align(t, leaf(0, 5))),
        (cf.InvalidArgument, lambda t: bands.repartition(t, None)),
        (cf.InvalidArgument, lambda t: bands.combine(t, IMAGES, np.add)),
        (cf.InvalidArgument, lambda t: bands.read_range(t, 3, 11)),
        (cf.ShapeMismatch, lambda t: bands.read_range(t, 0, 3, out=np.empty((3, 2, 4), "f4"))),
        (cf.ShapeMismatch, lambda t: bands.gather(t, out=np.empty(7, "f4"))),
        (cf.DTypeMismatch, lambda t: bands.gather(t, out=np.empty(120))),
        (cf.InvalidArgument, lambda t: bands.transform(t, lambda band: [])),
        (cf.InvalidArgument, lambda t: bands.transform(t, lambda band: [band, band])),
        (cf.InvalidArgument, lambda t: bands.transform(t, lambda b: [Band(b.rows, b.buffer[1:])])),
        (cf.InvalidArgument, lambda t: bands.transform(t, lambda b: [Band(b.rows, t.reject("x"))])),
    ],
)
def test_refusals(kind, call):
    assert type(problem_of(call, bands.split(IMAGES, 1))) is kind
