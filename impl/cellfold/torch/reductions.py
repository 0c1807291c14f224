"""Sums, products, means, norms and variances. Several axes are one fold, in row-major order."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

import cellfold as cf
from cellfold.ops.losses import log_sum_exp
from cellfold.ops.normalize import unrounded_mean, unrounded_var
from cellfold.ops.reductions import unrounded_sum
from cellfold.ops.scans import running_product
from cellfold.tensor import Tensor
from cellfold.torch.bridge import accumulator_for, adopt, borrowed, rounded, wide, widened
from cellfold.torch.rules import kernel, require, rewrite

Dims = Sequence[int] | None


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
    x = x.to(dtype) if dtype else x
    return rounded(unrounded(fold, x, dims, keepdim), x.dtype)


_folds = functools.partial(kernel, reduces=True, makes_floats=True)
reduce_sum = _folds("sum")(functools.partial(_reduce, unrounded_sum))
_folds("mean")(functools.partial(_reduce, unrounded_mean))


@_folds("prod")
def product(x: torch.Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    x = x.to(dtype or x.dtype)
    require(x.is_floating_point())
    axes = _axes(x, None if dim is None else [dim])
    result = rounded(adopt(cf.reduce_axis(borrowed(x.double()), axes, cf.multiply, 1)), x.dtype)
    return result.unsqueeze(dim) if keepdim and axes else result


def _cover_scan(name: str, scan: Callable[..., Tensor]) -> None:
    """The running total is always float64, as it is in PyTorch."""

    @_folds(name)
    def rule(x: torch.Tensor, dim: int, *, dtype: Any = None) -> torch.Tensor:
        if not (dtype or x.dtype).is_floating_point:
            return getattr(torch, name)(x, dim, dtype=dtype)
        x = x.to(dtype or x.dtype)
        line = torch.atleast_1d(x).double()
        return rounded(adopt(scan(borrowed(line), *_axes(line, [dim]))), x.dtype).view(x.shape)


_cover_scan("cumsum", cf.cumulative_sum)
_cover_scan("cumprod", running_product)


@kernel("logsumexp", reduces=True)
def logsumexp(x: torch.Tensor, dims: Dims, keepdim: bool = False) -> torch.Tensor:
    return adopt(log_sum_exp(widened(x), _axes(x, dims), keepdim), x.dtype)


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
    require(order > 0 or _count(x, dims))
    total = unrounded(unrounded_sum, wide(x).abs() ** order, dims, keepdim)
    return (total.to(wide(x).dtype) ** (1 / order)).to(x.dtype)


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


@rewrite("std_mean", reduces=True)
def std_mean(x: torch.Tensor, *args: Any, **options: Any) -> tuple[torch.Tensor, torch.Tensor]:
    deviation = std(x, *args, **options)
    return deviation, _reduce(unrounded_mean, x, *args).view(deviation.shape)
