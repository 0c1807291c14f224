"""The split covers each cell once and is balanced, and an accepted result fits the machine."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cellfold.backend.matmul.specialise import specialise
from cellfold.plan import build as shipped
from cellfold.plan.matmul import task_tile
from cellfold.plan.shapes import fits
from cellfold_laws.obligations import crosshair_proof, z3_proof
from cellfold_laws.provers.claims import Given
from cellfold_spec.build import (
    Branch,
    batched_build_balanced,
    batched_build_covers,
    batched_build_fits_words,
)
from cellfold_spec.law import assume
from cellfold_spec.shapes import Index, Shape, position


class Run(NamedTuple):
    """Consecutive tiles. It stands for a subtree, by the induction hypothesis, or for a `range`."""

    depth: int
    first: int
    tiles: int

    def __radd__(self, offset: int) -> "Run":
        return self._replace(first=offset + self.first)

    def holds(self, number: int) -> Any:
        return (self.first <= number) & (number < self.first + self.tiles)


def _children(depth: int, first: int, count: int) -> list[Run]:
    """One step of the shipped `build`, with its recursive calls left as they are asked for."""
    body = specialise([shipped], {})["build"]
    body.__globals__["build"] = Run
    tree = body(depth, first, count)
    return [Run(-1, *tree)] if isinstance(tree, shipped.Leaf) else list(tree)


def _covers(runs: Sequence[Run], whole: Run, number: int) -> Any:
    """Exactly one run holds a number of the whole, and none holds any other number."""
    claims = [run.holds(number) for run in runs]
    return all(run.tiles >= 0 for run in runs) and batched_build_covers(
        [*claims, not whole.holds(number)]
    )


def offer_digits(given: Given, shape: Shape, index: Index) -> int:
    """An index's row-major position, with hints for dividing it back into the index."""
    for axis in reversed(range(len(shape))):
        given.hint(position(shape[:axis], index[:axis]), index[axis])
    return position(shape, index)


@z3_proof(batched_build_balanced, "`build` by induction on its depth; all depths and counts")
def _step_is_balanced(given: Given) -> bool:
    depth, least = given.integer("depth"), given.integer("least")
    leaves = 1 if depth == 0 else given.integer("leaves below each child", 1)
    total = leaves if depth == 0 else 2 * leaves
    count = given.integer("count", least * total, (least + 1) * total)
    children = [Branch(child.depth, child.tiles) for child in _children(depth, 0, count)]
    return len(children) * leaves == total and batched_build_balanced(
        depth - 1, leaves, least, children
    )


@z3_proof(batched_build_covers, "`build` by induction on its depth; all depths and counts")
def _step_covers(given: Given) -> Any:
    whole = Run(*(given.integer(name) for name in Run._fields))
    return _covers(_children(*whole), whole, given.integer("tile", None))


@z3_proof(batched_build_balanced, "whole trees; all counts; depths to {depth}", depth=(2, 4, 6))
@crosshair_proof(
    batched_build_balanced, "whole trees; all counts; depths to {depth}", depth=(1, 3, 4)
)
def _tree_is_balanced(given: Given, depth: int) -> bool:
    levels, count = given.choose("depth", range(depth + 1)), given.integer("count")
    level: list[Any] = [shipped.build(levels, 0, count)]
    for _ in range(levels):
        level = [child for node in level for child in (node.left, node.right)]
    tasks = [Branch(0, leaf.tiles) for leaf in level]
    return batched_build_balanced(0, 1, count // 2**levels, tasks)


@z3_proof(
    batched_build_covers, "`split`'s tasks; all counts of tiles; depths to {depth}", depth=(2, 3, 5)
)
def _tasks_cover(given: Given, depth: int) -> Any:
    levels, count = given.choose("depth", range(depth + 1)), given.integer("count")
    stand_ins = {
        "range": lambda tiles: [Run(0, 0, tiles)],
        "box_of": lambda shape, tile, numbers: numbers,
    }
    tasks = specialise([shipped], stand_ins)["split"]((count,), (1,), levels)
    runs = [run for task in tasks for run in task]
    return _covers(runs, Run(0, 0, count), given.integer("tile", None))


@z3_proof(
    batched_build_covers, "tiles' boxes; all extents and tiles; ranks to {rank}", rank=(3, 6, 8)
)
def _boxes_cover(given: Given, rank: int) -> Any:
    """Along any one axis, a tile's box holds a cell just if the tile is the cell's own."""
    axes = given.choose("rank", range(rank + 1))
    shape, tile = given.shape("shape", axes, 1), given.shape("tile", axes, 1)
    grid = shipped.grid_of(shape, tile)
    place = given.index("tile's place", grid)
    box = shipped.box_of(shape, tile, offer_digits(given, grid, place))
    axis = given.choose("axis", range(axes))
    own = given.integer("cell's own tile")
    cell = own * tile[axis] + given.integer("place in it", 0, tile[axis] - 1)
    (start, end), is_cell = box[axis], cell < shape[axis]
    if len(box) != axes or not 0 <= start < end or (is_cell and own >= grid[axis]):
        return False
    elsewhere = not is_cell or own != place[axis]
    return batched_build_covers([(start <= cell) & (cell < end), elsewhere])


_WHOLE = "`task_tile` and `split` together; matrices to {extent} x {extent}; depths to 2"


@crosshair_proof(batched_build_covers, _WHOLE, extent=(2, 3, 6))
@z3_proof(batched_build_covers, _WHOLE, extent=(3, 5, 9))
def _split_covers(given: Given, extent: int) -> Any:
    shape = tuple(given.choose(name, range(1, extent + 1)) for name in ("rows", "columns"))
    depth, (i, j) = given.choose("depth", range(3)), given.index("cell", shape)
    boxes = [box for task in shipped.split(shape, task_tile(shape, depth), depth) for box in task]
    return batched_build_covers(
        [(a <= i) & (i < b) & (c <= j) & (j < d) for (a, b), (c, d) in boxes]
    )


@z3_proof(
    batched_build_fits_words, "the capacity check; all extents; ranks to {rank}", rank=(3, 6, 8)
)
def _fits_words(given: Given, rank: int) -> bool:
    shape = given.shape("shape", given.choose("rank", range(rank + 1)), minimum=None)
    assume(fits(shape, given.integer("capacity")))
    return batched_build_fits_words(shape, item=8)
