"""The step that most operations become: loop kernels, on strided windows of the operands."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cellfold.backend.launch import Launch
from cellfold.backend.native import address
from cellfold.base.caching import cached
from cellfold.engine import schedule, settings
from cellfold.execute.job import Inputs, Job, Out, start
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


class Strided:
    def __init__(
        self, result: Type, layouts: Sequence[Layout], seconds: float, loops: Sequence[Loop]
    ) -> None:
        self.result, self.seconds, self.loops = result, seconds, loops
        self.slight = schedule.is_slight(seconds)
        for loop in loops:
            operands = (Layout.dense(*result), *layouts[loop.reads])
            for view, operand in zip(loop.views, operands, strict=True):
                (low, high), (first, last) = reach(view), reach(operand.view)
                if low < first or high > last:
                    raise RuntimeError(f"cellfold planned {view}, which leaves {operand}")

    def __call__(self, inputs: Inputs, workers: int, out: Out) -> np.ndarray:
        if self.slight and not settings.current().always_split:
            route, out = schedule.INLINE, np.empty(*self.result) if out is None else out
        else:
            route, out = start(self.result, self.seconds, workers, inputs, out)
        if route.tasks == 1:
            for kernel, pack, reads, words in self._launches:
                kernel(pack(address(out), *map(address, inputs[reads])) + words)
            return out
        job = Job(route, out)
        for function, _, what, views, reads, axes in self.loops:
            target, *sources = map(window, (out, *inputs[reads]), views)
            job.spread(function, target, sources, (what,), axes)
        return job.run()

    @cached
    def _launches(self) -> list[tuple[Any, ...]]:
        return [
            (kernel, struct.Struct(f"{len(loop.views)}q").pack, loop.reads, words)
            for loop in self.loops
            for kernel, words in loop.plan(loop.what, loop.views)
        ]
