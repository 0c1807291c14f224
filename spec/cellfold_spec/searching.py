"""Searching: where the largest or the smallest element is.

The searched axes count as one, in row-major order, however they are listed. So the answer is a
single position, even for several axes.
"""

import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, from_start, indices, is_axis, require, tabulate
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.problems import Outcome, invalid_argument, invalid_shape
from cellfold_spec.shapes import Index, Shape, is_valid

__all__ = ["argmax", "argmin"]


def _are_axes(shape: Shape, axes: Sequence[int]) -> bool:
    """Each is there, and none is named twice."""
    places = [from_start(shape, axis) for axis in axes]
    distinct = all(place not in places[:n] for n, place in enumerate(places))
    return all(is_axis(shape, axis) for axis in axes) and distinct


def _searched(shape: Shape, axes: Sequence[int]) -> list[bool]:
    return [any(from_start(shape, axis) == place for axis in axes) for place in range(len(shape))]


def _parted(shape: Shape, axes: Sequence[int]) -> tuple[Shape, Shape]:
    """The extents that are kept, and those that are searched."""
    marked = list(zip(shape, _searched(shape, axes), strict=True))
    return tuple(n for n, mark in marked if not mark), tuple(n for n, mark in marked if mark)


def _joined(shape: Shape, axes: Sequence[int], cell: Index, term: Index) -> Index:
    """The index of one term of one cell."""
    kept, searched = iter(cell), iter(term)
    return tuple(next(searched if mark else kept) for mark in _searched(shape, axes))


def _first(extreme: Callable[[list[float]], float], elements: list[float]) -> int:
    """The place of the first NaN, or else of the first that equals the extreme. -0.0 is +0.0."""
    nans = [place for place, x in enumerate(elements) if math.isnan(x)]
    return nans[0] if nans else elements.index(extreme(elements))


def _search(
    extreme: Callable[[list[float]], float],
    tensor: Array,
    axis: int | Sequence[int] | None = None,
    *,
    keepdims: bool = False,
) -> Array:
    shape = tensor.shape
    axes = range(len(shape)) if axis is None else [axis] if isinstance(axis, int) else axis
    require(_are_axes(shape, axes), Refusal.INVALID_ARGUMENT)
    kept, terms = _parted(shape, axes)
    require(0 not in terms, Refusal.INVALID_ARGUMENT)

    def cell(index: Index) -> int:
        elements = [tensor.item(_joined(shape, axes, index, term)) for term in indices(terms)]
        return _first(extreme, elements)

    places = tabulate(kept, np.int64, cell)
    return places.reshape(_joined(shape, axes, kept, (1,) * len(terms))) if keepdims else places


argmax = functools.partial(_search, max)
argmin = functools.partial(_search, min)


@law
def search_shape(shape: Shape, axes: Shape, capacity: int, outcome: Outcome) -> bool:
    """A search removes its axes."""
    assume(_are_axes(shape, axes))
    kept, terms = _parted(shape, axes)
    assume(0 not in terms and is_valid(kept, capacity))
    return outcome == kept


@law
def search_error(
    operation: str, shape: Shape, axes: Shape, capacity: int, outcome: Outcome
) -> bool:
    """A missing or repeated axis is refused, and so are too many cells, and cells with no terms."""
    if _are_axes(shape, axes):
        kept, terms = _parted(shape, axes)
        if not is_valid(kept, capacity):
            return outcome == invalid_shape(operation, kept)
        assume(0 in terms)
    return outcome == invalid_argument(operation, shape)


@law
def search_cell(
    shape: Shape, axes: Shape, index: Index, terms: Shape, term: Index, read: Index
) -> bool:
    """A cell's terms are the elements of the searched axes, in row-major order."""
    return terms == _parted(shape, axes)[1] and read == _joined(shape, axes, index, term)


@law
def search_finds_the_first(defined: Array, result: Array) -> bool:
    """The first NaN wins, or else the first of the equal extremes, with -0.0 equal to +0.0."""
    return same_bits(result, defined)


@law
def positions_are_exact(position: int, computed: int) -> bool:
    """A search counts its terms, and `take` counts back from the end, exactly at any length."""
    return computed == position
