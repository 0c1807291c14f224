"""A sum of products over any strides, as the batch of matrices that the matmul kernel takes.

Operand 0 is the output. Loops that only one input follows are rows or columns, and the rest are
batches. An operand that is no matrix, or has another dtype than the total, is *staged*: it passes
through scratch memory. So are the windows of a convolution unfolded, one block at a time.
"""

from collections.abc import Sequence
from typing import NamedTuple

from cellfold.plan.blocks import Role, in_lines
from cellfold.plan.loops import Axis, coalesce
from cellfold.plan.shapes import count_of
from cellfold.plan.views import View

FEW_ROWS = 32
"""Up to here the rows go in the lanes, if that spares packing a much larger right operand."""

_SHORT_SIDE = 48
"""A shorter run of rows or columns is worth a copy that joins it to the next."""

_LONG_RUN = 8
_STILL = Axis(1, (0, 0, 0))


class Staging(NamedTuple):
    """The same elements in an operand and in scratch memory."""

    own: View
    scratch: View


class Arrangement(NamedTuple):
    """`order` numbers the kernel's output, left and right, and `matrices` has a view for each."""

    order: tuple[int, int, int]
    matrices: tuple[View, ...]
    staged: dict[int, Staging]
    scratch: int


class _Loops(NamedTuple):
    batches: list[Axis]
    rows: list[Axis]
    columns: list[Axis]
    terms: list[Axis]


def sides(cells: Sequence[Axis]) -> tuple[int, int] | None:
    """The left input and the right one, which alone follows the output's nearest cells."""
    _, first, second = min(cells, key=lambda axis: (axis.extent == 1, abs(axis.strides[0]))).strides
    if first != 0 and second != 0:
        return None
    return (2, 1) if first != 0 else (1, 2)


def is_matrix_product(cells: Sequence[Axis], terms: Sequence[Axis]) -> bool:
    """Whether the kernel suits. Dot products and depthwise convolutions are plain folds."""
    if (found := sides(cells)) is None:
        return False
    return len(terms) == 1 or any(it.extent > 1 and it.strides[found[1]] == 0 for it in cells)


def roles_of(cells: Sequence[Axis], terms: Sequence[Axis]) -> list[Role]:
    """What it costs to cut each loop over cells."""
    left, right = sides(cells) or (1, 2)
    rows = count_of(tuple(axis.extent for axis in cells if axis.strides[right] == 0))
    along = min((abs(axis.strides[right]) for axis in cells if axis.strides[right]), default=0)
    unpacked = rows <= FEW_ROWS and abs(terms[-1].strides[right]) < along
    column: Role = "lane" if unpacked else "column"
    return [
        "row" if axis.strides[right] == 0 else column if axis.strides[left] == 0 else "batch"
        for axis in cells
    ]


def arrange(
    cells: Sequence[Axis],
    terms: Sequence[Axis],
    offsets: Sequence[int],
    converted: Sequence[bool],
    item: int,
) -> Arrangement:
    """`converted` says which operands have another dtype than the total, of `item` bytes."""
    in_order = list(coalesce(tuple(sorted(cells, key=lambda axis: -abs(axis.strides[0]))), 3))
    left, right = sides(in_order) or (1, 2)
    loops = _sorted_out(in_order, list(coalesce(tuple(terms), 3)), left, right)
    staged: dict[int, Staging] = {}
    size = 0

    def stage(operand: int, *groups: list[Axis]) -> None:
        nonlocal loops, size
        loops, own, dense = _made_dense(loops, operand, groups, item)
        staged[operand] = Staging(
            own._replace(offset=offsets[operand]), dense._replace(offset=size)
        )
        size += in_lines(count_of(own.shape) * item)

    if converted[left] or not _is_one(loops.terms, left) or _worth_joining(loops.rows, left):
        stage(left, loops.batches, loops.rows, loops.terms)
    in_panels = loops.terms[-1].strides[right] == loops.columns[-1].extent * item
    joins = not in_panels and _worth_joining(loops.columns, right)
    if converted[right] or not _is_one(loops.terms, right) or joins:
        term, column = loops.terms[-1], loops.columns[-1]
        nearer = abs(term.strides[right]) < abs(column.strides[right])
        inner = (loops.terms, loops.columns)[:: -1 if nearer and term.extent >= _LONG_RUN else 1]
        stage(right, loops.batches, *inner)
    loops = _as_matrices(loops)
    (rows,), (columns,), (term,) = loops[1:]
    if 1 < rows.extent <= FEW_ROWS < columns.extent and term.strides[right] == item:
        loops, left, right = loops._replace(rows=[columns], columns=[rows]), right, left
    if converted[0] or (loops.columns[0].extent > 1 and loops.columns[0].strides[0] != item):
        stage(0, loops.batches, loops.rows, loops.columns)

    def matrix(operand: int, *axes: Axis) -> View:
        start = staged[operand].scratch.offset if operand in staged else offsets[operand]
        every = (*loops.batches, *axes)
        strides = tuple(axis.strides[operand] for axis in every)
        return View(start, tuple(axis.extent for axis in every), strides)

    (rows,), (columns,), (term,) = loops[1:]
    matrices = matrix(0, rows, columns), matrix(left, rows, term), matrix(right, term, columns)
    return Arrangement((0, left, right), matrices, staged, size)


def column_runs(rows: int, columns: int, lanes: int) -> list[tuple[int, int]]:
    """The first column and the count for each call of the kernel. A few columns after the last
    whole tile would waste most of another, so they get a call with a narrower one."""
    rest = columns % lanes
    if rows > FEW_ROWS and columns > lanes and 0 < 2 * rest <= lanes:
        return [(0, columns - rest), (columns - rest, rest)]
    return [(0, columns)]


def _sorted_out(cells: list[Axis], terms: list[Axis], left: int, right: int) -> _Loops:
    """The columns are the output's last loops. Any others that they share go with the batches."""
    columns: list[Axis] = []
    while cells and cells[-1].strides[left] == 0:
        columns.insert(0, cells.pop())
    rows = [axis for axis in cells if axis.strides[right] == 0]
    batches = [axis for axis in cells if axis.strides[right] != 0]
    return _Loops(batches, rows or [_STILL], columns or [_STILL], terms)


def _is_one(axes: Sequence[Axis], operand: int) -> bool:
    """Whether one stride walks the operand along these loops."""
    return len(coalesce(tuple(Axis(it.extent, (it.strides[operand],)) for it in axes), 1)) == 1


def _worth_joining(axes: Sequence[Axis], operand: int) -> bool:
    short = axes[-1].extent < _SHORT_SIDE
    return short and not _is_one(axes, operand) and _is_one(axes, 0)


def _made_dense(
    loops: _Loops, operand: int, groups: Sequence[list[Axis]], item: int
) -> tuple[_Loops, View, View]:
    """Lay an operand out in the order of some of the loops. Also gives its old view and its new."""
    changed: dict[int, Axis] = {}
    walked: list[tuple[int, int, int]] = []
    step = item
    for group in reversed(groups):
        for axis in reversed(group):
            if axis.extent > 1 and (group is not loops.batches or axis.strides[operand] != 0):
                strides = (*axis.strides[:operand], step, *axis.strides[operand + 1 :])
                changed[id(axis)] = Axis(axis.extent, strides)
                walked.insert(0, (axis.extent, axis.strides[operand], step))
                step *= axis.extent
    shape, old, new = zip(*(walked or [(1, 0, 0)]), strict=True)
    renewed = _Loops(*([changed.get(id(axis), axis) for axis in group] for group in loops))
    return renewed, View(0, shape, old), View(0, shape, new)


def _as_matrices(loops: _Loops) -> _Loops:
    """One loop each for rows, columns and terms. What does not merge into those is batches."""
    rows, columns, terms = (list(coalesce(tuple(group), 3)) for group in loops[1:])
    longest = rows.pop(max(range(len(rows)), key=lambda place: rows[place].extent))
    return _Loops([*loops.batches, *columns[:-1], *rows], [longest], columns[-1:], terms)
