"""A definition as strided loops over dense tensors, and the way back to a definition."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

from cellfold.ir.expression import Fold, constant_of, identity
from cellfold.ir.map_reduce import MapReduce, as_fold, broadcasting, flat, mapping, single_step
from cellfold.ir.operations import Broadcast, Operation, Splat, Type
from cellfold.ir.products import profile_of
from cellfold.ir.tensor_program import Definition, Value
from cellfold.plan.affine import Index
from cellfold.plan.fusing import Loops, extents_of, rows_kept_to
from cellfold.plan.loops import Axis
from cellfold.plan.shapes import Shape, count_of
from cellfold.plan.straighten import straighten


class Nest(NamedTuple):
    """`original` is the definition that it still is, if it has not been rewritten."""

    value: Value
    inputs: tuple[Value, ...]
    loops: Loops
    fold: Fold
    original: Definition | None

    @property
    def copies(self) -> bool:
        return not self.loops.terms and self.fold == as_fold(identity(self.fold.finish.dtype))

    @property
    def multiplies(self) -> bool:
        return bool(self.loops.terms) and profile_of(self.fold) is not None

    def operation(self) -> MapReduce:
        """It sees each tensor as one row of cells."""
        return _operation(self.loops, self.fold)

    def reads_own_cell(self, number: int) -> bool:
        """Whether each cell reads an input only at its own offset, and the two are of one size."""
        alike = not self.loops.terms and self.inputs[number].count == self.value.count
        return alike and self.loops.view(0) == self.loops.view(1 + number)

    def rows(self, operand: int) -> int:
        """The most rows of an operand such that each turn of the first loops keeps to its own."""
        count = (self.value, *self.inputs)[operand].count
        return rows_kept_to(self.loops.view(operand), len(self.loops.cells), count)

    def keeps_to(self, operand: int, grid: Shape) -> bool:
        return self.rows(operand) % count_of(grid) == 0


@dataclass(frozen=True)
class Fused(Operation):
    """Nests in order, of which the last gives the result. Their first loops are the `grid`."""

    name = "fused"
    grid: Shape
    members: tuple[Nest, ...]


def nest_of(definition: Definition) -> Nest | None:
    """None for what strides do not describe, and for what is empty."""
    value, inputs = definition.value, definition.inputs
    if not isinstance(definition.operation, MapReduce | Broadcast | Splat):
        return None
    found = _loops(definition.operation, value.type, tuple(it.shape for it in inputs))
    return found and Nest(value, inputs, *found, definition)


@functools.lru_cache(maxsize=4096)
def _loops(it: Operation, result: Type, shapes: tuple[Shape, ...]) -> tuple[Loops, Fold] | None:
    if not isinstance(it, MapReduce):
        name = result.dtype.name
        cell = constant_of(it.word, name) if isinstance(it, Splat) else identity(name)
        it = mapping(result.shape, broadcasting(result.shape, shapes), cell)
    if 0 in it.extents or (it.reduction and not shapes):
        return None
    offsets = list(map(flat, (it.out_map, *it.maps), (it.shape, *shapes)))
    if not (walk := straighten(it.extents, len(it.loops), offsets)).strided:
        return None
    strides = zip(*map(walk.strides, range(len(offsets))), strict=True)
    axes, starts = tuple(map(Axis, walk.extents, strides)), [it.constant for it in walk.offsets]
    loops = Loops(tuple(starts), axes[: walk.outer], axes[walk.outer :]).merged()
    return loops, it.fold if it.reduction else as_fold(single_step(it.fold))


@functools.lru_cache(maxsize=4096)
def _operation(loops: Loops, fold: Fold) -> MapReduce:
    axes = list(enumerate(loops.cells + loops.terms))
    out, *reads = (
        (Index(start, tuple((loop, it.strides[n]) for loop, it in axes if it.strides[n])),)
        for n, start in enumerate(loops.starts)
    )
    cells, terms = extents_of(loops.cells), extents_of(loops.terms)
    return MapReduce((count_of(cells),), cells, terms, tuple(reads), out, fold)
