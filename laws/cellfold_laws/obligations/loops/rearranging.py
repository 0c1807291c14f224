"""The plans that make loops of index maps, and then merge, reorder and cut them."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

from cellfold.plan import loops
from cellfold.plan.affine import Index, as_map, counters, offset_of
from cellfold.plan.index_maps import unravelled
from cellfold.plan.straighten import straighten
from cellfold_laws.obligations import z3_proof
from cellfold_laws.provers.claims import Given
from cellfold_spec.loops import (
    Operand,
    Visit,
    nests_share_out_the_cells,
    regrouped_loops_keep_the_order,
)
from cellfold_spec.shapes import Shape, position


def _any_loops(given: Given, rank: int, operands: int) -> tuple[Shape, list[Shape]]:
    shape = given.shape("extents", given.choose("loops", range(1, rank + 1)), 1)
    return shape, [given.shape(f"strides {n}", len(shape), None) for n in range(operands)]


def _axes(shape: Shape, strides: Sequence[Shape]) -> tuple[loops.Axis, ...]:
    return tuple(map(loops.Axis, shape, zip(*strides, strict=True)))


def _offsets(start: Shape, axes: Sequence[loops.Axis], turn: Shape) -> Shape:
    columns = zip(*(axis.strides for axis in axes), strict=True)
    return tuple(Operand(at, own).address(turn) for at, own in zip(start, columns, strict=True))


def _extents(axes: Sequence[loops.Axis]) -> Shape:
    return tuple(axis.extent for axis in axes)


def _sharing(plan: Callable[..., list[loops.Nest]], given: Given, rank: int) -> Any:
    """Further operands, each moved by one loop alone, tell which cell a turn stands for.

    They would keep any loops from merging, so `coalesce` stands aside, and is proved below.
    """
    shape, strides = _any_loops(given, rank, 2)
    units = [tuple(int(n == axis) for n in range(len(shape))) for axis in range(len(shape))]
    count = len(strides + units)
    with mock.patch.object(loops, "coalesce", lambda axes, told: axes if told == count else ()):
        nests = plan(_axes(shape, strides + units), count)

    def visit(name: str, first: int) -> Visit:
        number = given.choose(name, range(first, len(nests)))
        turn = given.index(f"{name}'s turn", _extents(nests[number].axes))
        offsets = _offsets(*nests[number], turn)
        return Visit(number, turn, offsets[len(strides) :], offsets[: len(strides)])

    if any(axis.extent < 1 for nest in nests for axis in nest.axes):
        return False
    if plan is loops.fold_nests and any(nest.axes[-1].extent > loops.RUN for nest in nests):
        return False
    one = visit("nest", 0)
    extents = [_extents(nest.axes) for nest in nests]
    return nests_share_out_the_cells(shape, strides, extents, one, visit("other nest", one.nest))


for _plan in loops.map_nests, loops.fold_nests:
    z3_proof(
        nests_share_out_the_cells,
        f"`{_plan.__name__}` and `cut`; all extents and strides; 2 operands; to {{rank}} loops",
        rank=(1, 2, 3),
    )(functools.partial(_sharing, _plan))


def _groupings(count: int, groups: int) -> Iterator[list[slice]]:
    """Each way to part some loops into runs, which may be empty."""
    for cuts in itertools.combinations_with_replacement(range(count + 1), groups - 1):
        yield [slice(*ends) for ends in itertools.pairwise((0, *cuts, count))]


def _merged_turn(many: Shape, turn: Shape, few: Shape) -> Shape | None:
    """The same turn, if each of a few loops is a run of the many."""
    for runs in _groupings(len(many), len(few)):
        lasts = (position(many[run], tuple(n - 1 for n in many[run])) for run in runs)
        if all(last == extent - 1 for last, extent in zip(lasts, few, strict=True)):
            return tuple(position(many[run], turn[run]) for run in runs)
    return None


@z3_proof(
    regrouped_loops_keep_the_order,
    "`coalesce`; all extents and strides; 2 operands; to {rank} loops",
    rank=(2, 3, 4),
)
def _(given: Given, rank: int) -> Any:
    shape, strides = _any_loops(given, rank, 2)
    before, turn = _axes(shape, strides), given.index("turn", shape)
    after = loops.coalesce(before, 2)
    if (merged := _merged_turn(shape, turn, _extents(after))) is None:
        return False
    offsets = _offsets((0, 0), before, turn), _offsets((0, 0), after, merged)
    return regrouped_loops_keep_the_order(shape, _extents(after), (turn, merged), offsets)


def _straightened(
    given: Given, extents: Shape, index: Callable[[Sequence[Any]], Sequence[Any]], strides: Shape
) -> Any:
    """An index map is run twice: on expressions, as it ships, and on the integers of one turn."""
    offset = offset_of(as_map(index(counters(len(extents)))), strides)
    walk = straighten(extents, len(extents), [offset])
    turn = given.index("turn", walk.extents)
    if (point := _merged_turn(walk.extents, turn, extents)) is None:
        return False
    (straight,) = walk.offsets
    if walk.strided:
        found = Operand(straight.constant, walk.strides(0)).address(turn)
    else:
        found = (Index() + straight).at(turn)
    wanted = Operand(0, strides).address(tuple(index(point)))
    holds = regrouped_loops_keep_the_order(
        extents, walk.extents, (point, turn), ((wanted,), (found,))
    )
    return walk.outer == len(walk.extents) and holds


@z3_proof(
    regrouped_loops_keep_the_order,
    "`offset_of` and `straighten` on affine maps; all extents, strides and coefficients; "
    "2 loops; to {rank} axes",
    rank=(1, 1, 2),
)
def _(given: Given, rank: int) -> Any:
    rows = [given.shape(f"map {axis}", 3, None) for axis in range(rank)]

    def index(point: Sequence[Any]) -> Sequence[Any]:
        return [point[0] * a + point[1] * b + c for a, b, c in rows]

    return _straightened(
        given, given.shape("extents", 2, 1), index, given.shape("strides", rank, None)
    )


@z3_proof(
    regrouped_loops_keep_the_order,
    "`straighten` on the divisions of reshapes and upsampling; all extents; divisors to {most}",
    most=(2, 3, 6),
)
def _(given: Given, most: int) -> Any:
    a, b = (given.choose(name, range(1, most + 1)) for name in ("divisor", "second divisor"))
    maps: dict[str, Callable[[Sequence[Any]], Sequence[Any]]] = {
        "a reshape": lambda point: unravelled((1, a, b), point[0]),
        "an upsampling": lambda point: (point[0] // a, point[1] // b, point[1] % b),
    }
    kind = given.choose("map", list(maps))
    extents = given.shape("extents", 1 if kind == "a reshape" else 2, 1)
    return _straightened(given, extents, maps[kind], (1009, -31, 3))
