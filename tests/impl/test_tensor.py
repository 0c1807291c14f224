"""Constructors, and the habits that Python users expect of a tensor."""

import array
import copy
import hashlib
import pickle
from pathlib import Path

import numpy as np
import pytest

import cellfold as cf
from cellfold.execute.job import Job
from cellfold.execute.sweeps import Native
from impl.tensor_cases import BFLOAT16, DTYPES, any_bits, assert_same_bits, problem_of

GRID = np.arange(6, dtype="float32").reshape(2, 3)


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (1.5, "float32"),
        ([[1, 2.5]], "float32"),
        ([], "float32"),
        (range(3), "int64"),
        ([True], "bool"),
        (np.float64(0.1), "float64"),
        ([np.ones(2), np.ones(2)], "float64"),
        (np.arange(3, dtype=">i4"), "int32"),
        (np.ones(9, [("pad", "u1"), ("x", "f4")])["x"], "float32"),
        (array.array("d", [1, 2]), "float64"),
    ],
)
def test_data_keeps_its_dtype_and_python_floats_become_float32(data, dtype):
    assert_same_bits(cf.tensor(data), np.array(data, dtype))


def test_a_dtype_converts_once():
    assert cf.tensor([0.1], dtype="float64").item() == 0.1
    assert cf.tensor(np.uint8([255]), dtype=np.float32).item() == 255
    assert cf.tensor([1 + 2**-8 + 2**-40], dtype="bfloat16").item() == 1 + 2**-7
    assert cf.tensor([-2.5, 1e30]).astype("int32").tolist() == [-2, 2**31 - 1]


def test_full_from_list_and_from_storage():
    assert_same_bits(cf.full((2, 1), 0.1), np.full((2, 1), 0.1, "float32"))
    assert_same_bits(cf.full((), 3, dtype="int32"), np.int32(3))
    assert_same_bits(cf.from_list((2, 3), [0.0, 1, 2, 3, 4, 5]), GRID)
    assert_same_bits(cf.from_storage((2, 3), GRID.tobytes()), GRID)
    assert_same_bits(cf.from_storage((2, 3), array.array("f", range(6))), GRID)
    buffer = GRID.flatten()
    assert np.shares_memory(cf.from_storage((2, 3), buffer).numpy(), buffer)
    assert not buffer.flags.writeable


@pytest.mark.parametrize(
    ("kind", "function", "args"),
    [
        (cf.InvalidShape, cf.full, ((2**40, 2**40), 0.0)),
        (cf.InvalidShape, cf.full, ((1,) * 33, 0.0)),
        (cf.InvalidShape, cf.full, ((0, 2**70), 0.0)),
        (cf.InvalidArgument, cf.full, ((2.0,), 0.0)),
        (cf.InvalidArgument, cf.full, ((2,), [1, 2])),
        (cf.InvalidArgument, cf.from_list, ((2,), [1.0])),
        (cf.InvalidShape, cf.from_list, ((2**50,), [1.0])),
        (cf.InvalidShape, cf.from_storage, ((2,), np.ones(3))),
        (cf.InvalidShape, cf.from_storage, ((2**50,), np.ones(3))),
        (cf.InvalidArgument, cf.from_storage, ((2,), np.ones(4)[::2])),
        (cf.InvalidArgument, cf.from_storage, ((2,), [1.0, 2.0])),
        (cf.InvalidArgument, cf.tensor, ([[1], []],)),
        (cf.InvalidArgument, cf.tensor, (np.ma.ones(2),)),
        (cf.DTypeMismatch, cf.tensor, ("text",)),
        (cf.DTypeMismatch, cf.tensor, (None,)),
        (cf.DTypeMismatch, cf.tensor, ([2**63, -1],)),
        (cf.DTypeMismatch, cf.tensor, (np.ones(2, "complex64"),)),
        (cf.InvalidShape, cf.Tensor.item, (cf.tensor([]),)),
    ],
)
def test_refusals(kind, function, args):
    problem = problem_of(function, *args)
    assert (type(problem), problem.operation) == (kind, function.__name__)


def test_python_integers_never_wrap_on_the_way_in():
    assert type(problem_of(cf.tensor, [2**31], dtype="int32")) is cf.DTypeMismatch
    assert type(problem_of(cf.full, (), 2**63)) is cf.DTypeMismatch


def test_a_tensor_never_changes():
    source = GRID.copy()
    t = cf.tensor(source)
    source[...] = 9
    np.array(t)[...] = 9
    for view in t.numpy(), np.asarray(t), cf.reshape(t, (6,)).numpy():
        with pytest.raises(ValueError, match="WRITEABLE"):
            view.setflags(write=True)
    with pytest.raises(TypeError):
        np.negative(GRID, out=t)
    assert_same_bits(t, GRID)


def test_worker_counts():
    with cf.context(workers=5):
        t = cf.tensor(GRID)
    one = t.with_workers(0)
    assert (t.workers, one.workers, one.digest()) == (5, 1, t.digest())
    assert [x.workers for x in (one + t, cf.concat([one, t], 0), cf.sum(one, 0))] == [5, 5, 1]


def test_results_keep_the_first_fill_and_start_from_it():
    t = cf.tensor(GRID)
    seven, nine = t.with_fill(7), t.with_fill(9)
    results = (
        seven + nine,
        seven.T,
        seven @ t.T,
        cf.concat([seven, nine], 0),
        cf.sum(seven),
        seven > 1,
    )
    assert {result.fill for result in results} == {7}


def test_a_cell_that_was_never_written_shows_the_fill(monkeypatch):
    t = cf.tensor(np.ones(2, "float32")).with_fill(7)
    monkeypatch.setattr(Job, "add", lambda *_: None)
    monkeypatch.setattr(Native, "run", lambda *_: None)
    with cf.context(engine="threads", always_split=True):
        assert (-t).tolist() == cf.flip(t, 0).tolist() == [7, 7]


def test_python_habits():
    t = cf.tensor(GRID)
    assert (len(t), t.ndim, t.size, [row.tolist() for row in t]) == (2, 2, 6, GRID.tolist())
    assert (float(t[1, 2]), int(t[1:, 1:2]), bool(t[0, 0]), "ab"[cf.tensor(1)]) == (
        5,
        4,
        False,
        "b",
    )
    assert repr(t) == "Tensor([[0., 1., 2.],\n        [3., 4., 5.]], shape=[2, 3], dtype=float32)"
    assert len(repr(cf.full((999, 999), 0.0))) < 400
    assert (f"{t[0, 1]:.2f}", f"{t}", 4 in t, 9 in t) == ("1.00", repr(t), True, False)
    assert t != None  # noqa: E711
    with pytest.raises(IndexError):
        t[2]
    with pytest.raises(TypeError):
        len(t[0, 0])
    with pytest.raises(cf.InvalidArgument):
        bool(t == t)


def test_numpy_works_on_tensors():
    t, total = cf.tensor(GRID), GRID.copy()
    assert isinstance(GRID @ t.mT, cf.Tensor)
    assert_same_bits(GRID @ t.mT, GRID @ GRID.T)
    assert_same_bits(np.exp(t), np.exp(GRID))
    assert np.all(t == GRID)
    total += t
    assert_same_bits(total, 2 * GRID)


def test_digest():
    expected = hashlib.sha256(b"cellfold-1 float32 [2,3]\n" + GRID.astype("<f4").tobytes())
    assert cf.tensor(GRID.astype(">f4")).digest() == expected.hexdigest()


@pytest.mark.parametrize("dtype", DTYPES)
def test_pickle_and_dlpack_keep_every_bit(dtype):
    class Exporter:
        def __dlpack__(self, **options):
            return t.__dlpack__(**options)

    x = any_bits((2, 2, 4, 3), dtype)
    t = cf.bands.split(x, 1).with_workers(3)
    for other in pickle.loads(pickle.dumps(t)), copy.deepcopy(t):
        assert_same_bits(other, x)
        assert (other.workers, cf.bands.plan_of(other)) == (3, cf.bands.plan_of(t))
    assert_same_bits(cf.tensor(Exporter()), x)


def test_a_saved_pickle_still_loads():
    saved = (Path(__file__).parents[1] / "samples" / "tensor.pickle").read_bytes()
    t = pickle.loads(saved)
    assert_same_bits(t, np.arange(12).reshape(2, 2, 3).astype(BFLOAT16))
    assert (t.workers, t.fill, cf.bands.plan_of(t)) == (3, 7, cf.bands.row_plan(0, 2, 1))
    restore, (version, *state) = t.__reduce__()
    assert "format 2" in str(problem_of(restore, version + 1, *state))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torch_both_ways(dtype):
    torch = pytest.importorskip("torch")
    theirs = torch.arange(6.0).reshape(2, 3).to(getattr(torch, dtype)).requires_grad_()
    t = cf.tensor(theirs.T)
    assert_same_bits(t, GRID.T.astype(dtype))
    assert torch.equal(torch.from_dlpack(t).zero_(), torch.zeros_like(theirs.T))
    assert torch.equal(torch.from_dlpack(t), theirs.T)
    assert torch.from_dlpack(t, copy=False).data_ptr() == t.numpy().ctypes.data


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda t: cf.sum(t, 2), "there is no such axis: 2"),
        (lambda t: cf.flip(t, 10**5000), "there is no such axis: ..."),
        (lambda t: t[np.int64(5)], "the index is outside axis 0: 5"),
        (lambda t: cf.concat([t, t.T], 0), "part 1 has another rank or other extents: [3, 2]"),
        (lambda t: t @ np.ones((3, 2)), "convert one with astype"),
        (lambda t: cf.sum(t > 2), "convert with astype"),
        (lambda t: t**3, "** is exact only for"),
        (lambda t: cf.apply(t, np.exp), "use cf.exp"),
        (cf.compile(lambda t: np.exp(t)), "use cf.exp"),
    ],
)
def test_a_message_shows_the_culprit_or_the_way_out(call, words):
    assert words in str(problem_of(call, cf.tensor(GRID)))
