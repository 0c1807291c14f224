"""Triangular systems, for `torch/`. Linear attention solves one for each chunk of tokens."""

from typing import Any

from cellfold.ir.scalar import Scalar
from cellfold.ops import layout
from cellfold.ops.assembly import concat
from cellfold.ops.elementwise import divide
from cellfold.ops.mapping import elementwise
from cellfold.tensor import Tensor


def substituted(lower: Any, right: Any, unit: bool) -> Tensor:
    """Solve `lower @ x = right`, in float32 or float64. The two have one batch, and a row or more.

    Each row of the solution is taken from all the later rows at once. Nothing above the diagonal
    is read, and with `unit` nor is the diagonal, which counts as ones.
    """
    rows, rest = [], right
    for row in range(right.shape[-2]):
        first = layout.index(rest, (..., slice(1), slice(None)))
        pivot, below = (
            layout.index(lower, (..., it, slice(row, row + 1)))
            for it in (slice(row, row + 1), slice(row + 1, None))
        )
        rows.append(first if unit else divide(first, pivot))
        later = layout.index(rest, (..., slice(1, None), slice(None)))
        rest = elementwise("solve", _less_a_multiple, later, below, rows[-1])
    return concat(rows, -2)


def _less_a_multiple(rest: Scalar, factor: Scalar, solved: Scalar) -> Scalar:
    return rest - factor * solved
