"""Turn offsets with division into plain strides, by splitting loops.

A loop over `i < 6` that reads `i // 2` is two loops, `high < 3` and `low < 2`, that read `high`.
The points are visited in the same order, so a fold is the same fold.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from cellfold.plan.affine import Index, counters
from cellfold.plan.shapes import Shape


class Straight(NamedTuple):
    """Loops, of which the first `outer` are output loops, and offsets over them."""

    extents: Shape
    outer: int
    offsets: tuple[Index, ...]

    @property
    def strided(self) -> bool:
        """Whether no division is left."""
        return not any(any(offset.divisions()) for offset in self.offsets)

    def strides(self, operand: int) -> Shape:
        """How far a step of each loop moves an offset that has no division."""
        coefficients = dict(self.offsets[operand].terms)
        return tuple(coefficients.get(loop, 0) for loop in range(len(self.extents)))


def straighten(extents: Shape, outer: int, offsets: Sequence[Index]) -> Straight:
    """The same walk with as few divisions as splitting can leave. No loop may be empty."""
    walk = Straight(extents, outer, tuple(simplify(offset, extents) for offset in offsets))
    while (cut := _useful_cut(walk)) is not None:
        walk = _split(walk, *cut)
    return walk


def simplify(index: Index, extents: Shape) -> Index:
    """An equal expression with no remainder, and no division that the loops' ranges settle."""
    turning = [it for it in index.terms if isinstance(it[0], int) and extents[it[0]] != 1]
    if all(isinstance(atom, int) for atom, _ in index.terms):
        return Index(index.constant, tuple(turning))
    total = Index(index.constant)
    for atom, coefficient in index.terms:
        if isinstance(atom, int):
            part = Index(0, ((atom, 1),)) if extents[atom] != 1 else Index()
        else:
            dividend = simplify(atom.dividend, extents)
            part = _quotient(dividend, atom.divisor, extents)
            if atom.remainder:
                part = dividend - part * atom.divisor
        total += part * coefficient
    return total


def _quotient(dividend: Index, divisor: int, extents: Shape) -> Index:
    whole = Index(0, tuple((atom, c // divisor) for atom, c in dividend.terms if c % divisor == 0))
    rest = dividend - whole * divisor
    low, high = rest.bounds(extents)
    return whole + (low // divisor if low // divisor == high // divisor else rest // divisor)


def _useful_cut(walk: Straight) -> tuple[int, int] | None:
    """A loop, and the extent of the inner loop to cut from it so that a division gets simpler."""
    for division in (division for offset in walk.offsets for division in offset.divisions()):
        for atom, coefficient in division.dividend.terms:
            if isinstance(atom, int):
                period = division.divisor // math.gcd(coefficient, division.divisor)
                if 1 < period < walk.extents[atom] and walk.extents[atom] % period == 0:
                    return atom, period
    return None


def _split(walk: Straight, loop: int, inner: int) -> Straight:
    old = walk.extents
    extents = (*old[:loop], old[loop] // inner, inner, *old[loop + 1 :])
    new = counters(len(extents))
    point = (*new[:loop], new[loop] * inner + new[loop + 1], *new[loop + 2 :])
    offsets = tuple(simplify(Index() + offset.at(point), extents) for offset in walk.offsets)
    return Straight(extents, walk.outer + (loop < walk.outer), offsets)
