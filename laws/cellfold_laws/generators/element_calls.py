"""Generated calls of the maps and folds over elements."""

from typing import Any

from hypothesis import strategies as st

from cellfold_laws.generators import layout_calls
from cellfold_laws.generators.calls import Call, Care, Pick, from_rank, positional
from cellfold_laws.generators.operands import sometimes
from cellfold_laws.generators.sizes import Sizes
from cellfold_spec.cells import changed
from cellfold_spec.shapes import Shape

ROUNDED_BY_HALVES = 2051
"""An initial value that float32 holds, and neither half format does."""


def partner(pick: Pick, shape: Shape) -> Shape:
    """A shape that broadcasts with this one. Either may be the one that is stretched."""
    if isinstance(pick, Sizes):
        return tuple(pick.among([shape, shape[1:], changed(shape, -1, 1)]))
    if sometimes(pick.draw, 3):
        return pick.operand(shape)
    larger = layout_calls.broadcast_to(Pick(pick.draw, Care.VALID), shape).facts["target"]
    kept = larger[pick.draw(st.integers(0, len(larger))) :]
    return pick.operand([pick.among([extent, 1]) for extent in kept])


def combine(pick: Pick, shape: Shape) -> Call:
    right = partner(pick, shape)

    def run(on: Any, a: Any, b: Any) -> Any:
        return on.combine(a, b, lambda x, y: x * x - y)

    return Call("combine", [shape, right], run, left=shape, right=right)


def apply(pick: Pick, shape: Shape) -> Call:
    return Call("apply", [shape], lambda on, a: on.apply(a, lambda x: abs(x) * x + x))


def apply_indexed(pick: Pick, shape: Shape) -> Call:
    return Call(
        "apply_indexed", [shape], lambda on, a: on.apply_indexed(a, lambda i, x: x - i % 97)
    )


@from_rank(1)
def reduce_axis(pick: Pick, shape: Shape) -> Call:
    axis, initial = pick.axis(shape), pick.among([ROUNDED_BY_HALVES, 5])

    def run(on: Any, a: Any) -> Any:
        return on.reduce_axis(a, axis, lambda total, x: x - total * 2, initial)

    return Call("reduce_axis", [shape], run, axis=axis, initial=initial)


@from_rank(1)
def reduction(pick: Pick, shape: Shape) -> Call:
    return positional(pick.among(["sum", "max", "min"]), shape, axis=pick.axis(shape))


MAPS = (combine, apply, apply_indexed)
FOLDS = (reduce_axis, reduction)
EVERY = (*layout_calls.LAYOUT, *MAPS, *FOLDS)
