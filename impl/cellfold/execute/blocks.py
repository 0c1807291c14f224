"""The step for several map_reduces that share their first loops, and run a block at a time."""

import functools
from typing import NamedTuple

import numpy as np

from cellfold.base.errors import CannotBufferize
from cellfold.engine import settings
from cellfold.execute.folds import loop_of, seconds_of, walk_of
from cellfold.execute.job import Inputs, Out, allocate, start
from cellfold.execute.steps import step_for
from cellfold.execute.sweeps import Native, Stage, Sweep
from cellfold.execute.windows import Layout
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.operations import Type
from cellfold.plan.fusing import rows_kept_to
from cellfold.plan.shapes import Shape, count_of


class Member(NamedTuple):
    """An operation, and the number and type of its output and of each input.

    The step's result is 0. Its inputs follow, one for each read, and then the locals.
    """

    operation: MapReduce
    operands: tuple[int, ...]
    types: tuple[Type, ...]


class Blocked:
    def __init__(self, grid: Shape, members: tuple[Member, ...], inputs: int) -> None:
        self.members, self.result = members, members[-1].types[0]
        stages, rows = [], {}
        for operation, operands, types in members:
            layouts = [Layout.dense(*it) for it in types]
            walk = None if 0 in operation.extents else walk_of(operation, layouts)
            if not (walk and walk.strided and walk.extents[: walk.outer][: len(grid)] == grid):
                raise CannotBufferize("a member's first loops are not the grid", str(list(grid)))
            _, plan, what, views, _, _ = loop_of(operation, walk, len(grid))
            stages.append(Stage(plan, what, views, operands))
            for number, view, (shape, dtype) in zip(operands, views, types, strict=True):
                size = count_of(shape) * dtype.itemsize
                if number > inputs and rows_kept_to(view, len(grid), size) != count_of(grid):
                    raise CannotBufferize("a block leaves its row of scratch", str(list(shape)))
                rows[number] = size // count_of(grid)
        local = tuple(rows[number] for number in sorted(rows) if number > inputs)
        seconds = sum(seconds_of(member.operation) for member in members)
        self.native = Native([Sweep(tuple(stages), len(grid), local)], 1 + inputs, seconds)

    def __call__(self, inputs: Inputs, workers: int, out: Out) -> np.ndarray:
        """Workers in other processes take the members one after another, each whole."""
        if settings.current().local:
            route, out = start(self.result, self.native.seconds, workers, inputs, out)
            self.native.run((out, *inputs), route.workers)
            return out
        arrays = dict(enumerate((allocate(self.result) if out is None else out, *inputs)))
        for operation, (target, *sources), (result, *types) in self.members:
            step = step_for(operation, tuple(Layout.dense(*it) for it in types))
            given = [arrays[n].reshape(it.shape) for n, it in zip(sources, types, strict=True)]
            room = arrays[target].reshape(result.shape) if target in arrays else None
            arrays[target] = step(given, workers, room)
        return arrays[0]


blocked_step = functools.lru_cache(maxsize=1024)(Blocked)
