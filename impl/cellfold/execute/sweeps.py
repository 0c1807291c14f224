"""Work for this process's threads: loops that run a block at a time, as rounds for the runner."""

import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from cellfold.backend import native, runner
from cellfold.backend.launch import SCRATCH, Launch
from cellfold.backend.launch_windows import window_launches
from cellfold.backend.matmul.launches import arrangement_of, loops_of, product_launches
from cellfold.engine import crew
from cellfold.engine.schedule import LONGEST_TASK, tasks_for
from cellfold.plan.blocks import ROLES, Role, Room, Tiling, choose_block, in_lines, tilings
from cellfold.plan.loops import Axis, coalesce
from cellfold.plan.products import roles_of
from cellfold.plan.shapes import Shape, count_of
from cellfold.plan.views import View, in_bytes, whole

_NEAR_BYTES = 2**15
"""The scratch of a block, so that each stage finds the last one's results in the nearest cache."""

_PRODUCT_BYTES, _TERM_BYTES = 2**18, 2**11
"""With a product it is at least the first, and the second for each term, so that packing pays."""

_head = struct.Struct("3q").pack


class Stage(NamedTuple):
    """The launches of `plan(what, views)`. Each view is of the operand with that number."""

    plan: Callable[[Any, tuple[View, ...]], list[Launch]]
    what: Any
    views: tuple[View, ...]
    operands: tuple[int, ...]


class Sweep(NamedTuple):
    """Stages whose views all start with the same `rank` axes, the grid.

    Each block of the grid goes through every stage in turn. The last operands are *local*: they
    have `rows[n]` bytes for each cell of the grid, and exist only for one block at a time. Any
    other operand is in one view only.
    """

    stages: tuple[Stage, ...]
    rank: int
    rows: tuple[int, ...] = ()

    @property
    def grid(self) -> Shape:
        return self.stages[0].views[0].shape[: self.rank]


class Round(NamedTuple):
    """Independent tasks. `head` is its words up to the addresses, and points into `held`."""

    head: bytes
    room: int
    seconds: float
    held: Any


class Native:
    """Sweeps over some operands, which write different cells. It takes `seconds` on one core."""

    def __init__(self, sweeps: Sequence[Sweep], operands: int, seconds: float) -> None:
        self.sweeps, self.operands, self.seconds = sweeps, operands, seconds
        self._rounds: dict[int, list[Round]] = {}
        self._addresses = struct.Struct(f"{operands}q8x").pack

    def rounds(self, workers: int) -> list[Round]:
        if (found := self._rounds.get(workers)) is None:
            found = rounds_of(self.sweeps, self.operands, self.seconds, workers)
            found = self._rounds.setdefault(workers, found)
        return found

    def run(self, arrays: Sequence[np.ndarray], workers: int) -> None:
        addresses = self._addresses(*map(native.address, arrays))
        for head, room, _, _ in self.rounds(workers):
            crew.run(head + addresses, workers, room)


def rounds_of(sweeps: Sequence[Sweep], operands: int, seconds: float, workers: int) -> list[Round]:
    """Work of about `seconds` on one core. It is one round, unless Ctrl-C would wait too long."""
    count = 1 + int(seconds / (workers * LONGEST_TASK))
    tasks = count * tasks_for(workers, seconds / count)
    cells = [count_of(sweep.stages[-1].views[0].shape) for sweep in sweeps]
    tables, scripts, room = [], [], 0
    for sweep, own in zip(sweeps, cells, strict=True):
        for launches, shifts in blocks_of(sweep, operands, -(-tasks * own // sum(cells))):
            scripts.append(np.frombuffer(runner.script(launches), np.uint8).copy())
            tables.append(table := np.empty((len(shifts), 1 + operands), np.int64))
            table[:, 0], table[:, 1:] = native.address(scripts[-1]), shifts
            room = max(room, *(launch.scratch for launch in launches))
    if not tables:
        return []
    table = np.concatenate(tables)
    parts = np.array_split(table, min(count, len(table))) if count > 1 else [table]
    share = seconds / (len(parts) * workers)
    return [Round(_head(native.address(it), *it.shape), room, share, (it, scripts)) for it in parts]


def blocks_of(sweep: Sweep, operands: int, tasks: int) -> Iterator[tuple[list[Launch], Any]]:
    """For each shape of block: its launches, and for each such block how far each operand moves."""
    (first, *others), alone = sweep.stages, np.zeros((1, operands), np.int64)
    if tasks == 1 and not others and first.plan not in (product_launches, window_launches):
        yield [it.on(*first.operands, scratch=0) for it in first.plan(*first[1:3])], alone
        return
    sweep = _merged(sweep)
    block = _block_for(sweep, tasks)
    for tiling in tilings(sweep.grid, block):
        yield _launches(sweep, operands, tiling.shape), _shifts(sweep, operands, tiling)


def _merged(sweep: Sweep) -> Sweep:
    """The same sweep on a grid of as few axes as there can be."""
    rank, views = sweep.rank, [view for stage in sweep.stages for view in stage.views]
    strides = zip(*(view.strides[:rank] for view in views), strict=True)
    axes = coalesce(tuple(map(Axis, sweep.grid, strides)), len(views))
    grid, merged = tuple(axis.extent for axis in axes), zip(*(it[1] for it in axes), strict=True)

    def regridded(view: View) -> View:
        return View(view.offset, grid + view.shape[rank:], next(merged) + view.strides[rank:])

    stages = tuple(it._replace(views=tuple(map(regridded, it.views))) for it in sweep.stages)
    return Sweep(stages, len(grid), sweep.rows)


def _block_for(sweep: Sweep, tasks: int) -> Shape:
    grid, rank = sweep.grid, sweep.rank
    rooms = [Room(count_of(grid) * row, grid) for row in sweep.rows]
    wishes: list[list[Role]] = []
    depths = []
    for plan, what, views, _ in sweep.stages:
        if plan is product_launches:
            cells, terms = loops_of(views)
            wishes.append(roles_of(cells, terms)[:rank])
            depths.append(count_of(tuple(axis.extent for axis in terms)))
            for operand, (_, seen) in arrangement_of(what, views).staged.items():
                size = seen.shape[0] * seen.strides[0]
                rooms.append(Room(size, views[operand].strides[:rank]))
        elif plan is window_launches:
            rooms.append(Room(count_of(views[0].shape) * abs(views[0].strides[-1]), grid))
    plain: list[Role] = ["batch"] * (rank - 1)
    roles = [max(own, key=ROLES.index) for own in zip(*wishes, strict=True)] or [*plain, "lane"]
    budget = max(_PRODUCT_BYTES, _TERM_BYTES * min(depths)) if depths else _NEAR_BYTES
    return choose_block(grid, roles, rooms, budget, tasks)


def _launches(sweep: Sweep, operands: int, block: Shape) -> list[Launch]:
    """The local operands lie first in scratch memory, and each plan's own after them."""
    starts = [0]
    for row in sweep.rows:
        starts.append(starts[-1] + in_lines(count_of(block) * row))

    def cut(view: View, operand: int) -> View:
        strides = view.strides[: sweep.rank]
        if operand >= operands:
            strides = in_bytes(whole(block), sweep.rows[operand - operands]).strides
        rest = slice(sweep.rank, None)
        return View(view.offset, block + view.shape[rest], strides + view.strides[rest])

    def placed(launch: Launch, numbers: Sequence[int]) -> Launch:
        addresses = []
        for number, offset in launch.addresses:
            if number == SCRATCH or numbers[number] >= operands:
                start = starts[-1 if number == SCRATCH else numbers[number] - operands]
                addresses.append((SCRATCH, start + offset))
            else:
                addresses.append((numbers[number], offset))
        return launch._replace(addresses=tuple(addresses), scratch=starts[-1] + launch.scratch)

    return [
        placed(launch, numbers)
        for plan, what, views, numbers in sweep.stages
        for launch in plan(what, tuple(map(cut, views, numbers)))
    ]


def _shifts(sweep: Sweep, operands: int, tiling: Tiling) -> np.ndarray:
    strides = np.zeros((sweep.rank, operands), np.int64)
    for stage in sweep.stages:
        for view, operand in zip(stage.views, stage.operands, strict=True):
            if operand < operands:
                strides[:, operand] = view.strides[: sweep.rank]
    corners = np.indices(tiling.counts).reshape(sweep.rank, -1).T * tiling.shape + tiling.start
    return corners @ strides
