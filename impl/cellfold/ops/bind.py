"""`bind`: the one way from a public operation to a core one, which it runs or records."""

import functools
from typing import Any

import numpy as np

from cellfold.base.errors import DTypeMismatch
from cellfold.engine import memory, settings
from cellfold.execute.job import allocate
from cellfold.execute.steps import step_for
from cellfold.execute.strided import Step
from cellfold.execute.windows import Layout, selected, window
from cellfold.ir.map_reduce import MapReduce, reads_own_cell
from cellfold.ir.operations import Operation, Type
from cellfold.plan.shapes import require_fit
from cellfold.plan.views import View
from cellfold.tensor import by_bands
from cellfold.tensor.foreign import number
from cellfold.tensor.storage import Storage
from cellfold.tensor.tensor import Tensor, borrow, fill_of
from cellfold.tensor.traced import Traced

Operand = Tensor | Traced | np.ndarray
"""Anything that `bind` takes. Each has a shape and a dtype."""


def operand(name: str, data: Any) -> Operand:
    """What a user passed, without a copy where that can be."""
    return data if isinstance(data, (Tensor, Traced)) else borrow(name, data)


def bind(name: str, operation: Operation, *operands: Operand) -> Tensor:
    """Run a core operation now or, if an operand is traced, record it. Problems carry `name`."""
    arrays, layouts, workers, plain = [], [], 0, not settings.current().always_split
    for x in operands:
        if isinstance(x, Tensor):
            storage = x._storage
            arrays.append(storage.whole)
            layouts.append(storage.layout)
            if x._workers > workers:
                workers = x._workers
            if storage.whole is None or x._fill is not None:
                plain = False
        elif isinstance(x, Traced):
            return x.recorder.record(name, operation, operands)  # type: ignore[return-value]
        else:
            arrays.append(x)
            layouts.append((x.shape, x.strides, x.dtype))
    workers = workers or settings.default_workers()
    if not plain:
        return _with_bands_or_fill(name, operation, operands, workers)
    step: Any = _step(name, operation, *layouts)
    return Tensor(Storage(step(arrays, workers, None)), workers)


def peek(name: str, operation: MapReduce, x: Operand) -> Any:
    """`bind` for a copy, but a view of the operand stands in for it where there is one.

    The view may be strided or of a caller's array, so it is only for handing to another operation.
    A reshaped tensor is the exception: it is dense, and shares memory that never changes.
    """
    if isinstance(x, Traced):
        return bind(name, operation, x)
    array = x._values() if isinstance(x, Tensor) else x
    if array.flags.c_contiguous and reads_own_cell(operation, 0, x.shape):
        view = array.reshape(operation.shape)
    elif read := selected(operation, View(0, array.shape, array.strides)):
        view = window(array, read)
    else:
        return bind(name, operation, x)
    return Tensor(Storage(view), x.workers, fill=x.fill) if isinstance(x, Tensor) else view


@functools.lru_cache(maxsize=4096)
def _step(name: str, operation: Operation, *layouts: Any) -> Step:
    result_of(name, operation, *(Type(shape, dtype) for shape, _, dtype in layouts))
    return step_for(operation, tuple(map(Layout._make, layouts)))


def result_of(name: str, operation: Operation, *inputs: Type) -> Type:
    result = operation.result(*inputs)
    require_fit(name, result.shape, memory.capacity(result.dtype))
    return result


def _with_bands_or_fill(
    name: str, operation: Operation, operands: tuple[Any, ...], workers: int
) -> Tensor:
    stored = [x._storage if isinstance(x, Tensor) else Storage(x[...]) for x in operands]
    result = result_of(name, operation, *(Type(x.shape, x.dtype) for x in stored))
    fill = fill_of(*operands)
    out = None if fill is None else filled(result, fill)
    if work := by_bands.work_by_bands(operation, result, stored, workers):
        return Tensor(by_bands.run(work, result, workers, out), workers, fill=fill)
    arrays = [x.dense() for x in stored]
    step = _step(name, operation, *((x.shape, x.strides, x.dtype) for x in arrays))
    return Tensor(step(arrays, workers, out), workers, fill=fill)


def filled(result: Type, fill: float) -> np.ndarray:
    """A result may have another dtype than the tensor that the fill was chosen for."""
    out = allocate(result)
    try:
        out[...] = number("fill", fill, result.dtype)
    except DTypeMismatch:
        out[...] = 1
    return out
