"""Generated calls of the operations that only move elements."""

import math
from typing import Any

from hypothesis import strategies as st

from cellfold_laws.generators.calls import Call, Care, Pick, from_rank, positional
from cellfold_laws.generators.operands import shapes, sometimes
from cellfold_spec.cells import changed, is_axis
from cellfold_spec.shapes import Shape

PAD_VALUE = 1


def _extent(shape: Shape, axis: int) -> int:
    return shape[axis] if is_axis(shape, axis) else 1


def _resized(shape: Shape, axis: int, extent: int) -> Shape:
    return changed(shape, axis, extent) if is_axis(shape, axis) else shape


def copy(pick: Pick, shape: Shape) -> Call:
    return positional("copy", shape)


def reshape(pick: Pick, shape: Shape) -> Call:
    mixed, cut = pick.draw(st.permutations(shape)), pick.draw(st.integers(0, len(shape)))
    target = pick.among([(math.prod(mixed[:cut]), *mixed[cut:]), mixed])
    return positional("reshape", shape, target=pick.numbers(target))


def transpose(pick: Pick, shape: Shape) -> Call:
    order = pick.draw(st.permutations(range(len(shape))))
    order = [axis - pick.among([0, len(shape)]) for axis in order]
    return positional("transpose", shape, order=pick.numbers(order))


@from_rank(1)
def flip(pick: Pick, shape: Shape) -> Call:
    return positional("flip", shape, axis=pick.axis(shape))


@from_rank(1)
def slice(pick: Pick, shape: Shape) -> Call:
    extent, step = _extent(shape, axis := pick.axis(shape)), pick.integer(1, 3)
    start = pick.integer(0, extent)
    most = len(range(start, extent, step or 1))
    count = most - pick.integer(0, most)
    return positional("slice", shape, axis=axis, start=start, count=count, step=step)


def broadcast_to(pick: Pick, shape: Shape) -> Call:
    target = (1,) * pick.among([0, 1]) + shape
    for axis, extent in enumerate(target):
        if extent == 1:
            target = changed(target, axis, pick.growth(target, [2, 1, 3, 2, 0]))
    return positional("broadcast_to", shape, target=pick.numbers(target))


@from_rank(2)
def upsample(pick: Pick, shape: Shape) -> Call:
    most = math.isqrt(pick.growth(shape, [4, 9]))
    return positional("upsample_nearest", shape, scale=pick.among([most, pick.integer(0, most)]))


def gather(pick: Pick, shape: Shape) -> Call:
    """Either part of the tensor as it lies, or any view of it at all."""
    if sometimes(pick.draw, 2):
        target = tuple(pick.among([extent, extent, (extent + 1) // 2]) for extent in shape)
        steps = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    else:
        target = pick.draw(shapes(range(4), min(math.prod(shape), 12)))
        most = math.prod(shape) // max(sum(target), 1)
        steps = [pick.draw(st.integers(-most, most)) for _ in target]
    spans = [(extent - 1) * step for extent, step in zip(target, steps, strict=True)]
    below, above = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
    offset = pick.integer(-below, math.prod(shape) - 1 - above)
    reverse = tuple(pick.axis(target) for _ in target[: pick.among([0, 1, 2])])
    target, strides = pick.numbers(target), pick.numbers(steps)

    def run(on: Any, x: Any) -> Any:
        return on.gather(x, target, strides, offset=offset, reverse=reverse)

    facts = {"target": target, "strides": strides, "offset": offset, "reverse": reverse}
    return Call("gather", [shape], run, **facts)


@from_rank(1)
def set_slice(pick: Pick, shape: Shape) -> Call:
    extent = _extent(shape, axis := pick.axis(shape))
    count = pick.draw(st.integers(0, extent))
    start, part = pick.integer(0, extent - count), pick.operand(_resized(shape, axis, count))
    facts = {"axis": axis, "start": start, "part": part}
    return Call(
        "set_slice", [shape, part], lambda on, x, y: on.set_slice(x, axis, start, y), **facts
    )


@from_rank(1)
def concat(pick: Pick, shape: Shape) -> Call:
    axis = -3 if len(shape) >= 3 and sometimes(pick.draw, 3) else pick.axis(shape)
    extents = pick.draw(st.lists(st.integers(0, 3), max_size=3))
    parts = [shape, *(pick.operand(_resized(shape, axis, extent)) for extent in extents)]
    return Call("concat", parts, lambda on, *xs: on.concat(xs, axis), parts=parts, axis=axis)


def _padding(pick: Pick, shape: Shape, mode: str) -> Call:
    grown, lows, highs = shape, [], []
    for axis, extent in enumerate(shape):
        no_edge = mode == "edge" and extent == 0 and pick.care == Care.VALID
        most = 0 if no_edge else pick.growth(grown, [3, 7]) // 2
        lows.append(pick.draw(st.integers(0, most)))
        highs.append(pick.draw(st.integers(0, most)))
        grown = changed(grown, axis, lows[-1] + extent + highs[-1])
    before, after = pick.numbers(lows), pick.numbers(highs)

    def run(on: Any, x: Any) -> Any:
        return on.pad(x, before, after, mode=mode, value=PAD_VALUE)

    return Call("pad", [shape], run, before=before, after=after, mode=mode)


def pad(pick: Pick, shape: Shape) -> Call:
    return _padding(pick, shape, "constant")


def pad_edge(pick: Pick, shape: Shape) -> Call:
    return _padding(pick, shape, "edge")


LAYOUT = (
    *(copy, reshape, transpose, flip, slice, broadcast_to, upsample, gather),
    *(set_slice, concat, pad, pad_edge),
)
