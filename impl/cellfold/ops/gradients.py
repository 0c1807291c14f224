"""The gradients of the activations, the softmaxes, the norms and attention, which `torch/` runs.

They are not exported. They take float32 or float64 operands that the forward operation accepted.
"""

import math
from typing import Any

from cellfold.ir.scalar import Scalar, transcendental
from cellfold.ops import reductions
from cellfold.ops.attention import Products, by_heads, factors, scaled, scores_of, turned
from cellfold.ops.elementwise import multiply
from cellfold.ops.fusing import fusing
from cellfold.ops.layout import reshaped
from cellfold.ops.mapping import elementwise
from cellfold.ops.normalize import row_mean, weights_of
from cellfold.ops.transcendental import erf, exp, sigmoid, tanh
from cellfold.plan.shapes import Shape
from cellfold.tensor import Tensor

_NAME = "gradient"
_ROOT, _CUBIC = math.sqrt(2 / math.pi), 0.044715


def activation_grad(name: str, grad: Any, x: Any) -> Tensor:
    """`x` is the result of tanh or sigmoid, and the argument of any other activation."""
    return elementwise(f"{name}'s gradient", _THROUGH[name], grad, x)


@fusing
def softmax_grad(grad: Any, weights: Any, axis: int, accumulator: Any) -> Tensor:
    along = reductions.sum(multiply(grad, weights), axis, keepdims=True, accumulator=accumulator)
    return elementwise(_NAME, _gap_times, grad, along, weights)


@fusing
def log_softmax_grad(grad: Any, logarithms: Any, axis: int) -> Tensor:
    total = reductions.sum(grad, axis, keepdims=True, accumulator="float64")
    return elementwise(_NAME, _less_its_share, grad, logarithms, total)


@fusing
def layer_norm_input_grad(
    grad: Any, x: Any, centre: Any, inverse: Any, weight: Any, accumulator: Any
) -> Tensor:
    """`centre` and `inverse` are each row's mean and the reciprocal of its deviation."""
    standard = elementwise(_NAME, _gap_times, x, centre, inverse)
    grad = grad if weight is None else multiply(grad, weight)
    level, slope = (row_mean(terms, accumulator) for terms in (grad, multiply(grad, standard)))
    return elementwise(_NAME, _residual_times, grad, level, standard, slope, inverse)


@fusing
def layer_norm_weight_grad(
    grad: Any, x: Any, centre: Any, inverse: Any, accumulator: Any
) -> Tensor:
    terms = multiply(grad, elementwise(_NAME, _gap_times, x, centre, inverse))
    return reductions.sum(terms, range(x.ndim - 1), accumulator=accumulator)


@fusing
def attention_grads(
    grad: Any, query: Any, key: Any, v: Any, mask: Any, causal: bool, scale: Any, how: Products
) -> tuple[Tensor, Tensor, Tensor]:
    """Of the query, the key and the value. A shared head sums those of the heads that use it."""
    (q, k), (of_query, of_key) = scaled(query, key, scale), factors(query.shape[-1], scale)
    scores = scores_of(q, k, mask, 0 if causal else None, how)
    weights = weights_of(scores, -1, how.accumulator, may_be_masked=True)
    of_scores = softmax_grad(by_heads(grad, v, how, turn=True), weights, -1, how.accumulator)

    def joined(each: Tensor, shape: Shape) -> Tensor:
        if each.shape == shape:
            return each
        groups = (*shape[:-2], each.shape[-3] // shape[-3], *shape[-2:])
        return reductions.sum(reshaped(_NAME, each, groups), -3, accumulator=how.accumulator)

    return (
        multiply(by_heads(of_scores, k, how), of_query),
        joined(multiply(how.product(turned(of_scores), q), of_key), k.shape),
        joined(how.product(turned(weights), grad), v.shape),
    )


def _less_its_share(grad: Scalar, logarithm: Scalar, total: Scalar) -> Scalar:
    return grad - transcendental.exp(logarithm) * total


def _gap_times(x: Scalar, origin: Scalar, factor: Scalar) -> Scalar:
    return (x - origin) * factor


def _residual_times(y: Scalar, level: Scalar, x: Scalar, slope: Scalar, factor: Scalar) -> Scalar:
    return (y - level - x * slope) * factor


def _through_tanh(grad: Scalar, y: Scalar) -> Scalar:
    return grad * (1 - y * y)


def _through_sigmoid(grad: Scalar, y: Scalar) -> Scalar:
    return grad * (1 - y) * y


def _through_silu(grad: Any, x: Any) -> Any:
    gate = sigmoid(x)
    return grad * gate * (1 + x * (1 - gate))


def _through_gelu(grad: Any, x: Any) -> Any:
    return _through_a_gate(grad, x, erf(x * math.sqrt(0.5)), exp(x * x * -0.5) * _ROOT)


def _through_gelu_tanh(grad: Any, x: Any) -> Any:
    step = tanh(_ROOT * (x + _CUBIC * (x * x) * x))
    return _through_a_gate(grad, x, step, (1 - step * step) * _ROOT * (1 + 3 * _CUBIC * (x * x)))


def _through_a_gate(grad: Any, x: Any, step: Any, slope: Any) -> Any:
    """Of `x * (1 + step) / 2`, where `step` has this slope."""
    return grad * (0.5 * (1 + step + x * slope))


_THROUGH = {
    "tanh": _through_tanh,
    "sigmoid": _through_sigmoid,
    "silu": _through_silu,
    "gelu": _through_gelu,
    "gelu_tanh": _through_gelu_tanh,
}
