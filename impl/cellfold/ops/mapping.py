"""Run a function of elements over operands that broadcast.

A new elementwise operation is a function of scalars and two lines:

    @operation
    def relu(t: Any) -> Tensor:
        return elementwise("relu", _relu, t)

It then also works on the elements inside a user's traced function.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold import dtypes
from cellfold.arguments import default_dtype, number
from cellfold.engine import costs, memory
from cellfold.engine.calls import Call
from cellfold.kernel.loops import Ramp, map_into
from cellfold.ops.job import Cut, Job
from cellfold.ops.operands import one_dtype, tracing_for
from cellfold.ops.partition import repartitioned
from cellfold.plan.banding import leading_plan, plan_for_tasks
from cellfold.plan.bands import Plan, Rows, dense_view, geometry_of, image_of
from cellfold.plan.elements import common_shape
from cellfold.plan.shapes import Shape
from cellfold.plan.views import stretched, whole
from cellfold.scalar import Expression, Scalar, trace
from cellfold.scalar.primitives import is_number
from cellfold.storage import Storage, window
from cellfold.tensor import Tensor, storage_of


def elementwise(name: str, function: Callable[..., Any], *operands: Any, tests: int = 0) -> Tensor:
    """Apply a function that always traces alike, as it is traced only once for each dtype.

    The first `tests` operands are conditions. The others share a dtype.
    """
    if any(isinstance(operand, Scalar) for operand in operands):
        return function(*operands)  # type: ignore[no-any-return]
    stored, shape = gather_operands(name, operands, tests)
    expression = _traced(name, function, tuple(x.block.dtype for x in stored))
    return run_map(name, expression, operands, stored, shape)


def gather_operands(
    name: str, operands: Sequence[Any], tests: int = 0
) -> tuple[list[Storage], Shape]:
    """The operands, with Python numbers in the dtype of the rest, and their common shape."""
    conditions, values = [storage_of(name, x) for x in operands[:tests]], operands[tests:]
    typed = {place: storage_of(name, x) for place, x in enumerate(values) if not is_number(x)}
    blocks = [x.block for x in typed.values()]
    dtype = blocks[0].dtype if blocks else default_dtype(*values)
    shapes = [x.block.shape for x in (*conditions, *typed.values())]
    shape = common_shape(name, shapes or [()], memory.capacity(dtypes.BOOL))
    if blocks:
        one_dtype(name, blocks)
    stored = [typed.get(place) or Storage(number(name, x, dtype)) for place, x in enumerate(values)]
    return conditions + stored, shape


def run_map(
    name: str,
    expression: Expression,
    operands: Sequence[Any],
    stored: Sequence[Storage],
    shape: Shape,
    indexed: bool = False,
) -> Tensor:
    """Work band by band if an operand is banded or the work is handed out, and else in boxes.

    With `indexed`, the expression's last input is each element's row-major index.
    """
    dtype = dtypes.resolve(name, expression.dtype)
    cost = len(expression.nodes) * costs.NODE + (len(stored) - 1) * dtype.itemsize * costs.BYTE
    job = Job(name, operands, [x.block for x in stored], shape, dtype, cost)
    plan = leading_plan([x.plan for x in stored if x.block.shape == shape])
    if plan is None and job.route.parallel:
        plan = plan_for_tasks(geometry_of(shape), job.route.tasks)
    if plan is None:
        inputs = [_stretched(x, shape) for x in stored]
        ramps = [Ramp(0, shape, whole(shape).strides)] if indexed else []
        _add_calls(job, job.out, inputs, ramps, expression)
    elif job.out.size:
        columns = [_bands_under(name, x, shape, plan, operands) for x in stored]
        for (rows, out), *inputs in zip(Storage(job.out, plan).bands(), *columns, strict=True):
            ramps = [Ramp(*dense_view(geometry_of(shape), rows))] if indexed else []
            _add_calls(job, out, inputs, ramps, expression)
    return job.finish(plan)


@functools.lru_cache(maxsize=512)
def _traced(name: str, function: Callable[..., Any], types: tuple[np.dtype, ...]) -> Expression:
    with tracing_for(name):
        return trace(function, types)


def _add_calls(
    job: Job, out: np.ndarray, inputs: list[np.ndarray], ramps: list[Ramp], expression: Expression
) -> None:
    def call_for(cut: Cut) -> Call:
        indices = (_cut_ramp(ramp, cut, out[cut].shape) for ramp in ramps)
        return Call(map_into, out[cut], tuple(x[cut] for x in inputs), (*indices, expression))

    job.spread(out, call_for)


def _cut_ramp(ramp: Ramp, cut: Cut, shape: Shape) -> Ramp:
    skipped = sum(part.start * step for part, step in zip(cut[:-1], ramp.strides, strict=False))
    return Ramp(ramp.start + skipped, shape, ramp.strides)


def _stretched(x: Storage, shape: Shape) -> np.ndarray:
    return x.dense() if x.block.shape == shape else window(x.buffer(), stretched(x.view(), shape))


def _bands_under(
    name: str, x: Storage, shape: Shape, plan: Plan, operands: Sequence[Any]
) -> list[np.ndarray]:
    """What each band of the result reads of an operand. Only other bands have to be copied."""
    if x.plan is None or x.block.shape != shape:
        dense = _stretched(x, shape)
        return [_rows_of(dense, rows) for rows in plan.ranges]
    if x.plan != plan:
        x = storage_of(name, repartitioned(name, operands, x, plan))
    return [band.buffer for band in x.bands()]


def _rows_of(array: np.ndarray, rows: Rows) -> np.ndarray:
    """A band of an array of any strides."""
    geometry = geometry_of(array.shape)
    image = min(image_of(rows.first, geometry.height), geometry.batch - 1)
    which: Cut = (*np.unravel_index(image, array.shape[:-3]), ...)
    planes = array[which].reshape(geometry[1:])
    top = rows.first - image * geometry.height
    return planes[:, top : top + rows.size]
