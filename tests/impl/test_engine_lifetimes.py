"""The engines in daemons, at exit and under interrupts. Each test is a process of its own."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses signals, fork and /proc")

ENGINES = ["inline", "threads", "processes"]
PRELUDE = """
import atexit, os, random, signal, sys, threading, time, numpy as np, cellfold as cf
a = np.arange(1600, dtype="f4").reshape(40, 40) % 7
def split(x=a, engine="processes", workers=2):
    with cf.context(engine=engine, workers=workers, always_split=True):
        return cf.matmul(x, x)
def is_right(tensor, x=a):
    return bool((tensor.numpy() == np.einsum("ij,jk", x, x)).all())
def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)
"""


@pytest.fixture
def run(tmp_path):
    """What a script prints. It must end well, and say nothing on standard error."""

    def run(body, quiet=True, **options):
        (tmp_path / "script.py").write_text(PRELUDE + textwrap.dedent(body))
        command = [sys.executable, "-W", "error::ResourceWarning", "script.py"]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=120, **options
        )
        assert (done.returncode, done.stderr if quiet else "") == (0, ""), done.stderr
        return done.stdout.split()

    return run


@pytest.mark.parametrize(
    ("parent", "child"),
    [
        ("pass", "pass"),
        ("pass", "os.fork() and os._exit(0)"),
        ("os.closerange(3, 1000); files = [open(__file__) for _ in range(20)]", "pass"),
    ],
    ids=["child", "grandchild", "parent too"],
)
@pytest.mark.parametrize("setup", ["pass", "del os.memfd_create"], ids=["token", "no token"])
def test_a_daemon_keeps_its_tensors(run, setup, parent, child):
    body = f"""
        {setup}
        held, files = split(), []
        if os.fork() == 0:
            os.closerange(3, 1000)
            {child}
            os.mkdir("closed")
            wait_for("overwritten")
            print(is_right(held), is_right(split(a + 1), a + 1), flush=True)
            os._exit(0)
        wait_for("closed")
        {parent}
        del held
        try:
            print(all([is_right(x, a + 1) for x in [split(a + 1) for _ in range(8)]]), flush=True)
        finally:
            os.mkdir("overwritten")
        for file in files:
            file.close()
    """
    assert run(body) == ["True"] * 3


def test_blocks_are_used_again_once_the_child_has_gone(run):
    body = """
        addresses, descriptors = set(), set()
        for _ in range(30):
            held = split()
            addresses.add(held.numpy().ctypes.data)
            os.waitpid(os.fork() or os._exit(0), 0)
            descriptors.add(len(os.listdir("/proc/self/fd")))
        print(len(addresses) <= 4, max(descriptors) - min(descriptors) <= 1)
    """
    assert run(body) == ["True"] * 2


@pytest.mark.parametrize("fork", ["pass", "(pid := os.fork()) and os._exit(os.waitpid(pid, 0)[1])"])
def test_files_that_take_our_closed_numbers_are_left_alone(run, tmp_path, fork):
    body = f"""
        held = split()
        {fork}
        os.closerange(3, 1000)
        logs = [os.open(f"{{n}}.log", os.O_CREAT | os.O_RDWR) for n in range(20)]
        print(is_right(held), is_right(split(a + 1), a + 1), is_right(held))
        del held
        import gc; gc.collect()
        for log in logs:
            os.write(log, b"mine")
    """
    assert run(body) == ["True"] * 3
    assert [log.read_bytes() for log in tmp_path.glob("*.log")] == [b"mine"] * 20


@pytest.mark.parametrize("closed", [(0,), (1,), (2,), (0, 1, 2)])
def test_standard_streams_may_be_closed(run, tmp_path, closed):
    body = f"""
        for number in {closed}:
            os.close(number)
        held = split()
        for number in {closed}:
            os.write(number, b"noise" * 4000)
        with open("verdict", "w") as verdict:
            print(is_right(held), is_right(split()), file=verdict)
    """
    run(body, stdin=subprocess.DEVNULL)
    assert (tmp_path / "verdict").read_text() == "True True\n"


def test_a_default_timeout_for_sockets_does_not_reach_the_workers(run):
    body = "import socket; socket.setdefaulttimeout(1e-6); print(is_right(split()))"
    assert run(body) == ["True"]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("before", ["pass", "work()"], ids=["first use", "later use"])
def test_work_goes_on_after_the_main_thread_has_ended(run, engine, before):
    body = f"""
        def work():
            cf.save("x.safetensors", split(engine={engine!r}))
            return is_right(cf.load("x.safetensors"))
        atexit.register(lambda: print(work()))
        {before}
        threading.Thread(target=lambda: (threading.main_thread().join(), print(work()))).start()
    """
    assert run(body) == ["True"] * 2


@pytest.mark.parametrize("engine", ENGINES)
def test_the_first_use_may_be_at_exit(run, engine):
    body = f"atexit.register(lambda: print(is_right(split(engine={engine!r}))))"
    assert run(body) == ["True"]


def test_large_work_for_a_cluster_goes_on_after_the_main_thread_has_ended(run):
    pytest.importorskip("distributed")
    body = """
        import distributed
        client = distributed.Client(
            n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        )
        def work():
            with cf.context(engine=client, always_split=True):
                print(cf.negative(np.ones(2**24, "f4")).numpy().max())
        atexit.register(work)
        threading.Thread(target=lambda: (threading.main_thread().join(), work())).start()
    """
    assert run(body, quiet=False) == ["-1.0"] * 2


def test_the_caller_works_alone_if_no_thread_can_start(run):
    body = """
        threading.stack_size(2**60)
        print(is_right(split(engine="threads")))
    """
    assert run(body) == ["True"]


@pytest.mark.parametrize("engine", ENGINES)
def test_interrupts_at_any_moment_leave_the_engine_working(run, engine):
    body = f"""
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        random.seed(0)
        kept = [split(a + n, {engine!r}, 3) for n in range(3)]
        for turn in range({100 if engine == "processes" else 3000}):
            try:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 2e-3))
                for _ in range(100):
                    split(a + 5, {engine!r}, 3)
                time.sleep(0.01)
            except KeyboardInterrupt:
                pass
            if turn % 50 == 0:
                assert is_right(split(a, {engine!r}, 3))
        print(all(is_right(x, a + n) for n, x in enumerate(kept)))
        threading.Thread(target=lambda: print(is_right(split(a, {engine!r}, 3)))).start()
    """
    assert run(body, quiet=False) == ["True"] * 2


@pytest.mark.parametrize("engine", ["threads", "processes"])
def test_a_signal_handler_may_compute_in_the_middle_of_an_operation(run, engine):
    body = f"""
        verdicts = []
        def handle(*_):
            verdicts.append(is_right(split(a + 1, {engine!r}), a + 1))
            if len(verdicts) < 200:
                signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-3, 3e-3))
        for engine in "threads", {engine!r}:
            split(a, engine)
        signal.signal(signal.SIGALRM, handle)
        handle()
        while len(verdicts) < 200:
            assert is_right(split(a, {engine!r}))
        print(all(verdicts))
    """
    assert run(body) == ["True"]


def test_workers_outlive_the_thread_that_started_them(run):
    body = """
        from cellfold.engine import processes
        (thread := threading.Thread(target=split)).start()
        thread.join()
        while os.path.exists(f"/proc/self/task/{thread.native_id}"):
            time.sleep(0.01)
        first = list(processes.pool.workers)
        print(is_right(split()), processes.pool.workers == first)
    """
    assert run(body) == ["True"] * 2


def test_a_worker_stuck_in_an_import_that_holds_the_gil_ends_with_its_parent(tmp_path):
    (tmp_path / "slow").mkdir()
    stuck = "import ctypes, os; os.write(1, b'%d\\n' % os.getpid()); ctypes.PyDLL(None).sleep(300)"
    (tmp_path / "slow" / "ml_dtypes.py").write_text(stuck)
    start = f"{PRELUDE}\nsys.path.insert(0, 'slow'); split()"
    command = [sys.executable, "-c", start]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as parent:
        workers = [int(parent.stdout.readline()) for _ in range(2)]
        parent.kill()
        try:
            parent.communicate(timeout=30)  # The pipe ends when the workers do.
        except subprocess.TimeoutExpired:
            for worker in workers:
                os.kill(worker, signal.SIGKILL)
            raise


def test_a_fork_while_another_thread_plans_a_step_leaves_the_child_working(run):
    body = """
        from cellfold.backend import launch

        planning, forked, nests = threading.Event(), threading.Event(), launch.map_nests
        launch.map_nests = lambda *given: (planning.set(), forked.wait(), nests(*given))[-1]
        threading.Thread(target=lambda: cf.negative(np.ones((3, 5)))).start()
        planning.wait()
        launch.map_nests = nests
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(int(cf.negative(np.ones(7))[0].item()) + 1)
        forked.set()
        print(os.waitpid(child, 0)[1])
    """
    assert run(body) == ["0"]
