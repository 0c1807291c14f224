"""Sums, means, vector norms and variances. Several axes are one fold, in row-major order."""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

from cellfold.ops.normalize import unrounded_mean, unrounded_var
from cellfold.ops.reductions import unrounded_sum
from cellfold.tensor import Tensor
from cellfold.torch.bridge import adopt, rounded, wide, widened
from cellfold.torch.rules import Declined, kernel, require, rewrite

Dims = Sequence[int] | None

LONGEST_NARROW_SUM = 65_536
"""With more terms than this, a float32 total can be wrong by whole percents."""


def accumulator_for(extents: Iterable[int]) -> str | None:
    return "float64" if math.prod(extents) > LONGEST_NARROW_SUM else None


def unrounded(
    fold: Callable[..., Tensor], x: torch.Tensor, dims: Dims = None, keepdim: bool = False
) -> torch.Tensor:
    """One of cellfold's folds, in the dtype of its total. The caller rounds it, once."""
    require(x.is_floating_point())
    axes = _axes(x, dims)
    return adopt(fold(widened(x), axes, keepdim, accumulator_for(x.shape[axis] for axis in axes)))


def _axes(x: torch.Tensor, dims: Dims) -> list[int]:
    """No dims means all of them, and a scalar answers to 0 and -1."""
    rank = max(x.ndim, 1)
    axes = sorted({dim % rank for dim in dims or range(rank) if -rank <= dim < rank})
    require(len(axes) == len(dims or range(rank)))
    return axes[: x.ndim]


def _count(x: torch.Tensor, dims: Dims) -> int:
    return math.prod(x.shape[axis] for axis in _axes(x, dims))


def _reduce(
    fold: Any, x: torch.Tensor, dims: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> torch.Tensor:
    x = x.to(dtype or x.dtype)
    return rounded(unrounded(fold, x, dims, keepdim), x.dtype)


reduce_sum = kernel("sum", reduces=True)(functools.partial(_reduce, unrounded_sum))
kernel("mean", reduces=True)(functools.partial(_reduce, unrounded_mean))


@rewrite("linalg_vector_norm", "norm", reduces=True)
def vector_norm(
    x: torch.Tensor, order: Any = 2, dims: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> torch.Tensor:
    x = x.to(dtype or x.dtype)
    if order in (2, None):
        return rounded(unrounded(unrounded_sum, wide(x).square(), dims, keepdim).sqrt(), x.dtype)
    if order in (0, 1):
        return (x.abs() if order else x.ne(0).to(x.dtype)).sum(dims, keepdim)
    if abs(order) == math.inf:
        return (torch.amax if order > 0 else torch.amin)(x.abs(), dims or (), keepdim)
    raise Declined(f"of order {order}")


def _variance(
    x: torch.Tensor, dims: Any = None, *rest: Any, correction: Any = None, keepdim: bool = False
) -> torch.Tensor:
    require(not rest and not isinstance(dims, bool))  # the older overloads reduce to this one
    fold = functools.partial(unrounded_var, correction=1 if correction is None else correction)
    return unrounded(fold, x, dims, keepdim)


@kernel("var", reduces=True)
def var(x: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
    return rounded(_variance(x, *args, **options), x.dtype)


@rewrite("std", reduces=True)
def std(x: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
    return rounded(_variance(x, *args, **options).sqrt(), x.dtype)


@kernel("var_mean", reduces=True)
def var_mean(x: torch.Tensor, *args: Any, **options: Any) -> tuple[torch.Tensor, torch.Tensor]:
    variance = var(x, *args, **options)
    return variance, _reduce(unrounded_mean, x, *args).view(variance.shape)
