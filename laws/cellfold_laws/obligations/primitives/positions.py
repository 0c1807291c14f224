"""Prove, for every word, the functions of elements that compute positions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import z3

import cellfold as cf
from cellfold.base import dtypes
from cellfold.ir.expression import Expression, Fold
from cellfold.ir.map_reduce import MapReduce
from cellfold_laws.obligations import obligation
from cellfold_laws.obligations.primitives.signatures import array_of, mapped
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.expressions import all_proved, formula, prove_for_every_word
from cellfold_laws.provers.words import Circuits, Element, meaning
from cellfold_spec.primitives import Word, number_of
from cellfold_spec.searching import positions_are_exact

_LONG = 2**59


def _prove(
    expression: Expression, meant: Any, plain: Any, assumed: Any = lambda *_: True
) -> Result:
    """`meant` and `plain` say what it should give, of Z3's elements and of Python's numbers."""

    def differs(inputs: Sequence[Element], circuits: Circuits) -> Any:
        wrong = formula(expression, inputs, circuits).word != meant(circuits, *inputs)
        return z3.And(wrong, assumed(*(x.word for x in inputs)))

    def replay(case: Sequence[Word]) -> str | None:
        pairs = list(zip(case, expression.inputs, strict=True))
        numbers = [number_of(*pair) for pair in pairs]
        word = int(mapped(expression, *(array_of([x], dtype) for x, dtype in pairs))[0])
        found = number_of(word, expression.dtype)
        return None if positions_are_exact(plain(*numbers), found) else f"{numbers} gives {found}"

    return prove_for_every_word(expression.inputs, differs, replay)


def _first_made(function: Any, *operands: np.ndarray) -> MapReduce:
    made = (it.operation for it in cf.trace(function, *operands).definitions)
    return next(it for it in made if isinstance(it, MapReduce) and not it.copies)


def _prove_take(dtype: np.dtype, extent: int) -> Result:
    hollow = np.broadcast_to(np.zeros((), np.bool_), (extent, 0))

    def meant(circuits: Circuits, given: Element) -> Any:
        at = z3.SignExt(64 - 8 * dtype.itemsize, given.word)
        return z3.If(z3.And(at < 0, at >= -extent), at + extent, at)

    cell = _first_made(lambda x, at: cf.take(x, at, 0), hollow, np.zeros(2, dtype)).cell
    return _prove(cell, meant, lambda at: at + extent if -extent <= at < 0 else at)


def _prove_search(name: str, dtype: np.dtype) -> Sequence[Result]:
    """The totals are the best so far, its place, and a count."""
    fold: Fold = _first_made(getattr(cf, name), np.zeros(2, dtype)).fold
    wide, sign = fold.totals[0], 1 if name == "argmax" else -1

    def place(circuits: Circuits, best: Element, at: Element, count: Element, x: Element) -> Any:
        x = x if wide == dtype.name else meaning("convert", dtype.name, wide, [x], circuits)
        beats = meaning("less", wide, "bool", [best, x][::sign], circuits).word == 1
        if "float" in wide:
            beats = z3.Or(beats, z3.And(z3.fpIsNaN(x.number), z3.Not(z3.fpIsNaN(best.number))))
        return z3.If(beats, count.word, at.word)

    def plain(best: float, at: int, count: int, x: float) -> int:
        return count if sign * x > sign * best or (x != x and best == best) else at

    def in_range(best: Any, at: Any, count: Any, x: Any) -> Any:
        return z3.And(z3.ULT(at, _LONG), z3.ULT(count, _LONG))

    counted = _prove(fold.steps[2], lambda _, *it: it[2].word + 1, lambda *it: it[2] + 1, in_range)
    result = _prove(fold.finish, lambda _, *it: it[1].word, lambda *it: it[1])
    return _prove(fold.steps[1], place, plain, in_range), counted, result


@obligation(
    positions_are_exact,
    "z3",
    "the place and the count in a step of `argmax` and `argmin`, for every word of every dtype; "
    "an index of `take`, for every word, on axes of 5, 2^31 + 1 and 2^59 - 1",
)
def _(seed: int) -> Result:
    extents, names = (5, 2**31 + 1, _LONG - 1), ("argmax", "argmin")
    takes = ((f"take on {n}", _prove_take(it, n)) for it in dtypes.INTEGERS for n in extents)
    steps = (
        (f"{n} of {it}", result)
        for n in names
        for it in dtypes.ALL
        for result in _prove_search(n, it)
    )
    return all_proved(iter([*takes, *steps]))
