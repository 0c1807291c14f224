"""Proving an operation's shape, error and cell laws on its shipped plan.

An operation's `Facts` are its arguments, under the names that its laws give them.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import z3

from cellfold.base.errors import CellfoldError
from cellfold.plan.assembly import Assembly, Move
from cellfold.plan.layout import Selection
from cellfold.plan.views import offset_at
from cellfold_laws.obligations import Bound, Law, any_rank_proof, crosshair_proof, z3_proof
from cellfold_laws.obligations.common.outcomes import outcome_of
from cellfold_laws.provers.claims import Given
from cellfold_laws.provers.integers import Int
from cellfold_spec.cells import Origin
from cellfold_spec.law import NotApplicable, assume
from cellfold_spec.shapes import Index, Shape, position

Facts = dict[str, Any]
Arguments = Callable[[Given, int], Facts]
"""Gives any arguments at all, good or bad, with ranks up to a bound."""

Places = Callable[[Given, Facts, Assembly], tuple[Index, Iterable[tuple[Move, Index]]]]
"""Gives any index of the result, and guesses at which step of which move writes it.

The guesses are checked, so a bad one can spoil a proof but cannot make one.
"""

SCOPE = "the shipped plan; all extents and arguments; ranks 0 to {rank}"
EVERY_RANK = "the shipped plan, by an arbitrary axis; all extents and arguments; every rank"


def call_with(function: Callable[..., Any], facts: Facts, **more: Any) -> Any:
    """Call a law or a plan with the facts that it names."""
    known = facts | more
    code = function.__code__
    return function(*(known[name] for name in code.co_varnames[: code.co_argcount]))


def accepted(plan: Callable[..., Any], facts: Facts) -> Any:
    try:
        return call_with(plan, facts)
    except CellfoldError:
        raise NotApplicable from None


def any_shape(given: Given, name: str, rank: int, minimum: int | None = 0) -> Shape:
    return given.shape(name, given.choose(f"{name} rank", range(rank + 1)), minimum)


def every(conditions: Iterable[Any]) -> Any:
    """`all`, without a fork for each condition."""
    return functools.reduce(operator.and_, conditions, True)


def prove_outcomes(
    laws: Sequence[Law],
    arguments: Arguments,
    plan: Callable[..., Any],
    *,
    ranks: Bound,
    crosshair: Bound | None = None,
    scope: str = SCOPE,
    every_rank: bool = False,
) -> None:
    """Register the proofs of laws about a plan's shape and errors.

    CrossHair does not finish where a branch depends on a product of extents, which sets its ranks.
    """

    def claim(law: Law, given: Given, rank: int) -> Any:
        facts = arguments(given, rank) | {"capacity": given.integer("capacity")}
        return call_with(law, facts, outcome=outcome_of(lambda: call_with(plan, facts)))

    for law in laws:
        z3_proof(law, scope, rank=ranks)(functools.partial(claim, law))
        if every_rank:
            any_rank_proof(law, EVERY_RANK)(functools.partial(claim, law))
        if crosshair:
            crosshair_proof(law, scope, rank=crosshair)(functools.partial(claim, law))


def in_place(given: Given, facts: Facts, assembly: Assembly) -> Any:
    """For a plan that writes its result in one move of the same shape."""
    index = given.index("index", assembly.shape)
    return index, [(move, index) for move in assembly.moves]


def in_boxes(cuts: Callable[..., Sequence[Sequence[int]]]) -> Places:
    """For a plan that writes boxes. On each axis, a box starts at one of the `cuts`."""

    def places(given: Given, facts: Facts, assembly: Assembly) -> Any:
        index = given.index("index", assembly.shape)

        def guesses() -> Iterator[tuple[Move, Index]]:
            for corner in itertools.product(*call_with(cuts, facts)):
                start = position(assembly.shape, corner)
                for move in assembly.moves:
                    if _is_plainly_zero(move.write.offset - start):
                        yield move, tuple(map(operator.sub, index, corner))

        return index, guesses()

    return places


def _is_plainly_zero(value: Any) -> bool:
    return _expands_to_zero(value.term) if isinstance(value, Int) else bool(value == 0)


@functools.cache
def _expands_to_zero(term: Any) -> bool:
    return bool(z3.simplify(term, som=True, som_blowup=2**20).eq(z3.IntVal(0)))


def prove_cells(
    law: Law,
    arguments: Arguments,
    plan: Callable[..., Assembly],
    places: Places = in_place,
    *,
    ranks: Bound,
    scope: str = SCOPE,
) -> None:
    """Register the proof of a cell law.

    Any cell is written by some step of some move, which reads where the law says. The moves have
    as many steps as the result has cells, so no step writes a cell twice or writes outside it.
    """

    @z3_proof(law, f"{scope}; row-major operands; each cell is written once", rank=ranks)
    def _(given: Given, rank: int) -> Any:
        facts = arguments(given, rank) | {"capacity": given.integer("capacity")}
        assembly = accepted(plan, facts)
        if given.choose("about", ("the count of steps", "a cell")) != "a cell":
            return _has_a_step_for_each_cell(assembly)
        index, guesses = places(given, facts, assembly)
        for (source, read, write), step in guesses:
            if every((at >= 0) & (at < n) for at, n in zip(step, write.shape, strict=True)):
                origin = Origin(source, offset_at(read, step))
                writes_it = offset_at(write, step) == position(assembly.shape, index)
                return writes_it & call_with(law, facts, index=index, origin=origin)
        return False


def prove_selection(
    law: Law,
    arguments: Arguments,
    plan: Callable[..., Selection],
    *,
    ranks: Bound,
    scope: str = SCOPE,
    anywhere: Callable[[Given, Facts], Index] | None = None,
    every_rank: bool = False,
) -> None:
    """Register the proof that any cell of a selection is read from where its law says.

    `anywhere` gives any index of the result, in a form that suits the solver.
    """

    @z3_proof(law, f"{scope}; the index that each cell reads", rank=ranks)
    def claim(given: Given, rank: int) -> Any:
        facts: Facts = arguments(given, rank) | {"capacity": given.integer("capacity")}
        selection = accepted(plan, facts)
        assume(all(extent > 0 for extent in selection.shape))
        index = anywhere(given, facts) if anywhere else given.index("index", selection.shape)
        read, shape = tuple(selection.source(index)), facts["shape"]
        if not every((at >= 0) & (at < n) for at, n in zip(read, shape, strict=True)):
            return False
        return call_with(law, facts, index=index, origin=Origin(0, position(shape, read)))

    if every_rank:
        any_rank_proof(law, f"{EVERY_RANK}; the index that each cell reads")(claim)


def _has_a_step_for_each_cell(assembly: Assembly) -> Any:
    extents = (
        pair
        for move in assembly.moves
        for pair in zip(move.read.shape, move.write.shape, strict=True)
    )
    steps = sum(math.prod(move.write.shape) for move in assembly.moves)
    return every((ours == theirs) & (ours >= 0) for ours, theirs in extents) & (
        steps == math.prod(assembly.shape)
    )
