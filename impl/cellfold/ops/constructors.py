"""New tensors. They take the context's worker count."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellfold import dtypes
from cellfold.arguments import default_dtype, integers, is_python, number, read_array
from cellfold.engine import memory, settings
from cellfold.errors import DTypeMismatch, InvalidArgument
from cellfold.ops.conversion import conversion
from cellfold.ops.job import Job
from cellfold.ops.mapping import run_map
from cellfold.ops.operands import tracing_for
from cellfold.ops.operation import operation
from cellfold.plan.elements import check_from_list, check_from_storage
from cellfold.plan.shapes import Shape, require_fit
from cellfold.scalar.primitives import is_number
from cellfold.storage import Storage
from cellfold.tensor import Tensor, borrow


@operation
def tensor(data: Any, *, dtype: Any = None) -> Tensor:
    """A copy of an array, nested lists or a DLPack exporter. `dtype` converts as `astype` does.

    Without it, an array keeps its dtype, Python floats become float32 and Python integers int64.
    """
    array = _values("tensor", data, dtype)
    return _filled_from("tensor", array.shape, array)


@operation
def full(shape: Sequence[int], value: Any, *, dtype: Any = None) -> Tensor:
    """One value everywhere."""
    extents = integers("full", (), "shape", shape)
    if is_number(value):
        wanted = default_dtype(value) if dtype is None else dtypes.resolve("full", dtype)
        one = number("full", value, wanted)
    elif (one := _values("full", value, dtype)).ndim:
        raise InvalidArgument("full", extents, "value must be a single value")
    return _filled_from("full", extents, one)


@operation
def from_list(shape: Sequence[int], values: Any, *, dtype: Any = None) -> Tensor:
    """A tensor of these values, in row-major order."""
    extents, array = integers("from_list", (), "shape", shape), _values("from_list", values, dtype)
    check_from_list(extents, array.size, memory.capacity(array.dtype))
    if array.ndim != 1:
        raise InvalidArgument("from_list", extents, "values must be a flat sequence")
    return _filled_from("from_list", extents, array.reshape(extents))


@operation
def from_storage(shape: Sequence[int], buffer: Any, *, dtype: Any = None) -> Tensor:
    """Take over a contiguous buffer without a copy. Nothing may write to it afterwards.

    An array is made read-only. Raw bytes are read as `dtype`, or else as float32.
    """
    name, extents = "from_storage", integers("from_storage", (), "shape", shape)
    wanted = None if dtype is None else dtypes.resolve(name, dtype)
    array = _adopted(extents, buffer, wanted)
    if wanted is not None and array.dtype != wanted:
        raise DTypeMismatch(name, [array.dtype, wanted])
    check_from_storage(extents, array.size, memory.capacity(array.dtype))
    if isinstance(buffer, np.ndarray):
        buffer.setflags(write=False)
    return Tensor(array.reshape(extents), settings.default_workers())


def _adopted(shape: Shape, buffer: Any, dtype: np.dtype | None) -> np.ndarray:
    name = "from_storage"
    if not hasattr(buffer, "__dlpack__"):
        try:
            buffer = memoryview(buffer)
            if buffer.format == "B":
                buffer = np.frombuffer(buffer, dtypes.FLOAT32 if dtype is None else dtype)
        except (BufferError, TypeError, ValueError) as error:
            raise InvalidArgument(name, shape, f"it takes a buffer: {error}") from None
        buffer = np.asarray(buffer)
    native = not isinstance(buffer, np.ndarray) or buffer.dtype.isnative
    array = borrow(name, buffer)
    if not (native and array.flags.c_contiguous):
        raise InvalidArgument(name, shape, "the buffer must be row-major, in native byte order")
    return array


def _values(name: str, data: Any, dtype: Any) -> np.ndarray:
    if dtype is None:
        return borrow(name, data)
    wanted = dtypes.resolve(name, dtype)
    array = borrow(name, data) if isinstance(data, Tensor) else read_array(name, data)
    if array.dtype == wanted:
        return array
    if wanted in dtypes.INTEGERS and array.dtype.kind in "iu" and array.size and is_python(data):
        for extreme in array.min(), array.max():
            number(name, int(extreme), wanted)
    with tracing_for(name):
        expression = conversion(array.dtype, wanted)
    return run_map(name, expression, (), [Storage(array)], array.shape).numpy()


def _filled_from(name: str, shape: Shape, source: np.ndarray) -> Tensor:
    require_fit(name, shape, memory.capacity(source.dtype))
    job = Job(name, (), [source], shape, source.dtype)
    job.copy(job.out, np.broadcast_to(source, shape))
    return job.finish()
