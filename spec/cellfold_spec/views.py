"""The general gather: a copy of whatever a strided view selects from a row-major tensor."""

import math

from cellfold_spec.cells import Array, Origin, from_start, is_axis, rearrange, require
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.problems import Outcome, invalid_argument
from cellfold_spec.shapes import MAX_SPAN, Index, Shape, is_valid

__all__ = ["gather"]


def gather(
    tensor: Array, shape: Shape, strides: Shape, *, offset: int = 0, reverse: Index = ()
) -> Array:
    """The cells at the positions `offset + dot(index, strides)`, with some axes then reversed."""
    possible = _can_gather(tensor.shape, shape, strides, offset, reverse, MAX_SPAN)
    require(possible, Refusal.INVALID_ARGUMENT)
    return rearrange([tensor], shape, lambda index: _viewed(shape, strides, offset, reverse, index))


def _can_gather(
    shape: Shape, target: Shape, strides: Shape, offset: int, reverse: Index, capacity: int
) -> bool:
    well_formed = len(strides) == len(target) and all(is_axis(target, axis) for axis in reverse)
    if not (well_formed and is_valid(target, capacity)):
        return False
    spans = [(extent - 1) * stride for extent, stride in zip(target, strides, strict=True)]
    lowest = offset + sum(min(span, 0) for span in spans)
    highest = offset + sum(max(span, 0) for span in spans)
    return 0 in target or (lowest >= 0 and highest < math.prod(shape))


def _viewed(target: Shape, strides: Shape, offset: int, reverse: Index, index: Index) -> Origin:
    backwards = [from_start(target, axis) for axis in reverse]
    for axis, at in enumerate(index):
        offset += (target[axis] - 1 - at if axis in backwards else at) * strides[axis]
    return Origin(0, offset)


@law
def gather_shape(
    shape: Shape,
    target: Shape,
    strides: Shape,
    offset: int,
    reverse: Index,
    capacity: int,
    outcome: Outcome,
) -> bool:
    """A view that stays inside the tensor gives its own shape. An empty one reaches nowhere."""
    assume(_can_gather(shape, target, strides, offset, reverse, capacity))
    return outcome == target


@law
def gather_error(
    shape: Shape,
    target: Shape,
    strides: Shape,
    offset: int,
    reverse: Index,
    capacity: int,
    outcome: Outcome,
) -> bool:
    """A view that is malformed, reaches outside the tensor or is over capacity is refused."""
    assume(not _can_gather(shape, target, strides, offset, reverse, capacity))
    return outcome == invalid_argument("gather", shape)


@law
def gather_cell(
    target: Shape, strides: Shape, offset: int, reverse: Index, index: Index, origin: Origin
) -> bool:
    """A gathered cell is the one that the view names, counting reversed axes from their end."""
    return origin == _viewed(target, strides, offset, reverse, index)
