"""Index expressions: affine in the loop counters, with division and remainder by constants."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cellfold.plan.shapes import Shape


@dataclass(frozen=True)
class Division:
    """`dividend // divisor`, or `dividend % divisor`. The divisor is positive."""

    dividend: "Index"
    divisor: int
    remainder: bool = False


Atom = int | Division
"""The number of a loop, or a division."""


@dataclass(frozen=True)
class Index:
    """A constant plus a sum of atoms, each with a coefficient that is not zero."""

    constant: int = 0
    terms: tuple[tuple[Atom, int], ...] = ()

    def __add__(self, other: "Index | int") -> "Index":
        if not isinstance(other, Index):
            return Index(self.constant + other, self.terms)
        merged = dict(self.terms)
        for atom, coefficient in other.terms:
            merged[atom] = merged.get(atom, 0) + coefficient
        terms = tuple(term for term in merged.items() if term[1])
        return Index(self.constant + other.constant, terms)

    __radd__ = __add__

    def __mul__(self, factor: int) -> "Index":
        terms = tuple((atom, coefficient * factor) for atom, coefficient in self.terms if factor)
        return Index(self.constant * factor, terms)

    def __sub__(self, other: "Index | int") -> "Index":
        return self + other * -1

    def __floordiv__(self, divisor: int) -> "Index":
        if divisor == 1:
            return self
        return _of(Division(self, divisor)) if self.terms else Index(self.constant // divisor)

    def __mod__(self, divisor: int) -> "Index":
        if divisor == 1 or not self.terms:
            return Index(self.constant % divisor)
        return _of(Division(self, divisor, remainder=True))

    def at(self, point: Sequence[Any]) -> Any:
        """The value at a point. The counters may be integers, arrays or other expressions."""
        total: Any = None
        for atom, coefficient in self.terms:
            if isinstance(atom, int):
                part = point[atom]
            else:
                dividend = atom.dividend.at(point)
                part = dividend % atom.divisor if atom.remainder else dividend // atom.divisor
            total = part * coefficient if total is None else total + part * coefficient
        return self.constant if total is None else total + self.constant

    def bounds(self, extents: Shape) -> tuple[int, int]:
        """Bounds on the value, both included, over loops that are not empty.

        They are exact if there is no division.
        """
        low = high = self.constant
        for atom, coefficient in self.terms:
            ends = [end * coefficient for end in _bounds(atom, extents)]
            low, high = low + min(ends), high + max(ends)
        return low, high

    def divisions(self) -> Iterator[Division]:
        """Every division in the expression, inner ones first."""
        for atom, _ in self.terms:
            if isinstance(atom, Division):
                yield from atom.dividend.divisions()
                yield atom

    def loops(self) -> set[int]:
        """The loops that the expression mentions."""
        parts = (self, *(division.dividend for division in self.divisions()))
        return {atom for part in parts for atom, _ in part.terms if isinstance(atom, int)}

    def __str__(self) -> str:
        parts = [
            (coefficient, _show(atom, abs(coefficient), alone=coefficient == 1))
            for atom, coefficient in self.terms
        ]
        if self.constant or not parts:
            parts.append((self.constant, str(abs(self.constant))))
        text = "".join(f" {'-' if sign < 0 else '+'} {part}" for sign, part in parts)
        return text[3:] if text[1] == "+" else f"-{text[3:]}"


IndexMap = tuple[Index, ...]
"""One expression for each axis of a tensor."""


@functools.cache
def counters(count: int) -> IndexMap:
    """The counters of the first loops."""
    return tuple(_of(loop) for loop in range(count))


def as_map(point: Sequence[Any]) -> IndexMap:
    """The index map that gives a point of expressions and integers."""
    return tuple(Index() + at for at in point)


def offset_of(index: IndexMap, strides: Sequence[int]) -> Index:
    constant, merged = 0, dict[Atom, int]()
    for part, stride in zip(index, strides, strict=True):
        constant += part.constant * stride
        for atom, coefficient in part.terms:
            merged[atom] = merged.get(atom, 0) + coefficient * stride
    return Index(constant, tuple(term for term in merged.items() if term[1]))


def _of(atom: Atom) -> Index:
    return Index(0, ((atom, 1),))


def _bounds(atom: Atom, extents: Shape) -> tuple[int, int]:
    if isinstance(atom, int):
        return 0, extents[atom] - 1
    low, high = atom.dividend.bounds(extents)
    first, last = low // atom.divisor, high // atom.divisor
    if not atom.remainder:
        return first, last
    return (low % atom.divisor, high % atom.divisor) if first == last else (0, atom.divisor - 1)


def _show(atom: Atom, factor: int, alone: bool) -> str:
    if isinstance(atom, int):
        text = f"i{atom}"
    else:
        inner = str(atom.dividend)
        inner = inner if inner.isalnum() else f"({inner})"
        text = f"{inner} {'%' if atom.remainder else '//'} {atom.divisor}"
        text = text if alone else f"({text})"
    return text if factor == 1 else f"{factor}*{text}"
