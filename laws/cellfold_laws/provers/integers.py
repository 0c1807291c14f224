"""Integers and truth values that build Z3 formulas as ordinary Python code computes with them."""

import contextlib
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Protocol
from unittest import mock

import z3


class Decider(Protocol):
    """What the values ask of the path that they are on."""

    def branch(self, condition: Any) -> bool: ...
    def divide(self, dividend: "Int", divisor: "Int") -> tuple[Any, Any]: ...
    def wraps(self, dividend: "Int", modulus: int) -> None: ...
    def value_of(self, number: "Int") -> int: ...


class Symbol:
    decider: ClassVar[Decider]
    __slots__ = ("id", "term")
    __array_ufunc__ = None

    def __init__(self, term: Any) -> None:
        self.term, self.id = term, term.get_id()

    def __repr__(self) -> str:
        return f"<{self.term}>"

    def __format__(self, specification: str) -> str:
        return "<symbolic>"


_built: dict[tuple[Any, ...], Any] = {}


def make(kind: type[Symbol], function: Callable[..., Any], *operands: Symbol) -> Any:
    """Paths repeat one another's first steps, so each formula is built once."""
    key = (function, *(operand.id for operand in operands))
    if key not in _built:
        _built[key] = kind(function(*(operand.term for operand in operands))), operands
    return _built[key][0]


def lift(value: Any) -> "Int":
    if isinstance(value, Int):
        return value
    if isinstance(value, Bool):
        return make(Int, z3.If, value, lift(1), lift(0))  # type: ignore[no-any-return]
    key = (int, operator.index(value))
    if key not in _built:
        _built[key] = Int(z3.IntVal(int(key[1])))
    return _built[key]  # type: ignore[no-any-return]


def truth(value: Any) -> "Bool":
    if isinstance(value, Int):
        return value != 0  # type: ignore[no-any-return]
    return value if isinstance(value, Bool) else _TRUTHS[bool(value)]


_ROUNDINGS = {
    **dict.fromkeys((operator.lt, operator.ge), math.ceil),
    **dict.fromkeys((operator.le, operator.gt), math.floor),
}
"""The integer with which a comparison comes out as it does with a float."""


def _binary(
    kind: Callable[[], type[Symbol]], function: Callable[..., Any], flip: bool = False
) -> Any:
    def method(self: Any, other: Any) -> Any:
        if isinstance(other, float) and function in _ROUNDINGS and math.isfinite(other):
            other = _ROUNDINGS[function](other)
        if not isinstance(other, Symbol) and not hasattr(other, "__index__"):
            return NotImplemented
        left, right = (lift(other), lift(self)) if flip else (lift(self), lift(other))
        return make(kind(), function, left, right)

    return method


class _Number(Symbol):
    """Arithmetic is on mathematical integers, with Python's floor division."""

    __slots__ = ()
    __add__, __radd__ = (_binary(lambda: Int, operator.add, flip) for flip in (False, True))
    __sub__, __rsub__ = (_binary(lambda: Int, operator.sub, flip) for flip in (False, True))
    __mul__, __rmul__ = (_binary(lambda: Int, operator.mul, flip) for flip in (False, True))
    __lt__, __le__ = _binary(lambda: Bool, operator.lt), _binary(lambda: Bool, operator.le)
    __gt__, __ge__ = _binary(lambda: Bool, operator.gt), _binary(lambda: Bool, operator.ge)
    __eq__, __ne__ = _binary(lambda: Bool, operator.eq), _binary(lambda: Bool, operator.ne)

    def __bool__(self) -> bool:
        return self.decider.branch(truth(self))

    def __index__(self) -> int:
        """Fork on each value that this can have, which only ends if there are few."""
        return self.decider.value_of(lift(self))

    def __hash__(self) -> int:
        return hash(self.__index__())


class Int(_Number):
    """It passes for an `int`, so that `isinstance` hides no branch from it."""

    __slots__ = ()
    __class__ = property(lambda _: int)

    def __neg__(self) -> Any:
        return 0 - self

    def __abs__(self) -> Any:
        return pick(self < 0, -self, self)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        if other == 0:
            raise ZeroDivisionError("integer division or modulo by zero")
        if other < 0:
            quotient, remainder = divmod(-self, -other)
            return quotient, -remainder
        if isinstance(other, Symbol):
            return self.decider.divide(self, lift(other))
        self.decider.wraps(self, other)
        return make(Int, operator.truediv, self, lift(other)), make(
            Int, operator.mod, self, lift(other)
        )

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return divmod(lift(other), self)

    def __floordiv__(self, other: Any) -> Any:
        return divmod(self, other)[0]

    def __rfloordiv__(self, other: Any) -> Any:
        return divmod(lift(other), self)[0]

    def __mod__(self, other: Any) -> Any:
        return divmod(self, other)[1]

    def __rmod__(self, other: Any) -> Any:
        return divmod(lift(other), self)[1]

    def __lshift__(self, places: int) -> Any:
        return self * (1 << operator.index(places))

    def __rshift__(self, places: int) -> Any:
        return self // (1 << operator.index(places))

    def __and__(self, mask: Any) -> Any:
        """Only with a mask that keeps the low bits, or clears them."""
        if isinstance(mask, Symbol) or max(mask + 1, -mask).bit_count() != 1:
            return NotImplemented
        return self % (mask + 1) if mask >= 0 else self - self % -mask

    __rand__ = __and__


class Bool(_Number):
    """`and`, `or` and `if` fork the path. `&` and `|` do not."""

    __slots__ = ()

    def __and__(self, other: Any) -> Any:
        return make(Bool, z3.And, self, truth(other))

    def __or__(self, other: Any) -> Any:
        return make(Bool, z3.Or, self, truth(other))

    __rand__, __ror__ = __and__, __or__


_TRUTHS = {value: Bool(z3.BoolVal(value)) for value in (False, True)}


def negation(condition: Any) -> Any:
    return make(Bool, z3.Not, condition) if isinstance(condition, Bool) else not condition


def pick(condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` for integers, without a fork."""
    if isinstance(condition, Symbol):
        return make(Int, z3.If, truth(condition), lift(yes), lift(no))
    return yes if condition else no


@contextlib.contextmanager
def merged_extremes() -> Iterator[None]:
    """Make `min` and `max` of two integers formulas. As forks they would double the paths."""

    def merged(builtin: Any, prefers_second: Callable[[Any, Any], Any]) -> Callable[..., Any]:
        def extreme(*args: Any, **options: Any) -> Any:
            if len(args) == 2 and not options and any(isinstance(arg, Int) for arg in args):
                return pick(prefers_second(*args), args[1], args[0])
            return builtin(*args, **options)

        return extreme

    with mock.patch.multiple(
        "builtins", min=merged(min, operator.gt), max=merged(max, operator.lt)
    ):
        yield
