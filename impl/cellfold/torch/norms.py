"""Layer, RMS, group and batch normalisation, and their gradients."""

import math
from collections.abc import Sequence
from typing import Any

import torch

import cellfold as cf
from cellfold.ops import gradients, normalize
from cellfold.torch.bridge import (
    MaybeTensor,
    accumulator_for,
    adopt,
    in_memory_order,
    rows,
    wide,
    widened,
)
from cellfold.torch.rules import kernel, require, rewrite

Triple = tuple[MaybeTensor, MaybeTensor, MaybeTensor]

_WIDE = "float64"
"""The totals of a batch's statistics and of the gradients by channel, as they are in PyTorch."""


def _flattened(x: torch.Tensor, shape: Sequence[int], *parts: MaybeTensor) -> list[Any]:
    """`x` and its parameters, with the last axes, which have this shape, made one."""
    require(all(part is None or part.shape == tuple(shape) for part in parts))
    require(shape and x.shape[-len(shape) :] == tuple(shape))
    return [rows(x, len(shape)), *(None if it is None else widened(it).ravel() for it in parts)]


def _for_autograd(
    results: Sequence[cf.Tensor], x: torch.Tensor, weight: MaybeTensor, shape: Sequence[int]
) -> Triple:
    """Beside the result, autograd keeps each row's mean and the reciprocal of its deviation."""
    (result, mean, deviation), dtype = map(adopt, results), (x if weight is None else weight).dtype
    mean, inverse = (part.to(dtype).view(shape) for part in (mean, deviation.reciprocal()))
    return result.to(x.dtype).view(x.shape), mean, inverse


@kernel("layer_norm")
def layer_norm(
    x: torch.Tensor,
    shape: Sequence[int],
    weight: MaybeTensor = None,
    bias: MaybeTensor = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> torch.Tensor:
    operands = _flattened(x, shape, weight, bias)
    result = cf.layer_norm(*operands, eps=eps, accumulator=accumulator_for(shape))
    return adopt(result, x.dtype).view(x.shape)


@kernel("native_layer_norm")
def native_layer_norm(
    x: torch.Tensor, shape: Sequence[int], weight: MaybeTensor, bias: MaybeTensor, eps: float
) -> Triple:
    t, gain, offset = _flattened(x, shape, weight, bias)
    results = normalize.normalized(t, t.shape, -1, gain, offset, eps, accumulator_for(shape))
    return _for_autograd(results, x, weight, (*x.shape[: -len(shape)], *[1] * len(shape)))


@kernel("native_layer_norm_backward")
def layer_norm_backward(
    grad: torch.Tensor,
    x: torch.Tensor,
    shape: Sequence[int],
    mean: torch.Tensor,
    inverse: torch.Tensor,
    weight: Any,
    bias: Any,
    wanted: Sequence[bool],
) -> Triple:
    (t, gain), dy = _flattened(x, shape, weight), rows(grad, len(shape))
    centre, factor = (widened(part).reshape(-1, 1) for part in (mean, inverse))
    along, across = accumulator_for(shape), accumulator_for([len(t)])
    of_x = of_weight = of_bias = None
    if wanted[0]:
        of_x = gradients.layer_norm_input_grad(dy, t, centre, factor, gain, along)
    if wanted[1]:
        of_weight = gradients.layer_norm_weight_grad(dy, t, centre, factor, across)
    if wanted[2]:
        of_bias = cf.sum(dy, 0, accumulator=across)
    return _like(x, of_x), _like(weight, of_weight), _like(bias, of_bias)


def _like(x: torch.Tensor, result: cf.Tensor | None) -> MaybeTensor:
    return None if result is None else adopt(result, x.dtype).view(x.shape)


@kernel("rms_norm")
def rms_norm(
    x: torch.Tensor, shape: Sequence[int], weight: MaybeTensor = None, eps: float | None = None
) -> torch.Tensor:
    """Under inference mode. Otherwise PyTorch takes the same steps, one operation at a time."""
    require(x.is_contiguous() and (weight is None or weight.dtype == x.dtype))
    t, gain = _flattened(x, shape, weight)
    eps = torch.finfo(torch.promote_types(x.dtype, torch.float32)).eps if eps is None else eps
    return _like(x, cf.rms_norm(t, gain, eps=eps, accumulator=accumulator_for(shape)))


@kernel("native_group_norm")
def group_norm(
    x: torch.Tensor,
    weight: MaybeTensor,
    bias: MaybeTensor,
    images: int,
    channels: int,
    pixels: int,
    groups: int,
    eps: float,
) -> Triple:
    t, gain, offset = widened(x).reshape(images, channels, pixels), widened(weight), widened(bias)
    shape = normalize.in_groups(t.shape, groups)
    results = normalize.normalized(t, shape, 1, gain, offset, eps, accumulator_for(shape[2:]))
    return _for_autograd(results, x, weight, shape[:2])


@kernel("native_group_norm_backward")
def group_norm_backward(
    grad: torch.Tensor,
    x: torch.Tensor,
    mean: torch.Tensor,
    inverse: torch.Tensor,
    weight: MaybeTensor,
    images: int,
    channels: int,
    pixels: int,
    groups: int,
    wanted: Sequence[bool],
) -> Triple:
    """A group is a row of a layer norm, once the weight is in the gradient."""
    dy, t = (wide(it).reshape(images, channels, pixels) for it in (grad, x))
    kept, of_x = [wide(it).view(images, groups, 1) for it in (mean, inverse)], None
    if wanted[0]:
        weighted = dy if weight is None else dy * wide(weight)[:, None]
        shape = normalize.in_groups(t.shape, groups)
        lines = _of_rows(weighted.reshape(shape), t.reshape(shape), *kept, None)
        of_x = lines.to(x.dtype).view(x.shape)
    each = (it.repeat_interleave(channels // groups, 1) for it in kept)
    return of_x, *_by_channel(wanted, x if weight is None else weight, dy, t, *each)


def _of_rows(*parts: MaybeTensor) -> torch.Tensor:
    dy, t, centre, inverse, gain = map(widened, parts)
    return adopt(gradients.layer_norm_input_grad(dy, t, centre, inverse, gain, _WIDE))


def _by_channel(
    wanted: Sequence[bool], like: torch.Tensor, *parts: torch.Tensor
) -> tuple[MaybeTensor, MaybeTensor]:
    """The gradients of a weight and a bias. `parts` broadcast to `images, channels, pixels`."""
    dy, t, centre, inverse = (widened(part.mT) for part in parts)
    of_weight = of_bias = None
    if wanted[1]:
        of_weight = adopt(
            gradients.layer_norm_weight_grad(dy, t, centre, inverse, _WIDE), like.dtype
        )
    if wanted[2]:
        of_bias = adopt(cf.sum(dy, (0, 1), accumulator=_WIDE), like.dtype)
    return of_weight, of_bias


@kernel("native_batch_norm", "_native_batch_norm_legit")
def batch_norm(x: torch.Tensor, weight: MaybeTensor, bias: MaybeTensor, *rest: Any) -> Triple:
    """In training, a sample depends on its batch by design."""
    given: Any = (None, None, *rest)  # One overload has no running statistics.
    mean, variance, training, momentum, eps = given[-5:]
    require(x.ndim > 1 and (x.numel() if training else mean is not None and variance is not None))
    require(all(it is None or it.shape == x.shape[1:2] for it in (weight, bias, mean, variance)))
    dtype = next(it for it in (weight, bias, mean, x) if it is not None).dtype
    centre, spread = _statistics(x) if training else (mean, variance)
    stored, back = in_memory_order(x)
    t, level, square, gain, offset = map(widened, (stored, centre, spread, weight, bias))
    result = adopt(normalize.batch_norm(t, back[1], level, square, gain, offset, eps), x.dtype)
    if not training:
        return result.permute(back), mean.new_empty(0), mean.new_empty(0)
    count = x.numel() // x.shape[1]
    unbiased = spread * (count / (count - 1) if count > 1 else math.nan)
    for running, latest in (mean, centre), (variance, unbiased):
        if running is not None:
            running.copy_(wide(running) * (1 - momentum) + latest * momentum)
    return result.permute(back), centre.to(dtype), _inverse(spread, eps).to(dtype)


def _statistics(x: torch.Tensor) -> list[torch.Tensor]:
    t, axes = widened(x), (0, *range(2, x.ndim))
    return [adopt(fold(t, axes, accumulator=_WIDE)) for fold in (cf.mean, cf.var)]


def _inverse(variance: torch.Tensor, eps: float) -> torch.Tensor:
    return adopt(cf.sqrt(widened(wide(variance) + eps))).reciprocal()


@kernel("native_batch_norm_backward")
def batch_norm_backward(
    grad: torch.Tensor,
    x: torch.Tensor,
    weight: MaybeTensor,
    running_mean: Any,
    running_variance: Any,
    mean: Any,
    inverse: Any,
    training: bool,
    eps: float,
    wanted: Sequence[bool],
) -> Triple:
    """In training, a channel is a row of a layer norm."""
    if not training:
        mean, inverse = running_mean, _inverse(running_variance, eps)
    dy, t = (wide(it).transpose(0, 1).flatten(1) for it in (grad, x))
    centre, factor = (wide(it)[:, None] for it in (mean, inverse))
    gain, of_x = None if weight is None else wide(weight)[:, None], None
    if wanted[0]:
        if training:
            lines = _of_rows(dy, t, centre, factor, gain)
        else:
            lines = (dy if gain is None else dy * gain) * factor
        of_x = torch.empty_like(x).copy_(lines.view(x.transpose(0, 1).shape).transpose(0, 1))
    parts = (it[None] for it in (dy, t, centre, factor))
    return of_x, *_by_channel(wanted, x if weight is None else weight, *parts)


@rewrite("_weight_norm_interface")
def weight_norm(direction: torch.Tensor, length: torch.Tensor, dim: int = 0) -> Any:
    norm = torch.norm_except_dim(wide(direction), 2, dim)
    return (direction * (length / norm)).to(direction.dtype), norm


rewrite("_weight_norm_interface_backward")(torch.ops.aten._weight_norm_differentiable_backward)
