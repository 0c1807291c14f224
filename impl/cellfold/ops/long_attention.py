"""Attention for a stretch of the queries at a time, which a causal mask lets stop at their keys.

A key that is masked has a weight of +0.0, and adds +0.0 or -0.0 to each total. That changes a bit
only if its score is NaN or +inf, if its value is not finite, or if the total is -0.0. The first two
are ruled out before any key is left out, and the last is looked for afterwards.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.base.bits import bits, compact
from cellfold.ops.assembly import concat
from cellfold.plan.shapes import count_of
from cellfold.tensor import Tensor

Attend = Callable[[np.ndarray, np.ndarray, np.ndarray, Any, int], Tensor]
"""Takes the query, the key, the value, the mask, and the number of the first of these queries."""

_LEAST_QUERIES, _MOST_STRETCHES = 128, 16
"""Shorter stretches leave out more keys, but each has a program of its own."""

_MOST_SCORES = 2**28
"""Scores are never stored whole, but a stretch's must still count as a tensor that could be."""

_SAFE_SCORE = 2.0**100


def by_stretches(attend: Attend, q: Any, k: Any, v: Any, mask: Any, skips: bool) -> Tensor:
    """If it `skips`, a stretch sees only the keys up to its last query."""
    queries, keys = q.shape[-2], k.shape[-2]
    length = max(_MOST_SCORES // max(count_of(q.shape[:-2]) * keys, 1), 1)
    if skips:
        length = min(length, _LEAST_QUERIES * -(-queries // (_LEAST_QUERIES * _MOST_STRETCHES)))
    if length >= queries:
        return attend(q, k, v, mask, 0)
    if mask is not None:
        mask = np.broadcast_to(mask, (*mask.shape[:-2], queries, keys))

    def stretch(first: int) -> Tensor:
        rows, seen = slice(first, first + length), slice(first + length if skips else None)
        own = None if mask is None else mask[..., rows, seen]
        return attend(q[..., rows, :], k[..., seen, :], v[..., seen, :], own, first)

    result = concat([stretch(first) for first in range(0, queries, length)], -2)
    if skips and _has_negative_zero(np.asarray(result)):
        return by_stretches(attend, q, k, v, mask, skips=False)
    return result


def may_skip(q: Any, k: Any, v: Any, mask: Any, scale: float) -> bool:
    """Whether there are keys to leave out, and no score or value of theirs could show."""
    if q.shape[-2] <= _LEAST_QUERIES or (mask is not None and mask.dtype != dtypes.BOOL):
        return False
    query, key, value = (max(_largest(x), 1) for x in (q, k, v))
    return query * key * max(abs(scale), 1) * max(q.shape[-1], 1) < _SAFE_SCORE and value < np.inf


def _largest(x: np.ndarray) -> float:
    """The largest magnitude, or infinity if there is a NaN. Sizes are ordered as their bits."""
    words, sign = bits(compact(x)), 1 << (8 * x.itemsize - 1)
    top = max(
        int(words.max(initial=0)) & (sign - 1), int(words.view(f"i{x.itemsize}").max(initial=0))
    )
    size = float(np.array(top, words.dtype).view(x.dtype))
    return np.inf if np.isnan(size) else size


def _has_negative_zero(x: np.ndarray) -> bool:
    signed = x.view(f"i{x.itemsize}")
    return bool(signed.min(initial=0) == np.iinfo(signed.dtype).min)
