"""What each operation in `REFERENCED` means, and so also how PyTorch is asked for it."""

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional as F


def _column_attention(q: Any, k: Any, v: Any) -> Any:
    """It looks like attention, and an optimiser may take it for that."""
    return (q @ k.transpose(-2, -1) / q.shape[-1] ** 0.5).softmax(-2) @ v


KERNELS: dict[str, Callable[..., Any]] = {
    "softmax": lambda x: x.softmax(-1),
    "log_softmax": lambda x: x.log_softmax(-1),
    "logsumexp": lambda x: x.logsumexp(-1),
    "layer_norm": lambda x, w, b: F.layer_norm(x, w.shape, w, b, 1e-5),
    "rms_norm": lambda x, w, b: F.rms_norm(x, w.shape, w, 1e-5),
    "group_norm": lambda x, w, b: F.group_norm(x, 2, w, b, 1e-5),
    "var": lambda x: x.var(-1, correction=0),
    "attention": lambda q, k, v: F.scaled_dot_product_attention(q, k, v),
    "causal_attention": lambda q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True),
    "masked_attention": lambda q, k, v, mask: F.scaled_dot_product_attention(q, k, v, mask),
    "column_attention": _column_attention,
    "conv1d": lambda x, w, b: F.conv1d(x, w, b, padding=2, dilation=2),
    "conv2d": lambda x, w, b: F.conv2d(x, w, b, stride=(2, 1), padding=1, groups=2),
    "conv3d": lambda x, w, b: F.conv3d(x, w, b, padding=1),
    "conv_transpose2d": lambda x, w, b: F.conv_transpose2d(x, w, b, 2, 1, 1),
    "max_pool2d": lambda x: F.max_pool2d(x, 3, 2, 1),
    "avg_pool2d": lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False),
    "cumsum": lambda x: x.cumsum(1),
    "gelu": lambda x: F.gelu(x),
    "silu": lambda x: F.silu(x),
    "softplus": lambda x: F.softplus(x),
    "cross_entropy": lambda x, labels: F.cross_entropy(x, labels, reduction="none"),
    "take": lambda table, rows: table[rows],
    "scatter_add": lambda table, rows, parts: table.index_add(0, rows, parts),
    "topk": lambda x: tuple(x.topk(3)),
    "int8_matmul": lambda a, b: torch._int_mm(a, b),
    "linear_gelu": lambda x, w, b: F.gelu(F.linear(x, w, b)),
}
