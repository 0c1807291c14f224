"""The engines' duties. Those that concern a whole process run in an interpreter of their own."""

import multiprocessing
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import cellfold as cf
from cellfold.backend.matmul.product import multiply
from cellfold.engine import memory, processes, schedule
from cellfold.engine.calls import Call
from cellfold.execute import products
from cellfold_laws.obligations.arithmetic import MODES, float_mode

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses signals and fork")

PRELUDE = """
import os, sys, time, numpy as np, cellfold as cf
from cellfold.engine import processes
a = (np.arange(1600, dtype="f4") / 7).reshape(40, 40)
expected = cf.matmul(a, a).digest()
def split(x=a):
    with cf.context(workers=2, always_split=True):
        return cf.matmul(x, x)
"""


def script(folder, body, **options):
    path = folder / "unguarded.py"
    path.write_text(PRELUDE + textwrap.dedent(body))
    return subprocess.Popen([sys.executable, path], stdout=subprocess.PIPE, text=True, **options)


def output_of(folder, body, **options):
    process = script(folder, body, **options)
    text, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return text.split()


def is_gone(pid, patience=30):
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        if not state.strip() or state.strip().startswith(b"Z"):
            return True
        time.sleep(0.05)
    return False


@pytest.fixture(scope="module")
def pair():
    """Made by integer arithmetic, so it is the same everywhere. Some products are subnormal."""

    def operand(shape):
        numbers = np.arange(np.prod(shape), dtype=np.int64) * 2654435761 % 2**24 - 2**23
        return np.ldexp(numbers.astype("f4"), -86).reshape(shape)

    return operand((3, 1, 257, 515)), operand((2, 515, 129))


@pytest.fixture(scope="module")
def digest(pair):
    a, b = pair
    total = np.zeros((3, 2, 257, 129), "f4")
    for k in range(515):
        total += a[..., k : k + 1] * b[:, k : k + 1]
    return cf.tensor(total).digest()


@pytest.fixture
def split():
    with cf.context(workers=2, always_split=True):
        yield


@pytest.mark.parametrize("engine", ["inline", "threads", "processes"])
@pytest.mark.parametrize("workers", [1, 2, 3, 7])
def test_one_digest_on_every_engine_in_every_float_mode(pair, digest, engine, workers):
    with cf.context(engine=engine, workers=workers, always_split=True):
        assert cf.matmul(*pair).digest() == digest
        with float_mode("flush to zero") as modes:
            result = cf.matmul(*pair)
    assert result.digest() == digest
    assert modes == [MODES["flush to zero"]] * 2


def write_pid(out):
    out[...] = os.getpid()


def pids_of(tasks=4):
    route = schedule.choose(2, 0)
    out = route.empty((tasks,), np.dtype("i8"))
    route.run([[Call(write_pid, out[n : n + 1], ())] for n in range(tasks)])
    return set(out.tolist())


def die_once(out, left, right, *variant):
    """Write junk and the first rows, as a worker would have half way, and be killed."""
    try:
        os.close(os.open(os.environ["DEATH_MARKER"], os.O_CREAT | os.O_EXCL))
    except FileExistsError:
        return multiply(out, left, right, *variant)
    out[...] = np.nan
    return os.kill(os.getpid(), signal.SIGKILL)


def die(out):
    os.kill(os.getpid(), signal.SIGKILL)


def leave(out):
    os._exit(3)


def terminate(out):
    os.kill(os.getpid(), signal.SIGTERM)


def fail(out):
    raise KeyError("from the worker")


@pytest.fixture
def importable(monkeypatch):
    """Fresh workers that can import this module's functions."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setitem(sys.modules, "test_engines", sys.modules[__name__])
    for function in write_pid, die_once, die, leave, terminate, fail:
        monkeypatch.setattr(function, "__module__", "test_engines")
    processes.pool.stop()


@pytest.mark.usefixtures("importable", "split")
class TestWorkers:
    def test_they_are_other_processes_and_persist(self):
        first = pids_of()
        assert len(first) == 2
        assert os.getpid() not in first
        assert pids_of() == first

    def test_one_killed_in_mid_product_changes_nothing(self, pair, digest, tmp_path, monkeypatch):
        monkeypatch.setenv("DEATH_MARKER", str(tmp_path / "died"))
        monkeypatch.setattr(products, "multiply", die_once)
        assert cf.matmul(*pair).digest() == digest
        assert (tmp_path / "died").exists()

    def test_three_deaths_raise_and_the_next_call_works(self, pair, digest):
        with pytest.raises(cf.CellfoldError, match="3 workers died"):
            schedule.choose(2, 0).run([[Call(die, np.empty(1), ())]])
        assert cf.matmul(*pair).digest() == digest

    @pytest.mark.parametrize(
        ("end", "cause"), [(die, "was killed"), (leave, "status 3"), (terminate, "signal 15")]
    )
    def test_memory_is_blamed_only_for_a_kill(self, end, cause):
        with pytest.raises(cf.CellfoldError, match=cause) as info:
            schedule.choose(2, 0).run([[Call(end, np.empty(1), ())]])
        assert ("memory" in str(info.value)) == (end is die)

    def test_an_exception_reaches_the_caller(self, pair, digest):
        with pytest.raises(KeyError, match="from the worker"):
            schedule.choose(2, 0).run([[Call(fail, np.empty(1), ())]] * 3)
        assert cf.matmul(*pair).digest() == digest


def test_several_threads_at_once(pair, digest):
    def work(_):
        with cf.context(workers=2, always_split=True):
            return cf.matmul(*pair).digest()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(8))) == {digest}


def test_a_context_holds_for_its_own_thread(split):
    routes = []
    thread = threading.Thread(target=lambda: routes.append(schedule.choose(2, 0)))
    thread.start()
    thread.join()
    assert (routes[0].engine, schedule.choose(2, 0).engine) == ("inline", "processes")


def test_a_daemonic_worker_runs_inline(split, monkeypatch):
    monkeypatch.setitem(multiprocessing.current_process()._config, "daemon", True)
    assert schedule.choose(2, 0).engine == "inline"


def test_no_room_in_shared_memory_only_costs_time(pair, digest, split, monkeypatch):
    monkeypatch.setattr(memory.Arena, "allocate", lambda self, size: None)
    assert cf.matmul(*pair).digest() == digest


def test_freed_blocks_are_used_again(split):
    a = np.ones((64, 64), "f4")
    addresses = {cf.matmul(a, a).numpy().ctypes.data for _ in range(50)}
    assert len(addresses) <= 3


def test_a_large_block_gives_its_pages_back_at_once():
    def pages():
        return os.fstat(memory.arena().descriptor).st_blocks

    block = memory.shared_empty((memory.POOLED_BYTES + 1,), np.dtype("u1"))
    block[: 2**22] = 1
    touched = pages()
    del block
    assert touched - pages() >= 2**22 // 512


@pytest.mark.parametrize(
    "options",
    [{"workers": -1}, {"workers": 1.5}, {"engine": "gpu"}, {"errors": "no"}, {"always_split": "x"}],
)
def test_a_bad_setting_is_named(options):
    with pytest.raises(cf.CellfoldError, match=next(iter(options))), cf.context(**options):
        pass


def test_small_work_starts_no_pool_and_loads_no_prover(tmp_path):
    body = """
        heavy = {"z3", "hypothesis", "crosshair"} & set(sys.modules)
        print(len(processes.pool.workers), *heavy)
    """
    assert output_of(tmp_path, body) == ["0"]


def test_a_forked_child_keeps_its_tensors_and_gets_its_own_workers(tmp_path):
    body = """
        held = split()
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            os.read(reading, 1)
            print(held.digest() == expected == split().digest(), flush=True)
            sys.exit()
        del held
        others = [split(a + 1) for _ in range(8)]
        os.write(writing, b"x")
        os.waitpid(child, 0)
        print(split().digest() == expected)
    """
    assert output_of(tmp_path, body) == ["True", "True"]


def test_a_limit_on_address_space_only_costs_time(tmp_path):
    body = """
        import resource
        resource.setrlimit(resource.RLIMIT_AS, (6 << 30, 6 << 30))
        print(split().digest() == expected)
    """
    assert output_of(tmp_path, body) == ["True"]


ENDLESS = """
    split()
    print(*(worker.process.pid for worker in processes.pool.workers), flush=True)
    endless = np.broadcast_to(np.float32(1), (3000, 3_000_000))
    try:
        with cf.context(workers=2, always_split=True):
            cf.matmul(endless, endless.T)
    except KeyboardInterrupt:
        print(split().digest() == expected)
"""


def test_ctrl_c_stops_a_product_of_many_minutes_and_the_next_call_works(tmp_path):
    restore = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    with script(tmp_path, ENDLESS, **restore) as process:
        process.stdout.readline()
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        try:
            assert process.communicate(timeout=60)[0].split() == ["True"]
        finally:
            process.kill()


def test_no_worker_outlives_a_killed_parent(tmp_path):
    with script(tmp_path, ENDLESS) as process:
        workers = process.stdout.readline().split()
        time.sleep(1)
        process.kill()
    assert len(workers) == 2
    assert all(map(is_gone, workers))
