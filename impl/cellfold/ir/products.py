"""The matrix product as a map_reduce, and the folds that count as sums of products."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.ir.expression import Fold
from cellfold.ir.map_reduce import MapReduce, trace_combiner
from cellfold.ir.scalar import Scalar, fma
from cellfold.plan.affine import as_map, counters
from cellfold.plan.index_maps import factors
from cellfold.plan.shapes import Shape

TURNS = (None, 0, 1)
"""Which operand of a product is read with its last two axes exchanged, if any."""


@functools.cache
def spellings(dtype: np.dtype) -> dict[Fold, bool]:
    """Each way to write the step, and whether it is fused. Sums and products commute exactly."""
    steps: list[tuple[Callable[[Scalar, Scalar, Scalar], Scalar], bool]] = [
        (lambda total, a, b: total + a * b, False),
        (lambda total, a, b: total + b * a, False),
        (lambda total, a, b: a * b + total, False),
        (lambda total, a, b: b * a + total, False),
    ]
    if dtype in dtypes.FLOATS:
        steps.append((lambda total, a, b: fma(a, b, total), True))
        steps.append((lambda total, a, b: fma(b, a, total), True))
    return {
        trace_combiner(lambda *it, step=step: [step(*it)], [dtype], (dtype, dtype))[0]: fused
        for step, fused in steps
    }


def sum_of_products(dtype: np.dtype, fused: bool) -> Fold:
    """The fold of a matrix product. Integers have only one profile."""
    wanted = fused and dtype in dtypes.FLOATS
    return next(fold for fold, is_fused in spellings(dtype).items() if is_fused == wanted)


def seen(axes: Sequence[Any], turned: bool) -> tuple[Any, ...]:
    return (*axes[:-2], *axes[:-3:-1]) if turned else tuple(axes)


def product(shape: Shape, left: Shape, right: Shape, fold: Fold, turn: int | None) -> MapReduce:
    """`left @ right`, whose result has this shape."""
    left, right = seen(left, turn == 0), seen(right, turn == 1)
    reads = factors(left, right, counters(len(shape) + 1))
    maps = tuple(as_map(seen(read, turn == number)) for number, read in enumerate(reads))
    return MapReduce(shape, shape, left[-1:], maps, counters(len(shape)), fold)
