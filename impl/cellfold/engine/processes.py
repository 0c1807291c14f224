"""The process engine: a persistent pool of workers over shared memory.

The standard library's pools import the user's script again, and they and loky break as a whole when
one worker is killed and leave workers behind when the parent is. Hence this small one.
"""

import atexit
import collections
import contextlib
import os
import pickle
import select
import signal
import socket
import subprocess
import threading
from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import byte_bounds

from cellfold.base.bits import compact
from cellfold.base.errors import CellfoldError
from cellfold.base.interpreter import python_command, python_environment
from cellfold.engine import memory, threads
from cellfold.engine.calls import Task
from cellfold.engine.descriptors import Channel, plug_standard_streams
from cellfold.engine.worker import Placed

MAX_DEATHS = 3
"""A call gives up when this many workers have died during it."""
_PATIENCE_MILLISECONDS = 500
"""A death closes the worker's channel, unless a process forked at its birth holds that open too."""


class Worker:
    """`Popen` only starts it: its other methods take a lock that an interrupt can leave held."""

    def __init__(self, arena: memory.Arena) -> None:
        self.arena = arena
        self.message: bytes | None = None  # What it was sent and has not answered.
        self.blocks: object = None  # Keeps what that message points to from being reused.
        plug_standard_streams()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            ours.setblocking(True)  # Whatever `socket.setdefaulttimeout` says.
            theirs.setblocking(True)
            numbers = (theirs.fileno(), arena.descriptor, arena.size)
            self.process = subprocess.Popen(
                python_command("cellfold.engine.worker", *map(str, numbers)),
                pass_fds=numbers[:2],
                stdin=subprocess.DEVNULL,
                env=python_environment(OPENBLAS_NUM_THREADS="1"),
                start_new_session=True,  # Ctrl-C is the parent's to handle.
            )
            self.channel = Channel(ours.fileno())
            ours.detach()

    def is_ready(self, arena: memory.Arena) -> bool:
        idle = self.message is None and self.arena is arena
        return idle and self.channel.is_open() and not self.has_ended()

    def has_ended(self, wait: bool = False) -> bool:
        if self.process.returncode is None:
            try:
                ended, status = os.waitpid(self.process.pid, 0 if wait else os.WNOHANG)
            except ChildProcessError:  # It is not our child, or another has collected it.
                ended, status = True, 0
            if ended:
                self.process.returncode = os.waitstatus_to_exitcode(status)
        return self.process.returncode is not None

    def stop(self) -> None:
        if not self.has_ended():
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.process.pid, signal.SIGKILL)
            self.has_ended(wait=True)
        self.channel.close()

    def __del__(self) -> None:
        """One that was started during exit ends with its parent, which `Popen` would warn of."""
        if hasattr(self, "channel"):
            self.process.returncode = 0


class Pool:
    def __init__(self) -> None:
        self.workers: list[Worker] = []
        self.lock = threading.RLock()
        self.running = False

    def dismiss(self, workers: list[Worker]) -> None:
        for worker in workers:
            worker.stop()
            self.workers.remove(worker)

    def busy(self) -> list[Worker]:
        return [worker for worker in self.workers if worker.message is not None]

    def run(self, arena: memory.Arena, messages: list[bytes], count: int, blocks: object) -> None:
        """No worker writes after this ends. If that is interrupted too, the next run sees to it."""
        waiting, deaths = collections.deque(messages), 0
        self.dismiss([worker for worker in self.workers if not worker.is_ready(arena)])
        try:
            while waiting or self.busy():
                while len(self.workers) < count:
                    self.workers.append(Worker(arena))
                for worker in self.workers[:count]:
                    if waiting and worker.message is None:
                        worker.blocks, worker.message = blocks, waiting.popleft()
                        with contextlib.suppress(ConnectionError):  # A death shows when we read.
                            worker.channel.send(worker.message)
                for worker, answer in _answers(self.busy()):
                    if answer is None:
                        waiting.appendleft(worker.message or b"")
                        self.dismiss([worker])
                        if (deaths := deaths + 1) == MAX_DEATHS:
                            raise _gave_up(worker.process.returncode)
                        continue
                    worker.blocks = worker.message = None
                    if (error := pickle.loads(answer)) is not None:
                        raise error
        except BaseException:
            self.dismiss(self.busy())
            raise

    def stop(self) -> None:
        """End the workers, unless a daemon thread is using them."""
        if not self.running:
            self.dismiss(list(self.workers))


def _answers(workers: list[Worker]) -> list[tuple[Worker, bytearray | None]]:
    """Wait a while for some of the workers to answer. None is the answer of one that has died."""
    poll = select.poll()
    for worker in workers:
        poll.register(worker.channel.number, select.POLLIN)
    ready = dict(poll.poll(_PATIENCE_MILLISECONDS))
    if not ready:
        return [(worker, None) for worker in workers if worker.has_ended()]
    return [(worker, _answer(worker)) for worker in workers if worker.channel.number in ready]


def _answer(worker: Worker) -> bytearray | None:
    try:
        return worker.channel.receive()
    except ConnectionError:
        return None


def _gave_up(status: int) -> CellfoldError:
    if status == -signal.SIGKILL:
        how = "was killed, so the machine may be out of memory"
    elif status < 0:
        how = f"by signal {-status} ({signal.strsignal(-status)})"
    else:
        how = f"with status {status}, and may have said why on standard error"
    return CellfoldError(
        "processes", f"{MAX_DEATHS} workers died during one operation, the last {how}"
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

    def read(self, array: np.ndarray) -> Placed:
        if array.size and not memory.is_shared(array):
            key = byte_bounds(array), array.shape, array.strides, array.dtype
            if key not in self.inputs:
                source = compact(array)
                np.copyto(copy := self._like(source), source)
                self.inputs[key] = np.broadcast_to(copy, array.shape)
            array = self.inputs[key]
        return self._view(array)

    def write(self, array: np.ndarray) -> Placed:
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

    def _view(self, array: np.ndarray) -> Placed:
        if array.size == 0:
            return 0, array.shape, (0,) * array.ndim, array.dtype
        return self.arena.offset_of(array) or 0, array.shape, array.strides, array.dtype


def run(tasks: Sequence[Task], workers: int) -> None:
    """Run the tasks on processes, or on threads if shared memory or the pool is not to be had."""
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
        with pool.lock:
            if pool.running:  # A signal handler or a finalizer has broken into a run.
                raise _NoRoom
            pool.running = True
            try:
                pool.run(arena, messages, min(workers, len(tasks)), (tasks, staging))
            finally:
                pool.running = False
    except _NoRoom:
        threads.run(tasks, workers)
        return
    for private, shared in staging.outputs:
        np.copyto(private, shared)


def is_started(workers: int) -> bool:
    return len(pool.workers) >= workers


def _forget_pool() -> None:
    """A forked child starts workers of its own, and leaves its parent's alone."""
    global pool
    for worker in pool.workers:
        worker.channel.close()
    pool = Pool()


atexit.register(lambda: pool.stop())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_pool)
