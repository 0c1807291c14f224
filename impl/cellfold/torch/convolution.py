"""Convolution in one and two dimensions, and its gradients. A line is an image one row high."""

from collections.abc import Sequence
from typing import Any

import torch

import cellfold as cf
from cellfold.ops.gradients import Sliding, conv2d_input_grad, conv2d_weight_grad
from cellfold.torch.bridge import MaybeTensor, adopt, wide, widened
from cellfold.torch.reductions import reduce_sum
from cellfold.torch.rules import fused, kernel, require


def _sliding(x: torch.Tensor, weight: torch.Tensor, *arguments: Any) -> Sliding:
    stride, padding, dilation, transposed, _output_padding, groups = arguments
    require(not transposed, "transposed")
    require(x.ndim in (3, 4), "in three dimensions")
    require(weight.ndim == x.ndim and weight.dtype == x.dtype and weight.numel())

    def pair(values: Sequence[int], for_lines: int) -> tuple[int, int]:
        return (values[0] if x.ndim == 4 else for_lines), values[-1]

    return Sliding(pair(stride, 1), pair(padding, 0), pair(dilation, 1), groups, fused.get())


def _images(x: torch.Tensor) -> Any:
    return widened(x if x.ndim == 4 else x.unsqueeze(2))


@kernel("convolution")
def convolution(
    x: torch.Tensor, weight: torch.Tensor, bias: MaybeTensor, *arguments: Any
) -> torch.Tensor:
    how = _sliding(x, weight, *arguments)
    require(bias is None or bias.dtype == x.dtype)
    result = adopt(cf.conv2d(_images(x), _images(weight), widened(bias), **how._asdict()), x.dtype)
    if x.is_contiguous() or not x.is_contiguous(memory_format=torch.channels_last):
        return result if x.ndim == 4 else result.squeeze(2)
    return result.contiguous(memory_format=torch.channels_last)


@kernel("convolution_backward")
def convolution_backward(
    grad: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, bias_shape: Any, *arguments: Any
) -> tuple[MaybeTensor, MaybeTensor, MaybeTensor]:
    how, wanted = _sliding(x, weight, *arguments[:-1]), arguments[-1]
    dy, images, filters = map(_images, (grad, x, weight))
    of_x = of_weight = of_bias = None
    if wanted[0]:
        of_x = adopt(conv2d_input_grad(dy, filters, images.shape, how), x.dtype).view(x.shape)
    if wanted[1]:
        of_weight = adopt(conv2d_weight_grad(dy, images, filters.shape, how), x.dtype)
        of_weight = of_weight.view(weight.shape)
    if wanted[2]:
        of_bias = reduce_sum(wide(grad), (0, *range(2, grad.ndim))).to(x.dtype)
    return of_x, of_weight, of_bias
