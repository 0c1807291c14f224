"""Sorting along an axis. An element's place is the number of those in its line that go before it.

NaN is larger than every number and equal to any NaN, and -0.0 equals +0.0. Of two equal elements
the earlier goes first, in either direction, so no two have one place.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, changed, indices, is_axis, require, tabulate
from cellfold_spec.law import Refusal, law

__all__ = ["argsort", "sort", "topk"]


def _is_below(a: float, b: float) -> bool:
    return a < b or (math.isnan(b) and not math.isnan(a))


def _goes_before(line: Sequence[float], i: int, j: int, descending: bool) -> bool:
    ours, theirs = (line[j], line[i]) if descending else (line[i], line[j])
    return _is_below(ours, theirs) or (i < j and not _is_below(theirs, ours))


def argsort(tensor: Array, axis: int = -1, *, descending: bool = False) -> Array:
    """At each place, the position of the element that belongs there."""
    require(is_axis(tensor.shape, axis), Refusal.INVALID_ARGUMENT)
    positions, each = np.empty(tensor.shape, np.int64), range(tensor.shape[axis])
    for start in indices(changed(tensor.shape, axis, 1)):
        line = [tensor.item(changed(start, axis, i)) for i in each]
        for j in each:
            place = sum(_goes_before(line, i, j, descending) for i in each)
            positions[changed(start, axis, place)] = j
    return positions


def _elements(tensor: Array, axis: int, positions: Array) -> Array:
    return tabulate(
        positions.shape, tensor.dtype, lambda index: tensor[changed(index, axis, positions[index])]
    )


def sort(tensor: Array, axis: int = -1, *, descending: bool = False) -> Array:
    return _elements(tensor, axis, argsort(tensor, axis, descending=descending))


def topk(tensor: Array, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Array, Array]:
    """The elements that have the first `k` places, and their positions."""
    order = argsort(tensor, axis, descending=largest)
    require(0 <= k <= tensor.shape[axis], Refusal.INVALID_ARGUMENT)
    positions = tabulate(changed(tensor.shape, axis, k), np.int64, order.__getitem__)
    return _elements(tensor, axis, positions), positions


@law
def sorting_keeps_ties_in_index_order(defined: Array, result: Array) -> bool:
    """Sort, argsort and top-k put NaN above all, and equal elements in their order, either way."""
    return same_bits(result, defined)


@law
def leading_positions_go_first(line: Array, descending: bool, positions: Array) -> bool:
    """In a line of any length, each position given goes before the next, and before all others."""
    values, given = line.tolist(), positions.tolist()
    others = set(range(len(values))) - set(given)
    pairs = [*itertools.pairwise(given), *((i, j) for i in given[-1:] for j in others)]
    inside = all(0 <= i < len(values) for i in given)
    return inside and all(_goes_before(values, i, j, descending) for i, j in pairs)
