"""The integers of fusion."""

import math
import random
from collections.abc import Sequence
from typing import Any

from cellfold.plan.fusing import Loops, on_grid, rows_kept_to, shared_grid, through
from cellfold.plan.loops import Axis
from cellfold.plan.views import View, whole
from cellfold_laws.obligations import z3_proof
from cellfold_laws.obligations.common.seeded import Note, seeded_sweep
from cellfold_laws.provers.claims import Given
from cellfold_spec import fusion as spec
from cellfold_spec.cells import indices
from cellfold_spec.law import NotApplicable, assume
from cellfold_spec.loops import Operand
from cellfold_spec.shapes import Shape, position


def _extents(axes: Sequence[Axis]) -> Shape:
    return tuple(axis.extent for axis in axes)


def _walk(starts: Shape, axes: Sequence[Axis]) -> list[Shape]:
    operands = [Operand(at, tuple(it.strides[n] for it in axes)) for n, at in enumerate(starts)]
    return [tuple(it.address(turn) for it in operands) for turn in indices(_extents(axes))]


@seeded_sweep(
    spec.inlined_loops_read_what_the_producer_read,
    "`through`; to 3 loops of each nest; extents to 12; any start, and steps of either sign",
    (500, 2000, 100_000),
)
def _(rng: random.Random, note: Note) -> bool:
    shape = tuple(rng.choices((1, 2, 3, 4, 6), k=rng.randint(1, 3)))
    units, count = list(whole(shape).strides), math.prod(shape)
    if rng.random() < 0.2:
        units = list(whole(shape[::-1]).strides[::-1])
    cells = (Axis(n, (unit, rng.randint(-99, 99))) for n, unit in zip(shape, units, strict=True))
    producer = Loops((0, rng.randrange(999)), tuple(cells), ())
    axes = tuple(
        Axis(
            extent, (rng.randrange(99), rng.choice(units) * rng.choice((0, 1, 1, 1, -1, 2, -2, 3)))
        )
        for extent in rng.choices((1, 2, 2, 3, 4, 6, 12), k=rng.randint(1, 3))
    )
    start, outer = rng.choice((0, count - 1, rng.randrange(count))), rng.randint(1, len(axes))
    reader = Loops((rng.randrange(99), start), axes[:outer], axes[outer:])
    note((reader, producer))
    if (joined := through(reader, 1, producer)) is None:
        raise NotApplicable
    before = _walk(reader.starts, axes)
    assume(all(0 <= at < count for _, at in before))
    alike = math.prod(_extents(joined.cells)) == math.prod(_extents(reader.cells))
    return alike and spec.inlined_loops_read_what_the_producer_read(
        before,
        1,
        _walk(producer.starts, producer.cells),
        _walk(joined.starts, joined.cells + joined.terms),
    )


@z3_proof(
    spec.turns_keep_to_their_rows,
    "`rows_kept_to`; all extents, strides and offsets; to {rank} loops",
    rank=(2, 2, 3),
)
def _(given: Given, rank: int) -> Any:
    shape = given.shape("extents", given.choose("loops", range(1, rank + 1)), 1)
    view = View(given.integer("offset", None), shape, given.shape("strides", len(shape), None))
    cells, count = given.choose("cells", range(1, len(shape) + 1)), given.integer("count", 1)
    rows, turn = rows_kept_to(view, cells, count), given.index("turn", shape)
    first = next((n for n in range(cells) if math.prod(shape[:n]) == rows), cells)
    number = position(shape[:first], turn[:first])
    at = Operand(view.offset, view.strides).address(turn)
    return spec.turns_keep_to_their_rows(count, rows, math.prod(shape[:first]), number, at)


@seeded_sweep(
    spec.nests_start_with_their_grid,
    "`shared_grid` and `on_grid`; to 3 nests of 3 loops; extents to 12",
    (200, 800, 30_000),
)
def _(rng: random.Random, note: Note) -> bool:
    nests = [
        tuple(rng.choices((2, 3, 4, 6, 12), k=rng.randint(1, 3))) for _ in range(rng.randint(1, 3))
    ]
    common = math.gcd(*map(math.prod, nests))
    rows = rng.choice([n for n in range(1, common + 1) if common % n == 0])
    note((rows, nests))
    assume(len(grid := shared_grid(rows, nests)) > 0)
    before = [Axis(extent, (rng.randint(-999, 999),)) for extent in rng.choice(nests)]
    after = on_grid(before, grid)
    walks = _walk((0,), before), _walk((0,), after)
    return spec.nests_start_with_their_grid(rows, grid, _extents(after), *walks)
