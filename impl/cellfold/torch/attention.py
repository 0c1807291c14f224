"""Softmax and attention.

PyTorch chooses between a flash kernel and a textbook formula by shapes, strides and grad mode.
`cf.attention` has the bits of the formula, so the choice does not show.
"""

import math
from typing import Any

import torch

import cellfold as cf
from cellfold.ops import gradients
from cellfold.ops.attention import Products, scaled, scores_of
from cellfold.ops.fusing import fusing
from cellfold.ops.normalize import weights_of
from cellfold.torch.bridge import MaybeTensor, adopt, borrowed, laid_out_as, rows, widened
from cellfold.torch.rules import accumulator, fused, kernel, require


@kernel("_softmax")
def softmax(x: torch.Tensor, dim: int, half_to_float: bool = False) -> torch.Tensor:
    require(not half_to_float)
    return adopt(cf.softmax(*_along(x, dim), accumulator=accumulator.get()), x.dtype).view(x.shape)


@kernel("_log_softmax")
def log_softmax(x: torch.Tensor, dim: int, half_to_float: bool = False) -> torch.Tensor:
    require(not half_to_float)
    return adopt(cf.log_softmax(*_along(x, dim)), x.dtype).view(x.shape)


@kernel("_safe_softmax")
def safe_softmax(x: torch.Tensor, dim: int, dtype: torch.dtype | None = None) -> torch.Tensor:
    x = x.to(dtype or x.dtype)
    weights = weights_of(*_along(x, dim), accumulator.get(), may_be_masked=True)
    return adopt(weights, x.dtype).view(x.shape)


def _along(x: torch.Tensor, dim: int) -> tuple[Any, int]:
    return (rows(x), -1) if dim in (-1, x.ndim - 1) else (widened(torch.atleast_1d(x)), dim)


@kernel("_softmax_backward_data")
def softmax_backward(
    grad: torch.Tensor, weights: torch.Tensor, dim: int, input_dtype: torch.dtype
) -> torch.Tensor:
    dy, y = (widened(torch.atleast_1d(x)) for x in (grad, weights))
    result = gradients.softmax_grad(dy, y, dim, accumulator.get())
    return adopt(result, input_dtype).view(grad.shape)


@kernel("_log_softmax_backward_data")
def log_softmax_backward(
    grad: torch.Tensor, logarithms: torch.Tensor, dim: int, input_dtype: torch.dtype
) -> torch.Tensor:
    require(logarithms.dtype != torch.float64, "in this dtype")
    dy, y = (widened(torch.atleast_1d(x)) for x in (grad, logarithms))
    return adopt(gradients.log_softmax_grad(dy, y, dim), input_dtype).view(grad.shape)


def _operands(*tensors: MaybeTensor) -> list[Any]:
    """Half precision is widened a block at a time, unless the dtypes are mixed."""
    alike = len({x.dtype for x in tensors if x is not None} - {torch.bool}) == 1
    return [None if x is None else borrowed(x) if alike else widened(x) for x in tensors]


def _products() -> Products:
    return Products(fused.get(), accumulator.get())


@kernel("scaled_dot_product_attention")
def attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: MaybeTensor = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    """The usual call with no gradient, spared the flash kernel's second result."""
    require(query.ndim == key.ndim == 4 and key.shape[:-2] == value.shape[:-2])
    require(query.shape[0] == key.shape[0] and key.shape[1])
    require(query.shape[1] % key.shape[1] == 0 if enable_gqa else query.shape[1] == key.shape[1])
    require(query.dtype == key.dtype == value.dtype and dropout_p == 0 and query.numel())
    if attn_mask is not None:
        require(not is_causal and attn_mask.dtype in (torch.bool, query.dtype))
    operands = _operands(query, key, value, attn_mask)
    result = cf.attention(*operands, causal=is_causal, scale=scale, **_products()._asdict())
    return laid_out_as(query, adopt(result))


@kernel("_scaled_dot_product_flash_attention_for_cpu")
def flash_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: MaybeTensor = None,
    scale: float | None = None,
) -> tuple[torch.Tensor, torch.Tensor]:
    require(dropout_p == 0)
    result, _ = flash_result(query, key, value, 0, is_causal, attn_mask=attn_mask, scale=scale)
    q, k, _, mask = _operands(query, key, value, attn_mask)
    log_totals = adopt(_log_totals(q, k, mask, is_causal, scale, _products()))
    return laid_out_as(query, result), log_totals.nan_to_num(math.nan, math.inf, 0)


@fusing
def _log_totals(q: Any, k: Any, mask: Any, causal: bool, scale: Any, how: Products) -> cf.Tensor:
    """Only PyTorch's own backward kernel reads these, if `backward` runs outside the block."""
    scores = scores_of(*scaled(q, k, scale), mask, 0 if causal else None, how)
    top = cf.max(scores, -1, keepdims=True)
    shift = cf.where(cf.equal(cf.abs(top), math.inf), 0.0, top)
    total = cf.sum(cf.exp(scores - shift), -1, keepdims=True, accumulator="float64")
    return cf.reshape(cf.log(total) + shift, scores.shape[:-1])


def flash_result(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    attn_mask: MaybeTensor = None,
    scale: float | None = None,
) -> tuple[torch.Tensor, None]:
    """The flash kernel with no dropout, for a compiled graph that reads only its first result."""
    operands = _operands(query, key, value, attn_mask)
    result = cf.attention(*operands, causal=is_causal, scale=scale, **_products()._asdict())
    return adopt(result, query.dtype), None


@kernel("_scaled_dot_product_flash_attention_for_cpu_backward")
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
    attn_mask: MaybeTensor = None,
    scale: float | None = None,
) -> tuple[torch.Tensor, ...]:
    require(dropout_p == 0)
    dy, q, k, v, mask = map(widened, (grad, query, key, value, attn_mask))
    grads = gradients.attention_grads(dy, q, k, v, mask, is_causal, scale, _products())
    return tuple(adopt(part, query.dtype) for part in grads)
