"""The thread engine. Kernels release the GIL, and the calling thread works too.

Ctrl-C can strike between any two calls, and leaves the locks inside `threading` and
`concurrent.futures` held. So this uses only what is written in C, and never waits for a helper to
turn up: it waits only for those that are at work.
"""

import _thread
import collections
import contextlib
import functools
import os
import queue
from collections.abc import Callable, Sequence

from cellfold.engine.calls import Task, run_task


class _Work:
    def __init__(self, tasks: Sequence[Task], helpers: int) -> None:
        self.waiting = collections.deque(tasks)
        self.seats = [_thread.allocate_lock() for _ in range(helpers)]
        self.errors: list[BaseException] = []

    def do(self) -> None:
        while True:
            try:
                task = self.waiting.popleft()
            except IndexError:
                return
            run_task(task)

    def help(self, seat: _thread.LockType) -> None:
        with seat:
            try:
                self.do()
            except BaseException as error:
                self.waiting.clear()
                self.errors.append(error)

    def end(self) -> None:
        """A helper that takes its seat after this finds nothing to do."""
        self.waiting.clear()
        for seat in self.seats:
            with seat:
                pass


class _Helpers:
    def __init__(self) -> None:
        self.count = 0
        self.offers: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def hire(self, wanted: int) -> int:
        """How many there are to be had. None can start at exit, or beyond the system's limit."""
        with contextlib.suppress(RuntimeError):
            while self.count < wanted:
                _thread.start_new_thread(self._serve, ())
                self.count += 1
        return min(self.count, wanted)

    def _serve(self) -> None:
        while True:
            self.offers.get()()


_helpers = _Helpers()


def run(tasks: Sequence[Task], workers: int) -> None:
    work = _Work(tasks, _helpers.hire(min(workers, len(tasks)) - 1))
    try:
        for seat in work.seats:
            _helpers.offers.put(functools.partial(work.help, seat))
        work.do()
        work.end()
    except BaseException:
        work.end()
        raise
    if work.errors:
        raise work.errors[0]


def offer(jobs: Sequence[Callable[[], None]], helpers: int) -> None:
    """Jobs that nobody waits for. No more are left waiting than there are helpers to take them."""
    free = _helpers.hire(helpers) - _helpers.offers.qsize()
    for job in jobs[: max(free, 0)]:
        _helpers.offers.put(job)


def _forget_helpers() -> None:
    global _helpers
    _helpers = _Helpers()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_helpers)
