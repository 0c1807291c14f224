"""Decide whether an index map stays in bounds, and whether it reaches each cell once."""

from collections.abc import Iterator

import numpy as np

from cellfold.base.errors import InvalidArgument
from cellfold.plan.affine import Index
from cellfold.plan.shapes import Shape, count_of
from cellfold.plan.straighten import straighten

MAX_ENUMERATED = 2**26
"""The most points of a map that are tried one by one, when reasoning cannot settle it."""

_CHUNK = 2**16


def largest(index: Index, extents: Shape) -> int:
    """A bound on the size of every constant and intermediate result."""
    size = abs(index.constant)
    for atom, coefficient in index.terms:
        if isinstance(atom, int):
            size += abs(coefficient) * extents[atom]
        else:
            reach = max(map(abs, Index(0, ((atom, 1),)).bounds(extents)), default=0) + 1
            size += max(abs(coefficient) * reach, atom.divisor, largest(atom.dividend, extents))
    return size


def stays_below(index: Index, extents: Shape, limit: int) -> bool:
    low, high = index.bounds(extents)
    if low >= 0 and high < limit:
        return True
    walk = straighten(extents, 0, [index])
    (index,), extents = walk.offsets, walk.extents
    if walk.strided:
        low, high = index.bounds(extents)
        return low >= 0 and high < limit
    return all(it.min() >= 0 and it.max() < limit for it in _enumerate(index, extents))


def is_onto(offset: Index, loops: Shape) -> bool:
    """Whether an offset that is in bounds, over as many points as cells, reaches every cell."""
    walk = straighten(loops, 0, [offset])
    if walk.strided:
        covered = 1
        for stride, extent in sorted(zip(map(abs, walk.strides(0)), walk.extents, strict=True)):
            if extent > 1 and stride != covered:
                return False
            covered *= extent
        return True
    _require_few(loops)
    reached = np.zeros(count_of(loops), bool)
    for offsets in _enumerate(offset, loops):
        reached[offsets] = True
    return bool(reached.all())


def _enumerate(index: Index, extents: Shape) -> Iterator[np.ndarray]:
    """Every value of an expression, some at a time."""
    used = sorted(index.loops())
    shape = tuple(extents[loop] for loop in used)
    _require_few(shape)
    for start in range(0, count_of(shape), _CHUNK):
        points = np.unravel_index(np.arange(start, min(start + _CHUNK, count_of(shape))), shape)
        by_loop = dict(zip(used, points, strict=True))
        yield np.asarray(index.at([by_loop.get(loop) for loop in range(len(extents))]))


def _require_few(loops: Shape) -> None:
    if count_of(loops) > MAX_ENUMERATED:
        why = "a map with a division that no split of a loop removes is checked to 2^26 points"
        raise InvalidArgument("map_reduce", loops, why)
