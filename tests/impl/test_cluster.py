"""The Dask engine, on clusters of this machine's own that listen on loopback only."""

import collections
import os
import subprocess
import sys

import numpy as np
import pytest

import cellfold as cf
from cellfold.engine.calls import Call

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")

from cellfold.engine import cluster  # noqa: E402

LOCAL = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
RANDOM = np.random.default_rng(0)
A, B = RANDOM.standard_normal((2, 96, 96), np.float32)


def local_client(workers, **options):
    local = distributed.LocalCluster(
        n_workers=workers,
        protocol="tcp://",
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        **LOCAL,
        **options,
    )
    return local, distributed.Client(local, set_as_default=False)


@pytest.fixture
def in_process():
    local, client = local_client(3, processes=False)
    with local, client:
        yield client


@pytest.fixture(scope="module")
def processes():
    local, client = local_client(1)
    with local, client:
        yield client


def work():
    x = cf.tensor(A.reshape(2, 3, 16, 96))
    half = cf.tensor(A, dtype="bfloat16")
    results = (
        cf.matmul(A.T, B[::-1]),
        cf.matmul(x, B, fused=True),
        *cf.matmul_grads(x, B, x),
        cf.softmax(cf.upsample_nearest(x, 2) * 3, -1),
        cf.sum(x, 0) + B[0],
        half * half,
        cf.apply_indexed(cf.bands.split(x, 5), lambda index, value: value * index),
    )
    return [result.digest() for result in results]


def test_one_to_three_workers_give_the_inline_digests(processes):
    with cf.context(engine="inline"):
        expected = work()
    for count in (1, 2, 3):
        processes.cluster.scale(count)
        processes.wait_for_workers(count)
        on_cluster = cf.context(engine=processes, always_split=True)
        with distributed.get_task_stream(processes) as stream, on_cluster:
            assert work() == expected
        assert len({task["worker"] for task in stream.data}) == count


def test_a_killed_worker_changes_nothing(processes, tmp_path, monkeypatch):
    processes.cluster.scale(3)  # Never down: Dask loses a worker that leaves while it waits.
    processes.wait_for_workers(3)
    marker, run = tmp_path / "died", cluster.run

    def die_once(out, left, right, function, args):
        if not marker.exists():
            marker.touch()
            os._exit(1)
        function(out, left, right, *args)

    def sabotaged(client, tasks):
        *rest, (last, *more) = tasks
        run(client, [*rest, [Call(die_once, last.out, last.inputs, last[::3]), *more]])

    monkeypatch.setattr(cluster, "run", sabotaged)
    with cf.context(engine=processes, always_split=True, workers=4):
        result = cf.matmul(A, B)
    assert marker.exists()
    assert result.digest() == cf.matmul(A, B).digest()


def test_a_worker_gets_only_its_panels_and_each_once():
    arrivals, needs = collections.defaultdict(list), collections.defaultdict(set)

    def watch(worker):
        class Watch(distributed.WorkerPlugin):
            def transition(self, key, start, finish, **_):
                if finish == "memory" and "panel" in key[0]:
                    arrivals[worker.name].append((key, worker.data[key].nbytes))
                elif finish == "executing":
                    needs[worker.name] |= {ts.key for ts in worker.state.tasks[key].dependencies}

        worker.plugins["watch"] = Watch()

    with dask.config.set({"distributed.scheduler.work-stealing": False}):
        local, client = local_client(4, processes=False)
    with local, client:
        for worker in local.workers.values():
            watch(worker)
        with cf.context(engine=client, always_split=True):
            cf.matmul(A, B)
    assert len(arrivals) == 4
    for worker, arrived in arrivals.items():
        assert sorted(key for key, _ in arrived) == sorted(needs[worker])
        assert sum(size for _, size in arrived) == (A.nbytes + B.nbytes) / 2
    assert len({key for arrived in arrivals.values() for key, _ in arrived}) == 4


def test_a_task_that_fails_raises_its_own_error(in_process):
    def fail(out):
        raise ZeroDivisionError("mine")

    with pytest.raises(ZeroDivisionError, match="mine"):
        cluster.run(in_process, [[Call(fail, np.empty(1), ())]])


@pytest.mark.parametrize("closed", ["client", "cluster"])
def test_a_cluster_that_has_gone_is_a_clear_error(in_process, closed):
    with cf.context(engine=in_process, always_split=True):
        cf.matmul(A, B)
        (in_process if closed == "client" else in_process.cluster).close()
        with pytest.raises(cf.CellfoldError, match="Dask cluster has gone away"):
            cf.matmul(A, B)


def test_a_cluster_without_workers_is_a_clear_error():
    local, client = local_client(0, processes=False)
    impatient = dask.config.set({"distributed.comm.timeouts.connect": "1s"})
    refused = pytest.raises(cf.CellfoldError, match="no workers")
    with local, client, impatient, cf.context(engine=client, always_split=True), refused:
        cf.matmul(A, B)


def test_without_the_extras_the_rest_runs_and_the_extras_are_named():
    script = """
import sys
sys.modules.update(torch=None, dask=None, distributed=None)
import cellfold as cf
print(cf.softmax(cf.matmul([[0.0]], [[1.0, 2.0]]), 1).tolist())
for attempt in "import cellfold.torch", "cf.context(engine='dask').__enter__()":
    try:
        exec(attempt)
    except (ImportError, cf.CellfoldError) as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    values, torch_error, dask_error = done.stdout.splitlines()
    assert values == "[[0.5, 0.5]]"
    assert "cellfold[torch]" in torch_error
    assert "cellfold[dask]" in dask_error
