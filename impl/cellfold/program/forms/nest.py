"""The loops, index maps and combiner of one map_reduce, and what makes them valid."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellfold.dtypes import HALVES, wide
from cellfold.errors import DTypeMismatch, InvalidArgument
from cellfold.plan.affine import Index, IndexMap, counters, offset_of
from cellfold.plan.shapes import MAX_RANK, MAX_SPAN, Shape, count_of, fits
from cellfold.plan.straighten import simplify, straighten
from cellfold.plan.views import whole
from cellfold.scalar import Expression, Fold, Scalar, identity, inline, trace

MAX_ENUMERATED = 2**26
"""The most points of a map that are tried one by one, when reasoning cannot settle it."""

_CHUNK = 2**16


@dataclass(frozen=True)
class Nest:
    """The output loops are counters 0, 1, ... of every map, and the reduction loops follow them.

    `fold.step` takes the accumulator and one element of each input. `initial` is a word.
    """

    loops: Shape
    reduction: Shape
    maps: tuple[IndexMap, ...]
    out_map: IndexMap
    fold: Fold
    initial: int

    @property
    def extents(self) -> Shape:
        return self.loops + self.reduction

    @property
    def copies(self) -> bool:
        """Whether each cell is its first input's element, unchanged."""
        result = self.fold.step.nodes[-1]
        moved = (result.primitive, result.word) == ("input", 1)
        return moved and not self.reduction and self.fold.finish == identity(result.dtype)


def trace_combiner(
    combiner: Callable[..., Any], dtype: np.dtype, inputs: Sequence[np.dtype]
) -> Fold:
    """For a half-precision result, the accumulator and half-precision elements are float32."""
    widens, total = dtype in HALVES, wide(dtype)

    def step(accumulator: Scalar, *elements: Scalar) -> Any:
        pairs = zip(elements, inputs, strict=True)
        return combiner(
            accumulator, *(x.astype(total) if widens and it in HALVES else x for x, it in pairs)
        )

    traced = trace(step, (total, *inputs))
    if traced.dtype != total.name:
        why = (
            "the combiner must return the accumulator's dtype; convert with astype, or name a dtype"
        )
        raise DTypeMismatch("map_reduce", [total, traced.dtype], why)
    return Fold(traced, trace(lambda accumulator: accumulator.astype(dtype), [total]))


def mapping(loops: Shape, maps: Sequence[IndexMap], expression: Expression) -> Nest:
    """The nest with no reduction whose cell at each point of `loops` is an expression."""
    return Nest(loops, (), tuple(maps), counters(len(loops)), _as_fold(expression), 0)


@functools.lru_cache(maxsize=1024)
def _as_fold(expression: Expression) -> Fold:
    dtypes = (expression.dtype, *expression.inputs)
    step = trace(lambda _, *elements: inline(expression, *elements), dtypes)
    return Fold(step, identity(expression.dtype))


@functools.lru_cache(maxsize=1024)
def single_step(fold: Fold, initial: int) -> Expression:
    """A cell as a function of its inputs' elements, when there is no reduction loop."""
    start = Scalar("constant", fold.step.inputs[0], word=initial)
    return trace(
        lambda *elements: inline(fold.finish, inline(fold.step, start, *elements)),
        fold.step.inputs[1:],
    )


def flat(index: IndexMap, shape: Shape) -> Index:
    """The row-major offset that a map reaches."""
    return offset_of(index, whole(shape).strides)


@functools.lru_cache(maxsize=1024)
def reads_own_cell(nest: Nest, number: int, shape: Shape, out_shape: Shape) -> bool:
    """Whether each cell reads an input only at its own offset, and the two are of one size."""
    if nest.reduction or count_of(shape) != count_of(out_shape):
        return False
    gap = flat(nest.maps[number], shape) - flat(nest.out_map, out_shape)
    return 0 in nest.loops or simplify(gap, nest.loops) == Index()


@functools.lru_cache(maxsize=1024)
def require_valid(nest: Nest, shapes: tuple[Shape, ...], out_shape: Shape) -> None:
    """Every read is in bounds, and the output map reaches each cell exactly once."""

    def refuse(shape: Shape, why: str) -> InvalidArgument:
        return InvalidArgument("map_reduce", shape, why)

    if not fits(nest.loops, MAX_SPAN) or not fits(nest.reduction, MAX_SPAN):
        raise refuse(nest.extents, f"a loop is negative or too long, or there are over {MAX_RANK}")
    if len(nest.maps) != len(shapes):
        raise refuse(out_shape, f"there are {len(shapes)} inputs and {len(nest.maps)} maps")
    if count_of(nest.loops) != count_of(out_shape):
        how = "misses a cell" if count_of(nest.loops) < count_of(out_shape) else "repeats a cell"
        raise refuse(out_shape, f"the output map {how}: its loops are {list(nest.loops)}")
    walks = [(f"the map of input {n}", nest.extents) for n in range(len(shapes))]
    walks.append(("the output map", nest.loops))
    for (name, extents), index, shape in zip(
        walks, (*nest.maps, nest.out_map), (*shapes, out_shape), strict=True
    ):
        if len(index) != len(shape):
            raise refuse(shape, f"{name} gives {len(index)} indices")
        if any(loop not in range(len(extents)) for part in index for loop in part.loops()):
            raise refuse(shape, f"{name} uses a loop that it may not")
        for axis, part in enumerate(index if 0 not in extents else ()):
            if _largest(part, extents) > MAX_SPAN:
                raise refuse(shape, f"{name} computes a number past 2^59")
            if not _stays_below(part, extents, shape[axis]):
                raise refuse(shape, f"{name} leaves axis {axis}: {part}")
    if 0 not in nest.loops and not _is_onto(flat(nest.out_map, out_shape), nest.loops):
        raise refuse(out_shape, "the output map misses a cell and reaches another twice")


def _largest(index: Index, extents: Shape) -> int:
    """A bound on the size of every constant and intermediate result."""
    size = abs(index.constant)
    for atom, coefficient in index.terms:
        if isinstance(atom, int):
            size += abs(coefficient) * extents[atom]
        else:
            reach = max(map(abs, Index(0, ((atom, 1),)).bounds(extents)), default=0) + 1
            size += max(abs(coefficient) * reach, atom.divisor, _largest(atom.dividend, extents))
    return size


def _stays_below(index: Index, extents: Shape, limit: int) -> bool:
    low, high = index.bounds(extents)
    if low >= 0 and high < limit:
        return True
    walk = straighten(extents, 0, [index])
    (index,), extents = walk.offsets, walk.extents
    if walk.strided:
        low, high = index.bounds(extents)
        return low >= 0 and high < limit
    return all(it.min() >= 0 and it.max() < limit for it in _enumerate(index, extents))


def _is_onto(offset: Index, loops: Shape) -> bool:
    """Whether an offset that is in bounds, over as many points as cells, reaches every cell."""
    walk = straighten(loops, 0, [offset])
    if walk.strided:
        covered = 1
        for stride, extent in sorted(zip(map(abs, walk.strides(0)), walk.extents, strict=True)):
            if extent > 1 and stride != covered:
                return False
            covered *= extent
        return True
    _require_few(loops)
    reached = np.zeros(count_of(loops), bool)
    for offsets in _enumerate(offset, loops):
        reached[offsets] = True
    return bool(reached.all())


def _enumerate(index: Index, extents: Shape) -> Iterator[np.ndarray]:
    """Every value of an expression, some at a time."""
    used = sorted(index.loops())
    shape = tuple(extents[loop] for loop in used)
    _require_few(shape)
    for start in range(0, count_of(shape), _CHUNK):
        points = np.unravel_index(np.arange(start, min(start + _CHUNK, count_of(shape))), shape)
        by_loop = dict(zip(used, points, strict=True))
        yield np.asarray(index.at([by_loop.get(loop) for loop in range(len(extents))]))


def _require_few(loops: Shape) -> None:
    if count_of(loops) > MAX_ENUMERATED:
        why = "a map with a division that no split of a loop removes is checked to 2^26 points"
        raise InvalidArgument("map_reduce", loops, why)
