"""New tensors. They take the context's worker count."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.base.arguments import integers, is_number, problems_of
from cellfold.base.errors import DTypeMismatch, InvalidArgument
from cellfold.engine import memory, settings
from cellfold.ir.map_reduce import copying
from cellfold.ir.scalar.tracing import conversion
from cellfold.ops.bind import bind
from cellfold.ops.layout import broadcast_to
from cellfold.ops.mapping import mapped
from cellfold.ops.operation import eager_only, operation
from cellfold.plan.elements import check_from_list, check_from_storage
from cellfold.plan.shapes import Shape, require_fit
from cellfold.tensor.foreign import default_dtype, is_python, number, read_array
from cellfold.tensor.tensor import Tensor, borrow
from cellfold.tensor.traced import Traced

__all__ = ["from_list", "from_storage", "full", "tensor"]


@operation
def tensor(data: Any, *, dtype: Any = None) -> Tensor:
    """A copy of an array, nested lists or a DLPack exporter. `dtype` converts as `astype` does.

    Without it, an array keeps its dtype, Python floats become float32 and Python integers int64.
    """
    x = _values("tensor", data, dtype)
    return bind("tensor", copying(x.shape, x.dtype), x)


@operation
def full(shape: Sequence[int], value: Any, *, dtype: Any = None) -> Tensor:
    """One value everywhere."""
    extents = integers("full", (), "shape", shape)
    if is_number(value):
        wanted = default_dtype(value) if dtype is None else dtypes.resolve("full", dtype)
        one = number("full", value, wanted)
    elif (one := _values("full", value, dtype)).ndim:
        raise InvalidArgument("full", extents, "value must be a single value")
    require_fit("full", extents, memory.capacity(one.dtype))
    return broadcast_to(one, extents)


@eager_only
def from_list(shape: Sequence[int], values: Any, *, dtype: Any = None) -> Tensor:
    """A tensor of these values, in row-major order."""
    extents, array = integers("from_list", (), "shape", shape), _values("from_list", values, dtype)
    check_from_list(extents, array.size, memory.capacity(array.dtype))
    if array.ndim != 1:
        raise InvalidArgument("from_list", extents, "values must be a flat sequence")
    return bind("from_list", copying(extents, array.dtype), array.reshape(extents))


@eager_only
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


def _values(name: str, data: Any, dtype: Any) -> Any:
    """An array, which has no worker count of its own, or a traced tensor."""
    wanted = None if dtype is None else dtypes.resolve(name, dtype)
    if isinstance(data, Traced):
        x: Any = data
    else:
        as_it_is = wanted is None or isinstance(data, Tensor)
        x = borrow(name, data) if as_it_is else read_array(name, data)
    if wanted is None or x.dtype == wanted:
        return x
    if wanted in dtypes.INTEGERS and x.dtype.kind in "iu" and x.size and is_python(data):
        for extreme in x.min(), x.max():
            number(name, int(extreme), wanted)
    with problems_of(name):
        expression = conversion(x.dtype, wanted)
    converted = bind(name, mapped(name, expression, x.shape, x.shape), x)
    return converted if isinstance(converted, Traced) else converted.numpy()
