"""Run nests together, a block at a time: several folds over a row, or a product and its epilogue.

A value joins the group of its readers if they are all in one, and each turn of the first loops
reads only the row of it that the same turn wrote. It is then never stored whole.
"""

import collections
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from cellfold.ir.tensor_program import Definition, Value
from cellfold.ops.layout import reshaping
from cellfold.plan.fusing import extents_of, on_grid, shared_grid
from cellfold.plan.products import roles_of
from cellfold.plan.shapes import MAX_RANK, Shape, count_of
from cellfold.program.fusion.inlining import Item
from cellfold.program.fusion.nests import Fused, Nest

_MOST_MEMBERS = 16

_ROW_CELLS, _MANY_ROWS = 2**16, 8
"""No row of scratch may grow past this many cells, unless it is one line of its value. A value may
join with a longer row than that, if there are enough rows to share among workers."""

_SLIM, _LONGER = 128, 8
"""A product runs by rows only if it has a side this short, or is this many times longer and higher
than its short side, as in attention. Any other would lose more by packing again than it saved."""


class _Group(NamedTuple):
    members: list[Nest]
    grid: Shape


def grouped(items: Sequence[Item], results: Sequence[Value]) -> list[Definition]:
    """Values with short rows are tried first, so that a long row cannot keep them out."""
    nests = {it.value: it for it in items if isinstance(it, Nest)}
    order = {it.value: place for place, it in enumerate(items)}
    readers: dict[Value, list[Any]] = collections.defaultdict(list)
    for item in items:
        for value in set(item.inputs):
            readers[value].append(item)
    kept = set(results)
    rows = {
        value: _rows_of(nest, readers[value])
        for value, nest in nests.items()
        if value not in kept and not _relabels(nest) and all(map(_may_take_in, readers[value]))
    }
    groups = {value: _Group([nest], extents_of(nest.loops.cells)) for value, nest in nests.items()}
    roots = {value: value for value in nests}
    waiting = sorted((it for it in rows if rows[it] > 1), key=lambda it: it.count // rows[it])
    while True:
        for value in waiting:
            root, *others = {roots[reader.value] for reader in readers[value]}
            if not others and (group := _joined(groups[value], groups[root], rows[value])):
                group.members.sort(key=lambda member: order[member.value])
                roots.update((member.value, root) for member in groups.pop(value).members)
                groups[root] = group
        if len(left := [value for value in waiting if value in groups]) == len(waiting):
            break
        waiting = left
    return [
        _definition(groups[it.value]) if isinstance(it, Nest) else it
        for it in items
        if not isinstance(it, Nest) or it.value in groups
    ]


def _may_take_in(reader: Item) -> bool:
    return isinstance(reader, Nest) and not _relabels(reader)


def _relabels(nest: Nest) -> bool:
    """Whether it is a reshape, which is no work at all."""
    return nest.copies and nest.reads_own_cell(0)


def _rows_of(producer: Nest, readers: Sequence[Nest]) -> int:
    """The most rows to which the producer and all its readers keep."""
    value = producer.value
    uses = [(it, 1 + n) for it in readers for n, read in enumerate(it.inputs) if read == value]
    return math.gcd(producer.rows(0), *(reader.rows(operand) for reader, operand in uses))


def _joined(first: _Group, second: _Group, rows: int) -> _Group | None:
    if len(members := first.members + second.members) > _MOST_MEMBERS:
        return None
    rows = math.gcd(rows, count_of(first.grid), count_of(second.grid))
    grid = shared_grid(rows, [extents_of(it.loops.cells) for it in members])
    rows, new = count_of(grid), first.members[-1]
    grown = [it for own in (first, second) if count_of(own.grid) > rows for it in own.members[:-1]]
    fits = all(
        it.value.count // rows <= max(_ROW_CELLS, *it.value.shape[-1:], 1)
        for it in (grown if rows >= _MANY_ROWS else [*grown, new])
    )
    suits = grid and fits and all(_suits(it, grid) for it in members)
    return _Group(members, grid) if suits else None


def _suits(nest: Nest, grid: Shape) -> bool:
    cells, terms = on_grid(nest.loops.cells, grid), nest.loops.terms
    if not nest.multiplies or len(cells) == len(grid):
        return len(cells) <= MAX_RANK
    roles = zip(grid, roles_of(cells, terms), strict=False)
    rows = count_of(tuple(extent for extent, role in roles if role == "row"))
    short, long = sorted(count_of(extents_of(it)) for it in (terms, cells[len(grid) :]))
    return len(cells) <= MAX_RANK and (
        rows == 1 or short <= _SLIM or min(rows, long) >= _LONGER * short
    )


def _definition(group: _Group) -> Definition:
    members, grid = group
    *others, last = members
    if not others and last.original:
        return last.original
    if not others and _relabels(last):
        (source,) = last.inputs
        return Definition(
            last.value, reshaping(source.shape, source.dtype, last.value.shape), (source,)
        )
    nests = (
        it._replace(loops=it.loops._replace(cells=on_grid(it.loops.cells, grid))) for it in members
    )
    inside = {it.value for it in others}
    inputs = dict.fromkeys(value for it in members for value in it.inputs if value not in inside)
    return Definition(last.value, Fused(grid, tuple(nests)), tuple(inputs))
