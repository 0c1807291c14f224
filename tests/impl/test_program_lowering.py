"""What the pass emits, and the memory that it takes."""

import collections
import tracemalloc

import numpy as np
import pytest

import cellfold as cf
from cellfold.engine import processes

X = np.arange(6, dtype=np.float32).reshape(2, 1, 3)


def lower(function, *inputs, policy="reuse"):
    return cf.bufferize(cf.trace(function, *inputs), policy=policy)


def census(lowered):
    """How many instructions of each kind there are, under the names that are printed."""
    kinds = (line.split()[0] for line in str(lowered).splitlines()[1:-1])
    return collections.Counter(kind.title().replace("_", "") for kind in kinds)


def chain(x, steps=50):
    for step in range(steps):
        x = x * 1.5 if step % 2 else x - step
    return x


def sets(x):
    for position in range(1000):
        x = cf.set(x, position, position)
    return x


def test_allocate_copies_before_a_write_and_folds_unit_axes():
    def example(x):
        return cf.set(-x, (1, 0, 2), cf.get(x, (0, 0, 1)))

    assert str(lower(example, X, policy="allocate")).splitlines() == [
        "buffers example(b0: float32[2, 3]):",
        "  alloc b1: float32[2, 3]",
        "  map_reduce for i0<2, i1<1, i2<3: b1[i0, i2] <- negative(b0[i0, i2])  # %1",
        "  alloc b2: float32",
        "  read b2 <- b0[0, 1]  # %2",
        "  alloc b3: float32[2, 3]",
        "  copy b3 <- b1",
        "  write b3[1, 2] <- b2  # %3",
        "  return b3",
    ]
    assert "Copy" not in census(lower(example, X))
    assert lower(example, X)(X).shape == (2, 1, 3)


def test_a_chain_of_elementwise_steps_takes_one_buffer():
    x = np.ones(4_000_000, np.float32)
    lowered = lower(chain, x)
    assert (lowered.peak_bytes, lower(chain, x, policy="allocate").peak_bytes) == (
        x.nbytes,
        50 * x.nbytes,
    )
    with cf.context(engine="inline"):
        expected = chain(cf.tensor(x[:64]))
        lowered(x)
        tracemalloc.start()
        result = lowered(x)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert x.nbytes <= peak < 1.1 * x.nbytes
    assert result[-64:].digest() == expected.digest()


def test_chained_sets_copy_once():
    x = np.zeros(1000, np.float32)
    lowered = lower(sets, x)
    assert (census(lowered)["Copy"], census(lower(sets, x, policy="allocate"))["Copy"]) == (1, 1000)
    assert lowered(x).tolist() == list(range(1000))
    assert not x.any()


def test_a_constant_repeated_is_a_fill():
    lowered = lower(lambda: (cf.full((4096, 4096), 0.5), np.zeros((8, 8), np.int32)))
    assert (lowered.literal_bytes, census(lowered)) == (0, {"Alloc": 2, "Fill": 2})
    zeros = np.array([0.0, -0.0, 0.0], np.float32)
    assert census(lower(lambda: zeros)) == {"Init": 1}


def test_a_literal_is_copied_before_it_is_set():
    lowered = lower(lambda v: (cf.set(X, (0, 0, 0), v), X), np.zeros((), np.float32))
    for value in (7, 8):
        changed, same = lowered(np.array(value, np.float32))
        assert (changed[0, 0, 0].item(), same.tolist()) == (value, X.tolist())


@pytest.mark.parametrize("policy", ["allocate", "reuse"])
def test_broadcasts(policy):
    def emitted(function):
        return census(lower(function, X, policy=policy))

    assert emitted(lambda x: cf.broadcast_to(x, x.shape)) == {}
    assert emitted(lambda x: cf.broadcast_to(x, (2, 5, 3))) == {"Alloc": 1, "Broadcast": 1}
    assert emitted(lambda x: cf.broadcast_to(x[:1, :, :1], (4, 4, 4)))["Fill"] == 1


def test_a_tensor_that_is_passed_through_is_not_copied():
    x = cf.tensor(X)
    assert np.shares_memory(cf.compile(lambda x: cf.reshape(x, (6,)))(x).numpy(), x.numpy())


def test_unused_work_is_dropped():
    assert lower(lambda x: (chain(x), x)[1], X).instructions == ()


def test_work_in_place_is_never_given_to_a_process_that_might_be_rerun(monkeypatch):
    outputs, run = [], processes.run

    def watched(tasks, workers):
        for call in (call for task in tasks for call in task):
            outputs.append(any(np.shares_memory(call.out, it) for it in call.inputs))
        run(tasks, workers)

    monkeypatch.setattr(processes, "run", watched)
    with cf.context(workers=2, always_split=True):
        result = lower(lambda x: chain(x, 4), X)(X)
    assert outputs
    assert not any(outputs)
    assert np.array_equal(result, chain(X, 4))


def test_five_thousand_operations_need_no_recursion():
    def long(x):
        for _ in range(1250):
            x = cf.flip(cf.reshape(cf.broadcast_to(x, x.shape), x.shape[::-1]), 0) + 1
        return x

    lowered = lower(long, X)
    assert len(lowered.source.definitions) == 5000
    assert lowered.peak_bytes == 2 * X.nbytes
    assert str(lowered).count("\n") > 2500
    assert lowered(X).digest() == long(cf.tensor(X)).digest()


def test_an_unknown_policy_is_refused():
    with pytest.raises(cf.CannotBufferize, match="'recycle'"):
        cf.compile(chain, policy="recycle")


def test_an_empty_slice_needs_nothing_computed():
    assert lower(lambda x: (x + 1)[:0], X).peak_bytes == 0


def test_a_half_precision_convolution_holds_only_its_result():
    image, weight = np.ones((2, 4, 4), "float16"), np.ones((3, 2, 1, 1), "float16")
    assert lower(cf.conv2d, image, weight).peak_bytes == 3 * 4 * 4 * 2
