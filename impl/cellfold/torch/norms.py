"""Sums, and the means, norms and normalisations made of them.

A sum over several axes is one fold, in row-major order.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

import cellfold as cf
from cellfold.ops.normalize import moments
from cellfold.torch.bridge import adopt, rows, wide, widened
from cellfold.torch.rules import Declined, kernel, require, rewrite

Dims = Sequence[int] | None
MaybeTensor: TypeAlias = torch.Tensor | None


def _axes(x: torch.Tensor, dims: Dims) -> list[int]:
    """No dims means all of them, and a scalar answers to 0 and -1."""
    rank = max(x.ndim, 1)
    axes = sorted({dim % rank for dim in dims or range(rank) if -rank <= dim < rank})
    require(len(axes) == len(dims or range(rank)))
    return axes[: x.ndim]


def _cover(name: str, fold: Callable[..., cf.Tensor]) -> None:
    @kernel(name)
    def rule(
        x: torch.Tensor, dims: Dims = None, keepdim: bool = False, *, dtype: Any = None
    ) -> torch.Tensor:
        x, axes = x.to(dtype or x.dtype), _axes(x, dims)
        require(x.is_floating_point())
        return adopt(fold(widened(x), axes, keepdims=keepdim), x.dtype)


_cover("sum", cf.sum)
_cover("mean", cf.mean)


@rewrite("linalg_vector_norm", "norm")
def vector_norm(
    x: torch.Tensor, order: Any = 2, dims: Dims = None, keepdim: bool = False, *, dtype: Any = None
) -> torch.Tensor:
    x = x.to(dtype or x.dtype)
    if order in (2, None):
        return wide(x).square().sum(dims, keepdim).sqrt().to(x.dtype)
    if order in (0, 1):
        return (x.abs() if order else x.ne(0).to(x.dtype)).sum(dims, keepdim)
    if abs(order) == math.inf:
        return (torch.amax if order > 0 else torch.amin)(x.abs(), dims or (), keepdim)
    raise Declined(f"of order {order}")


@rewrite("var_mean")
def var_mean(
    x: torch.Tensor, dims: Any = None, *rest: Any, correction: Any = None, keepdim: bool = False
) -> tuple[torch.Tensor, torch.Tensor]:
    require(not rest and not isinstance(dims, bool))  # the older overloads reduce to this one
    mean = wide(x).mean(dims, keepdim=True)
    count = math.prod(x.shape[axis] for axis in _axes(x, dims))
    freedom = max(count - (1 if correction is None else correction), 0)
    variance = (x - mean).square().sum(dims, keepdim) / freedom
    return variance.to(x.dtype), mean.view(variance.shape).to(x.dtype)


@rewrite("var")
def var(x: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
    return var_mean(x, *args, **options)[0]


@rewrite("std")
def std(x: torch.Tensor, *args: Any, **options: Any) -> torch.Tensor:
    return var(wide(x), *args, **options).sqrt().to(x.dtype)


@kernel("layer_norm")
def layer_norm(
    x: torch.Tensor,
    shape: Sequence[int],
    weight: MaybeTensor = None,
    bias: MaybeTensor = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> torch.Tensor:
    require(all(part is None or part.shape == tuple(shape) for part in (weight, bias)))
    require(shape and x.shape[-len(shape) :] == tuple(shape))
    gain, offset = (None if part is None else widened(part).ravel() for part in (weight, bias))
    result = cf.layer_norm(rows(x, len(shape)), gain, offset, eps=eps)
    return adopt(result, x.dtype).view(x.shape)


@kernel("native_layer_norm")
def native_layer_norm(
    x: torch.Tensor, shape: Sequence[int], weight: MaybeTensor, bias: MaybeTensor, eps: float
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Autograd also keeps each row's mean and the reciprocal of its deviation."""
    result = layer_norm(x, shape, weight, bias, eps)
    mean, _, deviation = moments(rows(x, len(shape)), eps)
    kept = (*x.shape[: -len(shape)], *[1] * len(shape))
    dtype = x.dtype if weight is None else weight.dtype
    return result, adopt(mean, dtype).view(kept), adopt(1 / deviation, dtype).view(kept)


def _standard_backward(
    grad: torch.Tensor, standard: torch.Tensor, inverse: torch.Tensor, dims: Sequence[int]
) -> torch.Tensor:
    """The gradient through `standard = (x - mean) * inverse`, both statistics over `dims`."""
    along = (grad * standard).mean(dims, keepdim=True)
    return (grad - grad.mean(dims, keepdim=True) - standard * along) * inverse


@rewrite("native_layer_norm_backward")
def layer_norm_backward(
    grad: torch.Tensor,
    x: torch.Tensor,
    shape: Sequence[int],
    mean: torch.Tensor,
    inverse: torch.Tensor,
    weight: MaybeTensor,
    bias: MaybeTensor,
    wanted: Sequence[bool],
) -> tuple[MaybeTensor, MaybeTensor, MaybeTensor]:
    grad, standard = wide(grad), (wide(x) - mean) * inverse
    weighted = grad if weight is None else grad * weight
    grad_x = _standard_backward(weighted, standard, inverse, list(range(-len(shape), 0)))

    def total(terms: torch.Tensor, like: Any) -> torch.Tensor:
        return terms.reshape(-1, *shape).sum(0).to(like.dtype)

    return (
        grad_x.to(x.dtype) if wanted[0] else None,
        total(grad * standard, weight) if wanted[1] else None,
        total(grad, bias) if wanted[2] else None,
    )


def _by_channel(values: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    require(values.shape == x.shape[1:2])
    return wide(values).view(-1, *[1] * (x.ndim - 2))


def _affine(x: torch.Tensor, weight: MaybeTensor, bias: MaybeTensor) -> torch.Tensor:
    x = x if weight is None else x * _by_channel(weight, x)
    return x if bias is None else x + _by_channel(bias, x)


@rewrite("native_group_norm")
def group_norm(
    x: torch.Tensor,
    weight: MaybeTensor,
    bias: MaybeTensor,
    images: int,
    channels: int,
    pixels: int,
    groups: int,
    eps: float,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    grouped = wide(x).reshape(images, groups, channels // groups * pixels)
    standard, mean, inverse = torch.native_layer_norm(grouped, grouped.shape[-1:], None, None, eps)
    dtype = x.dtype if weight is None else weight.dtype
    result = _affine(standard.view(x.shape), weight, bias).to(x.dtype)
    return result, mean[..., 0].to(dtype), inverse[..., 0].to(dtype)


@rewrite("native_batch_norm")
def batch_norm(
    x: torch.Tensor,
    weight: MaybeTensor,
    bias: MaybeTensor,
    mean: MaybeTensor,
    variance: MaybeTensor,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """With stored statistics only: in training, a sample depends on its batch by design."""
    if training or mean is None or variance is None:
        raise Declined("in training")
    standard = (wide(x) - _by_channel(mean, x)) / (_by_channel(variance, x) + eps).sqrt()
    return _affine(standard, weight, bias).to(x.dtype), mean.new_empty(0), mean.new_empty(0)
