"""Resampling along one axis, for `torch/`: interpolation, adaptive pooling, and their gradients.

Each is a list of taps, and its gradient is the same list with the two ends exchanged. The weights
are worked out in fractions, so that only their last rounding is inexact.
"""

import functools
import math
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from cellfold.ops.elementwise import multiply
from cellfold.ops.indexed import scatter_add, take
from cellfold.plan.views import replaced
from cellfold.tensor import Tensor

_ONE, _HALF = Fraction(1), Fraction(1, 2)


class Taps(NamedTuple):
    """Tap n adds element `sources[n]`, times `weights[n]`, to cell `cells[n]`."""

    cells: np.ndarray
    sources: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, taps: Iterable[tuple[int, int, Any]]) -> "Taps":
        """A tap with no weight is left out, so that it cannot make a NaN of an infinity."""
        cells, sources, weights = np.array([it for it in taps if it[2]], float).reshape(-1, 3).T
        return cls(cells.astype(np.int64), sources.astype(np.int64), weights)

    def transposed(self) -> "Taps":
        return Taps(self.sources, self.cells, self.weights)


def resampled(x: Any, axis: int, taps: Taps, extent: int) -> Tensor:
    """Each of `extent` cells starts at +0.0 and takes its taps in order, in float32 or float64."""
    weights = taps.weights.astype(x.dtype).reshape(replaced((1,) * x.ndim, axis, -1))
    terms = multiply(take(x, taps.sources, axis), weights)
    return scatter_add(np.zeros(replaced(x.shape, axis, extent), x.dtype), axis, taps.cells, terms)


@functools.lru_cache(maxsize=64)
def interpolation(
    before: int, after: int, factor: float | None, corners: bool, cubic: bool, antialias: bool
) -> Taps:
    """From `before` elements to `after`. With `corners`, the first and the last stay in place."""
    if corners:
        step = Fraction(before - 1, after - 1) if after > 1 else Fraction(0)
    else:
        step = 1 / Fraction(factor) if factor else Fraction(before, after)
    if before == after and not cubic and not antialias:
        step = _ONE
    width = max(step, _ONE) if antialias else _ONE
    reach, taps = (2 if cubic else 1) * width, []
    for cell in range(after):
        centre = step * cell if corners and not antialias else step * (cell + _HALF) - _HALF
        near = range(math.floor(centre - reach) + 1, math.ceil(centre + reach))
        near = range(max(near.start, 0), min(near.stop, before)) if antialias else near
        gaps = [abs(source - centre) / width for source in near]
        shares = [_keys(gap, antialias) if cubic else 1 - gap for gap in gaps]
        total = sum(shares)
        for source, share in zip(near, shares, strict=True):
            taps.append((cell, min(max(source, 0), before - 1), share and share / total))
    return Taps.of(taps)


def _keys(gap: Fraction, antialias: bool) -> Fraction:
    """Keys' cubic, with the slope at 1 that PyTorch gives it."""
    slope = Fraction(-2 if antialias else -3, 4)
    if gap < 1:
        return ((slope + 2) * gap - (slope + 3)) * gap * gap + 1
    return (((gap - 5) * gap + 8) * gap - 4) * slope
