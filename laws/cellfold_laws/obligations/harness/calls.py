"""Generated calls of the operations, which run on `cellfold` and on `cellfold_spec` alike."""

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

from hypothesis import strategies as st

from cellfold_laws.obligations.harness.operands import shapes, sometimes
from cellfold_laws.provers.sampling import Draw
from cellfold_spec.cells import changed, is_axis
from cellfold_spec.shapes import Shape

PAD_VALUE = 1
ROUNDED_BY_HALVES = 2051
"""An initial value that float32 holds, and neither half format does."""

_HUGE = 2**40
_MOST_CELLS = 1500


class Call:
    """`run(library, *operands)` makes the call. `facts` are its arguments as the laws name them."""

    def __init__(
        self, name: str, operands: Sequence[Shape], run: Callable[..., Any], **facts: Any
    ) -> None:
        self.name, self.operands, self.run, self.facts = name, list(operands), run, facts

    def __repr__(self) -> str:
        return f"{self.name} on shapes {self.operands} with {self.facts}"


class Care(enum.Enum):
    """How far arguments may stray from the valid ones."""

    VALID = enum.auto()
    NEAR = enum.auto()
    HUGE = enum.auto()


class Pick:
    """Draws arguments: valid ones where there are any, or with less care some just outside."""

    def __init__(self, draw: Draw, care: Care) -> None:
        self.draw, self.care = draw, care

    def strays(self) -> bool:
        return self.care != Care.VALID and sometimes(self.draw, 3)

    def among(self, options: Sequence[Any]) -> Any:
        return self.draw(st.sampled_from(options))

    def integer(self, low: int, high: int) -> Any:
        if self.strays():
            return self.among([low - 1, high + 1, _HUGE][: 3 if self.care == Care.HUGE else 2])
        return self.draw(st.integers(low, max(low, high)))

    def axis(self, shape: Shape) -> Any:
        return self.integer(-len(shape), len(shape) - 1)

    def numbers(self, values: Sequence[int]) -> Shape:
        """The values, or perhaps one fewer, one more, or one of them changed."""
        if not self.strays():
            return tuple(values)
        if values and sometimes(self.draw, 2):
            place = self.draw(st.integers(0, len(values) - 1))
            return changed(tuple(values), place, self.integer(-1, 3))
        return tuple(self.among([values[1:], (*values, 1), (2, *values)]))

    def operand(self, shape: Sequence[int]) -> Shape:
        """The shape of a tensor that has to exist."""
        return tuple(extent if 0 <= extent < _HUGE else 1 for extent in self.numbers(shape))

    def growth(self, shape: Shape, options: Sequence[int]) -> Any:
        """A factor by which a tensor of this shape can grow and stay small."""
        cells = math.prod(max(extent, 1) for extent in shape)
        return self.among([n for n in options if n * cells <= _MOST_CELLS] or [1])


Drawer = Callable[[Pick, Shape], Call]
"""Draws a call whose first operand has a given shape."""


@st.composite
def calls(draw: Draw, drawers: Sequence[Drawer], care: Care, shape: Shape | None = None) -> Call:
    drawer: Drawer = draw(st.sampled_from(drawers))
    lowest = _LOWEST_RANK.get(drawer, 0) if care == Care.VALID else 0
    return drawer(Pick(draw, care), draw(shapes(range(lowest, 7))) if shape is None else shape)


def _plain(name: str, shape: Shape, **facts: Any) -> Call:
    """A call whose facts are its arguments after the tensor, in order."""
    return Call(name, [shape], lambda on, x: getattr(on, name)(x, *facts.values()), **facts)


def _extent(shape: Shape, axis: int) -> int:
    return shape[axis] if is_axis(shape, axis) else 1


def _resized(shape: Shape, axis: int, extent: int) -> Shape:
    return changed(shape, axis, extent) if is_axis(shape, axis) else shape


def copy(pick: Pick, shape: Shape) -> Call:
    return _plain("copy", shape)


def reshape(pick: Pick, shape: Shape) -> Call:
    mixed, cut = pick.draw(st.permutations(shape)), pick.draw(st.integers(0, len(shape)))
    target = pick.among([(math.prod(mixed[:cut]), *mixed[cut:]), mixed])
    return _plain("reshape", shape, target=pick.numbers(target))


def transpose(pick: Pick, shape: Shape) -> Call:
    order = pick.draw(st.permutations(range(len(shape))))
    order = [axis - pick.among([0, len(shape)]) for axis in order]
    return _plain("transpose", shape, order=pick.numbers(order))


def flip(pick: Pick, shape: Shape) -> Call:
    return _plain("flip", shape, axis=pick.axis(shape))


def slice(pick: Pick, shape: Shape) -> Call:
    extent, step = _extent(shape, axis := pick.axis(shape)), pick.integer(1, 3)
    start = pick.integer(0, extent)
    most = len(range(start, extent, step or 1))
    count = most - pick.integer(0, most)
    return _plain("slice", shape, axis=axis, start=start, count=count, step=step)


def broadcast_to(pick: Pick, shape: Shape) -> Call:
    target = (1,) * pick.among([0, 1]) + shape
    for axis, extent in enumerate(target):
        if extent == 1:
            target = changed(target, axis, pick.growth(target, [2, 1, 3, 2, 0]))
    return _plain("broadcast_to", shape, target=pick.numbers(target))


def upsample(pick: Pick, shape: Shape) -> Call:
    most = math.isqrt(pick.growth(shape, [4, 9]))
    return _plain("upsample_nearest", shape, scale=pick.among([most, pick.integer(0, most)]))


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


def set_slice(pick: Pick, shape: Shape) -> Call:
    extent = _extent(shape, axis := pick.axis(shape))
    count = pick.draw(st.integers(0, extent))
    start, part = pick.integer(0, extent - count), pick.operand(_resized(shape, axis, count))
    facts = {"axis": axis, "start": start, "part": part}
    return Call(
        "set_slice", [shape, part], lambda on, x, y: on.set_slice(x, axis, start, y), **facts
    )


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


def partner(pick: Pick, shape: Shape) -> Shape:
    """A shape that broadcasts with this one. Either may be the one that is stretched."""
    if sometimes(pick.draw, 3):
        return pick.operand(shape)
    larger = broadcast_to(Pick(pick.draw, Care.VALID), shape).facts["target"]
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


def reduce_axis(pick: Pick, shape: Shape) -> Call:
    axis, initial = pick.axis(shape), pick.among([ROUNDED_BY_HALVES, 5])

    def run(on: Any, a: Any) -> Any:
        return on.reduce_axis(a, axis, lambda total, x: x - total * 2, initial)

    return Call("reduce_axis", [shape], run, axis=axis, initial=initial)


def reduction(pick: Pick, shape: Shape) -> Call:
    return _plain(pick.among(["sum", "max", "min"]), shape, axis=pick.axis(shape))


LAYOUT = (
    *(copy, reshape, transpose, flip, slice, broadcast_to, upsample, gather),
    *(set_slice, concat, pad, pad_edge),
)
MAPS = (combine, apply, apply_indexed)
FOLDS = (reduce_axis, reduction)
EVERY = (*LAYOUT, *MAPS, *FOLDS)

_LOWEST_RANK: dict[Drawer, int] = {
    **dict.fromkeys((flip, slice, set_slice, concat, *FOLDS), 1),
    upsample: 2,
}
