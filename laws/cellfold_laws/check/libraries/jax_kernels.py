"""How JAX is asked for each operation of `torch_kernels`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax, nn


def _widely(function: Callable[..., Any]) -> Callable[..., Any]:
    """JAX rounds each step of a formula to the dtype, so its users widen halves themselves."""

    def widened(*arrays: Any) -> Any:
        dtype = arrays[0].dtype
        wide = (
            a.astype(jnp.promote_types(dtype, "float32")) if a.dtype == dtype else a for a in arrays
        )
        return function(*wide).astype(dtype)

    return widened


def _standardized(x: Any) -> Any:
    return nn.standardize(x, epsilon=1e-5)


def _group_norm(x: Any, w: Any, b: Any) -> Any:
    groups = x.reshape(x.shape[0], 2, x.shape[1] // 2 * x.shape[2])
    return _standardized(groups).reshape(x.shape) * w[:, None] + b[:, None]


def _attention(q: Any, k: Any, v: Any, mask: Any = None, *, is_causal: bool = False) -> Any:
    q, k, v = (x.swapaxes(1, 2) for x in (q, k, v))
    return nn.dot_product_attention(q, k, v, mask=mask, is_causal=is_causal).swapaxes(1, 2)


def _conv(x: Any, w: Any, b: Any, strides: Any, padding: Any, **more: Any) -> Any:
    bias = b.reshape(-1, *[1] * len(strides))
    return lax.conv_general_dilated(x, w, strides, [padding] * len(strides), **more) + bias


def _conv_transpose2d(x: Any, w: Any, b: Any) -> Any:
    return _conv(x, w.swapaxes(0, 1)[..., ::-1, ::-1], b, (1, 1), (1, 2), lhs_dilation=(2, 2))


def _pooled(x: Any, start: float, fold: Any) -> Any:
    return lax.reduce_window(
        x, start, fold, (1, 1, 3, 3), (1, 1, 2, 2), [(0, 0)] * 2 + [(1, 1)] * 2
    )


_FORMULAS: dict[str, Callable[..., Any]] = {
    "softmax": nn.softmax,
    "log_softmax": nn.log_softmax,
    "logsumexp": lambda x: nn.logsumexp(x, -1),
    "layer_norm": lambda x, w, b: _standardized(x) * w + b,
    "rms_norm": lambda x, w, b: x * lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + 1e-5) * w,
    "group_norm": _group_norm,
    "column_attention": lambda q, k, v: nn.softmax(q @ k.mT / q.shape[-1] ** 0.5, -2) @ v,
    "conv1d": lambda x, w, b: _conv(x, w, b, (1,), (2, 2), rhs_dilation=(2,)),
    "conv2d": lambda x, w, b: _conv(x, w, b, (2, 1), (1, 1), feature_group_count=2),
    "conv3d": lambda x, w, b: _conv(x, w, b, (1, 1, 1), (1, 1)),
    "conv_transpose2d": _conv_transpose2d,
    "avg_pool2d": lambda x: _pooled(x, 0.0, lax.add) / _pooled(jnp.ones_like(x), 0.0, lax.add),
    "gelu": lambda x: nn.gelu(x, approximate=False),
    "silu": nn.silu,
    "softplus": nn.softplus,
    "cross_entropy": lambda x, y: -jnp.take_along_axis(nn.log_softmax(x), y[:, None], 1)[:, 0],
    "linear_gelu": lambda x, w, b: nn.gelu(x @ w.T + b, approximate=False),
}
_OPERATIONS: dict[str, Callable[..., Any]] = {
    "var": lambda x: x.var(-1),
    "attention": _attention,
    "causal_attention": lambda q, k, v: _attention(q, k, v, is_causal=True),
    "masked_attention": _attention,
    "max_pool2d": lambda x: _pooled(x, -jnp.inf, lax.max),
    "cumsum": lambda x: x.cumsum(1),
    "take": lambda table, rows: table[rows],
    "scatter_add": lambda table, rows, parts: table.at[rows].add(parts),
    "topk": lambda x: lax.top_k(x, 3),
    "int8_matmul": lambda a, b: lax.dot(a, b, preferred_element_type=jnp.int32),
}
KERNELS = {name: jax.jit(_widely(formula)) for name, formula in _FORMULAS.items()}
KERNELS |= {name: jax.jit(operation) for name, operation in _OPERATIONS.items()}
