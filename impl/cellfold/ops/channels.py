"""Batch norm in training, and the gradients of batch and group norm, which `torch/` runs.

They are not exported. They take float32 or float64 `[images, channels, pixels]`, and vectors by
channel. Every total is float64, as it is in PyTorch, and runs over images and then pixels.
"""

import math
from typing import Any

import numpy as np

from cellfold.ops import normalize, reductions
from cellfold.ops.elementwise import add, divide, multiply, sqrt
from cellfold.ops.gradients import layer_norm_input_grad, layer_norm_weight_grad
from cellfold.ops.indexed import take
from cellfold.ops.layout import reshape, transpose
from cellfold.tensor import Tensor

_WIDE = "float64"


def statistics(x: Any) -> tuple[Tensor, Tensor]:
    """Each channel's mean and variance. There may be any number of axes of pixels."""
    axes = (0, *range(2, x.ndim))
    return normalize.mean(x, axes, accumulator=_WIDE), normalize.var(x, axes, accumulator=_WIDE)


def unbiased(variance: Any, count: int) -> Tensor:
    return multiply(variance, count / (count - 1) if count > 1 else math.nan)


def blended(running: Any, latest: Any, momentum: float) -> Tensor:
    return add(multiply(running, 1 - momentum), multiply(latest, momentum))


def inverse_deviation(variance: Any, eps: float) -> Tensor:
    return divide(1, sqrt(add(variance, eps)))


def batch_norm_input_grad(
    grad: Any, x: Any, centre: Any, inverse: Any, weight: Any, training: bool
) -> Tensor:
    """In training, a channel is a row of a layer norm. Otherwise its statistics are constants."""
    (images, channels, pixels), weighted = x.shape, _weighted(grad, weight)
    centre, inverse = (reshape(it, (channels, 1)) for it in (centre, inverse))
    if not training:
        return multiply(weighted, inverse)
    dy, rows = (
        reshape(transpose(it, (1, 0, 2)), (channels, images * pixels)) for it in (weighted, x)
    )
    of_rows = layer_norm_input_grad(dy, rows, centre, inverse, None, _WIDE)
    return transpose(reshape(of_rows, (channels, images, pixels)), (1, 0, 2))


def group_norm_input_grad(grad: Any, x: Any, centre: Any, inverse: Any, weight: Any) -> Tensor:
    """A group is a row of a layer norm. The statistics are `[images, groups]`."""
    shape = normalize.in_groups(x.shape, centre.shape[1])
    dy, rows = (reshape(it, shape) for it in (_weighted(grad, weight), x))
    centre, inverse = (reshape(it, (*shape[:2], 1)) for it in (centre, inverse))
    return reshape(layer_norm_input_grad(dy, rows, centre, inverse, None, _WIDE), x.shape)


def weight_grad(grad: Any, x: Any, centre: Any, inverse: Any) -> Tensor:
    """The statistics are `[images, groups]`, or for a batch norm `[1, channels]`."""
    channels, (count, groups) = x.shape[1], centre.shape
    own = np.arange(channels) * groups // max(channels, 1)
    centre, inverse = (reshape(take(it, own, 1), (count, 1, channels)) for it in (centre, inverse))
    dy, t = (transpose(it, (0, 2, 1)) for it in (grad, x))
    return layer_norm_weight_grad(dy, t, centre, inverse, _WIDE)


def bias_grad(grad: Any) -> Tensor:
    return reductions.sum(grad, (0, 2), accumulator=_WIDE)


def _weighted(grad: Any, weight: Any) -> Any:
    return grad if weight is None else multiply(grad, reshape(weight, (*weight.shape, 1)))
