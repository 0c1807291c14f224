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


def _nan_last(x: Enclosure) -> tuple[Array, Array]:
    """The ends in the order of sorting, where NaN is above everything."""
    return x.low, np.where(x.nan, np.nan, x.high) if np.any(x.nan) else x.high


def in_order(x: Enclosure) -> Enclosure:
    """Sorted along the last axis, NaN last. The k-th smallest never falls as an element rises."""
    if not np.any(x.nan):
        low = np.sort(x.low)
        return Enclosure(low, low if x.decided else np.sort(x.high))
    low, high = map(np.sort, _nan_last(x))
    nan = np.isnan(high)
    return instead(Enclosure(low, np.where(nan, np.inf, high), nan), np.isnan(low), np.nan)


def in_any_order(x: Enclosure) -> Enclosure:
    """Each place along the last axis may hold any element of it."""
    low, high = np.fmin.reduce(x.low, -1, keepdims=True), np.fmax.reduce(x.high, -1, keepdims=True)
    nan = np.broadcast_to(x.nan, x.shape).any(-1, keepdims=True)
    return Enclosure(low, high, nan).moved(lambda it: np.broadcast_to(it, x.shape))


def order_of(x: Enclosure) -> Enclosure:
    """For each place of `in_order(x)`, a range that holds every index which may come to it.

    Sorted by their low ends, the elements fall into runs that overlap, and move only within those.
    """
    order = np.argsort(x.low)
    low, high = (np.take_along_axis(it, order, -1) for it in _nan_last(x))
    reach, starts = np.maximum.accumulate(high, -1)[..., :-1], np.ones(x.shape, bool)
    starts[..., 1:] = (reach < low[..., 1:]) | (np.isnan(low[..., 1:]) & ~np.isnan(reach))
    run, firsts = np.cumsum(starts).reshape(x.shape) - 1, np.flatnonzero(starts)
    first, last = (pick.reduceat(order.ravel(), firsts)[run] for pick in (np.minimum, np.maximum))
    return Enclosure(first, last)


def index_of(x: Enclosure, value: Enclosure) -> Enclosure:
    """The first and the last index along the last axis that may hold a row's one value."""
    right = may_be_equal(x, value)
    first, last = (it.argmax(-1, keepdims=True) for it in (right, right[..., ::-1]))
    return Enclosure(first, x.shape[-1] - 1 - last)


class Ranking(NamedTuple):
    """Elements chosen by rank along the last axis of `keys`, and the `values` that they have.

    This says more than a range can. An index is right if the key there may be the value, and it is
    not chosen twice.
    """

    keys: Enclosure
    values: Enclosure
