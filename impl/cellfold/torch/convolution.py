"""Convolution in one and two dimensions, and its gradients.

A cell is the fold over input channel, then kernel row, then kernel column, as in `cf.conv2d`. Laid
out as a matrix of patches it is a matrix product, which also gives groups and dilation.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch.nn import functional

from cellfold.torch.bridge import wide
from cellfold.torch.rules import require, rewrite

Pair = tuple[int, int]


class _Window(NamedTuple):
    """In the order of `unfold`'s arguments."""

    size: Pair
    dilation: Pair
    padding: Pair
    stride: Pair

    def places(self, image: Sequence[int]) -> list[int]:
        """How many rows and columns of windows fit in an image."""
        return [
            (extent + 2 * padding - dilation * (size - 1) - 1) // stride + 1
            for extent, size, dilation, padding, stride in zip(image, *self, strict=True)
        ]


class _Layer:
    """A call's operands as matrices, one for each group. A line is an image one row high."""

    def __init__(
        self,
        x: torch.Tensor,
        weight: torch.Tensor,
        stride: Sequence[int],
        padding: Sequence[int],
        dilation: Sequence[int],
        transposed: bool,
        groups: int,
    ) -> None:
        require(not transposed, "transposed")
        require(x.ndim in (3, 4), "in three dimensions")
        require(weight.ndim == x.ndim and weight.dtype == x.dtype and weight.numel())
        require(groups > 0 and x.shape[1] == weight.shape[1] * groups and len(weight) % groups == 0)

        def pair(values: Sequence[int], for_lines: int) -> Pair:
            return (values[0] if x.ndim == 4 else for_lines), values[-1]

        self.window = _Window(
            pair(weight.shape[2:], 1), pair(dilation, 1), pair(padding, 0), pair(stride, 1)
        )
        self.images = wide(x if x.ndim == 4 else x.unsqueeze(2))
        self.filters = wide(weight).flatten(1).unflatten(0, (groups, -1))

    def patches(self) -> torch.Tensor:
        """Image, group, term, place."""
        return functional.unfold(self.images, *self.window).unflatten(1, (len(self.filters), -1))

    def spread(self, patches: torch.Tensor) -> torch.Tensor:
        """Add each term of `patches` back to its pixel, by kernel row and then kernel column."""
        count, channels, height, width = self.images.shape
        size, dilation, (top, left), (down, across) = self.window
        rows, columns = self.window.places((height, width))
        terms = patches.view(count, channels, *size, rows, columns)
        total = patches.new_zeros(count, channels, height + 2 * top, width + 2 * left)
        for i, j in itertools.product(*map(range, size)):
            reached = total[..., i * dilation[0] :: down, j * dilation[1] :: across]
            reached[..., :rows, :columns].add_(terms[:, :, i, j])
        return total[..., top : top + height, left : left + width]


@rewrite("convolution")
def convolution(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> torch.Tensor:
    layer = _Layer(x, weight, stride, padding, dilation, transposed, groups)
    result = (layer.filters @ layer.patches()).flatten(1, 2)
    if bias is not None:
        require(bias.shape == weight.shape[:1] and bias.dtype == x.dtype)
        result += bias[:, None]
    places = layer.window.places(layer.images.shape[2:])
    result = result.unflatten(2, places[4 - x.ndim :]).to(x.dtype)
    if x.is_contiguous() or not x.is_contiguous(memory_format=torch.channels_last):
        return result
    return result.contiguous(memory_format=torch.channels_last)


@rewrite("convolution_backward")
def convolution_backward(
    grad: torch.Tensor,
    x: torch.Tensor,
    weight: torch.Tensor,
    bias_shape: Sequence[int] | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> tuple[torch.Tensor | None, ...]:
    """The weight's and the bias's gradients are folds over image, then place."""
    layer = _Layer(x, weight, stride, padding, dilation, transposed, groups)
    grad = wide(grad).flatten(2).unflatten(1, (groups, -1))
    grad_x = grad_weight = grad_bias = None
    if wanted[0]:
        grad_x = layer.spread(layer.filters.mT @ grad).reshape(x.shape).to(x.dtype).contiguous()
    if wanted[1]:
        patches = layer.patches().permute(1, 0, 3, 2).flatten(1, 2)
        grad_weight = (grad.permute(1, 2, 0, 3).flatten(2) @ patches).view(weight.shape).to(x.dtype)
    if wanted[2]:
        grad_bias = grad.sum((0, 3)).flatten().to(x.dtype)
    return grad_x, grad_weight, grad_bias
