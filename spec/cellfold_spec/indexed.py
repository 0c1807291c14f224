"""Reading and adding at the positions that a tensor of integers names."""

import math
from typing import Any

import numpy as np

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import (
    Array,
    changed,
    common_dtype,
    from_start,
    indices,
    is_axis,
    require,
    tabulate,
)
from cellfold_spec.elementwise import astype, settled
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.layout import broadcast_to, reshape
from cellfold_spec.primitives import HALVES
from cellfold_spec.problems import Outcome, Problem, invalid_argument, invalid_shape
from cellfold_spec.shapes import Index, Shape, is_valid

__all__ = ["scatter_add", "take"]


def _require_positions(positions: Array, allowed: range) -> None:
    """Each one counts, whether or not any cell uses it."""
    require(positions.dtype.name in ("int32", "int64"), Refusal.DTYPE_MISMATCH)
    require(all(int(at) in allowed for at in positions.flat), Refusal.INVALID_ARGUMENT)


def _taken(shape: Shape, positions: Shape, axis: int) -> Shape:
    axis = from_start(shape, axis)
    return (*shape[:axis], *positions, *shape[axis + 1 :])


def take(tensor: Array, positions: Array, axis: int | None = None) -> Array:
    """The slices at some positions of an axis, or the elements at those of the flattened tensor.

    The positions' own axes stand in for that axis. A negative position counts from the end.
    """
    if axis is None:
        return take(reshape(tensor, (math.prod(tensor.shape),)), positions, 0)
    require(is_axis(tensor.shape, axis), Refusal.INVALID_ARGUMENT)
    extent, first = tensor.shape[axis], from_start(tensor.shape, axis)
    end = first + positions.ndim
    _require_positions(positions, range(-extent, extent))

    def cell(index: Index) -> Any:
        return tensor[(*index[:first], int(positions[index[first:end]]) % extent, *index[end:])]

    return tabulate(_taken(tensor.shape, positions.shape, axis), tensor.dtype, cell)


def _names_elements(shape: Shape, axis: int, index: Shape, source: Shape) -> bool:
    """An index for each element of a corner of the source. Off the axis, it fits the tensor."""
    return len(shape) == len(index) == len(source) and all(
        index[n] <= source[n] and (n == from_start(shape, axis) or index[n] <= shape[n])
        for n in range(len(shape))
    )


def _names_slices(shape: Shape, axis: int, index: Shape, source: Shape) -> bool:
    """A vector, with an index for each slice of the source. Those are shaped as the tensor's."""
    return len(index) == 1 and source == changed(shape, axis, index[0])


def _fits(shape: Shape, axis: int, index: Shape, source: Shape) -> bool:
    return _names_elements(shape, axis, index, source) or _names_slices(shape, axis, index, source)


def scatter_add(tensor: Array, axis: int, index: Array, source: Array) -> Array:
    """The tensor, with each element of the source added where the index sends it along the axis.

    A cell takes its terms in increasing position. float16 and bfloat16 are converted to float32,
    summed there, and converted back.
    """
    require(is_axis(tensor.shape, axis), Refusal.INVALID_ARGUMENT)
    require(_fits(tensor.shape, axis, index.shape, source.shape), Refusal.SHAPE_MISMATCH)
    dtype = common_dtype(tensor, source)
    require(dtype.kind != "b", Refusal.DTYPE_MISMATCH)
    _require_positions(index, range(tensor.shape[axis]))
    if index.ndim < tensor.ndim:
        upright = reshape(index, changed((1,) * tensor.ndim, axis, index.size))
        index = broadcast_to(upright, source.shape)
    wide = np.float32 if dtype.name in HALVES else dtype
    totals, terms = astype(tensor, wide), astype(source, wide)
    with np.errstate(all="ignore"):
        for at in indices(index.shape):
            cell = changed(at, axis, int(index[at]))
            totals[cell] = settled(totals[cell] + terms[at])
    return astype(totals, dtype)


@law
def take_shape(shape: Shape, positions: Shape, axis: int, capacity: int, outcome: Outcome) -> bool:
    """The axes of the indices take the place of the axis that they index."""
    assume(is_axis(shape, axis) and is_valid(_taken(shape, positions, axis), capacity))
    return outcome == _taken(shape, positions, axis)


@law
def take_error(shape: Shape, positions: Shape, axis: int, capacity: int, outcome: Outcome) -> bool:
    """An axis that is not there is refused, and so is a result over capacity."""
    if not is_axis(shape, axis):
        return outcome == invalid_argument("take", shape)
    assume(not is_valid(_taken(shape, positions, axis), capacity))
    return outcome == invalid_shape("take", _taken(shape, positions, axis))


@law
def take_keeps_bits(defined: Array, result: Array) -> bool:
    """Each cell has the bits of the element that its index names, from the start or the end."""
    return same_bits(result, defined)


@law
def scatter_add_terms(
    shape: Shape, axis: int, index: Shape, source: Shape, outcome: Outcome
) -> bool:
    """The terms are the corner of the source that the index covers, or all of it for a vector.

    `outcome` is the shape of the terms. The result's is the tensor's own.
    """
    assume(is_axis(shape, axis) and _fits(shape, axis, index, source))
    return outcome == (index if len(index) == len(shape) else source)


@law
def scatter_add_error(
    shape: Shape, axis: int, index: Shape, source: Shape, outcome: Outcome
) -> bool:
    """An axis that is not there is refused. An index that fits in neither way is a mismatch."""
    if not is_axis(shape, axis):
        return outcome == invalid_argument("scatter_add", shape)
    assume(not _fits(shape, axis, index, source))
    return isinstance(outcome, Problem) and outcome.reason == Refusal.SHAPE_MISMATCH


@law
def scatter_add_is_a_left_fold(defined: Array, result: Array) -> bool:
    """Each cell starts from the tensor's element, and adds its terms in increasing position."""
    return same_bits(result, defined)


@law
def stray_index_is_refused(
    operation: str, extent: int, positions: Array, refused: Refusal | None
) -> bool:
    """An index past either end is refused, even for an empty result. Only `take` counts back."""
    lowest = -extent if operation == "take" else 0
    inside = all(lowest <= int(at) < extent for at in positions.flat)
    return refused == (None if inside else Refusal.INVALID_ARGUMENT)
