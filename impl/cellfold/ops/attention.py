"""Scaled dot-product attention: two matrix products, with a softmax between them."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from cellfold.base import dtypes
from cellfold.base.arguments import one_dtype, real
from cellfold.base.errors import DTypeMismatch, InvalidArgument, ShapeMismatch
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.products import seen
from cellfold.ir.scalar.operands import dtype_name
from cellfold.ops.bind import operand, peek
from cellfold.ops.elementwise import add, astype, multiply, where
from cellfold.ops.layout import reshaped, selecting
from cellfold.ops.matmul import matmul
from cellfold.ops.normalize import weights_of
from cellfold.ops.operation import composite
from cellfold.ops.precision import narrowed, total_dtype, widened
from cellfold.ops.transcendental import require_single
from cellfold.plan.layout import plan_transpose
from cellfold.plan.shapes import Shape, broadcast
from cellfold.tensor import Tensor

__all__ = ["attention"]

_NAME = "attention"


class Products(NamedTuple):
    """The arithmetic of attention's matrix products, whose operands and results are float32."""

    fused: bool
    accumulator: str | None

    def product(self, a: Any, b: Any) -> Tensor:
        total = np.dtype(total_dtype(_NAME, a, self.accumulator))
        left, right = (x if x.dtype == total else astype(x, total) for x in (a, b))
        return narrowed(matmul(left, right, fused=self.fused), a)


@composite
def attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    fused: bool = False,
    accumulator: str | None = None,
) -> Tensor:
    """`softmax(query @ key.T * scale + mask) @ value`, for `[..., heads,] tokens, features`.

    Consecutive heads of the query may share one of the key and the value. A bool mask is True where
    a key is seen, and with `causal` query i sees the keys up to i. A query that sees none gives 0.
    """
    q, k, v = (operand(_NAME, it) for it in (query, key, value))
    return narrowed(attended(q, k, v, mask, causal, scale, Products(fused, accumulator))[0], q)


def attended(
    q: Any, k: Any, v: Any, mask: Any, causal: bool, scale: float | None, how: Products
) -> tuple[Tensor, Tensor]:
    """Attention and its scores, both in float32."""
    mask = None if mask is None else operand(_NAME, mask)
    _require_fitting(q, k, v, mask)
    scale = None if scale is None else real(_NAME, q.shape, "scale", scale)
    scores = scores_of(*scaled(q, k, scale), mask, causal, how)
    weights = weights_of(scores, -1, how.accumulator, may_be_masked=True)
    return by_heads(weights, widened(v), how), scores


def factors(features: int, scale: float | None) -> tuple[float, float]:
    """As in PyTorch's formula, the query and the key each take the square root of the scale."""
    scale = 1 / math.sqrt(max(features, 1)) if scale is None else scale
    root = math.sqrt(abs(scale))
    return math.copysign(root, scale), root


def scaled(q: Any, k: Any, scale: float | None) -> tuple[Tensor, Tensor]:
    of_query, of_key = factors(q.shape[-1], scale)
    return multiply(widened(q), of_query), multiply(widened(k), of_key)


def scores_of(q: Tensor, k: Tensor, mask: Any, causal: bool, how: Products) -> Tensor:
    scores = by_heads(q, turned(k), how)
    for each in mask, np.tri(*scores.shape[-2:], dtype=np.bool_) if causal else None:
        if each is not None:
            offset = where(each, 0.0, -math.inf) if each.dtype == dtypes.BOOL else widened(each)
            scores = add(scores, offset)
    return scores


def by_heads(ours: Any, shared: Any, how: Products) -> Tensor:
    """`ours @ shared`. The rows of all the heads that share a matrix are stacked."""
    group = 1 if ours.shape[:-2] == shared.shape[:-2] else ours.shape[-3] // shared.shape[-3]
    stacked = reshaped(_NAME, ours, (*shared.shape[:-2], group * ours.shape[-2], ours.shape[-1]))
    product = how.product(stacked, shared)
    return reshaped(_NAME, product, (*ours.shape[:-1], shared.shape[-1]))  # type: ignore[no-any-return]


def turned(x: Any) -> Any:
    """A view with the last two axes exchanged."""
    return peek("transpose", _turning(x.shape, x.dtype), x)


@functools.lru_cache(maxsize=1024)
def _turning(shape: Shape, dtype: np.dtype) -> MapReduce:
    return selecting(plan_transpose(shape, seen(range(len(shape)), True)), len(shape), dtype)


def _require_fitting(q: Any, k: Any, v: Any, mask: Any) -> None:
    if q.ndim < 2:
        raise InvalidArgument(_NAME, q.shape, "it takes [..., tokens, features]")
    if k.ndim != q.ndim or k.shape[:-3] != q.shape[:-3] or k.shape[-1] != q.shape[-1]:
        raise ShapeMismatch(_NAME, q.shape, k.shape, "the key needs the query's batch and features")
    if q.shape[:-2] != k.shape[:-2] and (k.shape[-3] == 0 or q.shape[-3] % k.shape[-3]):
        raise ShapeMismatch(_NAME, q.shape, k.shape, "the key's heads must divide the query's")
    if v.shape[:-1] != k.shape[:-1]:
        raise ShapeMismatch(_NAME, k.shape, v.shape, "it takes one value for each key")
    scores = (*q.shape[:-1], k.shape[-2])
    if mask is not None and broadcast(scores, mask.shape) != scores:
        raise ShapeMismatch(_NAME, scores, mask.shape, "the mask must broadcast to the scores")
    require_single(_NAME, dtype_name(one_dtype(_NAME, [q.dtype, k.dtype, v.dtype])))
    if mask is not None and mask.dtype not in (dtypes.BOOL, dtypes.FLOAT32, q.dtype):
        why = "the mask is bool, float32 or of the query's dtype"
        raise DTypeMismatch(_NAME, [q.dtype, mask.dtype], why)
