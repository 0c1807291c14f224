"""The order in which a loop kernel visits cells.

Cells are independent, so their axes may be merged, reordered and cut into tiles. The axes that a
fold runs over may only be merged, which keeps the order of its terms.
"""

from typing import NamedTuple

from cellfold.plan.shapes import Shape, count_of

SHORT = 8
"""An innermost axis shorter than this fills no vector."""

FEW_ROWS = 256
"""Fewer short rows than this are not worth a kernel that runs down the columns."""

RUN = 4096
"""The most cells of an innermost axis that are revisited, so that they stay in a near cache."""

TILE_ROWS, TILE_COLUMNS = 64, 16


class Axis(NamedTuple):
    """A loop: its length, and how far each operand moves in one turn. Operand 0 is the output."""

    extent: int
    strides: Shape


class Nest(NamedTuple):
    """Loops, outermost first, and where each operand starts."""

    offsets: Shape
    axes: tuple[Axis, ...]


def continues(outer: Axis, inner: Axis) -> bool:
    """Whether the outer loop takes up, for every operand, where the inner one leaves off."""
    pairs = zip(outer.strides, inner.strides, strict=True)
    return all(step == inner.extent * stride for step, stride in pairs)


def coalesce(axes: tuple[Axis, ...], operands: int) -> tuple[Axis, ...]:
    """The fewest loops, but at least one, that visit the same offsets in the same order."""
    merged: list[Axis] = []
    for axis in axes:
        if axis.extent == 1:
            continue
        if merged and continues(merged[-1], axis):
            axis = Axis(merged.pop().extent * axis.extent, axis.strides)
        merged.append(axis)
    return tuple(merged) or (Axis(1, (0,) * operands),)


def cut(nest: Nest, place: int, size: int, outer_place: int) -> list[Nest]:
    """Cut a loop into runs of `size`, with the loop over runs at an earlier place.

    What is left over becomes a nest of its own.
    """
    extent, strides = nest.axes[place]
    runs, rest = extent // size, extent % size
    before, after = nest.axes[:place], nest.axes[place + 1 :]
    nests = []
    if runs > 0:
        over_runs = Axis(runs, tuple(size * stride for stride in strides))
        axes = (
            *before[:outer_place],
            over_runs,
            *before[outer_place:],
            Axis(size, strides),
            *after,
        )
        nests.append(Nest(nest.offsets, axes))
    if rest > 0:
        offsets = tuple(at + runs * size * by for at, by in zip(nest.offsets, strides, strict=True))
        nests.append(Nest(offsets, (*before, Axis(rest, strides), *after)))
    return nests


def map_nests(axes: tuple[Axis, ...], operands: int) -> list[Nest]:
    """Nests that together visit each cell once, writing in the output's order where that pays."""
    *outer, inner = _in_output_order(axes, operands)
    start = (0,) * operands
    if inner.extent < SHORT and count_of(tuple(axis.extent for axis in outer)) >= FEW_ROWS:
        return _with_long_inner(outer, inner, start)
    if (place := _read_across(outer, inner)) is None:
        return [Nest(start, (*outer, inner))]
    rows = outer.pop(place)
    strips = cut(Nest(start, (*outer, rows, inner)), len(outer), TILE_ROWS, len(outer))
    return [
        tile
        for strip in strips
        for tile in cut(strip, len(strip.axes) - 1, TILE_COLUMNS, len(strip.axes) - 2)
    ]


def fold_nests(axes: tuple[Axis, ...], operands: int) -> list[Nest]:
    """Nests that together visit each cell of a fold once, at most `RUN` in the innermost loop."""
    *outer, inner = _in_output_order(axes, operands)
    if outer and inner.extent < SHORT <= outer[-1].extent:
        outer[-1], inner = inner, outer[-1]
    return cut(Nest((0,) * operands, (*outer, inner)), len(outer), RUN, len(outer))


def folds_in_registers(cells: Axis, terms: Axis) -> bool:
    """Whether to take a few cells through all their terms, not all cells through one term."""
    pairs = zip(terms.strides[1:], cells.strides[1:], strict=True)
    lead = sum(abs(along) - abs(across) for along, across in pairs if across != 0)
    return cells.extent <= 2 * SHORT or lead <= 0


def _in_output_order(axes: tuple[Axis, ...], operands: int) -> tuple[Axis, ...]:
    return coalesce(tuple(sorted(axes, key=lambda axis: -abs(axis.strides[0]))), operands)


def _with_long_inner(outer: list[Axis], inner: Axis, start: Shape) -> list[Nest]:
    """Run the nearest long axis innermost, a cache's worth at a time."""
    long = [place for place, axis in enumerate(outer) if axis.extent >= SHORT]
    if not long:
        return [Nest(start, (*outer, inner))]
    columns = outer.pop(long[-1])
    return cut(Nest(start, (*outer, inner, columns)), len(outer) + 1, RUN, long[-1])


def _read_across(outer: list[Axis], inner: Axis) -> int | None:
    """An outer axis along which some input lies closer together than along the inner one."""
    for operand, stride in enumerate(inner.strides):
        closer = [
            (abs(axis.strides[operand]), place)
            for place, axis in enumerate(outer)
            if 0 < 8 * abs(axis.strides[operand]) <= abs(stride)
        ]
        if closer:
            return min(closer)[1]
    return None
