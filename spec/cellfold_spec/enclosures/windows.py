"""Convolution and pooling, in any number of dimensions."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cellfold_spec.enclosures import elementwise, ranking, sums, terms
from cellfold_spec.enclosures.intervals import Array, Enclosure, also, anything, exactly, widened
from cellfold_spec.enclosures.rounding import Arithmetic, largest
from cellfold_spec.shapes import Shape

#: The most elements that a convolution copies at once.
_STACKED = 2**19


@dataclass(frozen=True)
class Convolution:
    """Tap `t` at place `p` of the result meets place `p * stride + t * dilation - padding`.

    That relates three arrays, and any two give the third as sums of products. The `image` is
    (batch, channels, *extents), the `weight` (filters, channels / groups, *taps) and the `result`
    (batch, filters, *places). A transposed convolution finds the image.
    """

    image: Shape
    weight: Shape
    result: Shape
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    groups: int

    def _meetings(self) -> Iterator[tuple[Any, Any, Any]]:
        """For each tap: its index, and the places of the result and of the image that it joins."""
        along = []
        for axis, taps in enumerate(self.weight[2:]):
            step, extent, places = self.stride[axis], self.image[2 + axis], self.result[2 + axis]
            joins = []
            for tap in range(taps):
                shift = tap * self.dilation[axis] - self.padding[axis]
                first, end = max(-(shift // step), 0), min((extent - 1 - shift) // step + 1, places)
                if first < end:
                    seen = slice(first * step + shift, (end - 1) * step + shift + 1, step)
                    joins.append((tap, slice(first, end), seen))
            along.append(joins)
        for joins_of_tap in itertools.product(*along):
            tap_index, written, read = ((..., *it) for it in zip(*joins_of_tap, strict=True))
            yield tap_index, written, read

    def _by_group(self, array: Array) -> Array:
        """(batch, channels, *places) as (batch, groups, channels, places)."""
        batch, channels, *places = array.shape
        return array.reshape(batch, self.groups, channels // self.groups, math.prod(places))

    def _filters(self, tap: Array) -> Array:
        return np.ascontiguousarray(tap).reshape(self.groups, len(tap) // self.groups, tap.shape[1])

    def find_result(self, image: Array, weight: Array) -> Array:
        """What several taps read is stacked, as if it were more channels, for one long product."""
        result, meetings = np.zeros(self.result, image.dtype), list(self._meetings())
        (batch, channels), places = self.image[:2], self.result[2:]
        at_once = max(_STACKED // max(batch * channels * math.prod(places), 1), 1)
        for start in range(0, len(meetings), at_once):
            some = meetings[start : start + at_once]
            seen = np.zeros((batch, channels, len(some), *places), image.dtype)
            for row, (_, written, read) in enumerate(some):
                seen[:, :, row][written] = image[read]
            taps = np.stack([weight[tap] for tap, _, _ in some], -1)
            filters = self._filters(taps.reshape(len(taps), taps.shape[1] * len(some)))
            seen = self._by_group(seen.reshape(batch, channels * len(some), *places))
            result += _times(filters, seen).reshape(self.result)
        return result

    def find_image(self, result: Array, weight: Array) -> Array:
        image = np.zeros(self.image, result.dtype)
        for tap, written, read in self._meetings():
            part = _times(self._filters(weight[tap]).mT, self._by_group(result[written]))
            image[read] += part.reshape(image[read].shape)
        return image

    def find_weight(self, image: Array, result: Array) -> Array:
        weight = np.zeros(self.weight, image.dtype)
        for tap, written, read in self._meetings():
            part = self._by_group(result[written]) @ self._by_group(image[read]).mT
            weight[tap] = part.sum(0).reshape(self.weight[:2])
        return weight


def _times(a: Array, b: Array) -> Array:
    """`a @ b`. NumPy is slow at that when each sum has one term, as in a depthwise convolution."""
    return a * b if a.shape[-1] == 1 else a @ b


def with_padding(result: Enclosure, factor: Enclosure, axis: int, own_axis: int) -> Enclosure:
    """A kernel may multiply its padding by an infinite `factor`, or skip it.

    `axis` of the result and `own_axis` of the factor number the same filters, if they are as long.
    """
    if factor.ordinary:
        return result
    special = factor.nan | np.isinf(factor.low) | np.isinf(factor.high)
    reached = special.any(tuple(it for it in range(special.ndim) if it != own_axis))
    if len(reached) != result.shape[axis]:
        return replace(result, nan=np.True_)
    return replace(result, nan=result.nan | reached.reshape(-1, *[1] * (special.ndim - axis - 1)))


def tap_by_tap(image: Enclosure, taps: int, how: Arithmetic) -> Enclosure:
    """A kernel that finds the image may add each tap's part to it in place."""
    if image.terms is None or image.integral or how.in_place == how:
        return image
    parts = image.terms._replace(count=np.minimum(image.terms.count / 2, taps + 1) + 1)
    result = widened(image, terms.error(parts, how.in_place))
    return anything(result, parts.mass > largest(how.bounded))


Windows = Sequence[Array]
"""For each of the last axes, a table of (places, taps): the index that each reads, or -1."""


def sliding(extent: int, places: int, taps: int, stride: int, padding: int, dilation: int) -> Array:
    read = np.arange(places)[:, None] * stride + np.arange(taps) * dilation - padding
    return np.where((read >= 0) & (read < extent), read, -1)


def adaptive(extent: int, places: int) -> Array:
    """Windows of nearly equal size that cover the extent."""
    place = np.arange(places)[:, None]
    first, end = place * extent // places, -(-(place + 1) * extent // places)
    read = first + np.arange(np.max(end - first, initial=0))
    return np.where(read < end, read, -1)


def _fold(array: Array, windows: Windows, combine: np.ufunc, absent: Any) -> Array:
    for axis, table in enumerate(windows, array.ndim - len(windows)):
        present = (table.T >= 0).reshape(*table.T.shape, *[1] * (array.ndim - axis - 1))
        array = combine.reduce(np.where(present, array.take(table.T, axis), absent), axis)
    return array


def _spread(array: Array, windows: Windows, extents: Shape) -> Array:
    """Adds each place's value to every element of its window."""
    for axis, (table, extent) in enumerate(zip(windows, extents, strict=True), -len(windows)):
        values = np.moveaxis(array, axis, 0)
        totals = np.zeros((extent + 1, *values.shape[1:]))
        np.add.at(totals, table, values[:, None])
        array = np.moveaxis(totals[:-1], 0, axis)
    return array


def average_pool(x: Enclosure, windows: Windows, divisors: Array, how: Arithmetic) -> Enclosure:
    """Each term may be divided first, or each axis in turn."""
    taps = math.prod(table.shape[1] for table in windows)
    total = sums.summed(x, lambda it: _fold(it, windows, np.add, 0.0), how.inside, taps)
    return elementwise.divide(total, exactly(divisors), how)


def average_pool_gradient(
    gradient: Enclosure, windows: Windows, divisors: Array, extents: Shape, how: Arithmetic
) -> Enclosure:
    each = elementwise.divide(gradient, exactly(divisors), how)
    return sums.summed(each, lambda it: _spread(it, windows, extents), how.in_place)


def max_pool(x: Enclosure, windows: Windows) -> Enclosure:
    absent = np.iinfo(np.int64).min if x.integral else -np.inf
    low = _fold(x.low, windows, np.maximum, absent)
    high = low if x.decided else _fold(x.high, windows, np.maximum, absent)
    if not np.any(x.nan):
        return Enclosure(low, high)
    return Enclosure(
        low, high, _fold(np.broadcast_to(x.nan, x.shape), windows, np.logical_or, False)
    )


def _winners(x: Enclosure, windows: Windows) -> tuple[Array, Array]:
    """For each place and tap: its flat index in the pooled axes, and whether it may be largest."""
    rank = len(windows)
    read: Array = 0
    present: Array = True
    for axis, (table, extent) in enumerate(zip(windows, x.shape[-rank:], strict=True)):
        table = np.expand_dims(table, [it for it in range(2 * rank) if it % rank != axis])
        read, present = read * extent + np.maximum(table, 0), present & (table >= 0)
    read, present = (it.reshape(*it.shape[:rank], -1) for it in np.broadcast_arrays(read, present))
    flat = (*x.shape[:-rank], math.prod(x.shape[-rank:]))
    keys = replace(x, terms=None).moved(lambda it: it.reshape(flat)[..., read])
    return read, present & ranking.may_be_equal(
        keys, max_pool(x, windows).moved(lambda it: it[..., None])
    )


def max_pool_indices(x: Enclosure, windows: Windows) -> Enclosure:
    read, wins = _winners(x, windows)
    return Enclosure(np.where(wins, read, read.max()).min(-1), np.where(wins, read, 0).max(-1))


def max_pool_gradient(
    gradient: Enclosure, x: Enclosure, windows: Windows, how: Arithmetic
) -> Enclosure:
    """A window's gradient goes to its largest element. Tied ones may each get any part of it."""
    read, wins = _winners(x, windows)
    area = math.prod(x.shape[-len(windows) :])
    planes = np.arange(math.prod(x.shape) // area).reshape(
        *x.shape[: -len(windows)], *[1] * read.ndim
    )
    places = np.broadcast_to(planes * area + read, wins.shape)[wins]

    def each_winner(array: Array) -> Array:
        return np.broadcast_to(array[..., None], wins.shape)[wins]

    parts = also(
        replace(gradient, terms=None).moved(each_winner), each_winner(wins.sum(-1) > 1), 0.0, 0.0
    )
    size = math.prod(x.shape)
    return sums.summed(
        parts, lambda it: np.bincount(places, it, size).reshape(x.shape), how.in_place
    )
