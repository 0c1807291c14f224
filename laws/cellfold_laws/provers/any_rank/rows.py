"""Tuples of symbolic length, and what Python's operators and built-in functions make of them."""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import z3

from cellfold_laws.provers.integers import Bool, Int, Symbol, lift, make, negation, pick, truth

PLACE = Int(z3.Int("place!"))
"""Stands for the place in a row's formula."""


def each(function: Callable[..., Any], *items: Any) -> Any:
    """Apply a function to the matching leaves of items that may be tuples."""
    if type(items[0]) is tuple:
        return tuple(each(function, *parts) for parts in zip(*items, strict=True))
    return function(*items)


def _substituted(term: Any, old: Any, new: Any) -> Any:
    """`z3.substitute` spends far longer on types."""
    arrays = ((z3.Ast * 1)(it.as_ast()) for it in (old, new))
    kind = z3.BoolRef if isinstance(term, z3.BoolRef) else z3.ArithRef
    return kind(z3.Z3_substitute(term.ctx_ref(), term.as_ast(), 1, *arrays), term.ctx)


def moved(item: Any, old: Int, new: Any) -> Any:
    def leaf(x: Any) -> Any:
        return make(type(x), _substituted, x, old, lift(new)) if isinstance(x, Symbol) else x

    return each(leaf, item)


def either(condition: Any, yes: Any, no: Any) -> Any:
    def leaf(a: Any, b: Any) -> Any:
        if isinstance(a, bool | Bool) and isinstance(b, bool | Bool):
            return Bool(z3.If(truth(condition).term, truth(a).term, truth(b).term))
        return pick(condition, a, b)

    return each(leaf, yes, no)


class Row:
    """`item` is a formula in `PLACE`, or a tuple of them."""

    __class__ = property(lambda _: tuple)
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, length: Any, item: Any) -> None:
        self.length, self.item = length, item

    def at(self, place: Any) -> Any:
        return moved(self.item, PLACE, place)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            if not -self.length <= key < self.length:
                raise IndexError("tuple index out of range")
            return self.at(key + self.length if key < 0 else key)
        if key.step is not None:
            return tuple(iter(self))[key]
        first, end = (
            default if it is None else min(max(it + self.length if it < 0 else it, 0), self.length)
            for it, default in ((key.start, 0), (key.stop, self.length))
        )
        return Row(max(end - first, 0), self.at(PLACE + first))

    def __add__(self, other: Any) -> Any:
        return joined(self, other)

    def __radd__(self, other: Any) -> Any:
        return joined(other, self)

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, tuple) or self.length != length_of(other):
            return False
        return not some(mapped(lambda pair: pair[0] != pair[1], zipped(self, other)))

    def __ne__(self, other: Any) -> Any:
        return not self == other

    def __bool__(self) -> bool:
        return bool(self.length != 0)

    def __contains__(self, value: Any) -> bool:
        return some(mapped(lambda item: item == value, self))

    def __len__(self) -> int:
        """What has no rule here forks on every length, which is slow but leaves nothing out."""
        return operator.index(self.length)

    def __iter__(self) -> Iterator[Any]:
        return map(self.at, range(self.__len__()))


def is_row(value: Any) -> bool:
    return type(value) is Row


def as_tuple(items: Any) -> Any:
    return items if is_row(items) else tuple(items)


def length_of(items: Any) -> Any:
    return items.length if is_row(items) else len(items)


def _row(items: Any) -> Row:
    if is_row(items):
        return items  # type: ignore[no-any-return]
    *earlier, item = list(items) or [0]
    for place, other in enumerate(earlier):
        item = either(place == PLACE, other, item)
    return Row(len(items), item)


def joined(*parts: Any) -> Any:
    if not any(map(is_row, parts)):
        return tuple(item for part in parts for item in part)
    whole, *others = (_row(part) for part in map(as_tuple, parts) if is_row(part) or part)
    for part in others:
        item = either(whole.length > PLACE, whole.item, part.at(PLACE - whole.length))
        whole = Row(whole.length + part.length, item)
    return whole


def zipped(*parts: Any, strict: bool = False) -> Row:
    first, *others = rows = [_row(as_tuple(part)) for part in parts]
    length = first.length
    for other in others:
        if strict and other.length != length:
            raise ValueError("zip() arguments have different lengths")
        length = length if strict else min(length, other.length)
    return Row(length, tuple(row.item for row in rows))


def mapped(function: Callable[[Any], Any], row: Row) -> Any:
    return Symbol.decider.mapped(function, row)  # type: ignore[attr-defined]


def some(row: Any) -> bool:
    if not is_row(row):
        return any(row)
    return Symbol.decider.some(Row(row.length, truth(row.item)))  # type: ignore[attr-defined,no-any-return]


def _all(row: Row) -> bool:
    return not some(Row(row.length, negation(truth(row.item))))


def _reduced(function: Any, row: Any, start: Any) -> Any:
    return (
        start & _all(row) if function is operator.and_ else functools.reduce(function, row, start)
    )


def counted(*bounds: Any) -> Any:
    if len(bounds) > 2:
        return range(*bounds)
    first, end = (0, *bounds)[-2:]
    return Row(max(end - first, 0), PLACE + first)


def whole_of(name: str, *rows: Sequence[int]) -> Any:
    """A number of which all that is known is that equal rows give equal ones."""
    return Symbol.decider.whole_of(name, zipped(*rows, strict=True))  # type: ignore[attr-defined]


RULES: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((tuple, list), as_tuple),
    **{len: length_of, zip: zipped, range: counted, any: some},
    all: _all,
    enumerate: lambda row: Row(row.length, (PLACE, row.item)),
    reversed: lambda row: Row(row.length, row.at(row.length - 1 - PLACE)),
    map: lambda function, *rows: mapped(lambda items: function(*items), zipped(*rows)),
    functools.reduce: _reduced,
    math.prod: lambda row: whole_of("product", row),
}
"""What each function does when it is given a row, or a symbol for a length."""
