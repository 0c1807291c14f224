"""From a grid to blocks, and from blocks through the native runner to each kernel's addresses."""

import contextlib
import ctypes
import math
import random
from typing import Any
from unittest import mock

from cellfold.backend import native, runner
from cellfold.backend.launch import SCRATCH, Launch
from cellfold.execute import sweeps
from cellfold.plan.blocks import ROLES, Room, choose_block, tilings
from cellfold.plan.views import View, in_bytes, whole
from cellfold_laws.obligations import z3_proof
from cellfold_laws.obligations.common.seeded import Note, seeded_sweep
from cellfold_laws.provers.claims import Given
from cellfold_spec.blocks import (
    Placed,
    Task,
    blocks_share_out_the_grid,
    tasks_keep_to_their_own_memory,
)
from cellfold_spec.cells import indices
from cellfold_spec.law import assume
from cellfold_spec.loops import Operand
from cellfold_spec.shapes import Shape

_ROOM = 2**50
"""Where scratch memory is said to lie. Nothing reads an address here."""


@z3_proof(
    blocks_share_out_the_grid, "`tilings`; all extents and blocks; to {rank} axes", rank=(1, 2, 2)
)
def _(given: Given, rank: int) -> Any:
    grid = given.shape("grid", given.choose("axes", range(1, rank + 1)), 1)
    found = tilings(grid, given.shape("block", len(grid), 1))

    def placed(name: str, first: int) -> Placed:
        number = given.choose(name, range(first, len(found)))
        shape, start, counts = found[number]
        block, within = given.index(f"{name}'s block", counts), given.index(f"{name}'s cell", shape)
        cell = (
            a + n * side + at for a, n, side, at in zip(start, block, shape, within, strict=True)
        )
        return Placed((number, *block, *within), tuple(cell))

    places, one = sum(math.prod(it.shape + it.counts) for it in found), placed("one", 0)
    return blocks_share_out_the_grid(grid, places, one, placed("other", one.place[0]))


@seeded_sweep(
    blocks_share_out_the_grid,
    "`choose_block`, for any roles, rooms and tasks; to 4 axes; the first and the last cell",
    (200, 1000, 20_000),
)
def _(rng: random.Random, note: Note) -> Any:
    grid = tuple(rng.randint(1, 4 ** rng.randrange(7)) for _ in range(rng.randint(1, 4)))
    rooms = [Room(math.prod(grid) * 4, tuple(rng.choices((0, 1), k=len(grid))))]
    note(asked := (grid, rng.choices(ROLES, k=len(grid)), rooms, 2**15, rng.randint(1, 70)))
    found = tilings(grid, choose_block(*asked))
    last = tuple(at + n * side - 1 for side, at, n in zip(*found[-1], strict=True))
    places = sum(math.prod(it.shape + it.counts) for it in found)
    assume(math.prod(grid) > 1)
    return blocks_share_out_the_grid(grid, places, Placed((1,), last), Placed((0,), found[0].start))


class _Recorder:
    """A plan whose kernel notes each operand's view, and its own scratch. One stage is one call."""

    def __init__(self) -> None:
        self.calls: list[tuple[list[View], range]] = []
        self._kernels: list[Any] = []

    def __call__(self, size: int, views: tuple[View, ...]) -> list[Launch]:
        def kernel(words: Any) -> None:
            at = words[len(views)] if size else 0
            moved = [it._replace(offset=words[n] + it.offset) for n, it in enumerate(views)]
            self.calls.append((moved, range(at, at + size)))

        self._kernels.append(ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_int64))(kernel))
        addresses = [(n, 0) for n in range(len(views))] + [(SCRATCH, 0)] * bool(size)
        return [Launch(self._kernels[-1], tuple(addresses), b"", size)]


def _cells(views: list[View]) -> list[Shape]:
    operands = [Operand(it.offset, it.strides) for it in views]
    return [tuple(it.address(at) for it in operands) for at in indices(views[0].shape)]


@seeded_sweep(
    tasks_keep_to_their_own_memory,
    "`rounds_of` and the compiled runner, on one thread, with kernels that note their addresses; "
    "the chosen block or any other; to 3 axes, 3 stages and 2 local operands; any strides",
    (100, 400, 8000),
)
def _(rng: random.Random, note: Note) -> bool:
    grid, count = tuple(rng.choices(range(1, 7), k=rng.randint(1, 3))), rng.randint(1, 3)
    rows = tuple(rng.choices((1, 4, 24, 100), k=rng.randrange(3) if count > 1 else 0))
    dense, plan = rng.random() < 0.3, _Recorder()

    def stage(number: int) -> sweeps.Stage:
        views = [
            View(rng.randrange(9), grid, tuple(rng.choices(range(-40, 40), k=len(grid))))
            for _ in range(2)
        ]
        views = [in_bytes(whole(grid), 4), in_bytes(whole(grid), 2)] if dense else views
        views += [in_bytes(whole(grid), row) for row in rows]
        operands = 2 * number, 2 * number + 1, *range(2 * count, 2 * count + len(rows))
        return sweeps.Stage(plan, rng.choice((0, 8, 200)) * (count > 1), tuple(views), operands)

    def any_block(merged: Shape, *_: Any) -> Shape:
        return tuple(rng.randint(1, extent) for extent in merged)

    note(sweep := sweeps.Sweep(tuple(map(stage, range(count))), len(grid), rows))
    note(asked := (rng.choice((0.0, 0.2, 3.0)), rng.randint(1, 5)))
    anyhow = mock.patch.object(sweeps, "choose_block", any_block)
    with anyhow if rng.random() < 0.7 else contextlib.nullcontext():
        rounds = sweeps.rounds_of([sweep], 2 * count, *asked)
    bases, room = [(1 + n) << 20 for n in range(2 * count)], min(it.room for it in rounds)
    for it in rounds:
        runner.runner()(native.pack([0, 0, 1, _ROOM, room]) + it.head + native.pack([*bases, 0]))

    def task(calls: list[tuple[list[View], range]]) -> Task:
        local = [_cells(views[2:]) if rows else [] for views, _ in calls]
        held = [range(at, at + n) for cell in local[0] for at, n in zip(cell, rows, strict=True)]
        stages = [_cells(views[:2]) for views, _ in calls]
        return Task(stages, local, [[*held, own] for _, own in calls])

    named = [
        [Operand(bases[it.operands[n]] + it.views[n].offset, it.views[n].strides) for n in (0, 1)]
        for it in sweep.stages
    ]
    tasks = [task(plan.calls[at : at + count]) for at in range(0, len(plan.calls), count)]
    return tasks_keep_to_their_own_memory(grid, named, tasks, range(_ROOM, _ROOM + room))
