"""The planner: whether an operation is worth handing out, and in how many tasks."""

import math
import sys
import threading
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cellfold.base.bits import compact
from cellfold.engine import memory, settings
from cellfold.engine.calls import Task, run_task

# What handing work out costs, in seconds. These only have to be right within a factor of two.
_THREAD_CALL = 3e-5
_PROCESS_CALL = 1e-3
_POOL_START = 0.4
_COPY_BYTE = 2e-10
_CLUSTER_CALL = 0.05
_CLUSTER_BYTE = 2e-9

_LONG_SHARE = 0.05
LONGEST_TASK = 0.25
"""Python sees Ctrl-C only between tasks, so long work is cut up even when it stays inline."""


class Route(NamedTuple):
    """Where an operation runs, and how many tasks it should make if it can."""

    engine: Any
    workers: int
    tasks: int

    @property
    def parallel(self) -> bool:
        return bool(self.engine != "inline")

    @property
    def local(self) -> bool:
        """Whether its workers are threads of this process."""
        return self.engine in ("inline", "threads")

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Room for a result, where this route's workers can write it."""
        if self.engine == "processes":
            return memory.shared_empty(shape, dtype)
        return memory.aligned_empty(shape, dtype)

    def run(self, tasks: Sequence[Task]) -> None:
        if self.engine == "inline" or not tasks:
            for task in tasks:
                run_task(task)
        elif self.engine == "threads":
            from cellfold.engine import threads

            threads.run(tasks, self.workers)
        elif self.engine == "processes":
            from cellfold.engine import processes

            processes.run(tasks, self.workers)
        else:
            from cellfold.engine import cluster

            cluster.run(self.engine, tasks)


INLINE = Route("inline", 1, 1)
_forgone = 0.0
"""The seconds that a running pool would have saved so far."""


def is_slight(seconds: float) -> bool:
    """Whether work this small runs inline and whole, unless everything is to be split."""
    return seconds < _THREAD_CALL


def choose(workers: int, seconds: float, inputs: Iterable[np.ndarray] = ()) -> Route:
    """The route for work of about `seconds` on one core, on tensors that ask for `workers`."""
    named, engine, always_split, _ = settings.current()
    if is_slight(seconds) and not always_split:
        return INLINE
    workers = named or workers
    if not isinstance(engine, str) and not threading.main_thread().is_alive():
        engine = "threads"  # Dask packs large messages on a thread pool that has been shut down.
    if not isinstance(engine, str):
        from cellfold.engine import cluster

        workers = named or max(sum(cluster.threads(engine).values()), 1)
    pieces = math.ceil(seconds / LONGEST_TASK) or 1
    confined = engine == "inline" or (engine == "processes" and _is_daemon())
    if confined or not (always_split or _pays(engine, workers, seconds, inputs)):
        return Route("inline", 1, pieces)
    return Route(engine, workers, max(pieces, tasks_for(workers, seconds), 2))


def tasks_for(workers: int, seconds: float) -> int:
    """Smaller tasks keep workers level: when one is delayed, or when a tree's leaves, a power of
    two, do not divide among them."""
    uneven = workers.bit_count() > 1 or (workers > 1 and seconds > workers * _LONG_SHARE)
    return workers * (4 if uneven else 1)


def _pays(engine: Any, workers: int, seconds: float, inputs: Iterable[np.ndarray]) -> bool:
    """Count on no more than half of the ideal saving, as cores share caches and memory."""
    global _forgone
    if not isinstance(engine, str):
        sent = sum(compact(x).nbytes for x in inputs)
        return seconds * (1 - 1 / workers) / 2 > _CLUSTER_CALL + sent * _CLUSTER_BYTE
    saving = seconds * (1 - 1 / min(workers, settings.usable_cores())) / 2
    if engine == "threads":
        return saving > 0
    if saving <= _PROCESS_CALL / 2:
        return False
    copied = sum(compact(x).nbytes for x in inputs if not memory.is_shared(x))
    saving -= _PROCESS_CALL / 2 + copied * _COPY_BYTE
    if saving <= 0:
        return False
    # Start the pool once going without it has cost as much as starting it does.
    _forgone += saving
    return _forgone > _POOL_START or _pool_is_started(workers)


def _pool_is_started(workers: int) -> bool:
    processes = sys.modules.get("cellfold.engine.processes")
    return processes is not None and processes.is_started(workers)


def _is_daemon() -> bool:
    """A daemonic process is already someone's worker."""
    module = sys.modules.get("multiprocessing.process")
    return module is not None and bool(module.current_process().daemon)
