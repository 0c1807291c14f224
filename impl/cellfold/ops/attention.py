"""Scaled dot-product attention: two matrix products, with a softmax between them."""

import functools
import math
import operator
from typing import Any, NamedTuple

import numpy as np

from cellfold.base import dtypes
from cellfold.base.arguments import one_dtype, real
from cellfold.base.errors import DTypeMismatch, InvalidArgument, ShapeMismatch
from cellfold.ir.expression import Fold
from cellfold.ir.map_reduce import MapReduce, mapping
from cellfold.ir.products import seen, sum_of_products
from cellfold.ir.scalar import trace
from cellfold.ir.scalar.operands import dtype_name
from cellfold.ops.assembly import pad
from cellfold.ops.bind import bind, operand, peek
from cellfold.ops.elementwise import add, multiply, where
from cellfold.ops.fusing import array_of, fusing, worth_fusing
from cellfold.ops.layout import selecting
from cellfold.ops.long_attention import by_stretches, may_skip
from cellfold.ops.matmul import unrounded_product
from cellfold.ops.normalize import weights_of
from cellfold.ops.operation import composite
from cellfold.ops.precision import narrowed, total_dtype, widened
from cellfold.ops.transcendental import require_single
from cellfold.plan.affine import counters
from cellfold.plan.layout import plan_transpose
from cellfold.plan.shapes import Shape, broadcast
from cellfold.tensor import Tensor

__all__ = ["attention"]

_NAME = "attention"
_SUM = trace(operator.add, [dtypes.FLOAT32] * 2)


class Products(NamedTuple):
    """The arithmetic of attention's matrix products, whose operands and results are float32."""

    fused: bool
    accumulator: str | None

    def product(self, a: Any, b: Any) -> Tensor:
        return narrowed(unrounded_product(a, b, self.fused, self.accumulator), a)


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
    mask, how = None if mask is None else operand(_NAME, mask), Products(fused, accumulator)
    _require_fitting(q, k, v, mask)
    scale = None if scale is None else real(_NAME, q.shape, "scale", scale)

    def attend(q: Any, k: Any, v: Any, mask: Any, first: int) -> Tensor:
        return _attended(q, k, v, mask, first if causal else None, scale, how)

    if not worth_fusing(q, k, v, mask):
        return attend(q, k, v, mask, 0)
    arrays = array_of(q), array_of(k), array_of(v), array_of(mask)
    return by_stretches(attend, *arrays, bool(causal) and may_skip(*arrays, scale or 1))


@fusing
def _attended(
    q: Any, k: Any, v: Any, mask: Any, first: int | None, scale: float | None, how: Products
) -> Tensor:
    scores = scores_of(*scaled(q, k, scale), mask, first, how)
    weights = weights_of(scores, -1, how.accumulator, may_be_masked=True)
    return narrowed(by_heads(weights, widened(v), how), q)


def factors(features: int, scale: float | None) -> tuple[float, float]:
    """As in PyTorch's formula, the query and the key each take the square root of the scale."""
    scale = 1 / math.sqrt(max(features, 1)) if scale is None else scale
    root = math.sqrt(abs(scale))
    return math.copysign(root, scale), root


def scaled(q: Any, k: Any, scale: float | None) -> tuple[Tensor, Tensor]:
    of_query, of_key = factors(q.shape[-1], scale)
    return multiply(widened(q), of_query), multiply(widened(k), of_key)


def scores_of(q: Tensor, k: Tensor, mask: Any, first: int | None, how: Products) -> Tensor:
    """Unless `first` is None, query i sees only the keys up to `first + i`."""
    scores = by_heads(q, k, how, turn=True)
    if mask is not None:
        offset = where(mask, 0.0, -math.inf) if mask.dtype == dtypes.BOOL else widened(mask)
        scores = add(scores, offset)
    return scores if first is None else _causal(scores, first)


def _causal(scores: Tensor, first: int) -> Tensor:
    """What is added depends only on how far a key is ahead of its query, so one line holds it."""
    (queries, keys), point = scores.shape[-2:], counters(scores.ndim)
    line = pad(np.zeros((first + queries,), dtypes.FLOAT32), (0,), (keys,), value=-math.inf)
    ahead = point[-1] - point[-2] + (queries - 1)
    return bind(_NAME, mapping(scores.shape, [point, (ahead,)], _SUM), scores, line)


def by_heads(ours: Any, shared: Any, how: Products, turn: bool = False) -> Tensor:
    """`ours @ shared`, or its transpose if `turn`. Consecutive heads of ours share a matrix."""
    total = np.dtype(total_dtype(_NAME, ours, how.accumulator))
    fold = sum_of_products(ours.dtype, bool(how.fused), total)
    return narrowed(
        bind(_NAME, _by_heads(ours.shape, shared.shape, turn, fold), ours, shared), ours
    )


@functools.lru_cache(maxsize=1024)
def _by_heads(ours: Shape, shared: Shape, turn: bool, fold: Fold) -> MapReduce:
    *_, terms, columns = seen(shared, turn)
    group = 1 if ours[:-2] == shared[:-2] else max(ours[-3] // shared[-3], 1)
    shape, (*head, row, column, term) = (*ours[:-1], columns), counters(len(ours) + 1)
    matrix = (*head[:-1], *(it // group for it in head[-1:]))
    maps = (*head, row, term), seen((*matrix, term, column), turn)
    return MapReduce(shape, shape, (terms,), maps, counters(len(shape)), fold)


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
