"""Layout operations that put a result together from pieces: set_slice, concat and pad.

As in `layout`, each has a shape law, an error law and a cell law. A cell's origin numbers the
operands in order; the value of a constant pad is operand 1.
"""

from collections.abc import Sequence

from cellfold_spec.cells import (
    Array,
    Origin,
    changed,
    is_axis,
    origin_in,
    rearrange,
    require,
    without,
)
from cellfold_spec.constructors import full
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.problems import Outcome, invalid_argument, invalid_shape, shape_mismatch
from cellfold_spec.shapes import Index, Shape, is_valid

__all__ = ["concat", "pad", "set_slice"]

LARGEST_EXTENT = 2**63 - 1
"""A sum of extents overflows if it is more than this."""


def _agree_off_axis(ours: Shape, theirs: Shape, axis: int) -> bool:
    same_axes = len(ours) == len(theirs) and is_axis(ours, axis)
    return same_axes and without(ours, axis) == without(theirs, axis)


def set_slice(tensor: Array, axis: int, start: int, part: Array) -> Array:
    """The tensor with a part written into it, from `start` along one axis."""
    shape = tensor.shape
    require(_part_fits(shape, axis, start, part.shape), Refusal.SHAPE_MISMATCH)
    return rearrange([tensor, part], shape, lambda at: _patched(shape, axis, start, part.shape, at))


def _part_fits(shape: Shape, axis: int, start: int, part: Shape) -> bool:
    return _agree_off_axis(shape, part, axis) and 0 <= start <= shape[axis] - part[axis]


def _patched(shape: Shape, axis: int, start: int, part: Shape, index: Index) -> Origin:
    if start <= index[axis] < start + part[axis]:
        return origin_in(part, changed(index, axis, index[axis] - start), operand=1)
    return origin_in(shape, index)


@law
def set_slice_shape(shape: Shape, axis: int, start: int, part: Shape, outcome: Outcome) -> bool:
    """Writing a part that fits keeps the target's shape."""
    assume(_part_fits(shape, axis, start, part))
    return outcome == shape


@law
def set_slice_error(shape: Shape, axis: int, start: int, part: Shape, outcome: Outcome) -> bool:
    """A bad axis or a part that does not fit, even an empty one, is a mismatch. None broadcasts."""
    assume(not _part_fits(shape, axis, start, part))
    return outcome == shape_mismatch("set_slice", shape, part)


@law
def set_slice_cell(
    shape: Shape, axis: int, start: int, part: Shape, index: Index, origin: Origin
) -> bool:
    """The cells that the part covers are the part's, and the rest are untouched."""
    return origin == _patched(shape, axis, start, part, index)


def concat(parts: Sequence[Array], axis: int) -> Array:
    """One or more parts, in order along an axis."""
    shapes = [part.shape for part in parts]
    require(_can_join(shapes, axis), Refusal.INVALID_ARGUMENT)
    return rearrange(parts, _joined_shape(shapes, axis), lambda at: _joined(shapes, axis, at))


def _can_join(parts: Sequence[Shape], axis: int) -> bool:
    alike = len(parts) > 0 and all(_agree_off_axis(parts[0], part, axis) for part in parts)
    return alike and sum(part[axis] for part in parts) <= LARGEST_EXTENT


def _joined_shape(parts: Sequence[Shape], axis: int) -> Shape:
    return changed(parts[0], axis, sum(part[axis] for part in parts))


def _joined(parts: Sequence[Shape], axis: int, index: Index) -> Origin:
    number, at = 0, index[axis]
    while at >= parts[number][axis]:
        number, at = number + 1, at - parts[number][axis]
    return origin_in(parts[number], changed(index, axis, at), operand=number)


@law
def concat_shape(parts: Sequence[Shape], axis: int, capacity: int, outcome: Outcome) -> bool:
    """The extents along the axis add up, and the others are those that the parts share."""
    assume(_can_join(parts, axis) and is_valid(_joined_shape(parts, axis), capacity))
    return outcome == _joined_shape(parts, axis)


@law
def concat_error(parts: Sequence[Shape], axis: int, capacity: int, outcome: Outcome) -> bool:
    """Parts that cannot be joined are an invalid argument; too large a result, an invalid shape."""
    if not _can_join(parts, axis):
        return outcome == invalid_argument("concat", parts[0] if parts else ())
    assume(not is_valid(_joined_shape(parts, axis), capacity))
    return outcome == invalid_shape("concat", _joined_shape(parts, axis))


@law
def concat_cell(parts: Sequence[Shape], axis: int, index: Index, origin: Origin) -> bool:
    """Each part starts where the one before it ends."""
    return origin == _joined(parts, axis, index)


def pad(
    tensor: Array, before: Shape, after: Shape, *, mode: str = "constant", value: float = 0
) -> Array:
    """New cells around a tensor. They hold `value`, or in mode "edge" the nearest old cell."""
    old = tensor.shape
    require(mode in ("constant", "edge"), Refusal.INVALID_ARGUMENT)
    require(_can_pad(old, before, after, mode), Refusal.INVALID_ARGUMENT)
    shape = _grown(old, before, after)
    if mode == "edge":
        return rearrange([tensor], shape, lambda index: _nearest(old, before, index))
    operands = [tensor, full((), value, dtype=tensor.dtype)]
    return rearrange(operands, shape, lambda index: _framed(old, before, index))


def _can_pad(shape: Shape, before: Shape, after: Shape, mode: str) -> bool:
    if not len(shape) == len(before) == len(after) or any(n < 0 for n in (*before, *after)):
        return False
    axes = zip(before, shape, after, strict=True)
    return mode == "constant" or all(extent > 0 or low + high == 0 for low, extent, high in axes)


def _grown(shape: Shape, before: Shape, after: Shape) -> Shape:
    return tuple(
        low + extent + high for low, extent, high in zip(before, shape, after, strict=True)
    )


def _framed(shape: Shape, before: Shape, index: Index) -> Origin:
    moved = tuple(at - low for at, low in zip(index, before, strict=True))
    inside = all(0 <= at < extent for at, extent in zip(moved, shape, strict=True))
    return origin_in(shape, moved) if inside else Origin(1, 0)


def _nearest(shape: Shape, before: Shape, index: Index) -> Origin:
    axes = zip(index, before, shape, strict=True)
    return origin_in(shape, tuple(min(max(at - low, 0), extent - 1) for at, low, extent in axes))


@law
def pad_shape(
    shape: Shape, before: Shape, after: Shape, mode: str, capacity: int, outcome: Outcome
) -> bool:
    """Each padded extent is before + extent + after. An empty tensor can take constant padding."""
    assume(
        _can_pad(shape, before, after, mode) and is_valid(_grown(shape, before, after), capacity)
    )
    return outcome == _grown(shape, before, after)


@law
def pad_error(
    shape: Shape, before: Shape, after: Shape, mode: str, capacity: int, outcome: Outcome
) -> bool:
    """Bad counts, a result over capacity and the edge of an empty axis are refused."""
    possible = _can_pad(shape, before, after, mode)
    assume(not (possible and is_valid(_grown(shape, before, after), capacity)))
    return outcome == invalid_argument("pad_edge" if mode == "edge" else "pad", shape)


@law
def pad_cell(shape: Shape, before: Shape, index: Index, origin: Origin) -> bool:
    """Constant padding moves the tensor by `before`, and every cell around it holds the value."""
    return origin == _framed(shape, before, index)


@law
def pad_edge_cell(shape: Shape, before: Shape, index: Index, origin: Origin) -> bool:
    """Edge padding repeats the nearest cell, so a corner holds the nearest corner."""
    return origin == _nearest(shape, before, index)
