"""Trace a user's index map: call it once, on stand-ins for the loop counters."""

import inspect
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from cellfold.base.errors import CellfoldError
from cellfold.plan.affine import Index, IndexMap, counters


def _not_affine(what: str) -> CellfoldError:
    allowed = "sums of counters, and products, quotients and remainders with constants"
    return CellfoldError("map_reduce", f"an index map may not use {what}; it takes {allowed}")


class Counter:
    """An index whose value is not known. It refuses whatever would need that value."""

    __array_ufunc__ = None

    def __init__(self, index: Index) -> None:
        self.index = index

    def __add__(self, other: Any) -> "Counter":
        return Counter(self.index + _index(other))

    def __sub__(self, other: Any) -> "Counter":
        return Counter(self.index - _index(other))

    def __rsub__(self, other: Any) -> "Counter":
        return Counter(_index(other) - self.index)

    def __neg__(self) -> "Counter":
        return self * -1

    def __mul__(self, other: Any) -> "Counter":
        return Counter(self.index * _constant(other, "a product of counters"))

    def __floordiv__(self, other: Any) -> "Counter":
        return Counter(self.index // _divisor(other))

    def __mod__(self, other: Any) -> "Counter":
        return Counter(self.index % _divisor(other))

    def __divmod__(self, other: Any) -> tuple["Counter", "Counter"]:
        return self // other, self % other

    def _needs_value(self, *_: Any) -> NoReturn:
        raise _not_affine("a comparison, a branch or the value of a counter")

    def _other_operator(self, *_: Any) -> NoReturn:
        raise _not_affine("this operator")

    __radd__, __rmul__ = __add__, __mul__
    __bool__ = __index__ = __float__ = __lt__ = __le__ = __gt__ = __ge__ = _needs_value
    __eq__ = __ne__ = __hash__ = _needs_value
    __truediv__ = __rtruediv__ = __rfloordiv__ = __rmod__ = __pow__ = __abs__ = _other_operator


def trace_map(function: Callable[..., Any], loops: int, name: str) -> IndexMap:
    """A map takes one counter for each loop and gives a tuple of indices, or one index."""
    point = [Counter(index) for index in counters(loops)]
    require_arity(function, loops, name, "loop counters")
    result = function(*point)
    return tuple(map(_index, result if isinstance(result, tuple | list) else (result,)))


def require_arity(function: Callable[..., Any], count: int, name: str, what: str) -> None:
    try:
        inspect.signature(function).bind(*range(count))
    except TypeError:
        raise CellfoldError("map_reduce", f"{name} must be a function of {count} {what}") from None
    except ValueError:
        return  # It is built in, and has no signature to check.


def _index(item: Any) -> Index:
    return item.index if isinstance(item, Counter) else Index(_constant(item, ""))


def _constant(item: Any, if_counter: str) -> int:
    if isinstance(item, Counter):
        raise _not_affine(if_counter)
    try:
        return operator.index(item)
    except TypeError:
        raise _not_affine(f"a {type(item).__name__}") from None


def _divisor(item: Any) -> int:
    if (divisor := _constant(item, "a division by a counter")) <= 0:
        raise _not_affine(f"a divisor of {divisor}")
    return divisor
