"""The step that most operations become: loop kernels, on strided windows of the operands."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cellfold.backend.launch import Launch
from cellfold.engine import schedule, settings
from cellfold.engine.calls import Task
from cellfold.execute.job import Inputs, Job, Out, start
from cellfold.execute.sweeps import Native, Stage, Sweep
from cellfold.execute.windows import Layout, window
from cellfold.ir.operations import Type
from cellfold.plan.views import View, reach

Step = Callable[[Inputs, int, Out], np.ndarray]
"""An operation that is planned for its operands' layouts. The integer counts workers."""


class Loop(NamedTuple):
    """`function(*windows, what)`, which is also what the launches of `plan(what, views)` do.

    The first view is of the output, and the others are of the inputs in `reads`. Workers
    may share out the first `axes`, or all of the output's.
    """

    function: Callable[..., None]
    plan: Callable[[Any, tuple[View, ...]], list[Launch]]
    what: Any
    views: tuple[View, ...]
    reads: slice = slice(None)
    axes: int | None = None


Dealer = Callable[[Any, np.ndarray, Inputs, int], Sequence[Task] | None]
"""Given a loop's `what`, the output and the inputs: that many tasks, if it knows a better way to
make them than by cutting the loop evenly."""


class Strided:
    def __init__(
        self,
        result: Type,
        layouts: Sequence[Layout],
        seconds: float,
        loops: Sequence[Loop],
        dealer: Dealer | None = None,
    ) -> None:
        self.result, self.loops, self.dealer = result, loops, dealer
        self.slight, numbers = schedule.is_slight(seconds), tuple(range(1, 1 + len(layouts)))
        sweeps = []
        for _, plan, what, views, reads, axes in loops:
            require_inside(views, (Layout.dense(*result), *layouts[reads]))
            stage = Stage(plan, what, views, (0, *numbers[reads]))
            sweeps.append(Sweep((stage,), len(views[0].shape[:axes])))
        self.native = Native(sweeps, 1 + len(layouts), seconds)

    def __call__(self, inputs: Inputs, workers: int, out: Out) -> np.ndarray:
        if self.slight and not settings.current().always_split:
            out = np.empty(*self.result) if out is None else out
            self.native.run((out, *inputs), 1)
            return out
        route, out = start(self.result, self.native.seconds, workers, inputs, out)
        if route.local:
            self.native.run((out, *inputs), route.workers)
            return out
        if self.dealer and (tasks := self.dealer(self.loops[0].what, out, inputs, route.tasks)):
            route.run(tasks)
            return out
        job = Job(route, out)
        for function, _, what, views, reads, axes in self.loops:
            target, *sources = map(window, (out, *inputs[reads]), views)
            job.spread(function, target, sources, (what,), axes)
        return job.run()


def require_inside(views: Sequence[View], operands: Sequence[Layout]) -> None:
    for view, operand in zip(views, operands, strict=True):
        (low, high), (first, last) = reach(view), reach(operand.view)
        if low < first or high > last:
            raise RuntimeError(f"cellfold planned {view}, which leaves {operand}")
