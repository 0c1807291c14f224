"""Gathering and scattering, by flat positions. An index that is undecided gives a hull."""

from dataclasses import replace

import numpy as np

from cellfold_spec.enclosures import sums
from cellfold_spec.enclosures.intervals import Array, Enclosure, also, joined
from cellfold_spec.enclosures.rounding import Arithmetic


def flattened(x: Enclosure) -> Enclosure:
    return x.moved(np.ravel)


def _candidates(places: Enclosure, stride: int) -> tuple[Array, Array]:
    """Every position that each index may name, one index after another, and their numbers."""
    counts = np.ravel(places.high - places.low) // stride + 1
    steps = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(places.low, counts) + steps * stride, counts


def gathered(x: Enclosure, places: Enclosure, stride: int = 1) -> Enclosure:
    """The elements at `places`. An undecided place is any in its range, by steps of `stride`."""
    if places.decided:
        return x.moved(lambda it: np.ravel(it)[places.low])
    read, counts = _candidates(places, stride)
    starts = np.cumsum(counts) - counts
    low, high, nan = (
        join.reduceat(np.broadcast_to(it, x.shape).ravel()[read], starts).reshape(places.shape)
        for join, it in ((np.fmin, x.low), (np.fmax, x.high), (np.logical_or, x.nan))
    )
    return Enclosure(low, high, nan)


def _writes(source: Enclosure, places: Enclosure, stride: int) -> tuple[Enclosure, Array, Array]:
    """Each write that may happen: its value, its position, and whether it is sure to happen."""
    written, counts = _candidates(places, stride)
    values = replace(source, terms=None).moved(lambda it: np.repeat(it, counts))
    return values, written, np.repeat(counts == 1, counts)


def _folded(start: Array, written: Array, values: Array, join: np.ufunc) -> Array:
    result = np.array(start, order="C")
    join.at(result.reshape(-1), written, values)
    return result


def overwritten(x: Enclosure, places: Enclosure, source: Enclosure, stride: int = 1) -> Enclosure:
    """Of several writes to one place, any may be the last."""
    values, written, sure = _writes(source, places, stride)

    def write(pair: list[Array]) -> Array:
        result = np.array(pair[0], np.result_type(*pair), order="C")
        result.reshape(-1)[written[sure]] = pair[1][sure]
        return result

    one = joined(write, [replace(x, terms=None), values])
    nan = _folded(np.broadcast_to(one.nan, x.shape), written, values.nan, np.logical_or)
    low = _folded(one.low, written, values.low, np.fmin)
    return Enclosure(low, _folded(one.high, written, values.high, np.fmax), nan)


def extreme_into(x: Enclosure, places: Enclosure, source: Enclosure, pick: np.ufunc) -> Enclosure:
    """The `np.maximum` or `np.minimum` of each element and all that is sent to it."""
    values, written, _ = _writes(source, places, 1)
    nan = _folded(np.broadcast_to(x.nan, x.shape), written, values.nan, np.logical_or)
    low = _folded(x.low, written, values.low, pick)
    return Enclosure(low, _folded(x.high, written, values.high, pick), nan)


def added_into(
    x: Enclosure, places: Enclosure, source: Enclosure, how: Arithmetic, stride: int = 1
) -> Enclosure:
    """Each element plus all that is sent to it. Atomic additions keep their sums in the result."""
    values, written, sure = _writes(source, places, stride)
    own = flattened(replace(x, terms=None))
    every = joined(np.concatenate, [own, also(values, ~sure, 0.0, 0.0)])
    cells = np.concatenate([np.arange(own.low.size), written])
    result = sums.summed(every, lambda it: np.bincount(cells, it).reshape(x.shape), how.in_place)
    return replace(result, terms=None)
