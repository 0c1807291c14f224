"""Layout operations that select from one tensor. They move cells and change no bit.

Each has a definition and three laws. The shape law says which arguments succeed, and the error
law what becomes of all others. The cell law says which cell of the source each result cell holds.
`capacity` is the most cells that the machine can hold.
"""

import math

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import (
    Array,
    Origin,
    changed,
    from_start,
    is_axis,
    origin_in,
    rearrange,
    require,
)
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.problems import Outcome, invalid_argument, invalid_shape, shape_mismatch
from cellfold_spec.shapes import (
    Index,
    Shape,
    broadcast_index,
    is_valid,
    position,
)

__all__ = ["broadcast_to", "copy", "flip", "reshape", "slice", "transpose", "upsample_nearest"]


@law
def layout_keeps_bits(defined: Array, result: Array) -> bool:
    """A layout operation gives its definition's bits in every dtype: -0.0 and NaN payloads too."""
    return same_bits(result, defined)


def copy(tensor: Array) -> Array:
    """The same cells in new storage."""
    return reshape(tensor, tensor.shape)


def reshape(tensor: Array, shape: Shape) -> Array:
    """The same cells in the same row-major order. No extent is inferred."""
    require(_holds_as_many(tensor.shape, shape), Refusal.SHAPE_MISMATCH)
    return rearrange([tensor], shape, lambda index: origin_in(shape, index))


def _holds_as_many(shape: Shape, target: Shape) -> bool:
    return all(extent >= 0 for extent in target) and math.prod(target) == math.prod(shape)


@law
def reshape_shape(shape: Shape, target: Shape, capacity: int, outcome: Outcome) -> bool:
    """A tensor can take any shape with as many cells."""
    assume(_holds_as_many(shape, target) and is_valid(target, capacity))
    return outcome == target


@law
def reshape_error(shape: Shape, target: Shape, capacity: int, outcome: Outcome) -> bool:
    """Another count or a negative extent is a mismatch; an oversized empty shape is invalid."""
    if not _holds_as_many(shape, target):
        return outcome == shape_mismatch("reshape", shape, target)
    assume(not is_valid(target, capacity))
    return outcome == invalid_shape("reshape", target)


@law
def reshape_cell(target: Shape, index: Index, origin: Origin) -> bool:
    """Reshaping keeps each cell's row-major position."""
    return origin == Origin(0, position(target, index))


def transpose(tensor: Array, order: Index) -> Array:
    """Axis i of the result is axis `order[i]` of the tensor."""
    require(_is_order(tensor.shape, order), Refusal.INVALID_ARGUMENT)
    shape = tuple(tensor.shape[axis] for axis in order)
    return rearrange([tensor], shape, lambda index: _transposed(tensor.shape, order, index))


def _is_order(shape: Shape, order: Index) -> bool:
    listed = [from_start(shape, axis) for axis in order]
    return len(order) == len(shape) and all(axis in listed for axis in range(len(shape)))


def _transposed(shape: Shape, order: Index, index: Index) -> Origin:
    listed = [from_start(shape, axis) for axis in order]
    return origin_in(shape, tuple(index[listed.index(axis)] for axis in range(len(shape))))


@law
def transpose_shape(shape: Shape, order: Index, outcome: Outcome) -> bool:
    """Extent i of a transpose is extent `order[i]` of the source."""
    assume(_is_order(shape, order))
    return outcome == tuple(shape[axis] for axis in order)


@law
def transpose_error(shape: Shape, order: Index, outcome: Outcome) -> bool:
    """An order that does not list every axis once, those of extent 1 too, is refused."""
    assume(not _is_order(shape, order))
    return outcome == invalid_argument("transpose", shape)


@law
def transpose_cell(shape: Shape, order: Index, index: Index, origin: Origin) -> bool:
    """Coordinate i of a transposed cell is its coordinate on axis `order[i]` of the source."""
    return origin == _transposed(shape, order, index)


def flip(tensor: Array, axis: int) -> Array:
    """One axis in reverse."""
    require(is_axis(tensor.shape, axis), Refusal.INVALID_ARGUMENT)
    return rearrange([tensor], tensor.shape, lambda index: _flipped(tensor.shape, axis, index))


def _flipped(shape: Shape, axis: int, index: Index) -> Origin:
    return origin_in(shape, changed(index, axis, shape[axis] - 1 - index[axis]))


@law
def flip_shape(shape: Shape, axis: int, outcome: Outcome) -> bool:
    """Flipping keeps the shape."""
    assume(is_axis(shape, axis))
    return outcome == shape


@law
def flip_error(shape: Shape, axis: int, outcome: Outcome) -> bool:
    """Flipping an axis that is not there is refused."""
    assume(not is_axis(shape, axis))
    return outcome == invalid_argument("flip", shape)


@law
def flip_cell(shape: Shape, axis: int, index: Index, origin: Origin) -> bool:
    """A flipped cell is as far from one end of the axis as it was from the other."""
    return origin == _flipped(shape, axis, index)


def slice(tensor: Array, axis: int, start: int, count: int, step: int = 1) -> Array:
    """`count` cells along an axis, `step` apart. It takes a count, not an end, and never clamps."""
    require(_can_slice(tensor.shape, axis, start, count, step), Refusal.INVALID_ARGUMENT)
    shape = changed(tensor.shape, axis, count)
    return rearrange([tensor], shape, lambda index: _sliced(tensor.shape, axis, start, step, index))


def _can_slice(shape: Shape, axis: int, start: int, count: int, step: int) -> bool:
    if not (is_axis(shape, axis) and start >= 0 and count >= 0 and step >= 1):
        return False
    return start <= shape[axis] if count == 0 else start + (count - 1) * step < shape[axis]


def _sliced(shape: Shape, axis: int, start: int, step: int, index: Index) -> Origin:
    return origin_in(shape, changed(index, axis, start + index[axis] * step))


@law
def slice_shape(
    shape: Shape, axis: int, start: int, count: int, step: int, outcome: Outcome
) -> bool:
    """A slice has `count` cells on its axis. An empty one may start at the very end."""
    assume(_can_slice(shape, axis, start, count, step))
    return outcome == changed(shape, axis, count)


@law
def slice_error(
    shape: Shape, axis: int, start: int, count: int, step: int, outcome: Outcome
) -> bool:
    """A bad axis, a negative number, a step of 0 or a last cell past the end is refused."""
    assume(not _can_slice(shape, axis, start, count, step))
    return outcome == invalid_argument("slice", shape)


@law
def slice_cell(
    shape: Shape, axis: int, start: int, step: int, index: Index, origin: Origin
) -> bool:
    """Cell i of a slice is cell `start + i * step` of the source."""
    return origin == _sliced(shape, axis, start, step, index)


def broadcast_to(tensor: Array, shape: Shape) -> Array:
    """Align the axes on the right, and repeat along new axes and those of extent 1."""
    require(_stretches_to(tensor.shape, shape), Refusal.SHAPE_MISMATCH)
    require(all(extent >= 0 for extent in shape), Refusal.INVALID_ARGUMENT)
    return rearrange([tensor], shape, lambda index: _stretched(tensor.shape, index))


def _stretches_to(shape: Shape, target: Shape) -> bool:
    aligned = zip(reversed(shape), reversed(target), strict=False)
    return len(shape) <= len(target) and all(old == new or old == 1 for old, new in aligned)


def _stretched(shape: Shape, index: Index) -> Origin:
    return origin_in(shape, broadcast_index(shape, index))


@law
def broadcast_to_shape(shape: Shape, target: Shape, capacity: int, outcome: Outcome) -> bool:
    """Broadcasting may add leading axes, and stretch an extent of 1 to any other, also to 0."""
    assume(_stretches_to(shape, target) and is_valid(target, capacity))
    return outcome == target


@law
def broadcast_to_error(shape: Shape, target: Shape, capacity: int, outcome: Outcome) -> bool:
    """Any other target is a mismatch; one over capacity is an invalid argument."""
    if not _stretches_to(shape, target):
        return outcome == shape_mismatch("broadcast_to", shape, target)
    assume(not is_valid(target, capacity))
    return outcome == invalid_argument("broadcast_to", shape)


@law
def broadcast_to_cell(shape: Shape, index: Index, origin: Origin) -> bool:
    """A stretched axis is read at 0, and every other at the cell's own coordinate."""
    return origin == _stretched(shape, index)


def upsample_nearest(tensor: Array, scale: int) -> Array:
    """Each cell repeated `scale` times along each of the last two axes."""
    require(tensor.ndim >= 2 and scale >= 0, Refusal.INVALID_ARGUMENT)
    shape = _enlarged(tensor.shape, scale)
    return rearrange([tensor], shape, lambda index: _upsampled(tensor.shape, scale, index))


def _enlarged(shape: Shape, scale: int) -> Shape:
    return (*shape[:-2], shape[-2] * scale, shape[-1] * scale)


def _can_upsample(shape: Shape, scale: int, capacity: int) -> bool:
    return len(shape) >= 2 and scale >= 0 and is_valid(_enlarged(shape, scale), capacity)


def _upsampled(shape: Shape, scale: int, index: Index) -> Origin:
    return origin_in(shape, (*index[:-2], index[-2] // scale, index[-1] // scale))


@law
def upsample_shape(shape: Shape, scale: int, capacity: int, outcome: Outcome) -> bool:
    """Upsampling multiplies the last two extents by the scale, which may be 0."""
    assume(_can_upsample(shape, scale, capacity))
    return outcome == _enlarged(shape, scale)


@law
def upsample_error(shape: Shape, scale: int, capacity: int, outcome: Outcome) -> bool:
    """A rank below 2, a negative scale or a result over capacity is refused."""
    assume(not _can_upsample(shape, scale, capacity))
    return outcome == invalid_argument("upsample_nearest", shape)


@law
def upsample_cell(shape: Shape, scale: int, index: Index, origin: Origin) -> bool:
    """Cell (y, x) of an upsampled plane is cell (y // scale, x // scale) of the source's."""
    return origin == _upsampled(shape, scale, index)
