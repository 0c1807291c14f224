"""Layer, RMS, group and batch normalisation, and their gradients."""

import math
from collections.abc import Sequence
from typing import Any

import torch

import cellfold as cf
from cellfold.ops import channels, gradients, normalize
from cellfold.torch.bridge import (
    MaybeTensor,
    accumulator_for,
    adopt,
    in_memory_order,
    laid_out_as,
    rows,
    wide,
    widened,
)
from cellfold.torch.rules import kernel, require, rewrite

Triple = tuple[MaybeTensor, MaybeTensor, MaybeTensor]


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
    count: int,
    pixels: int,
    groups: int,
    eps: float,
) -> Triple:
    t, gain, offset = widened(x).reshape(images, count, pixels), widened(weight), widened(bias)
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
    count: int,
    pixels: int,
    groups: int,
    wanted: Sequence[bool],
) -> Triple:
    dy, t = (widened(it).reshape(images, count, pixels) for it in (grad, x))
    centre, factor = (widened(it).reshape(images, groups) for it in (mean, inverse))
    of_x = None
    if wanted[0]:
        of_x = channels.group_norm_input_grad(dy, t, centre, factor, widened(weight))
    return _like(x, of_x), *_by_channel(wanted, x, weight, dy, t, centre, factor)


def _by_channel(
    wanted: Sequence[bool], x: torch.Tensor, weight: MaybeTensor, *parts: Any
) -> tuple[MaybeTensor, MaybeTensor]:
    """The gradients of a weight and a bias."""
    dtype = (x if weight is None else weight).dtype
    return (
        adopt(channels.weight_grad(*parts), dtype) if wanted[1] else None,
        adopt(channels.bias_grad(parts[0]), dtype) if wanted[2] else None,
    )


@kernel("native_batch_norm", "_native_batch_norm_legit")
def batch_norm(x: torch.Tensor, weight: MaybeTensor, bias: MaybeTensor, *rest: Any) -> Triple:
    """In training, a sample depends on its batch by design."""
    given: Any = (None, None, *rest)  # One overload has no running statistics.
    mean, variance, training, momentum, eps = given[-5:]
    require(x.ndim > 1 and (x.numel() if training else mean is not None and variance is not None))
    require(all(it is None or it.shape == x.shape[1:2] for it in (weight, bias, mean, variance)))
    dtype = next(it for it in (weight, bias, mean, x) if it is not None).dtype
    running = widened(mean), widened(variance)
    centre, spread = channels.statistics(widened(x)) if training else running
    stored, back = in_memory_order(x)
    t, gain, offset = map(widened, (stored, weight, bias))
    result = adopt(normalize.batch_norm(t, back[1], centre, spread, gain, offset, eps), x.dtype)
    if not training:
        return result.permute(back), mean.new_empty(0), mean.new_empty(0)
    latest = centre, channels.unbiased(spread, x.numel() // x.shape[1])
    for kept, before, now in zip((mean, variance), running, latest, strict=True):
        if kept is not None:
            kept.copy_(adopt(channels.blended(before, now, momentum)))
    inverse = channels.inverse_deviation(spread, eps)
    return result.permute(back), adopt(centre, dtype), adopt(inverse, dtype)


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
    dy, t = (widened(it).reshape(*x.shape[:2], math.prod(x.shape[2:])) for it in (grad, x))
    if not training:
        mean = running_mean
        inverse = adopt(channels.inverse_deviation(widened(running_variance), eps))
    (centre, factor), of_x = (widened(it)[None] for it in (mean, inverse)), None
    if wanted[0]:
        lines = channels.batch_norm_input_grad(dy, t, centre, factor, widened(weight), training)
        of_x = laid_out_as(x, adopt(lines).view(x.shape))
    return of_x, *_by_channel(wanted, x, weight, dy, t, centre, factor)


@rewrite("_weight_norm_interface")
def weight_norm(direction: torch.Tensor, length: torch.Tensor, dim: int = 0) -> Any:
    norm = torch.norm_except_dim(wide(direction), 2, dim)
    return (direction * (length / norm)).to(direction.dtype), norm


rewrite("_weight_norm_interface_backward")(torch.ops.aten._weight_norm_differentiable_backward)
