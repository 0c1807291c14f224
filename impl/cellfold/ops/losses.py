"""Losses and their gradients. A loss is a term for each element, and then their mean or their sum.

The terms take float32 or float64 operands of one dtype. All but two losses are only for `torch/`.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.base.arguments import integer, is_number, one_dtype
from cellfold.base.errors import DTypeMismatch, InvalidArgument, ShapeMismatch
from cellfold.ir.along_axis import Take
from cellfold.ir.expression import HALVES
from cellfold.ir.scalar import Scalar, maximum, minimum, where
from cellfold.ops import reductions
from cellfold.ops.bind import bind, operand
from cellfold.ops.elementwise import add, astype, divide, multiply, subtract
from cellfold.ops.indexed import indices_from, take
from cellfold.ops.layout import reshaped
from cellfold.ops.mapping import elementwise
from cellfold.ops.normalize import unrounded_mean
from cellfold.ops.operation import composite
from cellfold.ops.precision import floats, narrowed, total_dtype, widened
from cellfold.ops.transcendental import exp, log, log1p, sigmoid
from cellfold.plan.views import replaced
from cellfold.tensor import Tensor
from cellfold.tensor.foreign import number

__all__ = ["mse_loss", "nll_loss"]

_NAME, _INT64 = "loss", np.dtype(np.int64)
_LEAST_LOGARITHM, _LEAST_VARIANCE = -100, 1e-12
"""As in PyTorch, these keep the cross-entropy of a certain and wrong answer finite."""


@composite
def mse_loss(
    t: Any, target: Any, *, reduction: str = "mean", accumulator: str | None = None
) -> Tensor:
    """`(t - target) * (t - target)`, where the two broadcast, reduced in row-major order."""
    t = floats(_NAME, t)
    target = number(_NAME, target, t.dtype) if is_number(target) else operand(_NAME, target)
    one_dtype(_NAME, [t.dtype, target.dtype])
    return narrowed(reduced(squared(widened(t), widened(target)), reduction, accumulator), t)


@composite
def nll_loss(
    t: Any,
    target: Any,
    weight: Any = None,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    accumulator: str | None = None,
) -> Tensor:
    """Minus the log-probability of each target, times its class's weight. Classes are on axis 1.

    A vector is one sample. The mean divides by the total weight of the targets that count.
    """
    t = floats(_NAME, t)
    weight = None if weight is None else operand(_NAME, weight)
    one_dtype(_NAME, [it.dtype for it in (t, weight) if it is not None])
    return narrowed(likelihood(t, target, weight, ignore_index, reduction, accumulator)[0], t)


def reduced(terms: Tensor, reduction: str, accumulator: Any) -> Tensor:
    """A mean or a sum stays in the dtype of its total. The caller rounds it."""
    total_dtype(_NAME, terms, accumulator)
    if not isinstance(reduction, str) or reduction not in ("mean", "sum", "none"):
        why = f"reduction is {reduction!r}, not 'mean', 'sum' or 'none'"
        raise InvalidArgument(_NAME, terms.shape, why)
    fold = unrounded_mean if reduction == "mean" else reductions.unrounded_sum
    return terms if reduction == "none" else fold(terms, None, False, accumulator)


def likelihood(
    t: Any, target: Any, weight: Any, ignored: Any, reduction: str, accumulator: Any
) -> tuple[Tensor, Tensor]:
    """`nll_loss`, not yet rounded to half precision, and the total weight."""
    axis, target, ignored = _classes(t, target, weight, ignored)
    counts = elementwise(_NAME, _counts, target, ignored, tests=1)
    chosen = elementwise(_NAME, _or_zero, counts, target, tests=1)
    lines = reshaped(_NAME, chosen, replaced(t.shape, axis, 1))
    picked = widened(reshaped(_NAME, bind(_NAME, Take(axis), t, lines), target.shape))
    if weight is None:
        whole = astype(reductions.sum(astype(counts, np.int64)), picked.dtype)
    else:
        shares = widened(take(weight, chosen))
        counted = elementwise(_NAME, _or_zero, counts, shares, tests=1)
        picked, whole = multiply(picked, shares), reductions.sum(counted, accumulator=accumulator)
    terms = elementwise(_NAME, _negated_or_zero, counts, picked, tests=1)
    is_mean = isinstance(reduction, str) and reduction == "mean"
    total = narrowed(reduced(terms, "sum" if is_mean else reduction, accumulator), terms)
    return divide(total, whole) if is_mean else total, whole


def likelihood_grad(
    grad: Any, t: Any, target: Any, weight: Any, ignored: int, whole: Any = None
) -> Tensor:
    """`grad` is one number, or one for each target. `whole` is the total weight of a mean."""
    axis, target, ignore = _classes(t, target, weight, ignored)
    lines, across = replaced(t.shape, axis, 1), replaced((1,) * t.ndim, axis, t.shape[axis])
    grad = reshaped(_NAME, grad, lines) if grad.ndim else grad
    grad = grad if whole is None else divide(grad, whole)
    grad = grad if weight is None else multiply(grad, reshaped(_NAME, weight, across))
    classes = np.arange(t.shape[axis]).reshape(across)
    return elementwise(_NAME, _sent, classes, reshaped(_NAME, target, lines), ignore, grad, tests=3)


def _classes(t: Any, target: Any, weight: Any, ignored: Any) -> tuple[int, Any, np.ndarray]:
    """Check the call. This gives the axis of the classes, and two operands."""
    target, axis = indices_from(_NAME, target), int(len(t.shape) > 1)
    if not t.shape:
        raise InvalidArgument(_NAME, (), "it needs an axis of classes")
    if target.shape != (*t.shape[:axis], *t.shape[axis + 1 :]):
        raise ShapeMismatch(_NAME, t.shape, target.shape, "the target has all axes but the classes")
    if weight is not None and weight.shape != (t.shape[axis],):
        raise ShapeMismatch(_NAME, t.shape, weight.shape, "it takes one weight for each class")
    if target.dtype not in dtypes.INTEGERS:
        raise DTypeMismatch(_NAME, [target.dtype], "targets are int32 or int64")
    return axis, target, number(_NAME, integer(_NAME, t.shape, "ignore_index", ignored), _INT64)


def log_sum_exp(x: Any, axes: reductions.Axes, keepdims: bool) -> Tensor:
    """With the wide total of `log_softmax`. An infinite maximum is not subtracted."""
    shift = elementwise(_NAME, _unless_infinite, reductions.max(x, axes, keepdims=True))
    total = reductions.sum(exp(subtract(x, shift)), axes, keepdims=keepdims, accumulator="float64")
    return add(log(total), reshaped(_NAME, shift, total.shape))


def _unless_infinite(x: Scalar) -> Scalar:
    return where(abs(x) == np.inf, 0, x)


def _counts(target: Scalar, ignored: Scalar) -> Scalar:
    return target.astype(ignored.dtype) != ignored


def _or_zero(counts: Scalar, x: Scalar) -> Scalar:
    return where(counts, x, 0)


def _negated_or_zero(counts: Scalar, x: Scalar) -> Scalar:
    return where(counts, -x, 0)


def _sent(own: Scalar, target: Scalar, ignored: Scalar, grad: Scalar) -> Scalar:
    counts = _counts(target, ignored)
    chosen = own == _or_zero(counts, target).astype(own.dtype)
    return where(chosen, -1, 0).astype(grad.dtype) * _or_zero(counts, grad)


def _termwise(function: Callable[..., Any]) -> Callable[..., Tensor]:
    """Apply a function of elements to tensors and Python numbers that broadcast."""
    return functools.partial(elementwise, _NAME, function)


@_termwise
def squared(x: Scalar, y: Scalar) -> Scalar:
    return (x - y) * (x - y)


@_termwise
def squared_grad(grad: Scalar, x: Scalar, y: Scalar, share: Scalar) -> Scalar:
    """`share` is 1 over the number of terms in a mean, or else 1."""
    return (x - y) * (share * 2) * grad


@_termwise
def huber(x: Scalar, y: Scalar, delta: Scalar) -> Scalar:
    gap = abs(x - y)
    return where(gap < delta, 0.5 * gap * gap, delta * (gap - 0.5 * delta))


@_termwise
def huber_grad(grad: Scalar, x: Scalar, y: Scalar, share: Scalar, delta: Scalar) -> Scalar:
    gap, steepest = x - y, share * grad * delta
    return where(gap < -delta, -steepest, where(gap > delta, steepest, share * gap * grad))


@_termwise
def smooth_l1(x: Scalar, y: Scalar, beta: Scalar) -> Scalar:
    gap = abs(x - y)
    return where(gap < beta, 0.5 * (gap * gap) / beta, gap - 0.5 * beta)


@_termwise
def smooth_l1_grad(grad: Scalar, x: Scalar, y: Scalar, share: Scalar, beta: Scalar) -> Scalar:
    gap, own = x - y, share * grad
    sign = where(gap > 0, 1, where(gap < 0, -1, 0)).astype(x.dtype)
    return where(abs(gap) < beta, own * gap / beta, own * sign)


@_termwise
def soft_margin(x: Any, y: Any) -> Any:
    return log1p(exp(-x * y))


@_termwise
def soft_margin_grad(grad: Any, x: Any, y: Any, count: Any) -> Any:
    """`count` is the number of terms in a mean, or else 1."""
    return y * grad * (sigmoid(y * x) - 1) / count


@_termwise
def binary_entropy(p: Any, y: Any, weight: Any) -> Any:
    of_no, of_yes = (maximum(it, _LEAST_LOGARITHM) for it in (log1p(-p), log(p)))
    return ((y - 1) * of_no - y * of_yes) * weight


@_termwise
def binary_entropy_grad(grad: Any, p: Any, y: Any, weight: Any, count: Any) -> Any:
    return grad * (p - y) / maximum(p * (1 - p), _LEAST_VARIANCE) * weight / count


def _log_sigmoid(x: Any) -> Any:
    wide = x.astype("float32") if x.dtype in HALVES else x
    return (minimum(wide, 0) - log1p(exp(-abs(wide)))).astype(x.dtype)


def entropy_of_logits(x: Any, y: Any, weight: Any, of_positives: Any) -> Tensor:
    """This one takes half precision too, and then rounds to it at each step, as PyTorch does."""
    factor = 1 if of_positives is None else _emphasis(y, of_positives)
    return _of_logits(x, y, factor, weight)


@_termwise
def _emphasis(y: Scalar, of_positives: Scalar) -> Scalar:
    return (of_positives - 1) * y + 1


@_termwise
def _of_logits(x: Scalar, y: Scalar, factor: Scalar, weight: Scalar) -> Any:
    return ((1 - y) * x - factor * _log_sigmoid(x)) * weight
