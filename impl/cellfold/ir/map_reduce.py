"""The core operation that does nearly all the work: a fold for each cell, read by index maps."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from cellfold.base.caching import cached
from cellfold.base.dtypes import HALVES, wide
from cellfold.base.errors import DTypeMismatch, InvalidArgument
from cellfold.ir.expression import Expression, Fold, copy_of, identity
from cellfold.ir.index_bounds import is_onto, largest, stays_below
from cellfold.ir.operations import Operation, Type, require_word
from cellfold.ir.scalar import Scalar, inline, trace
from cellfold.ir.scalar.operands import adapt, dtype_name, lift
from cellfold.plan.affine import Index, IndexMap, as_map, counters, offset_of
from cellfold.plan.index_maps import stretched
from cellfold.plan.shapes import MAX_RANK, MAX_SPAN, Shape, count_of, fits
from cellfold.plan.straighten import simplify
from cellfold.plan.views import whole


@dataclass(frozen=True)
class MapReduce(Operation):
    """The output loops are counters 0, 1, ... of every map, and the reduction loops follow them.

    The fold takes one element of each input, from where its map says. `out_map` places the cell.
    """

    name = "map_reduce"
    shape: Shape
    loops: Shape
    reduction: Shape
    maps: tuple[IndexMap, ...]
    out_map: IndexMap
    fold: Fold

    def __hash__(self) -> int:
        return self._hash

    @cached
    def _hash(self) -> int:
        return hash(tuple(getattr(self, field.name) for field in fields(self)))

    @property
    def extents(self) -> Shape:
        return self.loops + self.reduction

    @cached
    def cell(self) -> Expression:
        """A cell as a function of its inputs' elements, when there is no reduction loop."""
        cell = single_step(self.fold)
        return copy_of(np.dtype(cell.dtype).itemsize) if self.copies else cell

    @property
    def copies(self) -> bool:
        """Whether each cell is an element of the only input, unchanged."""
        return not self.reduction and self.fold == as_fold(identity(self.fold.finish.dtype))

    @property
    def in_order(self) -> bool:
        """Whether the loops are the result's axes, and no more."""
        return self.extents == self.shape and self.out_map == counters(len(self.shape))

    def result(self, *inputs: Type) -> Type:
        require_takes(self.name, self.fold, inputs)
        _require_valid(self, tuple(it.shape for it in inputs))
        return Type(self.shape, np.dtype(self.fold.finish.dtype))


def require_takes(name: str, fold: Fold, inputs: Sequence[Type]) -> None:
    """Each step takes the totals and these operands' elements, and gives its own total."""
    given = tuple(dtype_name(it.dtype) for it in inputs)
    takes = tuple((step.dtype, step.inputs) for step in fold.steps)
    if takes != tuple((total, fold.totals + given) for total in fold.totals):
        raise DTypeMismatch(
            name, [list(fold.elements), list(given)], "the combiner takes the first"
        )
    for word, total in zip(fold.initial, fold.totals, strict=True):
        require_word(word, np.dtype(total))


def mapping(shape: Shape, maps: Sequence[IndexMap], expression: Expression) -> MapReduce:
    """The operation with no reduction whose every cell is an expression."""
    return MapReduce(shape, shape, (), tuple(maps), counters(len(shape)), as_fold(expression))


def broadcasting(shape: Shape, operands: Sequence[Shape]) -> tuple[IndexMap, ...]:
    """The maps by which operands of these shapes are stretched to the result's."""
    return tuple(as_map(stretched(own, counters(len(shape)))) for own in operands)


@functools.lru_cache(maxsize=1024)
def copying(shape: Shape, dtype: np.dtype) -> MapReduce:
    return mapping(shape, broadcasting(shape, [shape]), identity(dtype.name))


def with_constants(operation: MapReduce, words: tuple[int | None, ...]) -> MapReduce:
    """An operation with no reduction, less the inputs whose every element is a known word."""
    maps = tuple(index for index, word in zip(operation.maps, words, strict=True) if word is None)
    return replace(operation, maps=maps, fold=_with_constants(operation.fold, words))


def trace_combiner(
    combiner: Callable[..., Any], results: Sequence[np.dtype], inputs: Sequence[np.dtype]
) -> list[Fold]:
    """For each result, the fold from zero that gives it. The combiner returns every next total.

    For a half-precision result, its total and the half-precision elements are float32.
    """
    widens, totals = any(it in HALVES for it in results), [wide(it) for it in results]

    def step(number: int, *given: Scalar) -> Any:
        pairs = zip(given, (*totals, *inputs), strict=True)
        following = combiner(*(x.astype(wide(it)) if widens else x for x, it in pairs))[number]
        if len(totals) > 1:
            following = adapt(MapReduce.name, lift(following), totals[number].name)
        return following

    steps = [trace(functools.partial(step, n), (*totals, *inputs)) for n in range(len(totals))]
    for total, traced in zip(totals, steps, strict=True):
        if traced.dtype != total.name:
            why = "the combiner must return the accumulator's dtype; "
            why += "convert with astype, or name a dtype"
            raise DTypeMismatch(MapReduce.name, [total, traced.dtype], why)
    ends = (trace(lambda *it, n=n: it[n].astype(results[n]), totals) for n in range(len(totals)))
    return [Fold((0,) * len(totals), tuple(steps), finish) for finish in ends]


def flat(index: IndexMap, shape: Shape) -> Index:
    """The row-major offset that a map reaches."""
    return offset_of(index, whole(shape).strides)


@functools.lru_cache(maxsize=1024)
def reads_own_cell(operation: MapReduce, number: int, shape: Shape) -> bool:
    """Whether each cell reads an input only at its own offset, and the two are of one size."""
    if operation.reduction or count_of(shape) != count_of(operation.shape):
        return False
    gap = flat(operation.maps[number], shape) - flat(operation.out_map, operation.shape)
    return 0 in operation.loops or simplify(gap, operation.loops) == Index()


@functools.lru_cache(maxsize=1024)
def as_fold(expression: Expression) -> Fold:
    """The fold of a map_reduce with no reduction loop, whose cell is this expression."""
    dtypes = (expression.dtype, *expression.inputs)
    step = trace(lambda _, *elements: inline(expression, *elements), dtypes)
    return Fold((0,), (step,), identity(expression.dtype))


def initial_totals(fold: Fold) -> list[Scalar]:
    pairs = zip(fold.totals, fold.initial, strict=True)
    return [Scalar("constant", dtype, word=word) for dtype, word in pairs]


@functools.lru_cache(maxsize=1024)
def single_step(fold: Fold) -> Expression:
    """The cell of a fold with one term."""

    def cell(*elements: Scalar) -> Scalar:
        totals = (inline(step, *initial_totals(fold), *elements) for step in fold.steps)
        return inline(fold.finish, *totals)

    return trace(cell, fold.elements)


@functools.lru_cache(maxsize=1024)
def _with_constants(fold: Fold, words: tuple[int | None, ...]) -> Fold:
    inputs = list(zip(fold.elements, words, strict=True))

    def cell(*elements: Scalar) -> Scalar:
        free = iter(elements)
        filled = (next(free) if w is None else Scalar("constant", it, word=w) for it, w in inputs)
        return inline(single_step(fold), *filled)

    return as_fold(trace(cell, [dtype for dtype, word in inputs if word is None]))


@functools.lru_cache(maxsize=1024)
def _require_valid(it: MapReduce, shapes: tuple[Shape, ...]) -> None:
    """Every read is in bounds, and the output map reaches each cell exactly once."""

    def refuse(shape: Shape, why: str) -> InvalidArgument:
        return InvalidArgument(it.name, shape, why)

    if not fits(it.loops, MAX_SPAN) or not fits(it.reduction, MAX_SPAN):
        raise refuse(it.extents, f"a loop is negative or too long, or there are over {MAX_RANK}")
    if len(it.maps) != len(shapes):
        raise refuse(it.shape, f"there are {len(shapes)} inputs and {len(it.maps)} maps")
    if count_of(it.loops) != count_of(it.shape):
        how = "misses a cell" if count_of(it.loops) < count_of(it.shape) else "repeats a cell"
        raise refuse(it.shape, f"the output map {how}: its loops are {list(it.loops)}")
    walks = [(f"the map of input {n}", it.extents, it.maps[n], x) for n, x in enumerate(shapes)]
    for name, extents, index, shape in (*walks, ("the output map", it.loops, it.out_map, it.shape)):
        if len(index) != len(shape):
            raise refuse(shape, f"{name} gives {len(index)} indices")
        if any(loop not in range(len(extents)) for part in index for loop in part.loops()):
            raise refuse(shape, f"{name} uses a loop that it may not")
        for axis, part in enumerate(index if 0 not in extents else ()):
            if largest(part, extents) > MAX_SPAN:
                raise refuse(shape, f"{name} computes a number past 2^59")
            if not stays_below(part, extents, shape[axis]):
                raise refuse(shape, f"{name} leaves axis {axis}: {part}")
    if not (it.in_order or 0 in it.loops or is_onto(flat(it.out_map, it.shape), it.loops)):
        raise refuse(it.shape, "the output map misses a cell and reaches another twice")
