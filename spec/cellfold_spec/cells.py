"""Tensors as tables of cells. NumPy arrays hold the cells, and do none of the work."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cellfold_spec.law import Refusal, Refused
from cellfold_spec.shapes import Index, Shape, position

Array = NDArray[Any]


def require(condition: bool, refusal: Refusal) -> None:
    if not condition:
        raise Refused(refusal)


def indices(shape: Shape) -> Iterator[Index]:
    """Every index, in row-major order. Rank 0 has one, and a shape with an extent of 0 none."""
    return iter(()) if 0 in shape else itertools.product(*map(range, shape))


def is_axis(shape: Shape, axis: int) -> bool:
    """Axes count from 0, or back from -1."""
    return -len(shape) <= axis < len(shape)


def from_start(shape: Shape, axis: int) -> int:
    return axis if axis >= 0 else axis + len(shape)


def changed(values: Index, axis: int, value: int) -> Index:
    """A shape or an index with another value on one axis."""
    axis = from_start(values, axis)
    return tuple(value if place == axis else old for place, old in enumerate(values))


def without(values: Index, axis: int) -> Index:
    axis = from_start(values, axis)
    return (*values[:axis], *values[axis + 1 :])


class Origin(NamedTuple):
    """Where a result's cell is copied from: which operand, and its row-major position there."""

    operand: int
    position: int


def origin_in(shape: Shape, index: Index, operand: int = 0) -> Origin:
    return Origin(operand, position(shape, index))


def tabulate(shape: Shape, dtype: Any, cell: Callable[[Index], Any]) -> Array:
    """The tensor that holds `cell(index)` at each index."""
    table = np.empty(shape, np.dtype(dtype).newbyteorder("="))
    for index in indices(shape):
        table[index] = cell(index)
    return table


def rearrange(operands: Sequence[Array], shape: Shape, origin: Callable[[Index], Origin]) -> Array:
    """The tensor whose every cell is a copy of an operand's, bit for bit."""
    rows = [[operand[index] for index in indices(operand.shape)] for operand in operands]

    def cell(index: Index) -> Any:
        operand, at = origin(index)
        return rows[operand][at]

    return tabulate(shape, common_dtype(*operands), cell)


def common_dtype(*operands: Array) -> np.dtype[Any]:
    """Nothing is cast: operands must have one dtype."""
    require(len({operand.dtype.name for operand in operands}) == 1, Refusal.DTYPE_MISMATCH)
    return operands[0].dtype.newbyteorder("=")
