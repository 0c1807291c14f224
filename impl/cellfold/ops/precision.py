"""Half precision is computed in float32, so that a whole operation rounds to it once."""

from typing import Any

from cellfold.base import dtypes
from cellfold.ops.elementwise import astype
from cellfold.tensor import Tensor


def widened(x: Any) -> Any:
    return astype(x, dtypes.FLOAT32) if x.dtype in dtypes.HALVES else x


def narrowed(result: Tensor, like: Any) -> Tensor:
    return result if result.dtype == like.dtype else astype(result, like.dtype)
