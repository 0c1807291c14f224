"""The process engine: a persistent pool of workers over shared memory.

The standard library's pools import the user's script again, and they and loky break as a whole when
one worker is killed and leave workers behind when the parent is. Hence this small one.
"""

import atexit
import collections
import contextlib
import os
import pickle
import subprocess
import threading
from collections.abc import Sequence
from multiprocessing import connection

import numpy as np
from numpy.lib.array_utils import byte_bounds

from cellfold.engine import memory, threads
from cellfold.engine.calls import Task, compact
from cellfold.engine.worker import View
from cellfold.errors import CellfoldError
from cellfold.interpreter import python_command, python_environment

MAX_DEATHS = 3
"""A call gives up when this many workers have died during it."""


class Worker:
    def __init__(self, arena: memory.Arena) -> None:
        self.channel, theirs = connection.Pipe()
        numbers = (theirs.fileno(), arena.descriptor, arena.size)
        with theirs:
            self.process = subprocess.Popen(
                python_command("cellfold.engine.worker", *map(str, numbers)),
                pass_fds=numbers[:2],
                stdin=subprocess.DEVNULL,
                env=python_environment(OPENBLAS_NUM_THREADS="1"),
                start_new_session=True,  # Ctrl-C is the parent's to handle.
            )
        self.greeted = False

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        self.channel.close()


class Pool:
    def __init__(self) -> None:
        self.workers: list[Worker] = []
        self.lock = threading.Lock()

    def grow(self, arena: memory.Arena, count: int) -> None:
        for worker in [worker for worker in self.workers if worker.process.poll() is not None]:
            self.dismiss(worker)
        while len(self.workers) < count:
            self.workers.append(Worker(arena))

    def dismiss(self, worker: Worker) -> None:
        self.workers.remove(worker)
        worker.stop()

    def run(self, arena: memory.Arena, messages: list[bytes], count: int) -> None:
        """However this ends, no worker is still writing afterwards."""
        waiting = collections.deque(messages)
        running: dict[Worker, bytes] = {}
        deaths = 0
        self.grow(arena, count)
        try:
            while waiting or running:
                for worker in [w for w in self.workers if w not in running][: count - len(running)]:
                    if waiting:
                        running[worker] = waiting.popleft()
                        with contextlib.suppress(OSError):  # A death shows when we read.
                            worker.channel.send_bytes(running[worker])
                ready = connection.wait([worker.channel for worker in running])
                for worker in [worker for worker in running if worker.channel in ready]:
                    try:
                        error = worker.channel.recv()
                    except (EOFError, OSError):
                        waiting.appendleft(running.pop(worker))
                        self.dismiss(worker)
                        if (deaths := deaths + 1) == MAX_DEATHS:
                            raise _gave_up(worker) from None
                        self.workers.append(Worker(arena))
                        continue
                    if worker.greeted:
                        del running[worker]
                    worker.greeted = True
                    if error is not None:
                        raise error
        finally:
            for worker in running:
                self.dismiss(worker)

    def stop(self) -> None:
        for worker in list(self.workers):
            self.dismiss(worker)


def _gave_up(worker: Worker) -> CellfoldError:
    return CellfoldError(
        "processes",
        f"{MAX_DEATHS} workers died during one operation, the last with status "
        f"{worker.process.returncode}; the machine may be out of memory",
    )


pool = Pool()


class _NoRoom(Exception):
    pass


class _Staging:
    """Shared copies of the views that lie in private memory, each made once."""

    def __init__(self, arena: memory.Arena) -> None:
        self.arena = arena
        self.inputs: dict[object, np.ndarray] = {}
        self.outputs: list[tuple[np.ndarray, np.ndarray]] = []

    def read(self, array: np.ndarray) -> View:
        if array.size and not memory.is_shared(array):
            key = byte_bounds(array), array.shape, array.strides, array.dtype
            if key not in self.inputs:
                source = compact(array)
                np.copyto(copy := self._like(source), source)
                self.inputs[key] = np.broadcast_to(copy, array.shape)
            array = self.inputs[key]
        return self._view(array)

    def write(self, array: np.ndarray) -> View:
        if array.size and not memory.is_shared(array):
            self.outputs.append((array, self._like(array)))
            array = self.outputs[-1][1]
        return self._view(array)

    def _like(self, array: np.ndarray) -> np.ndarray:
        """Room with the axes in the order in which they lie, so that copying is quick."""
        order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
        room = memory.shared_empty(tuple(array.shape[axis] for axis in order), array.dtype)
        if not memory.is_shared(room):
            raise _NoRoom
        return room.transpose([order.index(axis) for axis in range(array.ndim)])

    def _view(self, array: np.ndarray) -> View:
        if array.size == 0:
            return 0, array.shape, (0,) * array.ndim, array.dtype
        return self.arena.offset_of(array) or 0, array.shape, array.strides, array.dtype


def run(tasks: Sequence[Task], workers: int) -> None:
    """Run the tasks on processes, or on threads if there is no shared memory for them."""
    arena = memory.arena()
    try:
        if arena is None:
            raise _NoRoom
        staging = _Staging(arena)
        messages = [
            pickle.dumps(
                [
                    (function, staging.write(out), [staging.read(x) for x in inputs], args)
                    for function, out, inputs, args in task
                ]
            )
            for task in tasks
        ]
    except _NoRoom:
        threads.run(tasks, workers)
        return
    with pool.lock:
        pool.run(arena, messages, min(workers, len(tasks)))
    for private, shared in staging.outputs:
        np.copyto(private, shared)


def is_started(workers: int) -> bool:
    return len(pool.workers) >= workers


def _forget_pool() -> None:
    """A forked child starts workers of its own, and leaves its parent's alone."""
    global pool
    for worker in pool.workers:
        worker.channel.close()
        worker.process.returncode = 0
    pool = Pool()


atexit.register(lambda: pool.stop())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_pool)
