"""Real numbers for Z3, on which straight-line NumPy code runs unchanged."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import z3


def _term(value: Any) -> Any:
    return value.term if isinstance(value, Real) else z3.RealVal(value)


def _arithmetic(function: Callable[[Any, Any], Any]) -> Any:
    return lambda a, b: Real(function(_term(a), _term(b)))


def _reflected(function: Callable[[Any, Any], Any]) -> Any:
    return lambda a, b: Real(function(_term(b), _term(a)))


def _comparison(function: Callable[[Any, Any], Any]) -> Any:
    return lambda a, b: function(_term(a), _term(b))


class Real:
    """A comparison gives a formula. Code that branches on one fails, so none is taken on trust."""

    def __init__(self, term: Any) -> None:
        self.term = term

    __add__, __radd__ = _arithmetic(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _arithmetic(operator.mul), _reflected(operator.mul)
    __truediv__ = _arithmetic(operator.truediv)
    __le__, __lt__ = _comparison(operator.le), _comparison(operator.lt)
    __ge__, __gt__ = _comparison(operator.ge), _comparison(operator.gt)

    def __neg__(self) -> "Real":
        return Real(-self.term)

    def __abs__(self) -> "Real":
        return Real(z3.If(self.term < 0, -self.term, self.term))

    def __bool__(self) -> bool:
        raise TypeError("a symbolic real number has no truth value")

    def __array_ufunc__(self, function: np.ufunc, method: str, *operands: Any) -> "Real":
        """No real number is NaN, so `fmin` is `minimum`."""
        first_wins = {"minimum": operator.le, "fmin": operator.le}
        first_wins |= {"maximum": operator.ge, "fmax": operator.ge}
        a, b = map(_term, operands)
        return Real(z3.If(first_wins[function.__name__](a, b), a, b))


def reals(names: str) -> list[Any]:
    return [Real(z3.Real(name)) for name in names.split()]
