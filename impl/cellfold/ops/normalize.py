"""mean, var, the softmaxes and the norms. Half precision is computed in float32 and rounded once.

With `accumulator="float64"`, each sum and its division by the count are in float64.
"""

from typing import Any

import numpy as np

from cellfold.base.arguments import integer, is_number, real
from cellfold.base.errors import DTypeMismatch, InvalidArgument, ShapeMismatch
from cellfold.ir.scalar import Scalar, doubles, transcendental
from cellfold.ir.scalar.operands import dtype_name
from cellfold.ops import reductions
from cellfold.ops.bind import operand
from cellfold.ops.elementwise import add, divide, maximum, multiply, sqrt, subtract
from cellfold.ops.fusing import fusing
from cellfold.ops.layout import reshaped
from cellfold.ops.mapping import elementwise
from cellfold.ops.operation import composite
from cellfold.ops.precision import floats, narrowed, widened
from cellfold.ops.reductions import Axes, unrounded_sum
from cellfold.ops.transcendental import log, require_single
from cellfold.plan.shapes import Shape, count_of
from cellfold.tensor import Tensor

__all__ = ["group_norm", "layer_norm", "log_softmax", "mean", "rms_norm", "softmax", "var"]

_LOWEST = float(np.finfo(np.float32).min)


@composite
def mean(
    t: Any, axis: Axes = None, *, keepdims: bool = False, accumulator: str | None = None
) -> Tensor:
    """`sum`, divided by the number of terms. The mean of nothing is NaN."""
    t = floats("mean", t)
    return narrowed(unrounded_mean(t, axis, keepdims, accumulator), t)


@composite
def var(
    t: Any,
    axis: Axes = None,
    *,
    correction: float = 0,
    keepdims: bool = False,
    accumulator: str | None = None,
) -> Tensor:
    """The sum of the squared distances from the mean, over `max(count - correction, 0)`."""
    t = floats("var", t)
    return narrowed(unrounded_var(t, axis, keepdims, accumulator, correction), t)


@composite
def softmax(t: Any, axis: Axes = -1, *, accumulator: str | None = None) -> Tensor:
    """`exp(t - max)` over its sum. An element of -inf gets 0, and changes no bit of the others."""
    return weights_of(operand("softmax", t), axis, accumulator, may_be_masked=False)


@composite
@fusing
def log_softmax(t: Any, axis: Axes = -1, *, accumulator: str | None = "float64") -> Tensor:
    """The logarithm of `softmax`, computed without forming it.

    A vocabulary is long, so by default the total and all that follows it are in float64.
    """
    t = operand("log_softmax", t)
    require_single("log_softmax", dtype_name(t.dtype))
    x = widened(t)
    top = reductions.max(x, axis, keepdims=True)
    total = unrounded_sum(elementwise("softmax", _exp_of_gap, x, top), axis, True, accumulator)
    logarithm = log(total) if accumulator is None else elementwise("log", doubles.log, total)
    return narrowed(elementwise("log_softmax", _gap_less, x, top, logarithm, tests=2), t)


@composite
@fusing
def layer_norm(
    t: Any,
    weight: Any = None,
    bias: Any = None,
    *,
    eps: float = 1e-5,
    accumulator: str | None = None,
) -> Tensor:
    """`(t - mean) / sqrt(variance + eps) * weight + bias`, along the last axis."""
    t = floats("layer_norm", t)
    return normalized(t, t.shape, -1, weight, bias, eps, accumulator)[0]


@composite
@fusing
def group_norm(
    t: Any,
    groups: int,
    weight: Any = None,
    bias: Any = None,
    *,
    eps: float = 1e-5,
    accumulator: str | None = None,
) -> Tensor:
    """`layer_norm` over each group of `batch, channels, ...`, with weight and bias by channel."""
    t = floats("group_norm", t)
    return normalized(t, in_groups(t.shape, groups), 1, weight, bias, eps, accumulator)[0]


@composite
@fusing
def rms_norm(
    t: Any, weight: Any = None, *, eps: float = 1e-5, accumulator: str | None = None
) -> Tensor:
    """`t * (1 / sqrt(mean(t * t) + eps)) * weight`, along the last axis."""
    t = floats("rms_norm", t)
    gain, _ = _parameters(t, -1, eps, weight, None)
    x = widened(t)
    scaled = multiply(x, divide(1, _root_mean_square(x, eps, accumulator)))
    return narrowed(_affine(scaled, gain, None), t)


@fusing
def batch_norm(
    t: Any, axis: int, centre: Any, variance: Any, weight: Any, bias: Any, eps: float
) -> Tensor:
    """`(t - centre) / sqrt(variance + eps) * weight + bias`, with stored values by channel."""
    centre, variance, weight, bias = _parameters(t, axis, eps, centre, variance, weight, bias)
    standard = elementwise("batch_norm", _standard, widened(t), centre, sqrt(add(variance, eps)))
    return narrowed(_affine(standard, weight, bias), t)


def unrounded_mean(x: Any, axis: Axes, keepdims: bool, accumulator: Any) -> Tensor:
    total = unrounded_sum(x, axis, keepdims, accumulator)
    terms = count_of(x.shape) // max(count_of(total.shape), 1)
    return divide(total, terms)


@fusing
def unrounded_var(t: Any, axis: Axes, keepdims: bool, accumulator: Any, correction: Any) -> Tensor:
    correction = real("var", t.shape, "correction", correction)
    x, axes = widened(t), reductions.axes_of("var", t.shape, axis)
    centred = subtract(x, narrowed(unrounded_mean(x, axes, True, accumulator), x))
    squares = unrounded_sum(multiply(centred, centred), axes, keepdims, accumulator)
    return divide(squares, max(count_of(tuple(t.shape[at] for at in axes)) - correction, 0))


def row_mean(x: Any, accumulator: Any) -> Tensor:
    return narrowed(unrounded_mean(x, -1, True, accumulator), x)


@fusing
def weights_of(t: Any, axis: Axes, accumulator: Any, *, may_be_masked: bool) -> Tensor:
    """Softmax. If rows may be masked, one that is all -inf gives zeros in place of NaNs.

    Any other row has a largest element of at least `_LOWEST`, and a total of at least 1.
    """
    require_single("softmax", dtype_name(t.dtype))
    x = widened(t)
    largest = reductions.max(x, axis, keepdims=True)
    largest = maximum(largest, _LOWEST) if may_be_masked else largest
    weights = elementwise("softmax", _exp_of_gap, x, largest)
    total = reductions.sum(weights, axis, keepdims=True, accumulator=accumulator)
    return narrowed(divide(weights, maximum(total, 1) if may_be_masked else total), t)


@fusing
def normalized(
    t: Any, rows: Shape, axis: int, weight: Any, bias: Any, eps: float, accumulator: Any
) -> tuple[Tensor, Tensor, Tensor]:
    """Standardise `t` along the last axis of the shape `rows`, then scale and shift it by `axis`.

    Each row's mean and `sqrt(variance + eps)` come with the result.
    """
    weight, bias = _parameters(t, axis, eps, weight, bias)
    x = reshaped("reshape", widened(t), rows)
    centre = row_mean(x, accumulator)
    centred = subtract(x, centre)
    deviation = _root_mean_square(centred, eps, accumulator)
    standard = reshaped("reshape", divide(centred, deviation), t.shape)
    return narrowed(_affine(standard, weight, bias), t), centre, deviation


def in_groups(shape: Shape, groups: Any) -> Shape:
    """The shape with a row for each group of each sample."""
    name, groups = "group_norm", integer("group_norm", shape, "groups", groups)
    if len(shape) < 2:
        raise InvalidArgument(name, shape, "it takes [batch, channels, ...]")
    if groups < 1 or shape[1] % groups:
        raise InvalidArgument(name, shape, f"{groups} groups do not divide the channels evenly")
    return shape[0], groups, count_of(shape[1:]) // groups


def _root_mean_square(x: Any, eps: float, accumulator: Any) -> Tensor:
    variance = row_mean(multiply(x, x), accumulator)
    return sqrt(add(variance, eps))


def _affine(x: Tensor, weight: Any, bias: Any) -> Tensor:
    x = x if weight is None else multiply(x, weight)
    return x if bias is None else add(x, bias)


def _exp_of_gap(x: Scalar, largest: Scalar) -> Scalar:
    return transcendental.exp(x - largest)


def _gap_less(x: Scalar, largest: Scalar, logarithm: Scalar) -> Scalar:
    gap = x.astype(logarithm.dtype) - largest.astype(logarithm.dtype)
    return (gap - logarithm).astype(x.dtype)


def _standard(x: Scalar, centre: Scalar, deviation: Scalar) -> Scalar:
    return (x - centre) / deviation


def _parameters(t: Any, axis: int, eps: Any, *parts: Any) -> list[Any]:
    """Check a norm's arguments. Each part is None, or is widened and shaped to lie along `axis`."""
    if not t.shape:
        raise InvalidArgument("norm", (), "it needs at least one axis")
    if not is_number(eps):
        raise InvalidArgument("norm", t.shape, f"eps is {eps!r}, not a Python number")

    def along(part: Any) -> Any:
        if part.shape != (t.shape[axis],):
            why = f"weight and bias span the {'last axis' if axis == -1 else 'channels'}"
            raise ShapeMismatch("norm", t.shape, part.shape, why)
        if part.dtype != t.dtype:
            raise DTypeMismatch("norm", [t.dtype, part.dtype])
        return reshaped("norm", widened(part), part.shape + (1,) * (len(t.shape[axis:]) - 1))

    return [None if part is None else along(operand("norm", part)) for part in parts]
