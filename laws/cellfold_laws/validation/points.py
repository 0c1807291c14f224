"""Arbitrary indices, and the divisions that turn an offset back into an index."""

import itertools
import math
from typing import Any, NamedTuple

import z3

from cellfold_spec.shapes import Shape
from cellfold_spec.tensor_programs import inside, offset

Term = Any
"""A Z3 expression, or a Python integer or truth value."""


class Point(NamedTuple):
    """An arbitrary index of a shape, and what is known about it."""

    at: list[Term]
    facts: list[Term]


def any_point(name: str, shape: Shape) -> Point:
    """A counter's name ends with its extent."""
    index = [0 if n == 1 else z3.Int(f"{name}{axis}<{n}") for axis, n in enumerate(shape)]
    return Point(index, inside(shape, index))


def quotient(dividend: Term, divisor: int) -> Term:
    """Floor division, for counters that are in range. Z3 is slow with divisions of divisions.

    Multiples of the divisor are divided at once. If the counters that are left cannot reach
    another multiple, no division remains.
    """
    if isinstance(dividend, int) or divisor == 1:
        return dividend // divisor if isinstance(dividend, int) else dividend
    total = z3.simplify(dividend)
    wholes: list[Term] = []
    rests: list[Term] = []
    low, high, bounded = 0, 0, True
    for part in total.children() if z3.is_add(total) else [total]:
        scaled = z3.is_mul(part) and part.num_args() == 2 and z3.is_int_value(part.arg(0))
        factor, atom = (part.arg(0).as_long(), part.arg(1)) if scaled else (1, part)
        if z3.is_int_value(part):
            low, high, rests = low + part.as_long(), high + part.as_long(), [*rests, part]
        elif factor % divisor == 0:
            wholes.append(atom * (factor // divisor))
        else:
            _, is_counter, extent = atom.decl().name().partition("<")
            rests.append(part)
            if bounded := bounded and z3.is_const(atom) and bool(is_counter):
                reach = factor * (int(extent) - 1)
                low, high = low + min(reach, 0), high + max(reach, 0)
    settled = bounded and low // divisor == high // divisor
    return sum(wholes, low // divisor if settled else z3.Sum(rests) / divisor)


def unravelled(at: Term, shape: Shape) -> list[Term]:
    """The index of a row-major offset that is in range."""
    above = [0, *(quotient(at, math.prod(shape[axis + 1 :])) for axis in range(len(shape)))]
    return [b - a * extent for (a, b), extent in zip(itertools.pairwise(above), shape, strict=True)]


def same_turn(name: str, ours: Shape, theirs: Shape) -> tuple[Point, list[Term]]:
    """An arbitrary turn of some loops, and the turn of as many others that comes at the same time.

    Where both are runs of the same finer loops, no division is needed.
    """
    if ours == theirs:
        point = any_point(name, ours)
        return point, point.at
    cuts = sorted({math.prod(it[:n]) for it in (ours, theirs) for n in range(len(it) + 1)})
    if any(b % a for a, b in itertools.pairwise(cuts)):
        point = any_point(name, ours)
        return point, unravelled(offset(ours, point.at), theirs)
    fine = tuple(b // a for a, b in itertools.pairwise(cuts))
    point = any_point(name, fine)

    def joined(shape: Shape) -> list[Term]:
        ends = (cuts.index(math.prod(shape[:n])) for n in range(len(shape) + 1))
        return [offset(fine[a:b], point.at[a:b]) for a, b in itertools.pairwise(ends)]

    return Point(joined(ours), point.facts), joined(theirs)
