"""Run an expression over arrays of any strides.

`map_into`, `fold_into` and `copy_into` have the form of an engine's call, and their last argument
pickles: `Call(map_into, out, (x, y), (expression,))`. Inputs broadcast as in NumPy. An input of a
map may be the very view that it writes, but may overlap it in no other way.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cellfold.kernel import native, processor
from cellfold.kernel.elements import hoist
from cellfold.kernel.loop_recipes import FoldRecipe, MapRecipe
from cellfold.kernel.writer import ADJACENT, RAMP, REPEATED, STRIDED
from cellfold.plan.loops import SHORT, Axis, coalesce, fold_nests, folds_in_registers, map_nests
from cellfold.plan.shapes import Shape, broadcast, padded
from cellfold.scalar.expression import WIDTHS, Expression, Fold, identity

_SMALL_STEP = 48
"""A step of more nodes than this is worth no unrolling."""


class Ramp(NamedTuple):
    """An int64 input that needs no memory: at an index, `start + dot(index, strides)`."""

    start: int
    shape: Shape
    strides: Shape


def map_into(out: np.ndarray, *arguments: Any) -> None:
    """`map_into(out, *inputs, expression)` sets `out[i] = expression(*(x[i] for x in inputs))`."""
    *inputs, expression = arguments
    if out.size:
        operands = (out, *inputs)
        _run(_map_launches(expression, tuple(map(_layout, operands))), operands)


def copy_into(out: np.ndarray, source: np.ndarray) -> None:
    """Move bits unchanged."""
    map_into(out, source, _COPIES[out.itemsize])


def fold_into(out: np.ndarray, initial: np.ndarray, *arguments: Any) -> None:
    """`fold_into(out, initial, *inputs, fold)` folds over the inputs' trailing axes.

    Every input has one rank: `out`'s axes, then the axes to fold, whose terms are taken in
    row-major order. `initial` has the total's dtype and broadcasts to `out`.
    """
    *inputs, fold = arguments
    if any(0 in x.shape[out.ndim :] for x in inputs):
        map_into(out, initial, fold.finish)
    elif out.size:
        operands = (out, initial, *inputs)
        _run(_fold_launches(fold, tuple(map(_layout, operands))), operands)


_COPIES = {size: identity(f"uint{8 * size}") for size in (1, 2, 4, 8)}

_Layout = tuple[Shape, Shape, int]
"""Shape, strides and the size of an item, which is 0 for a ramp."""


class _Launch(NamedTuple):
    """All of a kernel call but the operands' addresses."""

    recipe: MapRecipe | FoldRecipe
    offsets: Shape
    words: bytes


def _layout(x: np.ndarray | Ramp) -> _Layout:
    return x.shape, x.strides, 0 if isinstance(x, Ramp) else x.itemsize


def _run(launches: Sequence[_Launch], operands: Sequence[np.ndarray | Ramp]) -> None:
    starts = [x.start if isinstance(x, Ramp) else native.address(x) for x in operands]
    for recipe, offsets, words in launches:
        native.kernel(recipe)(native.pack([*map(int.__add__, starts, offsets)]) + words)


@functools.lru_cache(maxsize=1024)
def _map_launches(expression: Expression, layouts: tuple[_Layout, ...]) -> list[_Launch]:
    _require_widths(layouts, (expression.dtype, *expression.inputs))
    general, constants = hoist(expression)
    launches = []
    for offsets, (*outer, inner) in map_nests(_axes(layouts[0][0], layouts), len(layouts)):
        recipe = MapRecipe(general, *_vector_form(expression, inner, layouts))
        words = [*offsets, inner.extent, *inner.strides, *constants]
        launches.append(_Launch(recipe, offsets, _with_tables(words, len(layouts), outer)))
    return launches


@functools.lru_cache(maxsize=1024)
def _fold_launches(fold: Fold, layouts: tuple[_Layout, ...]) -> list[_Launch]:
    _require_widths(layouts, (fold.finish.dtype, *fold.step.inputs))
    if not fold.step.dtype == fold.step.inputs[0] == fold.finish.inputs[0]:
        raise TypeError("a fold's total must keep one dtype")
    count, rank = len(layouts), len(layouts[0][0])
    extents = np.broadcast_shapes(*(shape[rank:] for shape, _, _ in layouts[2:]))
    still = [
        (shape + (1,) * len(extents), strides + (0,) * len(extents), size)
        for shape, strides, size in layouts[:2]
    ]
    axes = _axes(layouts[0][0] + extents, (*still, *layouts[2:]))
    terms = coalesce(axes[rank:], count)
    (step, step_constants), (finish, finish_constants) = hoist(fold.step), hoist(fold.finish)
    launches = []
    for offsets, (*outer, inner) in fold_nests(axes[:rank], count):
        accesses, lanes = _vector_form(fold.step, inner, layouts)
        in_registers = folds_in_registers(inner, terms[-1])
        grouped = tuple(
            number
            for number, dtype in enumerate(fold.step.inputs[1:])
            if in_registers and len(step.nodes) <= _SMALL_STEP and dtype != "bool"
            if accesses[2 + number] == STRIDED
            and terms[-1].strides[2 + number] == WIDTHS[dtype] // 8
        )
        recipe = FoldRecipe(
            step, finish, accesses, min(lanes, SHORT), in_registers, grouped if lanes > 1 else ()
        )
        words = [*offsets, inner.extent, *inner.strides, terms[-1].extent, *terms[-1].strides]
        words += step_constants + finish_constants
        tables = outer, terms[:-1] if in_registers else terms
        launches.append(_Launch(recipe, offsets, _with_tables(words, count, *tables)))
    return launches


def _require_widths(layouts: Sequence[_Layout], dtypes: Sequence[str]) -> None:
    sizes = [size or 8 for _, _, size in layouts]
    if sizes != [WIDTHS[dtype] // 8 for dtype in dtypes]:
        raise TypeError(f"items of {sizes} bytes are not of dtypes {dtypes}")


def _axes(shape: Shape, layouts: Sequence[_Layout]) -> tuple[Axis, ...]:
    """The loops over a shape. An operand stays still along the axes that it is stretched over."""
    columns = []
    for own, strides, _ in layouts:
        if broadcast(own, shape) != shape:
            raise TypeError(f"an operand of shape {own} does not broadcast to {shape}")
        pairs = zip(padded(own, len(shape)), padded(strides, len(shape)), strict=True)
        columns.append([0 if extent == 1 else stride for extent, stride in pairs])
    return tuple(map(Axis, shape, zip(*columns, strict=True)))


def _vector_form(
    expression: Expression, inner: Axis, layouts: Sequence[_Layout]
) -> tuple[tuple[str, ...], int]:
    """How each operand is read along the inner loop, and how many lanes a vector has."""
    if inner.extent < SHORT:
        return tuple(STRIDED if size else RAMP for _, _, size in layouts), 1
    accesses = tuple(
        RAMP if size == 0 else {size: ADJACENT, 0: REPEATED}.get(stride, STRIDED)
        for stride, (_, _, size) in zip(inner.strides, layouts, strict=True)
    )
    register = 512 if processor.instruction_set() == "avx512" else 256
    widest = max(WIDTHS[node.dtype] for node in expression.nodes)
    return accesses, SHORT if STRIDED in accesses else max(SHORT, register // widest)


def _with_tables(words: list[int], addresses: int, *nests: Sequence[Axis]) -> bytes:
    """The words after the addresses, then where each nest's table starts, then the tables."""
    tables = [
        [len(axes), *(word for axis in reversed(axes) for word in (axis.extent, *axis.strides))]
        for axes in nests
    ]
    starts = [len(words) + len(tables) + sum(map(len, tables[:n])) for n in range(len(tables))]
    return native.pack([*words[addresses:], *starts, *(word for table in tables for word in table)])
