"""Making tensors, and reading them back."""

import hashlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cellfold_spec.arithmetic import FORMATS, same_bits
from cellfold_spec.cells import (
    Array,
    require,
    tabulate,
)
from cellfold_spec.law import Refusal, law
from cellfold_spec.problems import Outcome, invalid_argument, invalid_shape
from cellfold_spec.shapes import (
    Index,
    Shape,
    is_valid,
    position,
)

__all__ = ["from_list", "from_storage", "full"]


def dtype_for(values: Sequence[Any]) -> np.dtype[Any]:
    """NumPy's scalars keep their dtype. Python's become bool, int64 or float32."""
    if values and isinstance(values[0], np.generic):
        return values[0].dtype
    if not values or any(isinstance(value, float) for value in values):
        return np.dtype(np.float32)
    return np.dtype(np.bool_ if all(isinstance(value, bool) for value in values) else np.int64)


def _element(value: Any, dtype: Any) -> Any:
    """A Python number is rounded once into a float dtype. Any other dtype must hold it exactly."""
    name = np.dtype(dtype).name
    if isinstance(value, np.generic):
        require(value.dtype.name == name, Refusal.DTYPE_MISMATCH)
        return value
    if "float" in name:
        return FORMATS[name].narrow(value) if value == value else math.nan
    require(math.isfinite(value), Refusal.DTYPE_MISMATCH)
    element = bool(value) if name == "bool" else FORMATS[name].narrow(int(value))
    require(element == value, Refusal.DTYPE_MISMATCH)
    return element


def full(shape: Shape, value: Any, *, dtype: Any = None) -> Array:
    """One value in every cell."""
    require(all(extent >= 0 for extent in shape), Refusal.INVALID_SHAPE)
    dtype = dtype_for([value]) if dtype is None else dtype
    element = _element(value, dtype)
    return tabulate(shape, dtype, lambda _: element)


def from_list(shape: Shape, values: Sequence[Any], *, dtype: Any = None) -> Array:
    """The values in row-major order."""
    require(all(extent >= 0 for extent in shape), Refusal.INVALID_SHAPE)
    require(len(values) == math.prod(shape), Refusal.INVALID_ARGUMENT)
    dtype = dtype_for(values) if dtype is None else dtype
    return tabulate(shape, dtype, lambda index: _element(values[position(shape, index)], dtype))


def from_storage(shape: Shape, buffer: Array) -> Array:
    """A flat buffer, seen as a row-major tensor."""
    require(buffer.size == math.prod(shape), Refusal.INVALID_SHAPE)
    return from_list(shape, list(buffer.flat), dtype=buffer.dtype)


@law
def storage_is_row_major(shape: Shape, index: Index, offset: int) -> bool:
    """A dense tensor keeps each cell at its row-major position, which is inside its storage."""
    return offset == position(shape, index) and 0 <= offset < math.prod(shape)


@law
def constructors_keep_bits(defined: Array, result: Array) -> bool:
    """A new tensor holds the values given, whatever their strides, byte order or container."""
    return same_bits(result, defined)


@law
def full_shape(shape: Shape, capacity: int, outcome: Outcome) -> bool:
    """A constant tensor has the shape asked for, unless that is invalid or over capacity."""
    return outcome == (shape if is_valid(shape, capacity) else invalid_shape("full", shape))


@law
def from_list_shape(shape: Shape, length: int, capacity: int, outcome: Outcome) -> bool:
    """A bad shape is an invalid shape; a list of the wrong length is an invalid argument."""
    if not is_valid(shape, capacity):
        return outcome == invalid_shape("from_list", shape)
    return outcome == (
        shape if length == math.prod(shape) else invalid_argument("from_list", shape)
    )


@law
def from_storage_shape(shape: Shape, length: int, capacity: int, outcome: Outcome) -> bool:
    """A bad shape and a buffer of the wrong length are both an invalid shape."""
    possible = is_valid(shape, capacity) and length == math.prod(shape)
    return outcome == (shape if possible else invalid_shape("from_storage", shape))


@law
def item_needs_one_cell(shape: Shape, outcome: Outcome) -> bool:
    """`item` gives a scalar if every extent is 1, at any rank, and is an invalid shape if not."""
    single = all(extent == 1 for extent in shape)
    return outcome == (() if single else invalid_shape("item", shape))


@law
def save_then_load_is_identity(saved: Array, loaded: Array) -> bool:
    """A tensor comes back from a file with its shape, its dtype and every bit."""
    return same_bits(loaded, saved)


@law
def digest_names_the_bits(tensor: Array, digest: str) -> bool:
    """A digest is the SHA-256 of a line with the dtype and the shape, and then of every word.

    The words are little-endian, in row-major order.
    """
    line = f"cellfold-1 {tensor.dtype.name} [{','.join(map(str, tensor.shape))}]\n"
    words = tensor.view(f"u{tensor.itemsize}").astype(f"<u{tensor.itemsize}")
    return digest == hashlib.sha256(line.encode() + words.tobytes()).hexdigest()
