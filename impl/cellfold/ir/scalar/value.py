"""The stand-in for one element while a function is traced."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from cellfold.base.errors import CellfoldError


def untraceable(what: str, advice: str = "") -> CellfoldError:
    advice = f"{advice}, or pass" if advice else "pass"
    return CellfoldError(
        "trace",
        f"{what} is not one of cellfold's exact primitives; "
        f"{advice} opaque=True to call the function on each element in Python",
    )


METHODS: dict[str, Callable[..., "Scalar"]] = {}
"""What a scalar's operators and NumPy's functions do to it, by name. `functions.py` fills this."""


def _call(name: str, *operands: Any) -> "Scalar":
    if name not in METHODS:
        raise untraceable(f"numpy.{name}", f"use cf.{name}" if name in ("exp", "tanh") else "")
    return METHODS[name](*operands)


def _unary(name: str) -> Callable[["Scalar"], "Scalar"]:
    return lambda self: _call(name, self)


def _binary(name: str) -> Callable[["Scalar", Any], "Scalar"]:
    return lambda self, other: _call(name, self, other)


def _reflected(name: str) -> Callable[["Scalar", Any], "Scalar"]:
    return lambda self, other: _call(name, other, self)


class Scalar:
    """One element of unknown value: a primitive applied to other scalars.

    A *weak* scalar stands for a Python number, such as an index. Like one, it computes in int64 or
    float64, and takes the dtype of the first element that it meets.
    """

    __slots__ = ("dtype", "operands", "primitive", "weak", "word")

    def __init__(
        self,
        primitive: str,
        dtype: str,
        operands: tuple["Scalar", ...] = (),
        word: int = 0,
        weak: bool = False,
    ) -> None:
        self.primitive, self.dtype, self.operands = primitive, dtype, operands
        self.word, self.weak = word, weak

    def __repr__(self) -> str:
        return f"<traced {self.dtype} element>"

    def astype(self, dtype: Any) -> "Scalar":
        """The value in another dtype."""
        return _call("astype", self, dtype)

    def view(self, dtype: Any) -> "Scalar":
        """The bits as another dtype of the same width."""
        return _call("view", self, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise untraceable(f"this use of numpy.{ufunc.__name__}")
        return _call(ufunc.__name__, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if kwargs or len(args) != 3:
            raise untraceable(f"this use of numpy.{function.__name__}")
        return _call(function.__name__, *args)

    def __bool__(self) -> NoReturn:
        raise untraceable(
            "a branch on an element (if, and, or, not, or Python's max and min)",
            "use cf.where, &, |, ~, cf.maximum and cf.minimum",
        )

    def __round__(self, digits: int | None = None) -> NoReturn:
        raise untraceable("Python's round", "use numpy.rint")

    def __float__(self) -> NoReturn:
        raise untraceable("making a Python number of an element (as math's functions and a[i] do)")

    __int__ = __index__ = __float__

    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("absolute"), _unary("invert")
    __add__, __radd__ = _binary("add"), _reflected("add")
    __sub__, __rsub__ = _binary("subtract"), _reflected("subtract")
    __mul__, __rmul__ = _binary("multiply"), _reflected("multiply")
    __truediv__, __rtruediv__ = _binary("divide"), _reflected("divide")
    __floordiv__, __rfloordiv__ = _binary("floor_divide"), _reflected("floor_divide")
    __mod__, __rmod__ = _binary("remainder"), _reflected("remainder")
    __pow__, __rpow__ = _binary("power"), _reflected("power")
    __and__, __rand__ = _binary("bitwise_and"), _reflected("bitwise_and")
    __or__, __ror__ = _binary("bitwise_or"), _reflected("bitwise_or")
    __xor__, __rxor__ = _binary("bitwise_xor"), _reflected("bitwise_xor")
    __lshift__, __rlshift__ = _binary("left_shift"), _reflected("left_shift")
    __rshift__, __rrshift__ = _binary("right_shift"), _reflected("right_shift")
    __lt__, __le__ = _binary("less"), _binary("less_equal")
    __gt__, __ge__ = _binary("greater"), _binary("greater_equal")
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
