"""Shapes, indices and broadcasting."""

import math

Shape = tuple[int, ...]
Index = tuple[int, ...]

MAX_RANK = 32
MAX_SPAN = 2**59


def is_valid(shape: Shape, capacity: int) -> bool:
    """A shape has at most 32 axes and at most `capacity` cells.

    Even an empty one is bounded: its other extents multiply to at most 2^59.
    """
    return (
        len(shape) <= MAX_RANK
        and all(extent >= 0 for extent in shape)
        and math.prod(max(extent, 1) for extent in shape) <= MAX_SPAN
        and math.prod(shape) <= capacity
    )


def pad_ones(shape: Shape, rank: int) -> Shape:
    """Shapes are aligned on the right: missing leading axes have extent 1."""
    return (1,) * (rank - len(shape)) + shape


def aligned(left: Shape, right: Shape) -> list[tuple[int, int]]:
    rank = max(len(left), len(right))
    return list(zip(pad_ones(left, rank), pad_ones(right, rank), strict=True))


def compatible(left: Shape, right: Shape) -> bool:
    """Two shapes broadcast if, on each axis, the extents are equal or one of them is 1."""
    return all(a == b or b == 1 or a == 1 for a, b in aligned(left, right))


def broadcast_shape(left: Shape, right: Shape) -> Shape:
    """An extent of 1 takes the other one, even if that is 0."""
    return tuple(a if a == b or b == 1 else b for a, b in aligned(left, right))


def broadcast_index(shape: Shape, index: Index) -> Index:
    """Where an operand is read for an index of the result: a stretched axis at 0."""
    own = index[len(index) - len(shape) :]
    return tuple(0 if extent == 1 else at for extent, at in zip(shape, own, strict=True))


def is_inside(shape: Shape, index: Index) -> bool:
    return len(index) == len(shape) and all(
        0 <= at < extent for extent, at in zip(shape, index, strict=True)
    )


def position(shape: Shape, index: Index) -> int:
    """An index's place in row-major order."""
    place = 0
    for extent, at in zip(shape, index, strict=True):
        place = place * extent + at
    return place
