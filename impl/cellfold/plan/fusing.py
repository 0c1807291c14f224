"""The integers of fusion: read through a producer's loops, and share first loops among nests.

Distances count elements of dense tensors, and operand 0 is the output.
"""

import itertools
import operator
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cellfold.plan.loops import Axis, coalesce
from cellfold.plan.shapes import Shape
from cellfold.plan.views import View, reach


class Loops(NamedTuple):
    """Where each operand starts, the loops over cells, and those over terms, if it is a fold."""

    starts: Shape
    cells: tuple[Axis, ...]
    terms: tuple[Axis, ...]

    def merged(self) -> "Loops":
        count = len(self.starts)
        return Loops(
            self.starts, coalesce(self.cells, count), self.terms and coalesce(self.terms, count)
        )

    def view(self, operand: int) -> View:
        axes = self.cells + self.terms
        return View(self.starts[operand], extents_of(axes), tuple(it[1][operand] for it in axes))

    def keeping(self, operands: Sequence[int]) -> "Loops":
        """The same loops for some of the operands."""

        def kept(axes: tuple[Axis, ...]) -> tuple[Axis, ...]:
            return tuple(Axis(extent, tuple(by[n] for n in operands)) for extent, by in axes)

        return Loops(tuple(self.starts[n] for n in operands), kept(self.cells), kept(self.terms))


def extents_of(axes: Iterable[Axis]) -> Shape:
    return tuple(axis.extent for axis in axes)


def parted(axis: Axis, inner: int) -> list[Axis]:
    """Two loops that make the same turns in the same order. `inner` divides the extent."""
    outer = Axis(axis.extent // inner, tuple(inner * stride for stride in axis.strides))
    return [outer, Axis(inner, axis.strides)]


def through(reader: Loops, operand: int, producer: Loops) -> Loops | None:
    """The reader's loops with the producer's inputs added, where it read them for that operand.

    If the producer writes in order, an offset in its output is a number whose digits are the
    counters of its loops. Each loop of the reader must move one digit, and no digit may carry.
    """
    digits = [axis for axis in reversed(producer.cells) if axis.extent > 1]
    units = [axis.strides[0] for axis in digits]
    dense = itertools.accumulate(extents_of(digits), operator.mul, initial=1)
    if producer.starts[0] != 0 or any(a != b for a, b in zip(units, dense, strict=False)):
        return None
    first = [reader.starts[operand] // axis.strides[0] % axis.extent for axis in digits]
    lowest, highest, still = list(first), list(first), (0,) * (len(producer.starts) - 1)

    def followed(axis: Axis) -> list[Axis] | None:
        if (stride := axis.strides[operand]) == 0 or axis.extent == 1:
            return [Axis(axis.extent, axis.strides + still)]
        place = sum(unit <= abs(stride) for unit in units) - 1
        if place < 0 or stride % units[place]:
            return None
        step, digit = stride // units[place], digits[place]
        period = digit.extent // abs(step)
        if digit.extent % abs(step) == 0 and 1 < period < axis.extent and axis.extent % period == 0:
            outer, inner = map(followed, parted(axis, period))
            return outer and inner and outer + inner
        (highest if step > 0 else lowest)[place] += (axis.extent - 1) * step
        return [Axis(axis.extent, axis.strides + tuple(step * by for by in digit.strides[1:]))]

    groups = [list(map(followed, axes)) for axes in (reader.cells, reader.terms)]
    if any(axes is None for group in groups for axes in group):
        return None
    if any(
        low < 0 or high >= it.extent for low, high, it in zip(lowest, highest, digits, strict=True)
    ):
        return None
    starts = (
        start + sum(at * digit.strides[n] for at, digit in zip(first, digits, strict=True))
        for n, start in enumerate(producer.starts)
    )
    cells, terms = (tuple(axis for axes in group for axis in axes or ()) for group in groups)
    return Loops(reader.starts + tuple(starts)[1:], cells, terms)


def rows_kept_to(view: View, cells: int, count: int) -> int:
    """The most equal rows in which a tensor of `count` elements lies, such that turn n of the
    view's first loops, of which at most `cells` are taken, touches only row n."""
    rows = 1
    for place, (extent, stride) in enumerate(zip(view.shape[:cells], view.strides, strict=False)):
        low, high = reach(View(view.offset, view.shape[place + 1 :], view.strides[place + 1 :]))
        if extent > 1 and (rows * extent * stride != count or low < 0 or high >= stride):
            break
        rows *= extent
    return rows


def shared_grid(rows: int, nests: Iterable[Shape]) -> Shape:
    """First loops that all these loops can be parted into, whose turns divide `rows`."""
    cuts = {cut for extents in nests for cut in itertools.accumulate(extents, operator.mul)}
    for end in sorted({rows, *(cut for cut in cuts if rows % cut == 0)}, reverse=True):
        chain = sorted({1, end, *(cut for cut in cuts if cut < end)})
        steps = list(itertools.pairwise(chain))
        if all(b % a == 0 for a, b in steps) and all(cut % end == 0 for cut in cuts if cut > end):
            return tuple(b // a for a, b in steps)
    return ()


def on_grid(cells: Sequence[Axis], grid: Shape) -> tuple[Axis, ...]:
    """The same loops, parted so that the first are those of their `shared_grid`."""
    axes = list(cells)
    for place, extent in enumerate(grid):
        if axes[place].extent != extent:
            axes[place : place + 1] = parted(axes[place], axes[place].extent // extent)
    return tuple(axes)
