"""Softmax and attention.

PyTorch chooses between a flash kernel and a textbook formula by shapes, strides and grad mode. Here
both give the bits of the formula, so the choice does not show. A masked key gets a weight of
exactly 0, and adding 0 leaves a fold as it was: that is why padding does not show either.
"""

import math

import torch

import cellfold as cf
from cellfold.torch.bridge import adopt, borrowed, rows, wide, widened
from cellfold.torch.rules import kernel, require, rewrite

aten = torch.ops.aten


@kernel("_softmax")
def softmax(x: torch.Tensor, dim: int, half_to_float: bool = False) -> torch.Tensor:
    require(not half_to_float)
    weights = (
        cf.softmax(rows(x))
        if dim in (-1, x.ndim - 1)
        else cf.softmax(widened(torch.atleast_1d(x)), dim)
    )
    return adopt(weights, x.dtype).view(x.shape)


@kernel("_safe_softmax")
def safe_softmax(x: torch.Tensor, dim: int, dtype: torch.dtype | None = None) -> torch.Tensor:
    """A row with every key masked is 0, not NaN."""
    weights = softmax(x.to(dtype or x.dtype), dim)
    if x.numel() and weights.narrow(dim, 0, 1).isnan().any():  # a row is all NaN or has none
        weights.masked_fill_(x.isneginf().all(dim, keepdim=True), 0)
    return weights


@rewrite("_softmax_backward_data")
def softmax_backward(
    grad: torch.Tensor, weights: torch.Tensor, dim: int, input_dtype: torch.dtype
) -> torch.Tensor:
    """Like softmax's own, this total stays narrow however long the row is."""
    grad, weights = wide(grad), wide(weights)
    along = adopt(cf.sum(borrowed(torch.atleast_1d(grad * weights)), dim, keepdims=True))
    return ((grad - along) * weights).view(grad.shape).to(input_dtype)


@rewrite("scaled_dot_product_attention")
def attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    """The usual call under inference mode, spared the flash kernel's second result."""
    require(query.ndim == 4 and query.shape[:-2] == key.shape[:-2] == value.shape[:-2])
    require(query.dtype == key.dtype == value.dtype and dropout_p == 0 and query.numel())
    if attn_mask is not None:
        require(not is_causal and attn_mask.dtype in (torch.bool, query.dtype))
    return _attend(query, _scores(query, key, attn_mask, is_causal, scale), value)


@rewrite("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: torch.Tensor | None = None,
    scale: float | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    require(dropout_p == 0)
    scores = _scores(query, share_heads(key, query), attn_mask, is_causal, scale)
    with torch._C._DisableTorchDispatch():
        # Only PyTorch's own backward kernel reads this, if `backward` is called outside the block.
        log_totals = scores.logsumexp(-1).nan_to_num(math.nan, math.inf, 0)
    return _attend(query, scores, share_heads(value, query)), log_totals


@rewrite("_scaled_dot_product_flash_attention_for_cpu_backward")
def flash_attention_backward(
    grad: torch.Tensor,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    out: torch.Tensor,
    log_totals: torch.Tensor,
    dropout_p: float,
    is_causal: bool,
    *,
    attn_mask: torch.Tensor | None = None,
    scale: float | None = None,
) -> tuple[torch.Tensor, ...]:
    require(dropout_p == 0)
    grad, keys, values = wide(grad), share_heads(key, query), share_heads(value, query)
    weights = aten._safe_softmax(_scores(query, keys, attn_mask, is_causal, scale), -1)
    grad_scores = softmax_backward(grad @ wide(values).mT, weights, -1, weights.dtype)
    query_factor, key_factor = _factors(query, scale)
    grad_query = (grad_scores @ (wide(keys) * key_factor)) * query_factor
    grad_keys = (grad_scores.mT @ (wide(query) * query_factor)) * key_factor
    grads = grad_query, _join_heads(grad_keys, key), _join_heads(weights.mT @ grad, value)
    return tuple(part.to(query.dtype) for part in grads)


def _factors(query: torch.Tensor, scale: float | None) -> tuple[float, float]:
    """PyTorch's formula puts the square root of the scale on each side."""
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    root = math.sqrt(abs(scale))
    return math.copysign(root, scale), root


def _scores(
    query: torch.Tensor,
    key: torch.Tensor,
    mask: torch.Tensor | None,
    is_causal: bool,
    scale: float | None,
) -> torch.Tensor:
    query_factor, key_factor = _factors(query, scale)
    scores = (wide(query) * query_factor) @ (wide(key) * key_factor).mT
    masks = [] if mask is None else [mask]
    if is_causal:
        masks.append(scores.new_ones(scores.shape[-2:], dtype=torch.bool).tril())
    for each in masks:
        scores += torch.where(each, 0.0, -math.inf) if each.dtype == torch.bool else each
    return scores


def _attend(query: torch.Tensor, scores: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    return laid_out_as(query, aten._safe_softmax(scores, -1) @ wide(value))


def laid_out_as(query: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    """With the dtype and strides of `query`, like the flash kernel's result: models `view` it."""
    if result.shape != query.shape or query.is_contiguous():
        return result.to(query.dtype)
    return torch.empty_like(query).copy_(result)


def share_heads(x: torch.Tensor, query: torch.Tensor) -> torch.Tensor:
    """In grouped-query attention, several heads of the query use one of the key and value."""
    group = query.shape[1] // x.shape[1]
    return x if group == 1 else x.repeat_interleave(group, 1)


def _join_heads(grad: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return grad if grad.shape == x.shape else grad.unflatten(1, (x.shape[1], -1)).sum(2)
