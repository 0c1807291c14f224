"""Resampling along an axis, and the weights of linear and cubic interpolation.

A tap is a cell of the result, an element of the operand, and a weight. Element i stands at i.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, changed, tabulate
from cellfold_spec.elementwise import settled
from cellfold_spec.law import law
from cellfold_spec.shapes import Index

Tap = tuple[int, int, float]


def kernel(gap: Fraction, cubic: bool, antialias: bool) -> Fraction:
    """The tent, or Keys' cubic with a = -3/4. With antialiasing, a = -1/2."""
    x, a = abs(gap), Fraction(-1, 2) if antialias else Fraction(-3, 4)
    if not cubic:
        return max(1 - x, Fraction(0))
    if x <= 1:
        return (a + 2) * x**3 - (a + 3) * x**2 + 1
    return a * (x**3 - 5 * x**2 + 8 * x - 4) if x < 2 else Fraction(0)


def interpolation(
    before: int, after: int, factor: float | None, corners: bool, cubic: bool, antialias: bool
) -> list[Tap]:
    """PyTorch's conventions, in exact arithmetic. Each weight is then rounded to float64.

    Without antialiasing, the elements at the two ends repeat for ever. With it there is nothing
    beyond the ends, the kernel widens to the cells' spacing, and a cell's weights are scaled to 1.
    """
    spacing = Fraction(before, after) if factor is None else 1 / Fraction(factor)
    if corners:
        spacing = Fraction(before - 1, after - 1) if after > 1 else Fraction(0)
    if before == after and not (cubic or antialias):
        spacing = Fraction(1)
    taps = []
    for cell in range(after):
        at = spacing * cell + (0 if corners and not antialias else (spacing - 1) / 2)
        places = range(before) if antialias else range(-2, max(before, int(at)) + 3)
        stretch = spacing if antialias and spacing > 1 else 1
        weights = {n: kernel((n - at) / stretch, cubic, antialias) for n in places}
        whole = sum(weights.values()) if antialias else 1
        ends = 0, before - 1
        taps += [(cell, sorted((n, *ends))[1], float(w / whole)) for n, w in weights.items() if w]
    return taps


@law
def resampling_folds_its_taps(x: Array, axis: int, taps: Sequence[Tap], result: Array) -> bool:
    """A resampled cell starts at +0.0, and adds element * weight for each of its taps in order."""

    def cell(index: Index) -> Any:
        total = x.dtype.type(0)
        for to, source, weight in taps:
            if to == index[axis]:
                total = total + x[changed(index, axis, source)] * x.dtype.type(weight)
        return settled(total)

    shape = changed(x.shape, axis, result.shape[axis])
    with np.errstate(all="ignore"):
        return same_bits(result, tabulate(shape, x.dtype, cell))


@law
def interpolation_weights_are_exact(arguments: Sequence[Any], taps: Sequence[Tap]) -> bool:
    """Interpolation's taps are those of its kernel, in order, with exact weights rounded."""
    return list(taps) == interpolation(*arguments)
