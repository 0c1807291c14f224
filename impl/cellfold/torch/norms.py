"""Layer, RMS, group and batch normalisation."""

from collections.abc import Sequence
from typing import Any

import torch

import cellfold as cf
from cellfold.ops import gradients, normalize
from cellfold.torch.bridge import MaybeTensor, adopt, in_memory_order, rows, widened
from cellfold.torch.reductions import accumulator_for
from cellfold.torch.rules import kernel, require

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
    channels: int,
    pixels: int,
    groups: int,
    eps: float,
) -> Triple:
    t, gain, offset = widened(x).reshape(images, channels, pixels), widened(weight), widened(bias)
    shape = normalize.in_groups(t.shape, groups)
    results = normalize.normalized(t, shape, 1, gain, offset, eps, accumulator_for(shape[2:]))
    return _for_autograd(results, x, weight, shape[:2])


@kernel("native_batch_norm")
def batch_norm(
    x: torch.Tensor,
    weight: MaybeTensor,
    bias: MaybeTensor,
    mean: Any,
    variance: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> Triple:
    """With stored statistics only: in training, a sample depends on its batch by design."""
    require(not training and mean is not None and variance is not None, "in training")
    require(x.ndim > 1)
    x, back = in_memory_order(x)
    centre, spread, gain, offset = map(widened, (mean, variance, weight, bias))
    result = normalize.batch_norm(widened(x), back[1], centre, spread, gain, offset, eps)
    return adopt(result, x.dtype).permute(back), mean.new_empty(0), mean.new_empty(0)
