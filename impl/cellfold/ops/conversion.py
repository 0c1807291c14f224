"""Conversion between dtypes, for operations that compute in another dtype than they are given."""

import functools

import numpy as np

from cellfold.engine.calls import compact
from cellfold.kernel.loops import map_into
from cellfold.scalar import Expression, trace


@functools.cache
def conversion(source: np.dtype, target: np.dtype) -> Expression:
    return trace(lambda x: x.astype(target), [source])


def converted(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The array as `astype` gives it, laid out alike. A stretched axis takes no memory."""
    if array.dtype == dtype:
        return array
    source = compact(array)
    map_into(out := np.empty_like(source, dtype), source, conversion(array.dtype, dtype))
    return out if out.shape == array.shape else np.broadcast_to(out, array.shape)
