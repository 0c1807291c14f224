"""Generated calls of the operations that scan, search or index along an axis."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from cellfold_laws.generators.calls import Call, Care, Pick, from_rank, plain
from cellfold_laws.generators.operands import shapes, sometimes
from cellfold_spec.cells import Array, changed, is_axis
from cellfold_spec.shapes import Shape


@from_rank(1)
def cumulative_sum(pick: Pick, shape: Shape) -> Call:
    unnamed = (len(shape) == 1 and sometimes(pick.draw, 2)) or pick.strays()
    axis, first = None if unnamed else pick.axis(shape), pick.among([False, True])
    return plain("cumulative_sum", shape, axis=axis, include_initial=first)


def search(name: str, pick: Pick, shape: Shape) -> Call:
    """Along one axis, several in any order, or all."""
    if pick.care == Care.VALID and sometimes(pick.draw, 2):
        shape = tuple(max(extent, 1) for extent in shape)
    order = pick.draw(st.permutations(range(len(shape))))[: pick.among([2, 3, 1])]
    several = pick.numbers([axis - pick.among([0, len(shape)]) for axis in order])
    axis = pick.among([pick.axis(shape), several, None] if shape else [None, several])
    return plain(name, shape, axis=axis, keepdims=pick.among([False, True]))


def _positions(pick: Pick, shape: Shape, low: int, high: int) -> Array:
    """With less care, they may be of a dtype that is no index."""
    if pick.strays():
        return np.zeros(shape, pick.among([np.float32, np.bool_]))
    return pick.indices(shape, low, high)


def take(pick: Pick, shape: Shape) -> Call:
    axis = None if not shape or sometimes(pick.draw, 4) else pick.axis(shape)
    if axis is not None and not is_axis(shape, axis):
        return plain("take", shape, np.zeros(1, np.int64), axis=axis)
    extent = int(np.prod(shape)) if axis is None else shape[axis]
    own = pick.draw(shapes(range(3), 19)) if extent or pick.strays() else (0,)
    return plain("take", shape, _positions(pick, own, -extent, extent - 1), axis=axis)


@from_rank(1)
def scatter_add(pick: Pick, shape: Shape) -> Call:
    """Several terms for most cells. With less care, one of the axis, a shape or an index strays."""
    fault, valid = pick.among(["axis", "shapes", "index"]), Pick(pick.draw, Care.VALID)
    axis = (pick if fault == "axis" else valid).axis(shape)
    extent = shape[axis] if is_axis(shape, axis) else 0
    count = pick.among([3 * extent, 9, 2, 0]) if extent else 0
    source = changed(shape, axis, count)
    if sometimes(pick.draw, 2):
        index: Shape = (count,)
    else:
        index = changed(tuple(pick.among([n, n, (n + 1) // 2]) for n in shape), axis, count)
        source = tuple(n + pick.among([0, 0, 1]) for n in index)
    if fault == "shapes":
        index, source = pick.operand(index), pick.operand(source)
    positions = _positions(pick if fault == "index" else valid, index, 0, extent - 1)

    def run(on: Any, x: Any, at: Any, terms: Any) -> Any:
        return on.scatter_add(x, axis, at, terms)

    return Call("scatter_add", [shape, positions, source], run, axis=axis)
