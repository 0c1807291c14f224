"""Problems: raised by default, carried by the result on request."""

import pickle

import numpy as np
import pytest

import cellfold as cf
from impl.tensor_cases import problem_of

GRID = [[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]


@pytest.fixture(autouse=True)
def sticky():
    with cf.context(errors="sticky"):
        yield


def failed(name):
    return cf.tensor(GRID).reject(name)


FAILURES = [
    lambda t: t + t.T,
    lambda t: t @ t,
    lambda t: t[5],
    lambda t: cf.reshape(t, (4,)),
    lambda t: cf.transpose(t, (0, 0)),
    lambda t: cf.flip(t, 2),
    lambda t: cf.slice(t, 0, 0, 3),
    lambda t: cf.set_slice(t, 0, 1, t),
    lambda t: cf.concat([t, t.T], 0),
    lambda t: cf.broadcast_to(t, (3,)),
    lambda t: cf.upsample_nearest(t, -1),
    lambda t: cf.pad(t, [1], [1]),
    lambda t: cf.sum(t, 2),
    lambda t: cf.apply(t, lambda x: cf.where(x, x, x)),
    lambda t: cf.bands.combine(t, t.T, np.add),
    lambda t: cf.matmul_grads(t, t, t)[1],
]


@pytest.mark.parametrize("call", FAILURES)
def test_a_failure_carries_what_it_would_raise_and_keeps_its_first_operand(call):
    t = cf.tensor(GRID).with_workers(3)
    result = call(t)
    cleared, problem = result.check()
    with cf.context(errors="raise"):
        raised = problem_of(call, t)
    assert (type(problem), str(problem)) == (type(raised), str(raised))
    assert (result.shape, result.workers, result.problem) == ((2, 3), 3, problem)
    assert (cleared.problem, cleared.tolist(), t.problem) == (None, GRID, None)


@pytest.mark.parametrize("call", [*FAILURES, cf.copy, cf.tensor, lambda t: t.with_workers(2)])
def test_an_earlier_failure_wins(call):
    first = failed("first")
    assert call(first).problem is first.problem


def test_the_leftmost_failure_wins_and_no_function_is_called():
    good, left, right = cf.full((), 7.0), failed("left"), failed("right")
    assert cf.combine(left, right, pytest.fail).problem is left.problem
    assert cf.combine(b=right, fn=pytest.fail, a=left).problem is left.problem
    assert cf.reduce_axis(left, 0, pytest.fail, 0).problem is left.problem
    assert cf.set_slice(left, 0, 0, right).problem is left.problem
    assert cf.concat([good, left, right], 0).problem is left.problem
    assert left.reject("again").problem is left.problem
    cleared, problem = (good + right).check()
    assert (cleared.item(), problem) == (7, right.problem)


@pytest.mark.parametrize(
    "call",
    [
        lambda: cf.full((2**50,), 0.0),
        lambda: cf.from_list((3,), [1.0]),
        lambda: cf.concat([], 0),
        lambda: cf.tensor([[1], [2, 3]]),
    ],
)
def test_with_no_operand_an_empty_tensor_is_left(call):
    cleared, problem = call().check()
    assert isinstance(problem, cf.CellfoldError)
    assert cleared.tolist() == []


def test_a_borrowed_first_operand_is_copied():
    array = np.float32(GRID)
    result = cf.flip(array, 9)
    array[...] = 0
    assert result.check()[0].tolist() == GRID


READS = [
    *(cf.Tensor.numpy, cf.Tensor.tolist, cf.Tensor.item, cf.Tensor.digest, cf.Tensor.expect),
    *(np.asarray, np.from_dlpack, bool, float, cf.bands.gather, cf.bands.bands_of),
]


@pytest.mark.parametrize("read", READS)
def test_reading_raises_the_problem(read):
    t = failed("mine")
    assert problem_of(read, t) is t.problem


def test_a_usable_tensor_passes_every_check():
    t = cf.tensor(GRID)
    assert t.check()[0] is t.expect() is t.value_or(None) is t
    assert t.check()[1] is failed("mine").value_or(None) is None


def test_outside_the_context_a_failed_operand_raises():
    t = failed("mine")
    with cf.context(errors="raise"):
        assert problem_of(cf.copy, t) is t.problem
        assert problem_of(cf.tensor(GRID).reject, "other").operation == "other"


def test_a_failed_tensor_inside_a_function_keeps_its_own_problem():
    scale = cf.full((), 2.0).reject("mine")
    assert cf.apply(GRID, lambda x: x * scale).problem.operation == "apply"
    assert scale.problem.operation == "mine"


def test_errors_of_the_users_own_are_not_swallowed():
    with pytest.raises(ZeroDivisionError):
        cf.apply(GRID, lambda x: 1 // 0)


def test_problems_print_and_pickle():
    texts = {
        "reshape: shapes [2, 3] and [] do not match": cf.reshape(GRID, ()),
        "full: shape [-1] is invalid or exceeds the machine capacity": cf.full((-1,), 0),
        "mine: invalid argument for shape [2, 3]": failed("mine"),
    }
    for text, t in texts.items():
        assert str(problem_of(pickle.loads(pickle.dumps(t)).expect)) == text
        assert text in repr(t)
