"""Elementary functions and activations, for float32. Half precision widens and rounds once.

Inside a traced function, these also take single elements.
"""

import functools
from collections.abc import Callable
from typing import Any

from cellfold.base.errors import DTypeMismatch, InvalidArgument
from cellfold.ir.expression import HALVES
from cellfold.ir.scalar import Scalar, inverses, rounded, transcendental
from cellfold.ir.scalar.operands import unify
from cellfold.ops.mapping import elementwise
from cellfold.ops.operation import operation
from cellfold.tensor import Tensor

__all__ = [
    "cos", "erf", "exp", "exp2", "expm1", "gelu", "log", "log1p", "log2", "pow", "sigmoid", "silu",
    "sin", "tanh",
]  # fmt: skip


def require_single(name: str, dtype: str) -> None:
    if dtype != "float32" and dtype not in HALVES:
        raise DTypeMismatch(name, [dtype], "it takes float32, float16 and bfloat16")


@functools.cache
def _in_float32(name: str, function: Callable[..., Scalar]) -> Callable[..., Scalar]:
    def element(*given: Any) -> Scalar:
        operands = unify(name, *given)
        require_single(name, dtype := operands[0].dtype)
        return function(*(x.astype("float32") for x in operands)).astype(dtype)

    return element


def _map(name: str, function: Callable[..., Scalar], *operands: Any) -> Tensor:
    return elementwise(name, _in_float32(name, function), *operands)


ROUNDED: dict[str, Callable[[Scalar], Scalar]] = {
    **{name: functools.partial(rounded.correctly_rounded, name) for name in rounded.FUNCTIONS},
    "erfinv": inverses.erfinv,
}


def correctly_rounded(name: str, t: Any) -> Tensor:
    """Any of `ROUNDED`. Those with no public name are for `torch/`."""
    return _map(name, ROUNDED[name], t)


def atan2(y: Any, x: Any) -> Tensor:
    """For `torch/`. The angle of the point (x, y) within 0.501 ulp, with C's special values."""
    return _map("atan2", inverses.atan2, y, x)


@operation
def exp(t: Any) -> Tensor:
    """Within 1 ulp, and the same bits on every machine."""
    return _map("exp", transcendental.exp, t)


@operation
def tanh(t: Any) -> Tensor:
    """Within 1.4 ulp, and the same bits on every machine."""
    return _map("tanh", transcendental.tanh, t)


@operation
def erf(t: Any) -> Tensor:
    """Within 1.4 ulp, and the same bits on every machine."""
    return _map("erf", transcendental.erf, t)


@operation
def sigmoid(t: Any) -> Tensor:
    """`1 / (1 + exp(-t))`, computed so that the exponential cannot overflow."""
    return _map("sigmoid", transcendental.sigmoid, t)


@operation
def silu(t: Any) -> Tensor:
    """`t * sigmoid(t)`."""
    return _map("silu", transcendental.silu, t)


@operation
def gelu(t: Any, *, approximate: str = "none") -> Tensor:
    """`t / 2 * (1 + erf(t / sqrt(2)))`, or with `approximate="tanh"` the usual estimate of that."""
    if approximate not in ("none", "tanh"):
        why = f"approximate is {approximate!r}, not 'none' or 'tanh'"
        raise InvalidArgument("gelu", getattr(t, "shape", ()), why)
    formula = transcendental.gelu if approximate == "none" else transcendental.gelu_tanh
    return _map("gelu", formula, t)


@operation
def log(t: Any) -> Tensor:
    """The natural logarithm, correctly rounded in float32."""
    return correctly_rounded("log", t)


@operation
def log2(t: Any) -> Tensor:
    """The logarithm to base 2, correctly rounded in float32."""
    return correctly_rounded("log2", t)


@operation
def log1p(t: Any) -> Tensor:
    """`log(1 + t)`, correctly rounded in float32."""
    return correctly_rounded("log1p", t)


@operation
def exp2(t: Any) -> Tensor:
    """`2 ** t`, correctly rounded in float32."""
    return correctly_rounded("exp2", t)


@operation
def expm1(t: Any) -> Tensor:
    """`exp(t) - 1`, correctly rounded in float32."""
    return correctly_rounded("expm1", t)


@operation
def sin(t: Any) -> Tensor:
    """The sine of radians, however many, correctly rounded in float32."""
    return correctly_rounded("sin", t)


@operation
def cos(t: Any) -> Tensor:
    """The cosine of radians, however many, correctly rounded in float32."""
    return correctly_rounded("cos", t)


@operation
def pow(a: Any, b: Any) -> Tensor:
    """`a ** b` within 0.501 ulp, with the special values of C's `pow`."""
    return _map("pow", rounded.power, a, b)
