"""The losses that PyTorch has kernels for. It spells out the others, such as `kl_div`, itself."""

from collections.abc import Callable
from typing import Any

import torch

from cellfold.ops import losses
from cellfold.tensor import Tensor
from cellfold.torch.bridge import (
    MaybeTensor,
    accumulator_for,
    adopt,
    borrowed,
    laid_out_as,
    rounded,
)
from cellfold.torch.decompositions import in_python
from cellfold.torch.elementwise import in_one_dtype
from cellfold.torch.rules import kernel, require, rewrite

_NONE, _MEAN, _SUM = range(3)
_REDUCTIONS = "none", "mean", "sum"


def _total(terms: Tensor, reduction: int) -> torch.Tensor:
    require(reduction in (_NONE, _MEAN, _SUM))
    return adopt(losses.reduced(terms, _REDUCTIONS[reduction], accumulator_for(terms.shape)))


def _like(x: torch.Tensor, result: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    result = rounded(result, dtype)
    return laid_out_as(x, result) if x.dtype == dtype else result


def _loss(term: Callable[..., Tensor], reduction: int, x: torch.Tensor, *rest: Any) -> torch.Tensor:
    """A wide total is rounded to float32 on its way to half precision."""
    dtype, *operands = in_one_dtype(x, *rest)
    total = _total(term(*operands), reduction)
    return _like(x, total.to(torch.promote_types(dtype, torch.float32)), dtype)


def _gradient(term: Callable[..., Tensor], grad: Any, x: torch.Tensor, *rest: Any) -> torch.Tensor:
    dtype, *operands = in_one_dtype(grad, x, *rest)
    return _like(x, adopt(term(*operands)), dtype)


def _count(x: torch.Tensor, reduction: int) -> int:
    return max(x.numel(), 1) if reduction == _MEAN else 1


def _or_one(weight: MaybeTensor) -> Any:
    return 1 if weight is None else weight


@kernel("mse_loss")
def mse_loss(x: torch.Tensor, target: torch.Tensor, reduction: int = _MEAN) -> torch.Tensor:
    dtype, *operands = in_one_dtype(x, target)
    return _like(x, _total(losses.squared(*operands), reduction), dtype)


@kernel("mse_loss_backward")
def mse_loss_backward(grad: Any, x: Any, target: Any, reduction: int) -> torch.Tensor:
    return _gradient(losses.squared_grad, grad, x, target, 1 / _count(x, reduction))


@kernel("huber_loss")
def huber_loss(x: Any, target: Any, reduction: int = _MEAN, delta: float = 1.0) -> torch.Tensor:
    require(delta > 0)
    return _loss(losses.huber, reduction, x, target, delta)


@kernel("huber_loss_backward")
def huber_loss_backward(grad: Any, x: Any, target: Any, reduction: int, delta: float) -> Any:
    return _gradient(losses.huber_grad, grad, x, target, 1 / _count(x, reduction), delta)


@kernel("smooth_l1_loss")
def smooth_l1_loss(x: Any, target: Any, reduction: int = _MEAN, beta: float = 1.0) -> torch.Tensor:
    require(beta >= 0)
    return _loss(losses.smooth_l1, reduction, x, target, beta)


@kernel("smooth_l1_loss_backward")
def smooth_l1_loss_backward(grad: Any, x: Any, target: Any, reduction: int, beta: float) -> Any:
    return _gradient(losses.smooth_l1_grad, grad, x, target, 1 / _count(x, reduction), beta)


@kernel("soft_margin_loss")
def soft_margin_loss(x: torch.Tensor, target: torch.Tensor, reduction: int = _MEAN) -> torch.Tensor:
    return _loss(losses.soft_margin, reduction, x, target)


@kernel("soft_margin_loss_backward")
def soft_margin_loss_backward(grad: Any, x: Any, target: Any, reduction: int) -> torch.Tensor:
    return _gradient(losses.soft_margin_grad, grad, x, target, _count(x, reduction))


@kernel("binary_cross_entropy")
def binary_cross_entropy(p: Any, target: Any, weight: Any = None, reduction: int = _MEAN) -> Any:
    require(not ((p < 0) | (p > 1)).any(), "of what is no probability")
    return _loss(losses.binary_entropy, reduction, p, target, _or_one(weight))


@kernel("binary_cross_entropy_backward")
def binary_cross_entropy_backward(
    grad: Any, p: Any, target: Any, weight: Any = None, reduction: int = _MEAN
) -> torch.Tensor:
    rest = target, _or_one(weight), _count(p, reduction)
    return _gradient(losses.binary_entropy_grad, grad, p, *rest)


@rewrite("binary_cross_entropy_with_logits")
def binary_cross_entropy_with_logits(
    x: torch.Tensor, target: Any, weight: Any = None, positive: Any = None, reduction: int = _MEAN
) -> Any:
    """With operands of several dtypes each step rounds to its own, so PyTorch spells that out."""
    given = x, target, weight, positive
    if any(it is not None and it.dtype != x.dtype for it in given):
        return in_python("binary_cross_entropy_with_logits")(*given, reduction)
    t, y, scale, emphasis = (it if it is None else borrowed(it) for it in given)
    terms = losses.entropy_of_logits(t, y, _or_one(scale), emphasis)
    return _like(target, _total(terms, reduction), x.dtype)


def _targets(x: torch.Tensor, target: torch.Tensor) -> Any:
    """One sample's target may come as a vector."""
    require(x.is_floating_point() and target.dtype in (torch.int64, torch.int32, torch.uint8))
    return borrowed((target.squeeze(0) if x.ndim == 1 else target).long())


def _cover_likelihood(name: str, ranks: tuple[int, ...]) -> None:
    @kernel(f"{name}_forward")
    def forward(x: Any, target: Any, weight: MaybeTensor, reduction: int, ignored: int) -> Any:
        require(x.ndim in ranks and reduction in (_NONE, _MEAN, _SUM))
        _, t, scale = in_one_dtype(x, weight)
        how = _REDUCTIONS[reduction], accumulator_for(target.shape)
        loss, whole = map(adopt, losses.likelihood(t, _targets(x, target), scale, ignored, *how))
        unused = reduction == _NONE and x.ndim > 1
        return loss.to(x.dtype), x.new_zeros(()) if unused else whole.to(x.dtype)

    @kernel(f"{name}_backward")
    def backward(
        grad: Any, x: Any, target: Any, weight: Any, reduction: int, ignored: int, whole: Any
    ) -> torch.Tensor:
        require(x.ndim in ranks and whole.numel() == 1)
        each = reduction == _NONE and x.ndim > 1
        require(grad.shape == target.shape if each else grad.numel() == 1)
        divisor = whole.view(()) if reduction == _MEAN else None
        _, dy, scale, total = in_one_dtype(grad if each else grad.view(()), weight, divisor)
        result = losses.likelihood_grad(dy, borrowed(x), _targets(x, target), scale, ignored, total)
        return _like(x, adopt(result, grad.dtype), grad.dtype)


_cover_likelihood("nll_loss", (1, 2))
_cover_likelihood("nll_loss2d", (4,))
