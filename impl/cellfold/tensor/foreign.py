"""Other libraries' arrays, lists and Python numbers as NumPy arrays that cellfold can read."""

import functools
import math
import sys
from typing import Any

import numpy as np

from cellfold.backend.float_mode import default_mode
from cellfold.base import dtypes
from cellfold.base.arguments import is_number
from cellfold.base.bits import canonical, compact, element, sealed
from cellfold.base.errors import CellfoldError, DTypeMismatch, InvalidArgument, InvalidShape
from cellfold.ir.scalar.numbers import word_of
from cellfold.ir.scalar.operands import dtype_name
from cellfold.plan.shapes import MAX_RANK
from cellfold.tensor import dlpack


def read_array(operation: str, data: Any) -> np.ndarray:
    """Foreign data in its own dtype and native byte order, and without a copy where that can be."""
    try:
        array = canonical(_exported(data))
    except CellfoldError:
        raise
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        why = f"this {type(data).__name__} cannot be read as an array: {error}"
        raise InvalidArgument(operation, (), why) from error
    if array.ndim > MAX_RANK:
        raise InvalidShape(operation, array.shape)
    if not array.dtype.isnative or any(stride % (array.itemsize or 1) for stride in array.strides):
        return np.broadcast_to(compact(array).astype(array.dtype.newbyteorder("=")), array.shape)
    return array


def as_array(operation: str, data: Any) -> np.ndarray:
    """Foreign data in a dtype that tensors hold. Python floats become float32."""
    array = read_array(operation, data)
    if array.dtype == np.float64 and is_python(data):
        _refuse_wide_integers(operation, data, array)
        with default_mode():
            return array.astype(dtypes.FLOAT32)
    return array.view(dtypes.resolve(operation, array.dtype))


def is_python(data: Any) -> bool:
    """Whether this is a Python number or nested lists of them, which have no dtype of their own."""
    while isinstance(data, list | tuple | range):
        data = data[0] if data else 0.0
    return is_number(data)


def number(operation: str, value: float, dtype: np.dtype) -> np.ndarray:
    """A Python number as an array of rank 0."""
    return _number(operation, value, dtype, value == 0 and math.copysign(1, value))


@functools.lru_cache(maxsize=256, typed=True)
def _number(operation: str, value: float, dtype: np.dtype, sign_of_zero: float) -> np.ndarray:
    return sealed(element(word_of(operation, value, dtype_name(dtype)), dtype))


def default_dtype(*values: float) -> np.dtype:
    """The dtype of Python numbers that have no tensor beside them."""
    if all(isinstance(value, bool) for value in values):
        return dtypes.BOOL
    return dtypes.FLOAT32 if any(isinstance(x, float) for x in values) else np.dtype(np.int64)


def _refuse_wide_integers(operation: str, data: Any, array: np.ndarray) -> None:
    """NumPy turns lists of integers into floats when one of them is beyond int64."""
    wide = array.size and array.max() >= 2.0**63
    if wide and all(isinstance(item, int) for item in np.array(data, object).flat):
        raise DTypeMismatch(operation, ["int64", "int"], "an integer is out of range")


def _exported(data: Any) -> np.ndarray:
    if isinstance(data, np.ndarray | np.generic):
        if hasattr(data, "mask"):
            raise TypeError("a tensor has no mask")
        return np.asarray(data)
    if (torch := sys.modules.get("torch")) and isinstance(data, torch.Tensor):
        data = data.detach().cpu().resolve_conj().resolve_neg()
    if hasattr(data, "__dlpack__"):
        try:
            return dlpack.view_of(data)
        except (BufferError, RuntimeError):
            if not hasattr(data, "__array__"):
                raise
    with default_mode():
        return np.asarray(data)
