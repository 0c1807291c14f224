"""What is computed wider than it is stored, so that a whole operation rounds to its dtype once."""

import reprlib
from typing import Any

from cellfold.base import dtypes
from cellfold.base.errors import DTypeMismatch, InvalidArgument
from cellfold.ops.bind import operand
from cellfold.ops.elementwise import astype
from cellfold.tensor import Tensor


def floats(name: str, t: Any) -> Any:
    x = operand(name, t)
    if x.dtype not in dtypes.FLOATS:
        raise DTypeMismatch(name, [x.dtype], "it takes floats")
    return x


def total_dtype(name: str, x: Any, accumulator: Any) -> str:
    """The dtype in which the floats of `x` are added."""
    if accumulator is None:
        return "float64" if x.dtype.itemsize == 8 else "float32"
    if dtypes.name_of(accumulator) != "float64":
        why = f"accumulator is {reprlib.repr(accumulator)}, not None or 'float64'"
        raise InvalidArgument(name, x.shape, why)
    if x.dtype not in dtypes.FLOATS:
        raise DTypeMismatch(name, [x.dtype], "a float64 accumulator takes floats")
    return "float64"


def widened(x: Any) -> Any:
    return astype(x, dtypes.FLOAT32) if x.dtype.itemsize == 2 else x


def narrowed(result: Tensor, like: Any) -> Tensor:
    return result if result.dtype == like.dtype else astype(result, like.dtype)
