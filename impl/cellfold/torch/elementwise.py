"""Functions of single elements, their gradients, and the arithmetic of optimisers.

PyTorch fuses a multiplication and an addition where the processor can. A rewrite spells the two
out, so that each rounds.
"""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import cellfold as cf
from cellfold.ops.gradients import activation_grad
from cellfold.ops.transcendental import ROUNDED, atan2, correctly_rounded
from cellfold.torch.bridge import HALVES, adopt, borrowed, in_memory_order, laid_out_as, rows, wide
from cellfold.torch.rules import kernel, require, rewrite


def _floats(x: torch.Tensor) -> torch.Tensor:
    return x if x.is_floating_point() else x.to(torch.get_default_dtype())


def _cover(name: str, function: Callable[..., cf.Tensor]) -> None:
    @kernel(name, makes_floats=name not in ("silu", "gelu"))
    def rule(x: torch.Tensor, **options: Any) -> torch.Tensor:
        x = _floats(x)
        x, back = (x, None) if x.is_contiguous() else in_memory_order(x)
        result = adopt(function(rows(x), **options), x.dtype).view((*x.shape,))
        return result if back is None else result.permute(back)


for _name in ("exp", "tanh", "erf", "sigmoid", "silu", "gelu", "sqrt"):
    _cover(_name, getattr(cf, _name))
for _name in ROUNDED:
    _cover(_name, functools.partial(correctly_rounded, _name))


@rewrite("rsqrt", makes_floats=True)
def rsqrt(x: torch.Tensor) -> torch.Tensor:
    x = _floats(x)
    return wide(x).sqrt().reciprocal().to(x.dtype)


def _of_both(function: Callable[..., cf.Tensor], left: Any, right: Any) -> torch.Tensor:
    """A function of cellfold's, in the dtype that the two have together, or in float32."""
    require((dtype := torch.result_type(left, right)).is_floating_point)
    least = torch.promote_types(dtype, torch.float32)
    operands = (borrowed(torch.as_tensor(x, dtype=least, device="cpu")) for x in (left, right))
    result = adopt(function(*operands), dtype)
    return laid_out_as(left, result) if getattr(left, "dtype", None) == dtype else result


@rewrite("pow", makes_floats=True)
def power(x: Any, exponent: Any) -> torch.Tensor:
    """Square roots and small whole powers are multiplied out from the left."""
    if isinstance(exponent, torch.Tensor) or abs(exponent) not in (0, 0.5, 1, 2, 3, 4):
        return _of_both(cf.pow, x, exponent)
    require((dtype := torch.result_type(x, exponent)).is_floating_point)
    base = wide(x.to(dtype))
    if abs(exponent) == 0.5:
        result = base.sqrt()
    else:
        result = math.prod([base] * int(abs(exponent)), start=torch.ones_like(base))
    return (result.reciprocal() if exponent < 0 else result).to(dtype)


@kernel("atan2", makes_floats=True)
def angle(y: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
    return _of_both(atan2, y if x.is_floating_point() else _floats(y), x)


for _name in ("fmod", "remainder", "floor_divide"):
    _function = functools.partial(cf.combine, fn=getattr(np, _name))
    kernel(_name, makes_floats=True)(functools.partial(_of_both, _function))


@rewrite("div", makes_floats=True)
def whole_quotient(left: Any, right: Any, *, rounding_mode: str) -> torch.Tensor:
    require(
        torch.result_type(left, right).is_floating_point and rounding_mode in ("floor", "trunc")
    )
    return torch.floor_divide(left, right) if rounding_mode == "floor" else (left / right).trunc()


@rewrite("round")
def round_to_decimals(x: torch.Tensor, *, decimals: int) -> torch.Tensor:
    require(abs(decimals) < 39)
    y, unit = wide(x), float(10 ** abs(decimals))
    return ((y * unit).round() / unit if decimals > 0 else (y / unit).round() * unit).to(x.dtype)


def _cover_ignoring_nan(name: str, extreme: Callable[..., torch.Tensor]) -> None:
    @rewrite(name)
    def rule(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
        return extreme(torch.where(a.isnan(), b, a), torch.where(b.isnan(), a, b))


_cover_ignoring_nan("fmax", torch.maximum)
_cover_ignoring_nan("fmin", torch.minimum)


@rewrite("hardshrink_backward", "softshrink_backward")
def shrink_backward(grad: torch.Tensor, x: torch.Tensor, bound: float) -> torch.Tensor:
    return grad.masked_fill(x.abs() <= bound, 0)


def _common_dtype(*operands: Any) -> torch.dtype:
    """As in PyTorch, a tensor with axes outranks one with none, and a float outranks an integer."""
    tensors = [x for x in operands if isinstance(x, torch.Tensor)]
    floats = [x for x in tensors if x.is_floating_point()]
    deciding = [x for x in floats if x.ndim] or floats or tensors
    return functools.reduce(torch.promote_types, [x.dtype for x in deciding])


def _widened(*operands: Any) -> tuple[Any, ...]:
    """The dtype that the operands have together, then each in one no narrower than float32."""
    dtype = _common_dtype(*operands)
    least = torch.float32 if dtype in HALVES else dtype
    return dtype, *(
        x.to(torch.promote_types(x.dtype, least)) if isinstance(x, torch.Tensor) else x
        for x in operands
    )


def _scaled_step(step: Any, left: Any, right: Any, alpha: float) -> torch.Tensor:
    """`step(left, right * alpha)`, in the dtype that the two have together, or in float32."""
    dtype = torch.result_type(left, right)
    left, right = (
        x.to(torch.float32 if dtype in HALVES else dtype) if isinstance(x, torch.Tensor) else x
        for x in (left, right)
    )
    return step(left, right * alpha).to(dtype)


@rewrite("add")
def add(left: Any, right: Any, alpha: float = 1) -> torch.Tensor:
    return _scaled_step(operator.add, left, right, alpha)


@rewrite("sub")
def subtract(left: Any, right: Any, alpha: float = 1) -> torch.Tensor:
    return _scaled_step(operator.sub, left, right, alpha)


@rewrite("rsub")
def subtract_from(right: Any, left: Any, alpha: float = 1) -> torch.Tensor:
    return subtract(left, right, alpha)


@rewrite("addcmul")
def addcmul(x: torch.Tensor, a: torch.Tensor, b: torch.Tensor, *, value: float = 1) -> torch.Tensor:
    dtype, x, a, b = _widened(x, a, b)
    return (x + a * value * b).to(dtype)


@rewrite("addcdiv")
def addcdiv(x: torch.Tensor, a: torch.Tensor, b: torch.Tensor, *, value: float = 1) -> torch.Tensor:
    dtype, x, a, b = _widened(x, a, b)
    return (x + a * value / b).to(dtype)


@rewrite("lerp")
def lerp(start: torch.Tensor, end: torch.Tensor, weight: Any) -> torch.Tensor:
    """From the nearer end, so that both ends are met exactly."""
    dtype, start, end, weight = _widened(start, end, weight)
    span, nearer_start = end - start, abs(weight) < 0.5
    if isinstance(weight, torch.Tensor):
        result = torch.where(nearer_start, start + span * weight, end - span * (1 - weight))
    else:
        result = start + span * weight if nearer_start else end - span * (1 - weight)
    return result.to(dtype)


def in_one_dtype(*operands: Any) -> tuple[Any, ...]:
    """The dtype that the operands have together, then each as an array in which to compute it."""
    require((dtype := _common_dtype(*operands)).is_floating_point)
    least = torch.promote_types(dtype, torch.float32)
    return dtype, *(borrowed(x.to(least)) if torch.is_tensor(x) else x for x in operands)


def _cover_gradient(name: str) -> None:
    @kernel(f"{name}_backward")
    def rule(grad: torch.Tensor, x: torch.Tensor, *, approximate: str = "none") -> torch.Tensor:
        require(approximate in ("none", "tanh"))
        activation = name if approximate == "none" else f"{name}_{approximate}"
        _, *operands = in_one_dtype(grad, x)
        return laid_out_as(grad, adopt(activation_grad(activation, *operands)))


for _name in "tanh", "sigmoid", "silu", "gelu":
    _cover_gradient(_name)
