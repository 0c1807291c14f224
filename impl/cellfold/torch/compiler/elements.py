"""The exact operations on single elements, and on integers, in cellfold's terms.

In the block PyTorch runs these itself. A translation takes the ATen operation's arguments, of which
one at least is a stand-in, and gives a traced value. It serves the in-place form too.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

import cellfold as cf
from cellfold.torch.bridge import HALVES, borrowed
from cellfold.torch.compiler.stand_in import TO_NUMPY, StandIn, expect

Function = TypeVar("Function", bound=Callable[..., Any])

TRANSLATIONS: dict[str, Callable[..., Any]] = {}


def translates(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        TRANSLATIONS.update(dict.fromkeys(names, function))
        return function

    return register


def converted(x: Any, dtype: torch.dtype) -> Any:
    """A tensor or a number, as PyTorch converts it. Half precision is reached by way of float32."""
    expect(dtype in TO_NUMPY, f"cellfold has no {dtype}")
    if not isinstance(x, StandIn):
        with _disable_current_modes():
            exact = torch.float64 if isinstance(x, float) else None
            return borrowed(torch.as_tensor(x, dtype=exact, device="cpu").to(dtype))
    value: Any = x.read()
    if x.dtype == dtype:
        return value
    if dtype == torch.bool:
        return cf.not_equal(value, 0)
    expect(dtype.is_floating_point or not x.is_floating_point(), "a float becomes an integer")
    if dtype in HALVES and x.dtype != torch.float32:
        value = cf.astype(value, "float32")
    return cf.astype(value, TO_NUMPY[dtype])


def promoted(*operands: Any, dtype: torch.dtype | None = None) -> list[Any]:
    return [converted(x, dtype or torch.result_type(*operands)) for x in operands]


def _widely(function: Callable[..., Any], dtype: torch.dtype, x: Any, factor: Any) -> Any:
    """PyTorch does not round a number, or a tensor with no axes, to half precision on the right."""
    if dtype not in HALVES or (torch.is_tensor(factor) and factor.ndim):
        return function(*promoted(x, factor, dtype=dtype))
    wide = function(cf.astype(converted(x, dtype), "float32"), converted(factor, torch.float32))
    return cf.astype(wide, TO_NUMPY[dtype])


@translates("mul")
def multiply(left: Any, right: Any) -> Any:
    dtype = torch.result_type(left, right)
    return _widely(cf.bitwise_and if dtype == torch.bool else cf.multiply, dtype, left, right)


@translates("div")
def divide(left: Any, right: Any, *, rounding_mode: str | None = None) -> Any:
    expect(rounding_mode is None, "integers are divided")
    dtype = torch.result_type(left, right)
    dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
    return _widely(cf.divide, dtype, left, right)


@translates("reciprocal")
def reciprocal(x: StandIn) -> Any:
    return divide(1, x)


def _translate_sum(name: str, function: Callable[..., Any]) -> None:
    @translates(name)
    def translation(left: Any, right: Any, alpha: float = 1) -> Any:
        expect(alpha == 1, "integers are scaled")
        return function(*promoted(left, right))


_translate_sum("add", cf.add)
_translate_sum("sub", cf.subtract)
_translate_sum("rsub", lambda right, left: cf.subtract(left, right))


def _together(function: Callable[..., Any], *operands: Any, dtype: Any = None) -> Any:
    return function(*promoted(*operands, dtype=dtype))


_OF_TWO = {
    **{"eq": cf.equal, "ne": cf.not_equal, "lt": cf.less, "le": cf.less_equal},
    **{"gt": cf.greater, "ge": cf.greater_equal, "maximum": cf.maximum, "minimum": cf.minimum},
    **{"bitwise_and": cf.bitwise_and, "bitwise_or": cf.bitwise_or, "bitwise_xor": cf.bitwise_xor},
}
for _name, _function in _OF_TWO.items():
    translates(_name)(functools.partial(_together, _function))
for _name in "and", "or", "xor":
    _function = getattr(cf, f"bitwise_{_name}")
    translates(f"logical_{_name}")(functools.partial(_together, _function, dtype=torch.bool))

translates("logical_not")(functools.partial(_together, cf.invert, dtype=torch.bool))
translates("bitwise_not")(lambda x: cf.invert(x.read()))
translates("neg")(lambda x: cf.negative(x.read()))
translates("abs")(lambda x: cf.abs(x.read()))
translates("isnan")(lambda x: cf.not_equal(x.read(), x.read()))


@translates("where")
def where(condition: torch.Tensor, a: Any, b: Any) -> Any:
    return cf.where(converted(condition, torch.bool), *promoted(a, b))


@translates("masked_fill")
def masked_fill(x: torch.Tensor, mask: torch.Tensor, value: Any) -> Any:
    return cf.where(converted(mask, torch.bool), *promoted(value, x, dtype=x.dtype))


@translates("nan_to_num")
def nan_to_num(x: StandIn, nan: Any = None, highest: Any = None, lowest: Any = None) -> Any:
    value, limits = x.read(), torch.finfo(x.dtype)
    result: Any = value
    for found, given, usual in (
        (value != value, nan, 0),
        (value == np.inf, highest, limits.max),
        (value == -np.inf, lowest, limits.min),
    ):
        result = cf.where(found, converted(usual if given is None else given, x.dtype), result)
    return result


@translates("clamp", "clamp_min")
def clamp(x: torch.Tensor, low: Any = None, high: Any = None) -> Any:
    """An element that equals a number stays, and between tensors -0.0 is the smaller zero."""
    bounds = [bound for bound in (low, high) if bound is not None]
    expect(all(torch.result_type(x, it) == x.dtype for it in bounds), "a bound changes the dtype")
    value = converted(x, x.dtype)
    for bound, extreme, beyond in (low, cf.maximum, cf.less), (high, cf.minimum, cf.greater):
        if torch.is_tensor(bound):
            value = extreme(value, converted(bound, x.dtype))
        elif bound is not None:
            expect(bound == bound, "a bound is NaN")
            bound = converted(bound, x.dtype)
            value = cf.where(beyond(value, bound), bound, value)
    return value


translates("clamp_max")(lambda x, high: clamp(x, None, high))
translates("relu")(lambda x: clamp(x, 0))
translates("hardtanh")(lambda x, low=-1, high=1: clamp(x, low, high))


def _unrounded(x: torch.Tensor, *numbers: Any) -> list[Any]:
    """These kernels compare half precision with a number in float32."""
    return promoted(x, *numbers, dtype=torch.float32 if x.dtype in HALVES else x.dtype)


@translates("threshold_backward")
def threshold_backward(grad: torch.Tensor, x: torch.Tensor, threshold: float) -> Any:
    return cf.where(cf.less_equal(*_unrounded(x, threshold)), 0, promoted(grad, x)[0])


@translates("hardtanh_backward")
def hardtanh_backward(grad: torch.Tensor, x: torch.Tensor, *bounds: float) -> Any:
    value, low, high = _unrounded(x, *bounds)
    return cf.where((value <= low) | (value >= high), 0, promoted(grad, x)[0])


@translates("leaky_relu_backward")
def leaky_relu_backward(grad: torch.Tensor, x: torch.Tensor, slope: float, _: bool = False) -> Any:
    return cf.where(converted(x, x.dtype) > 0, converted(grad, grad.dtype), multiply(grad, slope))


translates("leaky_relu")(lambda x, slope=0.01: leaky_relu_backward(x, x, slope))


def _axes(x: StandIn, dims: Any) -> Any:
    expect(x.ndim and x.numel(), "nothing is reduced")
    return dims if isinstance(dims, int) else tuple(dims or range(x.ndim))


def _translate_fold(name: str, fold: Callable[..., Any], fixed: torch.dtype | None = None) -> None:
    @translates(name)
    def translation(x: StandIn, dims: Any = None, keepdim: bool = False) -> Any:
        expect(fixed != torch.bool or dims != [], "no axis is named")
        return fold(converted(x, fixed or x.dtype), _axes(x, dims), keepdims=keepdim)


_translate_fold("amax", cf.max)
_translate_fold("amin", cf.min)
_translate_fold("argmax", cf.argmax)
_translate_fold("argmin", cf.argmin)
_translate_fold("any", cf.max, torch.bool)
_translate_fold("all", cf.min, torch.bool)


@translates("sum")
def integer_sum(x: StandIn, dims: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    return cf.sum(_integers(x, dtype), _axes(x, dims), keepdims=keepdim)


@translates("cumsum")
def integer_cumsum(x: StandIn, dim: int, *, dtype: Any = None) -> Any:
    return cf.cumulative_sum(_integers(x, dtype), _axes(x, dim))


def _integers(x: StandIn, dtype: torch.dtype | None) -> Any:
    expect(not x.is_floating_point() and dtype in (None, torch.int32, torch.int64), "it is inexact")
    return converted(x, dtype or torch.int64)
