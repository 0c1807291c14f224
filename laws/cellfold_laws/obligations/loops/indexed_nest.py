"""The nest for index maps that no strides describe, which works out each offset as it goes.

Its loops are plain `For`s from 0, so one arbitrary turn of each stands for all of them.
"""

import operator
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any
from unittest import mock

from cellfold.backend import launch
from cellfold.ir import loops
from cellfold.ir.expression import Fold, constant_of, identity
from cellfold.plan.affine import counters
from cellfold.plan.straighten import Straight
from cellfold_laws.obligations import z3_proof
from cellfold_laws.obligations.joints.stand_ins import replaced
from cellfold_laws.obligations.loops.nests import folds
from cellfold_laws.obligations.loops.one_cell import require
from cellfold_laws.provers.claims import Given
from cellfold_spec.loops import Operand, Touch, nest_computes_each_cell

_OPERATORS = {
    "add": operator.add,
    "mul": operator.mul,
    "udiv": operator.floordiv,
    "urem": operator.mod,
}


class _Reader:
    """A value is the expression that made it with its operands, or an operand's number."""

    def __init__(self, words: Sequence[Any], point: Sequence[Any], fold: Fold) -> None:
        self.words, self.point, self.fold = words, point, fold
        self.counters: dict[str, Any] = {}
        self.values: dict[str, Any] = {}
        self.bounds: list[tuple[Any, Any]] = []
        self.loads: list[Any] = []
        self.stores: list[tuple[int, Any, Any]] = []

    def integer(self, value: loops.Integer) -> Any:
        if isinstance(value, loops.Arithmetic):
            left, right = self.integer(value.left), self.integer(value.right)
            require(value.operator in ("add", "mul") or left >= 0, "a dividend is not negative")
            return _OPERATORS[value.operator](left, right)
        if isinstance(value, loops.Word):
            return self.words[value.place]
        return self.counters[value] if isinstance(value, str) else value

    def run(self, block: loops.Block, outer: int) -> None:
        for statement in block:
            match statement:
                case loops.For(counter, start, stop, 1, body):
                    require(len(self.counters) == len(self.bounds), "the loops lie one in another")
                    self.bounds.append((self.integer(start), self.integer(stop)))
                    self._turn(counter, body, outer)
                case loops.Load(name, dtype, 1, place, False):
                    require(dtype == self.fold.elements[len(self.loads)], "it reads its dtype")
                    self.values[name] = len(self.loads)
                    self.loads.append(self.integer(place.address))
                case loops.Compute(name, expression, 1, operands, False):
                    given = tuple(self.values[str(it)] for it in operands)
                    moves = expression == identity(expression.dtype)
                    self.values[name] = given[0] if moves else (expression, given)
                case loops.Store(name, place):
                    self.stores.append(
                        (len(self.counters), self.values[name], self.integer(place.address))
                    )
                case _:
                    require(False, "it has only loops, and statements on single elements")

    def _turn(self, counter: str, body: loops.Block, outer: int) -> None:
        """The totals come to the first loop over terms as they start, and each turn steps them."""
        depth, fold = len(self.counters), self.fold
        self.counters[counter] = self.point[depth]
        if depth == outer:
            initial = [(it, ()) for it in map(constant_of, fold.initial, fold.totals)]
            require(
                list(self.values.values()) == initial, "the totals start from their initial values"
            )
            self.values = {name: name for name in self.values}
        totals = tuple(self.values)
        self.run(body, outer)
        if depth == outer:
            stepped = [(step, (*totals, *range(len(fold.elements)))) for step in fold.steps]
            require([self.values[name] for name in totals] == stepped, "each total takes its step")
            self.values = {name: ("last", number) for number, name in enumerate(totals)}
        del self.counters[counter]


@z3_proof(
    nest_computes_each_cell,
    "a fold whose maps divide: `fold_indexed` and its nest; all extents from 2 and values; "
    "2 loops of each kind; divisors of {divisors}",
    divisors=((3,), (3, 1000), (2, 3, 1000, 2**40)),
)
def _(given: Given, divisors: Sequence[int]) -> Any:
    fold, by = folds()["a fold of two inputs"], given.choose("divisor", divisors)
    extents, (i, j, k, m), shift = (
        given.shape("extents", 4, 2),
        counters(4),
        given.integer("shift", None),
    )
    first = given.integer("first", 0, extents[0] - 1)
    end, skipped = given.integer("end", first + 1, extents[0]), given.integer("skipped")
    addresses, calls = given.shape("addresses", 3), list[Any]()
    native = SimpleNamespace(
        kernel=lambda recipe: lambda words: calls.append((recipe, words)),
        pack=tuple,
        address=lambda x: x,
    )
    with replaced(), mock.patch.multiple(launch, native=native):
        offsets = (
            (i * 5 + j) % by * 8,
            (i - k * 2 + shift) // by * 4 + m * 12,
            (j - m + shift) % by * -4,
        )
        launch.fold_indexed(*addresses, Straight(extents, 2, offsets), fold, first, end, skipped)  # type: ignore[arg-type]
        ((recipe, words),) = calls
        nest = recipe.nest(*recipe.arguments)
    point = (given.integer("row", first, end - 1), *given.index("point", extents[1:]))
    (reader := _Reader(words, point, fold)).run(nest, 2)
    ((depth, value, address),) = reader.stores
    finished = fold.finish, tuple(("last", number) for number in range(len(fold.steps)))
    require((depth, value) == (2, finished), "each cell stores its finished totals")
    starts = (addresses[0] - skipped, *addresses[1:])
    operands = [
        Operand(start + it.at(point), (0,) * 4) for start, it in zip(starts, offsets, strict=True)
    ]
    touches = list(map(Touch, range(3), [point] * 3, (address, *reader.loads)))
    meant = (first, end), *((0, extent) for extent in extents[1:])
    bounds = [
        pair
        for ours, theirs in zip(reader.bounds, meant, strict=True)
        for pair in zip(ours, theirs, strict=True)
    ]
    return len(touches) == 3 and nest_computes_each_cell(
        extents, operands, point[:2], 1, touches, bounds
    )
