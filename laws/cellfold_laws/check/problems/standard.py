"""The makers for the operations that libraries are held to a reference for."""

from collections.abc import Callable
from typing import Any

import torch
from torch import randn

from cellfold_laws.check.libraries.torch_kernels import KERNELS


def _matrix(rows: int = 8, columns: int = 64) -> Any:
    return randn(rows, columns)


def _cube(outer: int = 2, length: int = 32, inner: int = 4) -> Any:
    return randn(outer, length, inner)


def _normed(rows: int = 8, width: int = 64) -> Any:
    return randn(rows, width), randn(width), randn(width)


def _grouped(batch: int = 2, per_group: int = 4, length: int = 16) -> Any:
    return randn(batch, 2 * per_group, length), randn(2 * per_group), randn(2 * per_group)


def _heads(
    batch: int = 2, heads: int = 2, queries: int = 16, keys: int = 32, width: int = 16
) -> Any:
    return tuple(randn(batch, heads, length, width) for length in (queries, keys, keys))


def _masked(
    batch: int = 2, heads: int = 2, queries: int = 16, keys: int = 32, width: int = 16
) -> Any:
    mask = torch.rand(queries, keys) < 0.7
    mask[:, -1:] = True
    return *_heads(batch, heads, queries, keys, width), mask


def _signal(batch: int = 2, channels: int = 4, filters: int = 8, length: int = 32) -> Any:
    return randn(batch, channels, length), randn(filters, channels, 3), randn(filters)


def _image(
    batch: int = 2, channels: int = 4, filters: int = 4, height: int = 8, width: int = 16
) -> Any:
    """In two groups."""
    weights = randn(2 * filters, channels, 3, 3)
    return randn(batch, 2 * channels, height, width), weights, randn(2 * filters)


def _volume(channels: int = 2, filters: int = 4, depth: int = 4, side: int = 8) -> Any:
    return randn(2, channels, depth, side, 5), randn(filters, channels, 3, 3, 3), randn(filters)


def _upsampled(channels: int = 4, filters: int = 4, height: int = 4, width: int = 8) -> Any:
    return randn(2, channels, height, width), randn(channels, filters, 3, 3), randn(filters)


def _planes(batch: int = 2, channels: int = 4, height: int = 8, width: int = 16) -> Any:
    return randn(batch, channels, height, width)


def _labelled(rows: int = 8, classes: int = 32) -> Any:
    return randn(rows, classes), torch.randint(classes, (rows,))


def _looked_up(rows: int = 32, width: int = 16, count: int = 8) -> Any:
    return randn(rows, width), torch.randint(rows, (count,))


def _scattered(rows: int = 8, width: int = 16, count: int = 32) -> Any:
    return *_looked_up(rows, width, count), randn(count, width)


def _bytes(m: int = 32, k: int = 64, n: int = 32) -> Any:
    return tuple(torch.randint(-128, 128, shape, dtype=torch.int8) for shape in ((m, k), (k, n)))


def _layer(rows: int = 8, width: int = 64, outputs: int = 32) -> Any:
    return randn(rows, width), randn(outputs, width) / 8, randn(outputs)


_MAKERS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("softmax", "log_softmax", "logsumexp", "var", "topk"), _matrix),
    **dict.fromkeys(("gelu", "silu", "softplus"), _matrix),
    **dict.fromkeys(("layer_norm", "rms_norm"), _normed),
    **dict.fromkeys(("attention", "causal_attention", "column_attention"), _heads),
    **dict.fromkeys(("max_pool2d", "avg_pool2d"), _planes),
    "group_norm": _grouped, "masked_attention": _masked, "conv1d": _signal, "conv2d": _image,
    "conv3d": _volume, "conv_transpose2d": _upsampled, "cumsum": _cube, "cross_entropy": _labelled,
    "take": _looked_up, "scatter_add": _scattered, "int8_matmul": _bytes, "linear_gelu": _layer,
}  # fmt: skip
#: PyTorch's own function is the reference. What counts is its enclosure, not its result.
STANDARD = {name: (KERNELS[name], maker) for name, maker in _MAKERS.items()}
