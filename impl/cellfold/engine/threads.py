"""The thread engine. Kernels release the GIL, and the calling thread works too."""

import collections
import functools
import os
from collections.abc import Sequence
from concurrent import futures

from cellfold.engine.calls import Task, run_task
from cellfold.engine.settings import MAX_WORKERS


@functools.cache
def _executor() -> futures.ThreadPoolExecutor:
    return futures.ThreadPoolExecutor(MAX_WORKERS, "cellfold")


def run(tasks: Sequence[Task], workers: int) -> None:
    waiting = collections.deque(tasks)

    def work() -> None:
        try:
            while True:
                try:
                    task = waiting.popleft()
                except IndexError:
                    return
                run_task(task)
        finally:
            waiting.clear()

    others = [_executor().submit(work) for _ in range(min(workers, len(tasks)) - 1)]
    try:
        work()
    finally:
        futures.wait(others)
    for other in others:
        other.result()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executor.cache_clear)
