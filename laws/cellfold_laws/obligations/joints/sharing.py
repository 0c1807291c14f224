"""How a step's arrays become windows, and how a job cuts those into calls."""

from types import SimpleNamespace
from typing import Any
from unittest import mock

from cellfold.base import dtypes
from cellfold.execute import job, windows
from cellfold.plan import build
from cellfold.plan.matmul import task_tile
from cellfold.plan.views import View
from cellfold_laws.obligations import z3_proof
from cellfold_laws.obligations.common.plan_proofs import any_shape, every
from cellfold_laws.obligations.joints.arrays import Array
from cellfold_laws.obligations.joints.executor import work_of
from cellfold_laws.obligations.loops.one_cell import require
from cellfold_laws.provers.claims import Given
from cellfold_spec.build import batched_build_covers
from cellfold_spec.steps import step_does_the_operations_work, tasks_share_out_the_cells


def _any_array(given: Given, name: str, shape: Any) -> Array:
    strides = given.shape(f"{name} strides", len(shape), None)
    return Array(given.integer(name), shape, strides, dtypes.FLOAT32)


def _alike(meant: Array, made: Array) -> bool:
    return step_does_the_operations_work(*([work_of(_alike, None, x)] for x in (meant, made)))  # type: ignore[arg-type]


@z3_proof(
    step_does_the_operations_work,
    "`window` and `Layout.normal`; all extents and strides; ranks to {rank}",
    rank=(1, 2, 3),
)
def _(given: Given, rank: int) -> bool:
    x = _any_array(given, "array", any_shape(given, "shape", rank, minimum=1))
    if given.choose("function", ("window", "normal")) == "normal":
        with mock.patch.multiple(windows.Layout, dense=windows.Layout.dense.__wrapped__):
            return _alike(x, Array(x.start, *windows.Layout(x.shape, x.strides, x.dtype).normal()))
    view = View(
        given.integer("offset", None), given.shape("seen", 2, 2), given.shape("by", 2, None)
    )
    numpy = SimpleNamespace(
        ndarray=lambda shape, dtype, on, at, by: Array(on.start + at, shape, by, dtype)
    )
    with mock.patch.multiple(
        windows, np=numpy, as_strided=lambda on, shape, by: Array(on.start, shape, by, on.dtype)
    ):
        made: Any = windows.window(x, view)  # type: ignore[arg-type]
    return _alike(Array(x.start + view.offset, view.shape, view.strides, x.dtype), made)


@z3_proof(
    batched_build_covers,
    "`even_split` and `task_tile` give `split` a tile that it takes; all extents; rank 2; "
    "depths to {depth}",
    depth=(1, 2, 3),
)
def _(given: Given, depth: int) -> Any:
    shape, levels = given.shape("shape", 2, 1), given.choose("depth", range(depth + 1))
    if given.choose("function", ("even_split", "task_tile")) == "task_tile":
        asked: Any = shape, task_tile(shape, levels), levels
    else:
        with mock.patch.multiple(build, split=lambda *arguments: arguments):
            asked = build.even_split(shape, 2**levels)
    whole, tile, deep = asked
    fits = whole == shape and len(tile) == len(shape) and deep == levels
    return fits and batched_build_covers([every(side >= 1 for side in tile)])


@z3_proof(
    tasks_share_out_the_cells,
    "`Job`, for any boxes that cover an array, three in all; all extents and strides; rank 3",
)
def _(given: Given) -> bool:
    """The last axis is a line that stays whole, or else has terms beyond it in the input."""
    axes, (rows, columns, length) = given.choose("axes", (None, -1)), given.shape("shape", 3, 2)
    row, column = given.integer("row", 1, rows - 1), given.integer("column", 1, columns - 1)
    boxes = [((0, row), (0, column)), ((0, row), (column, columns)), ((row, rows), (0, columns))]
    out = _any_array(given, "out", (rows, columns, length)[: 2 if axes is None else 3])
    source, calls = _any_array(given, "source", (rows, columns, length)), list[Any]()

    def even_split(shape: Any, tasks: Any) -> Any:
        require(shape == (rows, columns) and tasks >= 1, "the axes that may be cut are split")
        return [boxes[:2], boxes[2:]]

    def run(tasks: Any) -> None:
        calls.extend(call for task in tasks for call in task)

    route: Any = SimpleNamespace(tasks=given.choose("tasks", (1, 3)), run=run)
    given.hint(-route.tasks - (route.tasks == 3), 0)
    with mock.patch.object(job, "even_split", even_split):
        (work := job.Job(route, out)).spread(print, out, [source], ("what",), axes)  # type: ignore[arg-type,list-item]
        require(work.run() is out, "a job gives its result")  # type: ignore[comparison-overlap]
    cell, holders = given.index("cell", source.shape), []
    for function, target, (seen,), args in calls:
        require((function, args) == (print, ("what",)), "each call is of the job's function")
        require(seen.shape == (*target.shape[:2], length), "a call has whole lines, and all terms")
        at = (cell[0] - target.corner[0], cell[1] - target.corner[1], cell[2])
        if every((n >= 0) & (n < extent) for n, extent in zip(at, seen.shape, strict=True)):
            rank = len(out.shape)
            own = target.address(at[:rank]), seen.address(at)
            holders.append(own == (out.address(cell[:rank]), source.address(cell)))
    return tasks_share_out_the_cells(out.size, [call.out.size for call in calls], holders)
