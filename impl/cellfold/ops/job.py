"""One operation's result in the making: its route, its memory and its calls."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from cellfold.arguments import number
from cellfold.engine import costs, memory, schedule
from cellfold.engine.calls import Call
from cellfold.errors import DTypeMismatch
from cellfold.kernel.loops import copy_into
from cellfold.plan.bands import Plan
from cellfold.plan.build import depth_for, even_split, slices
from cellfold.plan.layout import Layout
from cellfold.plan.shapes import Shape, count_of, require_fit
from cellfold.storage import Storage, window
from cellfold.tensor import Tensor, fill_of, workers_of

Cut = tuple[Any, ...]
"""Slices that select a box, and give a view even at rank 0."""


class Job:
    """Allocates the result. Calls are then added, and `finish` runs them.

    `cost` is the seconds that one cell takes, beyond being written.
    """

    def __init__(
        self,
        name: str,
        operands: Sequence[Any],
        sources: Iterable[np.ndarray],
        shape: Shape,
        dtype: np.dtype,
        cost: float = 0.0,
    ) -> None:
        require_fit(name, shape, memory.capacity(dtype))
        self._workers, self._fill = workers_of(*operands), fill_of(*operands)
        seconds = count_of(shape) * (cost + 2 * dtype.itemsize * costs.BYTE)
        self.route = schedule.choose(self._workers, seconds, sources)
        self.out = self.route.empty(shape, dtype)
        self._tasks: list[list[Call]] = [[] for _ in range(1 << depth_for(self.route.tasks))]
        self._loads = [0] * len(self._tasks)
        if self._fill is not None:
            self.out[...] = _fill_value(self._fill, dtype)

    def add(self, call: Call) -> None:
        """Give a call to the task that has the fewest cells so far."""
        if call.out.size:
            lightest = self._loads.index(min(self._loads))
            self._tasks[lightest].append(call)
            self._loads[lightest] += call.out.size

    def spread(self, out: np.ndarray, call_for: Callable[[Cut], Call]) -> None:
        """Add calls for boxes of part of the result, as many as its share of the cells deserves."""
        shares = -(-out.size * len(self._tasks) // max(self.out.size, 1))
        if shares == 1:
            self.add(call_for((...,)))
        elif shares > 1:
            for boxes in even_split(out.shape, shares):
                for box in boxes:
                    self.add(call_for((*slices(box), ...)))

    def copy(self, out: np.ndarray, source: np.ndarray) -> None:
        self.spread(out, lambda cut: Call(copy_into, out[cut], (source[cut],)))

    def move(self, layout: Layout, out: np.ndarray, buffers: Sequence[np.ndarray]) -> None:
        """Carry out a layout plan, from contiguous buffers into a contiguous part of the result."""
        for source, read, write in layout.moves:
            if 0 not in write.shape:
                self.copy(window(out, write), window(buffers[source], read))

    def finish(self, plan: Plan | None = None) -> Tensor:
        self.route.run([task for task in self._tasks if task])
        return Tensor(Storage(self.out, plan), self._workers, fill=self._fill)


def _fill_value(fill: float, dtype: np.dtype) -> np.ndarray:
    """A result may have another dtype than the tensor that the fill was chosen for."""
    try:
        return number("fill", fill, dtype)
    except DTypeMismatch:
        return np.ones((), dtype)
