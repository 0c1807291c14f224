"""The matrix product as a map_reduce, and the folds that count as sums of products."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.ir.expression import Fold, is_float
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.scalar import Scalar, fma, trace
from cellfold.ir.scalar.tracing import conversion
from cellfold.plan.affine import as_map, counters
from cellfold.plan.index_maps import factors
from cellfold.plan.shapes import Shape

TURNS = (None, 0, 1)
"""Which operand of a product is read with its last two axes exchanged, if any."""

_TOTALS = ("float32", "float64", "int32", "int64")


@functools.cache
def _spellings(result: str, total: str, left: str, right: str) -> dict[Fold, bool]:
    """Each way to write the step, and whether it is fused. Sums and products commute exactly."""
    steps: list[tuple[Callable[[Scalar, Scalar, Scalar], Scalar], bool]] = [
        (lambda total, a, b: total + a * b, False),
        (lambda total, a, b: total + b * a, False),
        (lambda total, a, b: a * b + total, False),
        (lambda total, a, b: b * a + total, False),
    ]
    if is_float(total):
        steps.append((lambda total, a, b: fma(a, b, total), True))
        steps.append((lambda total, a, b: fma(b, a, total), True))

    def fold(step: Callable[..., Scalar]) -> Fold:
        traced = trace(lambda *it: step(*(x.astype(total) for x in it)), (total, left, right))
        return Fold((0,), (traced,), conversion(total, result))

    return {fold(step): fused for step, fused in steps}


@functools.lru_cache(maxsize=1024)
def profile_of(fold: Fold) -> bool | None:
    """Whether a sum of products is fused, or None for any other fold.

    The factors are converted to the total's dtype, and the total at last to the result's.
    """
    if len(fold.steps) != 1 or len(fold.elements) != 2 or fold.totals[0] not in _TOTALS:
        return None
    return _spellings(fold.finish.dtype, *fold.totals, *fold.elements).get(fold)


def sum_of_products(dtype: np.dtype, fused: bool, total: np.dtype | None = None) -> Fold:
    """The fold of a matrix product. Integers have only one profile.

    Half precision is summed in float32. If a dtype is named for the total, the result has it too.
    """
    result, summed = (dtype, dtypes.wide(dtype)) if total is None else (total, total)
    spelt = _spellings(result.name, summed.name, dtype.name, dtype.name)
    wanted = fused and dtype in dtypes.FLOATS
    return next(fold for fold, is_fused in spelt.items() if is_fused == wanted)


def seen(axes: Sequence[Any], turned: bool) -> tuple[Any, ...]:
    return (*axes[:-2], *axes[:-3:-1]) if turned else tuple(axes)


def product(shape: Shape, left: Shape, right: Shape, fold: Fold, turn: int | None) -> MapReduce:
    """`left @ right`, whose result has this shape."""
    left, right = seen(left, turn == 0), seen(right, turn == 1)
    reads = factors(left, right, counters(len(shape) + 1))
    maps = tuple(as_map(seen(read, turn == number)) for number, read in enumerate(reads))
    return MapReduce(shape, shape, left[-1:], maps, counters(len(shape)), fold)
