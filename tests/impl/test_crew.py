"""The native crew: many workers, many callers, forks and interrupts."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cellfold as cf

LAYER = cf.compile(lambda x, w: (y := x @ w) - cf.sum(y * y, 1, keepdims=True))
POSIX = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


def operands(seed):
    values = np.random.default_rng(seed)
    return values.standard_normal((257, 48), np.float32), values.standard_normal(
        (48, 48), np.float32
    )


def digests(seed, counts):
    given, found = operands(seed), set()
    for workers in counts:
        with cf.context(engine="threads", workers=workers, always_split=workers > 1):
            found.add(LAYER(*given).digest())
    return found


def test_any_number_of_workers_in_any_order_gives_the_same_bits():
    assert len(digests(0, [1, 2, 17, 3, 33, 2, 5] * 5)) == 1


def test_threads_that_call_at_once_each_get_their_own_result():
    alone = [digests(seed, [1]) for seed in range(6)]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(lambda seed: digests(seed, [2, 4, 3] * 20), range(6))) == alone


def output_of(script):
    start = "import os, signal, threading, time, numpy as np, cellfold as cf\n"
    done = subprocess.run(
        [sys.executable, "-c", start + script], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@POSIX
def test_a_child_that_is_forked_while_helpers_work_has_its_own_and_all_exit_cleanly():
    script = """
x = np.arange(90000, dtype="float32").reshape(300, 300) % 7
def product():
    with cf.context(engine="threads", workers=4, always_split=True):
        return cf.matmul(x, x).digest()
def busy():
    while True:
        product()
wanted = product()
threading.Thread(target=busy, daemon=True).start()
for _ in range(5):
    product()
    if (child := os.fork()) == 0:
        os._exit(product() != wanted)
    print(os.waitpid(child, 0)[1])
"""
    assert output_of(script) == ["0"] * 5


@POSIX
def test_an_interrupt_ends_long_work_and_the_next_call_is_right():
    """Left alone, the product would outlast the script's time limit."""
    script = """
left = np.lib.stride_tricks.sliding_window_view(np.ones(2**21 + 4095, "float32"), 2**21)
with cf.context(engine="threads", workers=2):
    cf.matmul(left[:500, :500], left.T[:500, :500])
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    try:
        cf.matmul(left, left.T)
    except KeyboardInterrupt:
        print(np.unique(np.asarray(cf.matmul(left[:500, :500], left.T[:500, :500]))))
"""
    assert output_of(script) == ["[500.]"]
