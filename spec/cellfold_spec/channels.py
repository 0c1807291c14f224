"""Batch norm in training, and the gradients of batch and group norm.

Tensors are `[images, channels, pixels]`. Every total is float64, over images and then pixels.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cellfold_spec import reductions
from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array
from cellfold_spec.gradients import layer_norm_grads
from cellfold_spec.law import law
from cellfold_spec.normalization import mean, var
from cellfold_spec.reductions import rounded

_WIDE = "float64"


def _by_channel(x: Array) -> Array:
    """A row for each channel."""
    return x.swapaxes(0, 1).reshape(x.shape[1], x.shape[0] * math.prod(x.shape[2:]))


def _of_rows(grad: Array, x: Array, centre: Array, inverse: Array) -> Array:
    kept = centre.reshape(len(x), 1), inverse.reshape(len(x), 1)
    return layer_norm_grads(grad, x, *kept, None, _WIDE)[0]


def _all_same(defined: Sequence[Any], results: Sequence[Array]) -> bool:
    pairs = zip(defined, results, strict=True)
    return all(same_bits(result, rounded(it, it.dtype)) for it, result in pairs)


@np.errstate(all="ignore")
def batch_statistics(
    x: Array, running: Sequence[Array], momentum: float, eps: float
) -> Sequence[Array]:
    """The mean, the variance, 1 / deviation, and the next running mean and unbiased variance."""
    rows = _by_channel(x)
    centre, spread = mean(rows, 1, accumulator=_WIDE), var(rows, 1, accumulator=_WIDE)
    count = rows.shape[1]
    latest = centre, spread * (math.nan if count < 2 else count / (count - 1))
    moved = [
        (1 - momentum) * old + momentum * new for old, new in zip(running, latest, strict=True)
    ]
    return centre, spread, 1 / np.sqrt(spread + eps), *moved


@np.errstate(all="ignore")
def grads(
    kind: str, grad: Array, x: Array, centre: Array, inverse: Array, weight: Any
) -> Sequence[Array]:
    """Those of `x`, the weight and the bias. The kind is "group", "batch" or "stored".

    The statistics are `[images, groups]`, or else `[1, channels]`. What they were taken over is a
    row of a layer norm, to which the weight has passed the gradient. Stored ones are constants.
    """
    images, channels, pixels = x.shape
    passed = grad if weight is None else grad * weight[:, None]
    own = [np.repeat(it, channels // it.shape[1], 1)[..., None] for it in (centre, inverse)]
    of_x: Array
    if kind == "group":
        rows = centre.size, channels // centre.shape[1] * pixels
        of_x = _of_rows(passed.reshape(rows), x.reshape(rows), centre, inverse).reshape(x.shape)
    elif kind == "batch":
        of_rows = _of_rows(_by_channel(passed), _by_channel(x), centre, inverse)
        of_x = of_rows.reshape(channels, images, pixels).swapaxes(0, 1)
    else:
        of_x = passed * own[1]
    terms = grad * ((x - own[0]) * own[1]), grad
    return of_x, *(reductions.sum(_by_channel(it), 1, accumulator=_WIDE) for it in terms)


@law
def batch_norm_keeps_its_statistics(defined: Sequence[Array], results: Sequence[Array]) -> bool:
    """In training, batch norm takes two passes by channel, and blends in the unbiased variance."""
    return _all_same(defined, results)


@law
def channel_norm_grads_are_layer_norms(defined: Sequence[Array], results: Sequence[Array]) -> bool:
    """The gradients of batch and group norm are layer norm's, with a channel or group as a row."""
    return _all_same(defined, results)
