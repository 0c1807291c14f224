"""Shapes: their validity, and broadcasting."""

import math

from cellfold.base.errors import InvalidShape

Shape = tuple[int, ...]

MAX_RANK = 32
MAX_SPAN = 2**59
"""The most elements that a shape may span, counting an empty axis as 1.

Times 8 bytes this is below 2^63, so no offset overflows the kernels' 64-bit integers.
"""


def count_of(shape: Shape) -> int:
    return math.prod(shape)


def fits(shape: Shape, capacity: int) -> bool:
    """Whether a tensor of this shape can exist on a machine that holds `capacity` elements."""
    if len(shape) > MAX_RANK or any(extent < 0 for extent in shape):
        return False
    span = count_of(tuple(max(extent, 1) for extent in shape))
    return span <= MAX_SPAN and count_of(shape) <= capacity


def require_fit(operation: str, shape: Shape, capacity: int) -> None:
    if not fits(shape, capacity):
        raise InvalidShape(operation, shape)


def padded(shape: Shape, rank: int) -> Shape:
    """The shape with ones before it, up to a rank."""
    return (1,) * (rank - len(shape)) + shape


def broadcast(left: Shape, right: Shape) -> Shape | None:
    """The common shape under NumPy's rules, or None if there is none."""
    rank = max(len(left), len(right))
    pairs = tuple(zip(padded(left, rank), padded(right, rank), strict=True))
    if any(ours != theirs and theirs != 1 and ours != 1 for ours, theirs in pairs):
        return None
    return tuple(ours if ours == theirs or theirs == 1 else theirs for ours, theirs in pairs)
