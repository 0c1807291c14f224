"""The dtypes that tensors hold."""

import ml_dtypes
import numpy as np

from cellfold.errors import DTypeMismatch

FLOAT32 = np.dtype(np.float32)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
BOOL = np.dtype(np.bool_)

HALVES = (np.dtype(np.float16), BFLOAT16)
"""These widen to float32 exactly, are computed there, and round once."""
FLOATS = (FLOAT32, np.dtype(np.float64), *HALVES)
INTEGERS = (np.dtype(np.int32), np.dtype(np.int64))
NUMBERS = (*FLOATS, *INTEGERS)
ALL = (*NUMBERS, BOOL)

_BY_NAME = {dtype.name: dtype for dtype in ALL}


def wide(dtype: np.dtype) -> np.dtype:
    """The dtype that folds and products of this one are computed in."""
    return FLOAT32 if dtype in HALVES else dtype


def resolve(operation: str, dtype: object) -> np.dtype:
    """The supported dtype, in native byte order, that a name or any library's dtype means."""
    try:
        name = np.dtype(dtype).name  # type: ignore[call-overload]
    except (TypeError, ValueError):
        name = str(dtype).removeprefix("torch.")
    if name not in _BY_NAME:
        raise DTypeMismatch(operation, [name], f"tensors hold {', '.join(_BY_NAME)}")
    return _BY_NAME[name]
