"""Run the shipped executor on any extents and strides, and note what it hands to the kernels.

All that is proved elsewhere stands aside: `coalesce`, the launchers, the build of a product, and
the cutting of a job or a sweep. Each stand-in notes or checks every argument that it gets.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

from cellfold.backend import launch, launch_indirect, launch_windows, processor
from cellfold.backend.matmul.launches import product_launches
from cellfold.engine import costs, schedule
from cellfold.execute import along_axis, folds, job, products, steps, strided, sweeps, windows
from cellfold.execute.windows import Layout
from cellfold.ir import map_reduce
from cellfold.ir.operations import Operation, Type
from cellfold.plan import loops, shapes, views
from cellfold.plan.build import depth_for
from cellfold_laws.obligations.joints.arrays import Array, Partial
from cellfold_laws.obligations.joints.stand_ins import replaced
from cellfold_laws.obligations.loops.one_cell import require
from cellfold_spec.steps import Loop, Work

APART = 2**60
"""Operand n starts at n times this, and the output at 0."""

_WORKERS, _TASKS = 3, 5
_LAUNCHERS: dict[Any, Callable[..., None]] = {
    launch.map_launches: launch.map_into,
    launch.fold_launches: launch.fold_into,
    launch.scan_launches: launch.scan_into,
    product_launches: products.multiply_into,
    launch_indirect.take_launches: launch_indirect.take_into,
}
_UNCUT = launch.scan_into, launch_indirect.scatter_into
"""Their lines, along the last axis, may not be cut."""


def loops_of(*arrays: Array) -> list[Loop]:
    require(all(x.shape == arrays[0].shape for x in arrays), "the operands have one shape")
    return list(map(Loop, arrays[0].shape, zip(*(x.strides for x in arrays), strict=True)))


def work_of(function: Callable[..., None], what: Any, *arrays: Array) -> Work:
    """What a launcher is proved to do with these arrays. An output stands still over terms."""
    out, *inputs = arrays
    rank, starts = len(out.shape) - (function in _UNCUT), tuple(x.start for x in arrays)
    if function in (launch.fold_into, products.multiply_into):
        terms = inputs[0].shape[rank:]
        out = Array(out.start, out.shape + terms, out.strides + (0,) * len(terms), out.dtype)
    elif function is launch_indirect.take_into:
        x, at = inputs
        what, inputs = (
            (what, x.shape[-1], x.strides[-1]),
            [Array(0, x.shape[:-1], x.strides[:-1], x.dtype), at],
        )
    elif function is launch_indirect.scatter_into:
        first, *inputs = inputs
        what = what, loops_of(out, first)[-1]
        lines = (Array(0, inputs[0].shape, (*x.strides[:-1], 0), x.dtype) for x in (out, first))
        require(out.shape[:-1] == inputs[0].shape[:-1], "there are terms for each line")
        out, *inputs = *lines, *inputs
    every = loops_of(out, *inputs)
    if function is products.multiply_into:
        alike = {*what.dtypes, what.total} == {out.dtype.name}
        require(alike and what.instruction_set == processor.instruction_set(), "it is our product")
        return Work(("multiply", what.fused), starts, every[:rank], every[rank:])
    return Work((function.__name__, what), starts, every[:rank], every[rank:])


def _product(out: Array, left: Array, right: Array, batches: int, variant: Any) -> Work:
    """The axes are batches, and then each matrix's. The first input is put first."""
    require(variant[0] == processor.instruction_set(), "the tiles are this processor's")
    require(out.shape[-1] == 1 or out.strides[-1] == out.itemsize, "the columns are adjacent")
    rows, terms, columns = out.shape[batches], left.shape[batches + 1 :], out.shape[batches + 1 :]
    lead, still = out.shape[:batches], (0,) * len(columns)
    a, b = left.broadcast_to((*lead, rows, *terms)), right.broadcast_to(lead + terms + columns)
    by_term, by_column = b.strides[batches:][: len(terms)], b.strides[batches + len(terms) :]
    strides = [
        out.strides + (0,) * len(terms),
        (*a.strides[: batches + 1], *still, *a.strides[batches + 1 :]),
        (*b.strides[:batches], 0, *by_column, *by_term),
    ]
    order = (0, 1, 2) if left.start < right.start else (0, 2, 1)
    every = list(map(Loop, out.shape + terms, zip(*(strides[n] for n in order), strict=True)))
    starts = tuple((out, left, right)[n].start for n in order)
    return Work(("multiply", variant[1]), starts, every[: len(out.shape)], every[len(out.shape) :])


class _Run:
    """Stands for the route, and for the job."""

    def __init__(self, result: Type, inputs: Sequence[Array], tasks: int) -> None:
        self.out, self.inputs, self.tasks = Array.dense(0, *result), inputs, tasks
        self.local, self.workers = tasks == 1, 1
        self.works: list[Work] = []
        self._dealt: list[Work] = []

    def start(self, result: Type, _: Any, workers: int, inputs: Any, out: Any) -> Any:
        given = (result, workers, out) == (Type(self.out.shape, self.out.dtype), _WORKERS, None)
        require(given and inputs is self.inputs, "the route is chosen for this call")
        return self, self.out

    def empty(self, shape: Any, dtype: Any) -> Array:
        require((shape, dtype) == (self.out.shape, self.out.dtype), "room is made for the result")
        return self.out

    def job(self, route: Any, out: Array) -> "_Run":
        require(route is self and out is self.out, "the job is for this result")
        return self

    def spread(self, function: Any, out: Array, inputs: Any, args: Any, axes: Any = None) -> None:
        require(axes == (-1 if function in _UNCUT else None), "only cells are shared out")
        self._dealt.append(work_of(function, *args, out, *inputs))

    def run(self, tasks: Sequence[Work] = ()) -> Array:
        self.works, self._dealt = [*self.works, *self._dealt, *tasks], []
        return self.out

    def sweep(self, native: sweeps.Native, arrays: Sequence[Array], workers: int) -> None:
        require(workers == 1 and len(arrays) == native.operands, "it gets every operand")
        for ((plan, what, seen, operands),), rank, rows in native.sweeps:
            function, cells = _LAUNCHERS[plan], len(seen[0].shape)
            require(rank == cells - (function in _UNCUT) and not rows, "only cells are shared out")
            opened = map(_window, (arrays[number] for number in operands), seen)
            self.works.append(work_of(function, what, *opened))

    def build(self, out: Array, left: Array, right: Array, depth: int, variant: Any) -> list[Work]:
        require(
            depth == depth_for(self.tasks) and len(left.shape) == len(right.shape), "it is a build"
        )
        return [_product(out, left, right, len(out.shape) - 2, variant)]


def _coalesce(axes: tuple[loops.Axis, ...], operands: int) -> tuple[loops.Axis, ...]:
    require(all(len(axis.strides) == operands for axis in axes), "it is told how many operands")
    return tuple(axis for axis in axes if axis.extent != 1) or (loops.Axis(1, (0,) * operands),)


def _window(x: Array, view: views.View) -> Array:
    return Array(x.start + view.offset, view.shape, view.strides, x.dtype)


@contextlib.contextmanager
def _standing_in(run: _Run, slight: bool) -> Iterator[None]:
    numpy = Partial(
        ndarray=Array, empty=run.empty, broadcast_to=Array.broadcast_to, moveaxis=Array.moveaxis
    )
    with (
        mock.patch.multiple(costs, BYTE=0, NODE=0, INDEXED_POINT=0, _TERM_BYTE=0),
        mock.patch.multiple(Layout, dense=Layout.dense.__wrapped__, normal=lambda self: self),
        mock.patch.multiple(strided, np=numpy, reach=lambda _: (0, 0)),
        mock.patch.multiple(along_axis, np=numpy),
        mock.patch.object(sweeps.Native, "run", lambda *given: run.sweep(*given)),
        replaced(
            *((plan, plan) for plan in _LAUNCHERS),
            *((job.start, run.start), (job.Job, run.job), (schedule.is_slight, lambda _: slight)),
            *((products.build_tasks, run.build), (launch_windows.pitch_of, lambda *_: None)),
            *((loops.coalesce, _coalesce), (windows.window, _window)),
            *((it, it.__wrapped__) for it in (steps.step_for, folds.fold_step)),
            *((shapes.fits, lambda *_: True), (map_reduce._require_valid, lambda *_: None)),
            (along_axis._require_in_range, lambda *_: None),
        ),
    ):
        yield


def works_of(operation: Operation, result: Type, inputs: Sequence[Array], route: str) -> list[Work]:
    """`route` is "slight", "whole" or "shared out"."""
    run = _Run(result, inputs, _TASKS if route == "shared out" else 1)
    with _standing_in(run, route == "slight"):
        step: Any = steps.step_for(
            operation, tuple(Layout(x.shape, x.strides, x.dtype) for x in inputs)
        )
        require(step(inputs, _WORKERS, None) is run.out, "the step gives its result")
    return run.works
