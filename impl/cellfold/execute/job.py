"""One result in the making: its route, its memory, and the calls that are dealt out to tasks."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold.backend.launch import copy_into
from cellfold.engine import memory, schedule, settings
from cellfold.engine.calls import Call, Task
from cellfold.engine.schedule import Route
from cellfold.ir.operations import Type
from cellfold.plan.build import depth_for, even_split, slices
from cellfold.plan.shapes import count_of

Inputs = Sequence[np.ndarray]
Out = np.ndarray | None
"""Where a result goes: a dense array, or new memory."""

_SHARED_BYTES = 2**20


def allocate(result: Type) -> np.ndarray:
    """Room that is needed before its route is known. If it is large, workers can reach it."""
    _, engine, always_split, _ = settings.current()
    large = count_of(result.shape) * result.dtype.itemsize >= _SHARED_BYTES
    shared = engine == "processes" and (always_split or large)
    return memory.shared_empty(*result) if shared else memory.aligned_empty(*result)


def start(
    result: Type, seconds: float, workers: int, inputs: Inputs, out: Out
) -> tuple[Route, np.ndarray]:
    """Work in place stays in this process: a worker that died would leave it half done."""
    route = schedule.choose(workers, seconds, inputs)
    if out is None:
        return route, route.empty(*result)
    if route.parallel and any(np.may_share_memory(out, x) for x in inputs):
        return route._replace(engine="threads"), out
    return route, out


class Job:
    """Calls are added, each for a part of `out`, and `run` hands them to the engine."""

    def __init__(self, route: Route, out: np.ndarray) -> None:
        self.route, self.out = route, out
        self._tasks: list[list[Call]] = [[] for _ in range(1 << depth_for(route.tasks))]
        self._loads = [0] * len(self._tasks)

    def add(self, calls: Task) -> None:
        """Give calls to the task that has the fewest cells so far."""
        lightest = self._loads.index(min(self._loads))
        self._tasks[lightest] += calls
        self._loads[lightest] += sum(call.out.size for call in calls)

    def spread(
        self,
        function: Callable[..., None],
        out: np.ndarray,
        inputs: Inputs,
        args: tuple[Any, ...] = (),
        axes: int | None = None,
    ) -> None:
        """Add calls for boxes of `out`, as many as its share of the cells deserves.

        Only its first `axes` are cut, or all of them. The inputs start with the same axes.
        """
        shares = -(-out.size * len(self._tasks) // max(self.out.size, 1))
        for boxes in even_split(out.shape[:axes], shares) if shares else ():
            cuts: list[Any] = [(*slices(box), ...) for box in boxes]
            self.add([Call(function, out[at], tuple(x[at] for x in inputs), args) for at in cuts])

    def copy(self, out: np.ndarray, source: np.ndarray) -> None:
        self.spread(copy_into, out, (source,))

    def run(self) -> np.ndarray:
        self.route.run([task for task in self._tasks if task])
        return self.out
