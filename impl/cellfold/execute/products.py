"""A sum of products for workers in other processes: the build, which deals out boxes of it."""

from collections.abc import Sequence

import numpy as np

from cellfold.backend.matmul.launches import Product, product_launches
from cellfold.backend.matmul.product import multiply
from cellfold.base.errors import CellfoldError
from cellfold.engine.calls import Call, Task
from cellfold.execute.job import Inputs
from cellfold.execute.sweeps import Native, Stage, Sweep
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.products import TURNS, product, seen
from cellfold.plan.build import Box, depth_for, slices, split
from cellfold.plan.matmul import panels, plan_matmul, task_tile
from cellfold.plan.shapes import MAX_SPAN
from cellfold.plan.views import View

Variant = tuple[str, bool]
"""Whose tiles to use, and whether the profile is the fused one."""


def multiply_into(out: np.ndarray, left: np.ndarray, right: np.ndarray, what: Product) -> None:
    """Sum the products along the axes that the inputs have after `out`'s."""
    views = tuple(View(0, x.shape, x.strides) for x in (out, left, right))
    sweep = Sweep((Stage(product_launches, what, views, (0, 1, 2)),), out.ndim)
    Native([sweep], len(views), 0).run((out, left, right), 1)


def deal_product(
    operation: MapReduce, what: Product, out: np.ndarray, inputs: Inputs, tasks: int
) -> Sequence[Task] | None:
    """The tasks of an operation that is exactly `ir.products.product`, in its total's dtype."""
    left, right = inputs
    for turn in TURNS if {*what.dtypes} == {what.total} else ():
        try:
            plan = plan_matmul(seen(left.shape, turn == 0), seen(right.shape, turn == 1), MAX_SPAN)
        except CellfoldError:
            continue
        if operation == product(plan.output, left.shape, right.shape, operation.fold, turn):
            left, right = left.mT if turn == 0 else left, right.mT if turn == 1 else right
            matrices = out.reshape(plan.product), left.reshape(plan.left), right.reshape(plan.right)
            return build_tasks(*matrices, depth_for(tasks), (what.instruction_set, what.fused))
    return None


def build_tasks(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, depth: int, variant: Variant
) -> list[list[Call]]:
    """The build as calls, each on views of one box of the output and the panels that it reads."""
    return [
        [box_call(out, left, right, box, variant) for box in boxes]
        for boxes in split(out.shape, task_tile(out.shape, depth), depth)
    ]


def box_call(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, box: Box, variant: Variant
) -> Call:
    ours, theirs = panels(box, left.shape, right.shape)
    return Call(multiply, out[slices(box)], (left[slices(ours)], right[slices(theirs)]), variant)
