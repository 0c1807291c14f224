"""Layer, group and batch normalisation."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import torch

import cellfold as cf
from cellfold.torch.bridge import adopt, borrowed, rows, wide, widened
from cellfold.torch.rules import Declined, kernel, require, rewrite
from cellfold.torch.sums import LONGEST_NARROW_SUM, average

MaybeTensor: TypeAlias = torch.Tensor | None


def _moments(x: torch.Tensor, axes: int, eps: float) -> tuple[torch.Tensor, torch.Tensor]:
    """The mean over the last axes, and `sqrt(variance + eps)`, by the steps of `cf.layer_norm`."""
    x, dims = wide(x), range(-axes, 0)
    mean = average(x, dims, keepdim=True).to(x.dtype)
    centred = x - mean
    variance = average(centred * centred, dims, keepdim=True).to(x.dtype)
    return mean, adopt(cf.sqrt(borrowed(variance + eps)))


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
    if math.prod(shape) > LONGEST_NARROW_SUM:
        require(all(part is None or wide(part).dtype == wide(x).dtype for part in (weight, bias)))
        mean, deviation = _moments(x, len(shape), eps)
        long = (x - mean) / deviation
        long = long if weight is None else long * weight
        return (long if bias is None else long + bias).to(x.dtype).contiguous()
    gain, offset = (None if part is None else widened(part).ravel() for part in (weight, bias))
    result = cf.layer_norm(rows(x, len(shape)), gain, offset, eps=eps)
    return adopt(result, x.dtype).view(x.shape)


@kernel("native_layer_norm")
def native_layer_norm(
    x: torch.Tensor, shape: Sequence[int], weight: MaybeTensor, bias: MaybeTensor, eps: float
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Autograd also keeps each row's mean and the reciprocal of its deviation."""
    result = layer_norm(x, shape, weight, bias, eps)
    mean, deviation = _moments(x, len(shape), eps)
    dtype = x.dtype if weight is None else weight.dtype
    return result, mean.to(dtype), deviation.reciprocal().to(dtype)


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
