"""The machine that the kernel's source runs on when its extents are symbolic.

A buffer is a function from a row and a column to a word. Words are uninterpreted, and so are
multiplying and adding them: what is proved holds for all floats, and for integers too. Every access
must be proved to lie inside its buffer.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import z3

from cellfold.backend.matmul.vector import REGISTERS
from cellfold.plan.tiles import Tile
from cellfold_laws.provers.integers import Bool, Symbol, lift, make, negation, truth
from cellfold_laws.provers.symbolic import Path

WORD = z3.DeclareSort("Word")
ZERO = z3.Const("+0.0", WORD)

Contents = Callable[[Any, Any], Any]


class SymbolicFormat:
    """The interface of the spec's number formats."""

    add = z3.Function("add", WORD, WORD, WORD)
    multiply = z3.Function("multiply", WORD, WORD, WORD)
    multiply_add = z3.Function("multiply_add", WORD, WORD, WORD, WORD)


@functools.cache
def unknown(name: str, arity: int = 2) -> Callable[..., Any]:
    """Words about which nothing is known, by their integer coordinates."""
    function = z3.Function(name, *[z3.IntSort()] * arity, WORD).__call__
    return lambda *at: make(Symbol, function, *map(lift, at)).term


def either(condition: Any, yes: Any, no: Any) -> Any:
    return make(Symbol, z3.If, truth(condition), Symbol(yes), Symbol(no)).term


def implies(condition: Any, conclusion: Any) -> Any:
    return negation(truth(condition)) | (Bool(conclusion) if z3.is_expr(conclusion) else conclusion)


def below(at: Any, end: Any) -> Any:
    return truth(at >= 0) & (at < end)


class MatrixRef(NamedTuple):
    """A `Matrix`, or the address of its first element: a buffer and a place in it."""

    buffer: str
    row_stride: Any
    column_stride: Any
    row: Any = 0
    column: Any = 0
    turned: bool = False

    def place(self, row: Any, column: Any) -> tuple[Any, Any]:
        down, across = (column, row) if self.turned else (row, column)
        return self.row + down, self.column + across

    def window(self, row: Any, column: Any) -> "MatrixRef":
        row, column = self.place(row, column)
        return self._replace(row=row, column=column)

    def transposed(self) -> "MatrixRef":
        strides = self.column_stride, self.row_stride
        return MatrixRef(self.buffer, *strides, self.row, self.column, not self.turned)


class Vector(NamedTuple):
    lane: Callable[[Any], Any]
    canonical: bool = False


class SymbolicMachine:
    """Buffers and registers. `primitives` gives the kernel's names their meaning here."""

    def __init__(self, path: Path, tile: Tile) -> None:
        self.path, self.tile = path, tile
        self.contents: dict[str, Contents] = {}
        self.bounds: dict[str, Callable[[Any, Any], Any]] = {}
        self.files: list[list[Vector]] = []

    def primitives(self) -> dict[str, Any]:
        return {
            "cell": MatrixRef.window,
            "window": MatrixRef.window,
            "transposed": MatrixRef.transposed,
            "zero": lambda: Vector(lambda lane: ZERO),
            "splat": self.splat,
            "load": self.load,
            "gather": self.gather,
            "gather_group": self.gather_group,
            "store": self.store,
            "prefetch": lambda address: None,
            "multiply": _lanewise(SymbolicFormat.multiply),
            "add": _lanewise(SymbolicFormat.add),
            "fused_multiply_add": _lanewise(SymbolicFormat.multiply_add),
            "canonical": lambda vector: vector._replace(canonical=True),
            "registers": self.registers,
        }

    def junk(self) -> Contents:
        return unknown(f"junk{self.path.fresh('junk')}")

    def read(self, view: MatrixRef, row: Any, column: Any) -> Any:
        return self.contents[view.buffer](*view.place(row, column))

    def require_inside(self, view: MatrixRef, row: Any, column: Any, where: Any = True) -> None:
        inside = self.bounds[view.buffer](*view.place(row, column))
        self.path.require(implies(where, inside), f"an access to {view.buffer} is in bounds")

    def registers(self) -> list[Vector]:
        junk = self.junk()
        self.files.append([Vector(lambda lane, r=r: junk(r, lane)) for r in range(REGISTERS)])  # type: ignore[misc]
        return self.files[-1]

    def splat(self, at: MatrixRef) -> Vector:
        self.require_inside(at, 0, 0)
        word = self.read(at, 0, 0)
        return Vector(lambda lane: word)

    def load(self, at: MatrixRef, count: Any) -> Vector:
        return self.gather(at, self.tile.item, count)

    def gather(self, at: MatrixRef, stride: Any, count: Any) -> Vector:
        self._require_run(at, stride, count)
        contents = self.contents[at.buffer]
        return Vector(lambda lane: either(lane < count, contents(*at.place(0, lane)), ZERO))

    def gather_group(self, room: list[Vector], at: MatrixRef, stride: Any) -> None:
        self.path.require(at.row_stride == self.tile.item, "a group's elements are adjacent")
        for g in range(self.tile.group):
            room[g] = self.gather(at.window(g, 0), stride, self.tile.lanes)

    def store(self, at: MatrixRef, vector: Vector, count: Any) -> None:
        self._require_run(at, self.tile.item, count)
        allowed = at.buffer == "scratch" or (at.buffer == "out" and vector.canonical)
        self.path.require(allowed and not at.turned, "a store is to scratch, or is a final result")
        before = self.contents[at.buffer]
        self.contents[at.buffer] = lambda row, column: either(
            truth(row == at.row) & below(column - at.column, count),
            vector.lane(column - at.column),
            before(row, column),
        )

    def _require_run(self, at: MatrixRef, stride: Any, count: Any) -> None:
        if self.path.retracing:
            return
        along = truth(stride == at.column_stride) | (count <= 1)
        self.path.require(along & below(count, self.tile.lanes + 1), "lanes lie along a row")
        lane = self.path.fresh("lane")
        self.require_inside(at, 0, lane, below(lane, count))


def _lanewise(function: Callable[..., Any]) -> Callable[..., Vector]:
    return lambda *vectors: Vector(lambda lane: function(*(v.lane(lane) for v in vectors)))
