"""Each operation of `torch_kernels` as ONNX nodes. `n` adds a node, and names its result."""

from collections.abc import Callable
from typing import Any

import numpy as np


def _number(n: Any, like: str, value: float) -> Any:
    return n("CastLike", np.array(value, np.float64), like)


def _column_attention(n: Any, q: str, k: str, v: str) -> Any:
    width = n("CastLike", n("Shape", q, start=-1), q)
    scores = n("Div", n("MatMul", q, n("Transpose", k, perm=[0, 1, 3, 2])), n("Sqrt", width))
    return n("MatMul", n("Softmax", scores, axis=-2), v)


def _linear_gelu(n: Any, x: str, w: str, b: str) -> Any:
    """Spelt out as exporters do, for the optimiser to fuse."""
    y = n("Add", n("MatMul", x, n("Transpose", w)), b)
    error = n("Add", n("Erf", n("Div", y, _number(n, x, 2**0.5))), _number(n, x, 1))
    return n("Mul", n("Mul", y, error), _number(n, x, 0.5))


def _topk(n: Any, x: str) -> Any:
    values = n("TopK", x, [3], results=2)
    return values, values.removesuffix("0") + "1"


_WINDOW = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
KERNELS: dict[str, Callable[..., Any]] = {
    "softmax": lambda n, x: n("Softmax", x),
    "log_softmax": lambda n, x: n("LogSoftmax", x),
    "logsumexp": lambda n, x: n("ReduceLogSumExp", x, [1], keepdims=0),
    "layer_norm": lambda n, x, w, b: n("LayerNormalization", x, w, b),
    "rms_norm": lambda n, x, w, b: n("RMSNormalization", x, w),
    "group_norm": lambda n, x, w, b: n("GroupNormalization", x, w, b, num_groups=2),
    "attention": lambda n, *qkv: n("Attention", *qkv),
    "causal_attention": lambda n, *qkv: n("Attention", *qkv, is_causal=1),
    "masked_attention": lambda n, *qkv_mask: n("Attention", *qkv_mask),
    "column_attention": _column_attention,
    "conv1d": lambda n, *xwb: n("Conv", *xwb, pads=[2, 2], dilations=[2]),
    "conv2d": lambda n, *xwb: n("Conv", *xwb, strides=[2, 1], pads=[1] * 4, group=2),
    "conv3d": lambda n, *xwb: n("Conv", *xwb, pads=[1] * 6),
    "conv_transpose2d": lambda n, *xwb: n(
        "ConvTranspose", *xwb, strides=[2, 2], pads=[1] * 4, output_padding=[1, 1]
    ),
    "max_pool2d": lambda n, x: n("MaxPool", x, **_WINDOW),
    "avg_pool2d": lambda n, x: n("AveragePool", x, **_WINDOW),
    "cumsum": lambda n, x: n("CumSum", x, 1),
    "gelu": lambda n, x: n("Gelu", x),
    "silu": lambda n, x: n("Mul", x, n("Sigmoid", x)),
    "softplus": lambda n, x: n("Softplus", x),
    "cross_entropy": lambda n, x, y: n("SoftmaxCrossEntropyLoss", x, y, reduction="none"),
    "take": lambda n, table, rows: n("Gather", table, rows),
    "scatter_add": lambda n, table, rows, parts: n(
        "ScatterND", table, n("Unsqueeze", rows, [1]), parts, reduction="add"
    ),
    "topk": _topk,
    "int8_matmul": lambda n, a, b: n("MatMulInteger", a, b),
    "linear_gelu": _linear_gelu,
}
