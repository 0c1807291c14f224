"""Convolution in one to three dimensions, plain or transposed, and its gradients."""

from typing import Any

import torch

import cellfold as cf
from cellfold.ops.convolution import Sliding, gathered, spread, weight_grad
from cellfold.torch.bridge import MaybeTensor, adopt, in_format_of, rounded, summable, wide
from cellfold.torch.reductions import reduce_sum
from cellfold.torch.rules import fused, kernel, require


def _sliding(x: torch.Tensor, weight: torch.Tensor, *arguments: Any) -> Sliding:
    *steps, _transposed, _output_padding, groups = arguments
    require(x.ndim in (3, 4, 5) and weight.ndim == x.ndim)
    require(weight.dtype == x.dtype and weight.numel())
    stride, padding, dilation = (tuple(it) * (x.ndim - 2 if len(it) == 1 else 1) for it in steps)
    return Sliding(stride, padding, dilation, groups, fused.get())


@kernel("convolution")
def convolution(
    x: torch.Tensor, weight: torch.Tensor, bias: MaybeTensor, *arguments: Any
) -> torch.Tensor:
    options, (transposed, extra) = _sliding(x, weight, *arguments)._asdict(), arguments[3:5]
    require(bias is None or bias.dtype == x.dtype)
    if transposed:
        options["output_padding"] = extra
    function = getattr(cf, f"conv{'_transpose' * transposed}{x.ndim - 2}d")
    result = function(*(summable(it) for it in (x, weight, bias) if it is not None), **options)
    return in_format_of(x, rounded(adopt(result), x.dtype))


@kernel("convolution_backward")
def convolution_backward(
    grad: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, bias_shape: Any, *arguments: Any
) -> tuple[MaybeTensor, MaybeTensor, MaybeTensor]:
    how, transposed, wanted = _sliding(x, weight, *arguments[:-1]), arguments[3], arguments[-1]
    dy, images, filters = map(summable, (grad, x, weight))
    of_x = of_weight = of_bias = None
    if wanted[0]:
        back = gathered if transposed else spread
        of_x = rounded(adopt(back(dy, filters, images.shape, how)), x.dtype)
    if wanted[1]:
        windows, pixels = (images, dy) if transposed else (dy, images)
        of_weight = rounded(adopt(weight_grad(windows, pixels, filters.shape, how)), x.dtype)
    if wanted[2]:
        of_bias = reduce_sum(wide(grad), (0, *range(2, grad.ndim))).to(x.dtype)
    return of_x, of_weight, of_bias
