"""exp, tanh, erf and the activations, for float32. Half precision widens and rounds once.

Inside a traced function, these also take single elements.
"""

import functools
from collections.abc import Callable
from typing import Any

from cellfold.base.errors import DTypeMismatch, InvalidArgument
from cellfold.ir.expression import HALVES
from cellfold.ir.scalar import Scalar, transcendental
from cellfold.ops.mapping import elementwise
from cellfold.ops.operation import operation
from cellfold.tensor import Tensor

__all__ = ["erf", "exp", "gelu", "sigmoid", "silu", "tanh"]


def require_single(name: str, dtype: str) -> None:
    if dtype != "float32" and dtype not in HALVES:
        raise DTypeMismatch(name, [dtype], "it takes float32, float16 and bfloat16")


@functools.cache
def _in_float32(name: str, function: Callable[[Scalar], Scalar]) -> Callable[[Scalar], Scalar]:
    def element(x: Scalar) -> Scalar:
        require_single(name, x.dtype)
        return function(x.astype("float32")).astype(x.dtype)

    return element


def _map(name: str, function: Callable[[Scalar], Scalar], t: Any) -> Tensor:
    return elementwise(name, _in_float32(name, function), t)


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
