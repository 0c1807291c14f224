"""Plan a core operation for operands of given layouts. Eager calls and programs both come here."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from cellfold.backend.launch import map_into, map_launches
from cellfold.base.bits import element
from cellfold.engine import costs
from cellfold.execute.along_axis import scan_step, scatter_step, take_step
from cellfold.execute.folds import fold_step
from cellfold.execute.job import Inputs, Out
from cellfold.execute.strided import Loop, Step, Strided
from cellfold.execute.windows import Layout
from cellfold.ir import operations as core
from cellfold.ir.along_axis import Scan, Scatter, Take
from cellfold.ir.expression import constant_of, copy_of
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.operations import Operation, Type
from cellfold.plan.assembly import Move, plan_concat, plan_pad, plan_pad_edge, plan_stretch
from cellfold.plan.shapes import MAX_SPAN, Shape, count_of
from cellfold.plan.views import in_bytes, whole


@functools.lru_cache(maxsize=4096)
def step_for(operation: Operation, layouts: tuple[Layout, ...]) -> Step:
    """It refuses an operation that is not well typed, so no step leaves its operands."""
    result = operation.result(*(Type(it.shape, it.dtype) for it in layouts))
    layouts = tuple(layout.normal() for layout in layouts)
    views = [layout.view for layout in layouts]
    match operation:
        case MapReduce():
            return fold_step(operation, result, layouts)
        case core.Splat(word=word) if count_of(result.shape) == 1:
            return functools.partial(_assigned, result, element(word, result.dtype))
        case core.Splat(shape, _, word):
            return _moves(result, layouts, plan_stretch(whole(()), shape).moves, word)
        case core.Broadcast(shape):
            return _moves(result, layouts, plan_stretch(views[0], shape).moves)
        case core.Pad(before, after, border):
            plan = plan_pad_edge if border is None else plan_pad
            return _moves(result, layouts, plan(views[0], before, after, MAX_SPAN).moves, border)
        case core.Concat(axis):
            return _moves(result, layouts, plan_concat(views, axis, MAX_SPAN).moves)
        case Scan():
            return scan_step(operation, result, layouts)
        case Take():
            return take_step(operation, result, layouts)
        case Scatter():
            return scatter_step(operation, result, layouts)
        case core.Get():
            return functools.partial(_get, operation, result)
        case core.Set():
            return functools.partial(_set, operation, result)
    raise TypeError(f"{operation!r} is not an operation that runs")


def _moves(
    result: Type, layouts: Sequence[Layout], moves: Sequence[Move], word: int | None = None
) -> Step:
    """A source past the last operand is the word."""
    size, loops = result.dtype.itemsize, []
    copy = copy_of(size)
    for source, read, write in (move for move in moves if 0 not in move.write.shape):
        views = in_bytes(write, size), in_bytes(read, 1)
        if source < len(layouts):
            loops.append(Loop(map_into, map_launches, copy, views, slice(source, source + 1)))
        else:
            fill = constant_of(word or 0, copy.dtype)
            loops.append(Loop(map_into, map_launches, fill, views[:1], slice(0)))
    return Strided(result, layouts, count_of(result.shape) * 2 * size * costs.BYTE, loops)


def _assigned(result: Type, values: np.ndarray, _: Inputs, workers: int, out: Out) -> np.ndarray:
    out = np.empty(*result) if out is None else out
    out[...] = values
    return out


def _get(get: core.Get, result: Type, inputs: Inputs, workers: int, out: Out) -> np.ndarray:
    tensor, *computed = inputs
    return _assigned(result, tensor[locate(get, tensor.shape, computed)], (), workers, out)


def _set(set: core.Set, result: Type, inputs: Inputs, workers: int, out: Out) -> np.ndarray:
    tensor, new, *computed = inputs
    at = locate(set, tensor.shape, computed)
    out = _assigned(result, tensor, (), workers, out)
    out[at] = new
    return out


def locate(operation: core.AtIndex, shape: Shape, computed: Inputs) -> Any:
    """The subscript of the cell as a view, to and from which bits move unchanged."""
    if not computed:
        return (*operation.index, ...)
    given = iter(computed)
    index = tuple([int(next(given)) if at is None else at for at in operation.index])
    core.require_index(operation.name, shape, index)
    return (*index, ...)
