"""What each function of the kernel promises, and what each of its loops has done so far.

Every `fold_*` function has the same contract, and every `pack*` function another. A loop's
invariant is its function's contract with one extent cut down to the loop's variable. Nothing here
is trusted: a caller's proof uses only contracts that are proved of the callee.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cellfold.plan.tiles import Tile
from cellfold_laws.obligations.build.symbolic_execution import (
    ZERO,
    Contents,
    MatrixRef,
    SymbolicMachine,
    below,
    either,
    implies,
    unknown,
)
from cellfold_laws.provers.integers import negation, truth

LEFT, RIGHT = unknown("left"), unknown("right")
FOLD = unknown("fold", 3)
"""`FOLD(i, j, n)` is the fold of the first n terms of cell (i, j)."""

FOLDS = ("fold_matrix", "fold_columns", "fold_block", "fold_strip", "fold_tile")

ADVANCES = {
    "fold_matrix": "columns",
    "fold_columns": "depth",
    "fold_block": "rows",
    "fold_strip": "columns",
    "pack_rows": "depth",
    "pack_row": "columns",
    "pack_panels": "columns",
    "pack_groups": "depth",
    "pack_singly": "depth",
}
"""The extent that each function's loop runs along."""


def panel_place(tile: Tile, k: Any, column: Any) -> tuple[Any, Any]:
    """Where an element of a block lies among its packed panels."""
    return column // tile.lanes * tile.panel_rows + k, column % tile.lanes


def block_place(tile: Tile, row: Any, lane: Any) -> tuple[Any, Any]:
    """The inverse of `panel_place`."""
    return row % tile.panel_rows, row // tile.panel_rows * tile.lanes + lane


def scratch_view(tile: Tile) -> MatrixRef:
    return MatrixRef("scratch", tile.lanes * tile.item, tile.item)


class FoldContract(NamedTuple):
    """`out` holds the folds of the first `done` terms, and gets the next `depth` added."""

    name: str
    out: MatrixRef
    left: MatrixRef
    right: MatrixRef
    rows: Any
    columns: Any
    depth: Any
    done: Any = 0
    packed: Any = False
    scratch: MatrixRef | None = None

    @classmethod
    def of(cls, name: str, arguments: Mapping[str, Any]) -> "FoldContract":
        return cls(name, **{key: arguments[key] for key in cls._fields if key in arguments})

    def limits(self, tile: Tile) -> Any:
        """What the function needs of its integers."""
        level = FOLDS.index(self.name)
        holds = truth(self.rows >= 1) & (self.columns >= 1) & (self.depth >= 0) & (self.done >= 0)
        holds &= truth(self.out.column_stride == tile.item) | (self.columns == 1)
        for first_level, condition in (
            (1, self.columns <= tile.block_columns),
            (2, self.depth <= tile.block_depth),
            (2, truth(self.right.column_stride == tile.item) | (tile.rows == 1)),
            (3, self.rows <= tile.rows),
            (4, self.columns <= tile.lanes),
        ):
            holds &= condition if level >= first_level else True
        return holds

    def scratch_rows(self, tile: Tile) -> int:
        """How many rows of the scratch buffer it may write."""
        whole = tile.scratch_bytes // (tile.lanes * tile.item)
        return (whole, whole, tile.panel_rows, 0, 0)[FOLDS.index(self.name)]

    def require(self, machine: SymbolicMachine) -> None:
        """A caller's duty: the views hold the next terms of the cells that `out` stands for."""
        path, tile, out = machine.path, machine.tile, self.out
        path.require(self.limits(tile), f"{self.name} is called within its limits")
        path.require(out.buffer == "out" and not out.turned, "the output is passed on")
        path.require(self.scratch in (None, scratch_view(tile)), "the scratch is passed on")
        r, c, k = (path.fresh(name) for name in "rck")
        i, j, n = out.row + r, out.column + c, self.done + k
        cell = below(r, self.rows) & below(c, self.columns)
        term = cell & below(k, self.depth)
        for view, place, where, word in (
            (self.left, (r, k), term, LEFT(i, n)),
            (self.right, panel_place(tile, k, c) if self.packed else (k, c), term, RIGHT(n, j)),
        ):
            machine.require_inside(view, *place, where)
            kept = view.buffer != "out"
            if view.buffer == "scratch":
                kept = view.place(*place)[0] >= self.scratch_rows(tile)
            holds = implies(where, kept) & implies(where, machine.read(view, *place) == word)
            path.require(holds, f"{self.name} is given its own terms")
        machine.require_inside(out, r, c, cell)
        so_far = machine.read(out, r, c) == FOLD(i, j, self.done)
        path.require(implies(cell & (self.done > 0), so_far), f"{self.name} resumes the folds")

    def effect(self, machine: SymbolicMachine, started: Any = True) -> dict[str, Contents]:
        before, out = machine.contents["out"], self.out

        def after(i: Any, j: Any) -> Any:
            inside = below(i - out.row, self.rows) & below(j - out.column, self.columns) & started
            return either(inside, FOLD(i, j, self.done + self.depth), before(i, j))

        return {"out": after}


class PackContract(NamedTuple):
    """The panels get the source's block, and +0.0 in the last panel's spare lanes."""

    panels: MatrixRef
    source: MatrixRef
    depth: Any
    columns: Any

    @classmethod
    def of(cls, tile: Tile, arguments: Mapping[str, Any]) -> "PackContract":
        depth, columns = arguments.get("depth", 1), arguments.get("columns", tile.lanes)
        return cls(arguments["panels"], arguments["source"], depth, columns)

    def limits(self, tile: Tile) -> Any:
        return below(self.depth, tile.block_depth + 1) & (self.columns >= 1)

    def covers(self, tile: Tile) -> Callable[[Any, Any], Any]:
        def covered(row: Any, lane: Any) -> Any:
            k, first = block_place(tile, row - self.panels.row, 0)
            return below(first, self.columns) & (k < self.depth) & below(lane, tile.lanes)

        return covered

    def require(self, machine: SymbolicMachine) -> None:
        path, tile = machine.path, machine.tile
        path.require(self.limits(tile), "pack is called within its limits")
        apart = self.source.buffer not in ("out", "scratch")
        aligned = self.panels._replace(row=0) == scratch_view(tile)
        path.require(apart and aligned, "pack copies from an operand to scratch")
        k, c = path.fresh("k"), path.fresh("c")
        machine.require_inside(self.source, k, c, below(k, self.depth) & below(c, self.columns))
        machine.require_inside(scratch_view(tile), k, c, self.covers(tile)(k, c))

    def effect(self, machine: SymbolicMachine) -> dict[str, Contents]:
        tile, before = machine.tile, machine.contents["scratch"]
        source = machine.contents[self.source.buffer]

        def after(row: Any, lane: Any) -> Any:
            k, c = block_place(tile, row - self.panels.row, lane)
            word = either(negation(below(c, self.columns)), ZERO, source(*self.source.place(k, c)))
            return either(self.covers(tile)(row, lane), word, before(row, lane))

        return {"scratch": after}
