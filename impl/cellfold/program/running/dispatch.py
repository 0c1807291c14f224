"""Strided windows on rows of bytes, and the handing of work on them to an engine."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cellfold.engine import memory, schedule, settings
from cellfold.engine.calls import Call
from cellfold.engine.schedule import Route
from cellfold.plan.build import even_split, read_box, slices
from cellfold.plan.shapes import Shape, padded
from cellfold.plan.views import View, in_bytes

Row = np.ndarray
"""A buffer's memory: a dense vector of bytes."""

Job = Callable[[Row, Sequence[Row], int], None]
"""Planned work. It takes the output's row, the inputs' rows and a worker count."""


_SHARED_BYTES = 2**20


def new_row(size: int) -> Row:
    """Large rows go where worker processes can reach them, and whence freed pages are reused."""
    _, engine, always_split, _ = settings.current()
    if engine == "processes" and (always_split or size >= _SHARED_BYTES):
        return memory.shared_empty((size,), np.dtype(np.uint8))
    return np.empty(size, np.uint8)


def row_of(array: np.ndarray) -> Row:
    """An array's bytes in row-major order. They are copied only if they do not lie that way."""
    return array.ravel().view(np.uint8)


class Window(NamedTuple):
    """A strided view, in bytes. NumPy refuses to open one that reaches outside its row."""

    shape: Shape
    dtype: np.dtype
    offset: int
    strides: Shape

    def on(self, row: Row) -> np.ndarray:
        return np.ndarray(self.shape, self.dtype, row, self.offset, self.strides)


def window(view: View, dtype: np.dtype) -> Window:
    offset, shape, strides = in_bytes(view, dtype.itemsize)
    return Window(shape, dtype, offset, strides)


def spread(
    function: Callable[..., None],
    out: np.ndarray,
    inputs: Sequence[np.ndarray],
    args: tuple[Any, ...],
    route: Route,
) -> None:
    """Run a kernel on boxes of `out`. The inputs' leading axes broadcast to the output's."""
    if route.tasks == 1 or out.ndim == 0:
        function(out, *inputs, *args)
        return
    inputs = [it.reshape(padded(it.shape, out.ndim)) if it.ndim == 0 else it for it in inputs]
    route.run(
        [
            [
                Call(
                    function,
                    out[slices(box)],
                    tuple(it[slices(read_box(box, it.shape[: out.ndim]))] for it in inputs),
                    args,
                )
                for box in boxes
            ]
            for boxes in even_split(out.shape, route.tasks)
        ]
    )


def choose(workers: int, seconds: float, out: Row, inputs: Sequence[Row]) -> Route:
    """Work in place stays in this process: a worker that died would leave it half done."""
    route = schedule.choose(workers, seconds, inputs)
    if route.parallel and any(row is out for row in inputs):
        return route._replace(engine="threads")
    return route
