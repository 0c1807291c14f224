"""mean, softmax and layer norm. Half precision is computed in float32 and rounded once."""

from typing import Any

from cellfold.base import dtypes
from cellfold.base.arguments import is_number
from cellfold.base.errors import DTypeMismatch, InvalidArgument, ShapeMismatch
from cellfold.ir.scalar import Scalar, transcendental
from cellfold.ir.scalar.operands import dtype_name
from cellfold.ops import reductions
from cellfold.ops.bind import operand
from cellfold.ops.elementwise import add, divide, multiply, sqrt, subtract
from cellfold.ops.mapping import elementwise
from cellfold.ops.operation import composite
from cellfold.ops.precision import narrowed, widened
from cellfold.ops.reductions import Axes
from cellfold.ops.transcendental import require_single
from cellfold.plan.shapes import count_of
from cellfold.tensor import Tensor

__all__ = ["layer_norm", "mean", "softmax"]


@composite
def mean(t: Any, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """`sum`, divided by the number of terms. The mean of nothing is NaN."""
    t = _floats("mean", t)
    total = reductions.sum(widened(t), axis, keepdims=keepdims)
    terms = count_of(t.shape) // max(count_of(total.shape), 1)
    return narrowed(divide(total, terms), t)


@composite
def softmax(t: Any, axis: Axes = -1) -> Tensor:
    """`exp(t - max)` over its sum. An element of -inf gets 0, and changes no bit of the others."""
    t = operand("softmax", t)
    require_single("softmax", dtype_name(t.dtype))
    x = widened(t)
    largest = reductions.max(x, axis, keepdims=True)
    weights = elementwise("softmax", _exp_of_gap, x, largest)
    return narrowed(divide(weights, reductions.sum(weights, axis, keepdims=True)), t)


@composite
def layer_norm(t: Any, weight: Any = None, bias: Any = None, *, eps: float = 1e-5) -> Tensor:
    """`(t - mean) / sqrt(variance + eps) * weight + bias`, along the last axis."""
    t = _floats("layer_norm", t)
    if not t.shape:
        raise InvalidArgument("layer_norm", (), "it needs at least one axis")
    if not is_number(eps):
        raise InvalidArgument("layer_norm", t.shape, f"eps is {eps!r}, not a Python number")
    steps = [
        (step, _along_rows(t, part))
        for step, part in ((multiply, weight), (add, bias))
        if part is not None
    ]
    _, centred, deviation = moments(widened(t), eps)
    result = divide(centred, deviation)
    for step, part in steps:
        result = step(result, part)
    return narrowed(result, t)


def moments(x: Any, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's mean, the row less its mean, and `sqrt(variance + eps)`."""
    centre = mean(x, -1, keepdims=True)
    centred = subtract(x, centre)
    variance = mean(multiply(centred, centred), -1, keepdims=True)
    return centre, centred, sqrt(add(variance, eps))


def _exp_of_gap(x: Scalar, largest: Scalar) -> Scalar:
    return transcendental.exp(x - largest)


def _along_rows(t: Any, part: Any) -> Any:
    part = operand("layer_norm", part)
    if part.shape != t.shape[-1:]:
        raise ShapeMismatch("layer_norm", t.shape, part.shape, "weight and bias span the last axis")
    if part.dtype != t.dtype:
        raise DTypeMismatch("layer_norm", [t.dtype, part.dtype])
    return widened(part)


def _floats(name: str, t: Any) -> Any:
    t = operand(name, t)
    if t.dtype not in dtypes.FLOATS:
        raise DTypeMismatch(name, [t.dtype], "it takes floats")
    return t
