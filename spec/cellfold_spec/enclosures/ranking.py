"""Maxima, sorting, and the indices that go with them. Among ties, any index is right."""

from typing import NamedTuple

import numpy as np

from cellfold_spec.enclosures.intervals import Array, Enclosure, instead

Axes = tuple[int, ...]


def extreme(x: Enclosure, axes: Axes, pick: np.ufunc) -> Enclosure:
    """The `np.maximum` or `np.minimum` over some axes, which are kept."""
    low, high = (pick.reduce(end, axes, keepdims=True) for end in x.ends)
    return Enclosure(low, high, np.broadcast_to(x.nan, x.shape).any(axes, keepdims=True))


def running_extreme(x: Enclosure, axis: int, pick: np.ufunc) -> Enclosure:
    nan = np.logical_or.accumulate(np.broadcast_to(x.nan, x.shape), axis)
    return Enclosure(pick.accumulate(x.low, axis), pick.accumulate(x.high, axis), nan)


def may_be_equal(a: Enclosure, b: Enclosure) -> Array:
    """NaN ties with NaN here."""
    return ((a.low <= b.high) & (b.low <= a.high)) | (a.nan & b.nan)


def in_order(x: Enclosure) -> Enclosure:
    """Sorted along the last axis, NaN last. The k-th smallest never falls as an element rises."""
    if not np.any(x.nan):
        low = np.sort(x.low)
        return Enclosure(low, low if x.decided else np.sort(x.high))
    low, high = np.sort(x.low), np.sort(np.where(x.nan, np.nan, x.high))
    nan = np.isnan(high)
    return instead(Enclosure(low, np.where(nan, np.inf, high), nan), np.isnan(low), np.nan)


def in_any_order(x: Enclosure) -> Enclosure:
    """Each place along the last axis may hold any element of it."""
    low, high = np.fmin.reduce(x.low, -1, keepdims=True), np.fmax.reduce(x.high, -1, keepdims=True)
    nan = np.broadcast_to(x.nan, x.shape).any(-1, keepdims=True)
    return Enclosure(low, high, nan).moved(lambda it: np.broadcast_to(it, x.shape))


class Ranking(NamedTuple):
    """Elements chosen by rank along the last axis of `keys`, and the `values` that they have.

    An index is right if the key there may be the value, and it is not chosen twice.
    """

    keys: Enclosure
    values: Enclosure

    def indices(self) -> Enclosure:
        """The first and last index that is right, or a range around them."""
        keys, values, length = self.keys, self.values, self.keys.shape[-1]
        if values.shape[-1] == 1:
            right = may_be_equal(keys, values)
            first, last = (it.argmax(-1, keepdims=True) for it in (right, right[..., ::-1]))
            return Enclosure(first, length - 1 - last)
        low, high = np.zeros(values.shape, np.int64), np.zeros(values.shape, np.int64)
        for row in np.ndindex(values.shape[:-1]):
            low[row], high[row] = _range_of_indices(*(x.moved(lambda it: it[row]) for x in self))  # noqa: B023
        return Enclosure(low, high)


def _range_of_indices(keys: Enclosure, values: Enclosure) -> tuple[Array, Array]:
    """Sorted keys fall into runs that overlap. A value is any key of its run."""
    low, high = keys.low, np.where(keys.nan, np.nan, keys.high) if np.any(keys.nan) else keys.high
    order = np.argsort(low, kind="stable")
    reach = np.maximum.accumulate(high[order])
    apart = (reach[:-1] < low[order][1:]) | (~np.isnan(reach[:-1]) & np.isnan(low[order][1:]))
    starts = np.flatnonzero(np.concatenate([[True], apart]))
    ends = values.low, np.where(values.nan, np.nan, values.high)
    first, last = (np.searchsorted(low[order][starts], end, side="right") - 1 for end in ends)
    least, most = np.minimum.reduceat(order, starts), np.maximum.reduceat(order, starts)
    one_run = first == last
    return np.where(one_run, least[first], 0), np.where(one_run, most[first], len(order) - 1)
