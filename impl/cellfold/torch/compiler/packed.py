"""`frozen=True`: a weight is laid out once as the matmul kernel reads it, in panels.

Packing only moves elements, by cellfold's own layout operations. A program takes the panels in the
weight's place and starts by undoing them, which fusion turns into the product's strides.
"""

import functools
from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import torch
from torch.fx import Node
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.weak import WeakTensorKeyDictionary

import cellfold as cf
from cellfold.backend import processor
from cellfold.plan.shapes import Shape
from cellfold.plan.tiles import TILES
from cellfold.torch.bridge import borrowed
from cellfold.torch.compiler.layouts import Layout

aten = torch.ops.aten

_RIGHT = {aten.mm.default: 1, aten.addmm.default: 2}
"""Which argument of a product is its right operand."""

_kept = WeakTensorKeyDictionary()
"""Each parameter's panels, which go when it does. All programs share them."""


def _lanes() -> int:
    return TILES[processor.instruction_set(), 4].wide.lanes


def columns_axis(node: Node, facts: Mapping[Node, Any], steps: Container[Node]) -> int | None:
    """If these steps use a graph's argument only as a right operand: its axis of columns.

    A product of one row reads its weight where it lies, faster than it would read panels.
    """
    layout: Layout = facts[node]
    if node.op != "placeholder" or len(layout.shape) != 2 or layout.dtype != torch.float32:
        return None
    uses = [(node, it, 1) for it in node.users if it in steps and it.target is not aten.t.default]
    for turned in (it for it in node.users if it in steps and it.target is aten.t.default):
        uses += [(turned, it, 0) for it in turned.users if it in steps]
    axes = {axis for _, _, axis in uses}
    multiplied = all(
        [n for n, it in enumerate(user.args) if it is operand] == [_RIGHT.get(user.target)]
        and facts[user].shape[0] > 1
        for operand, user, _ in uses
    )
    if len(axes) != 1 or not multiplied or 0 in layout.shape:
        return None
    return None if layout.shape[axis := axes.pop()] % _lanes() else axis


def panels_shape(shape: Shape, axis: int) -> Shape:
    return shape[axis] // _lanes(), shape[1 - axis], _lanes()


def unpacked(panels: Any, axis: int) -> Any:
    count, terms, lanes = panels.shape
    if axis == 0:
        return cf.reshape(cf.transpose(panels, (0, 2, 1)), (count * lanes, terms))
    return cf.reshape(cf.transpose(panels, (1, 0, 2)), (terms, count * lanes))


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _forget(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    for group in optimizer.param_groups:
        for weight in group["params"]:
            _kept.pop(weight, None)


@functools.cache
def _follow_optimizers() -> None:
    """PyTorch does not count the writes of a fused optimiser."""
    register_optimizer_step_post_hook(_forget)


def panels_of(weight: torch.Tensor, axis: int) -> np.ndarray:
    """Only a parameter's are kept, and only until PyTorch counts a write to it or it moves."""
    version = 0 if weight.is_inference() else weight._version
    state = version, weight.data_ptr(), weight.shape, weight.stride(), axis
    if (found := _kept.get(weight)) is None or found[0] != state:
        count, _, lanes = panels_shape(tuple(weight.shape), axis)
        by_panels = borrowed(weight.movedim(axis, 0).unflatten(0, (count, lanes)))
        found = state, cf.transpose(by_panels, (0, 2, 1)).numpy()
        if isinstance(weight, torch.nn.Parameter):
            _follow_optimizers()
            _kept[weight] = found
    return found[1]  # type: ignore[no-any-return]
