"""Run a map or a fold over arrays of any strides: choose its loop nest, and fill in the words.

`map_into` and `fold_into` have the form of an engine's call, and their last argument pickles:
`Call(map_into, out, (x, y), (expression,))`. An input of a map may be the very view that it writes,
but may overlap it in no other way.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from cellfold.backend import native, processor
from cellfold.backend.render import render
from cellfold.ir.expression import WIDTHS, Expression, Fold, copy_of, hoist
from cellfold.ir.loop_nests import Vectors, fold_loops, indexed_loops, map_loops
from cellfold.ir.loops import Access, Block
from cellfold.plan.loops import SHORT, Axis, coalesce, fold_nests, folds_in_registers, map_nests
from cellfold.plan.views import View

_SMALL_STEP = 48
"""A step of more nodes than this is worth no unrolling."""

_CHAINS, _MOST_LANES = 4, 64
"""Work goes through this many registers at once where each must wait for its own last result:
in a fold of windows, and in a long expression."""

_LONG_MAP = 32
"""With more nodes than this, the processor cannot see far enough ahead to overlap two turns."""

SCRATCH = -1
"""In place of an operand's number: memory that the launches of one plan have to themselves."""


class Launch(NamedTuple):
    """A kernel's words are some addresses, each an operand's plus an offset, and then its own."""

    kernel: native.Kernel
    addresses: tuple[tuple[int, int], ...]
    words: bytes
    scratch: int = 0
    """How many bytes of `SCRATCH` it needs."""

    def on(self, *operands: int, scratch: int) -> "Launch":
        """The launch with its operands numbered anew."""
        addresses = tuple((operands[number], offset) for number, offset in self.addresses)
        return self._replace(addresses=addresses, scratch=scratch)


class LoopRecipe(NamedTuple):
    nest: Callable[..., Block]
    arguments: tuple[Any, ...]

    def source(self) -> str:
        return render(self.nest(*self.arguments))


def map_into(out: np.ndarray, *arguments: Any) -> None:
    """`map_into(out, *inputs, expression)` sets `out[i] = expression(*(x[i] for x in inputs))`."""
    *inputs, expression = arguments
    run(map_launches, expression, (expression.dtype, *expression.inputs), (out, *inputs))


def copy_into(out: np.ndarray, source: np.ndarray) -> None:
    """Move bits unchanged."""
    map_into(out, source, copy_of(out.itemsize))


def fold_into(out: np.ndarray, *arguments: Any) -> None:
    """`fold_into(out, *inputs, fold)` folds over the axes that the inputs have after `out`'s.

    The terms are taken in row-major order, and there is at least one.
    """
    *inputs, fold = arguments
    run(fold_launches, fold, (fold.finish.dtype, *fold.elements), (out, *inputs))


def scan_into(out: np.ndarray, source: np.ndarray, fold: Fold) -> None:
    """Along the last axis, give each cell the fold of the elements up to its own."""
    run(scan_launches, fold, (fold.finish.dtype, *fold.elements), (out, source))


def fold_indexed(out: np.ndarray, *arguments: Any) -> None:
    """`fold_indexed(out, *inputs, walk, fold, first, end, skipped)` runs part of a walk's loop 0.

    The arrays are dense, and `out` is the output from its byte number `skipped` on.
    """
    *inputs, walk, fold, first, end, skipped = arguments
    words = [*map(native.address, (out, *inputs)), -skipped, *[0] * len(inputs), first, end]
    native.kernel(LoopRecipe(indexed_loops, (walk, fold)))(native.pack(words))


def run(
    plan: Callable[..., list[Launch]],
    what: Any,
    dtypes: Sequence[str],
    arrays: Sequence[np.ndarray],
) -> None:
    """For a plan whose every launch takes all the operands in order, and no scratch."""
    if [x.itemsize for x in arrays] != [WIDTHS[dtype] // 8 for dtype in dtypes]:
        raise TypeError(f"items of {[x.itemsize for x in arrays]} bytes are not of {dtypes}")
    if arrays[0].size:
        addresses = native.pack([*map(native.address, arrays)])
        for it in plan(what, tuple(View(0, x.shape, x.strides) for x in arrays)):
            it.kernel(addresses + it.words)


@functools.lru_cache(maxsize=1024)
def map_launches(expression: Expression, views: tuple[View, ...]) -> list[Launch]:
    """The views count bytes from their operands' addresses. The first is the output's."""
    general, constants = hoist(expression)
    launches = []
    for offsets, (*outer, inner) in map_nests(axes_of(views), len(views)):
        vectors = vectors_for([expression], (expression.dtype, *expression.inputs), inner)
        short_rows = outer and inner.extent < 2 * _MOST_LANES  # They would leave most lanes idle.
        if len(expression.nodes) > _LONG_MAP and not short_rows:
            vectors = _in_chains(vectors)
        words = [inner.extent, *inner.strides, *constants]
        launches.append(launch(map_loops, (general, vectors), views, offsets, words, outer))
    return launches


@functools.lru_cache(maxsize=1024)
def fold_launches(fold: Fold, views: tuple[View, ...]) -> list[Launch]:
    out, *inputs = views
    extra = inputs[0].shape[len(out.shape) :]
    still = View(out.offset, out.shape + extra, out.strides + (0,) * len(extra))
    return _folding(fold, (still, *inputs), len(out.shape), scans=False)


@functools.lru_cache(maxsize=1024)
def scan_launches(fold: Fold, views: tuple[View, ...]) -> list[Launch]:
    return _folding(fold, views, len(views[0].shape) - 1, scans=True)


def _folding(fold: Fold, views: Sequence[View], rank: int, scans: bool) -> list[Launch]:
    """The first `rank` axes are cells, and the rest are terms."""
    axes = axes_of(views)
    terms, dtypes = coalesce(axes[rank:], len(views)), (fold.finish.dtype, *fold.elements)
    general, constants = zip(*map(hoist, (*fold.steps, fold.finish)), strict=True)
    small = sum(len(step.nodes) for step in fold.steps) <= _SMALL_STEP
    launches = []
    for offsets, (*outer, inner) in fold_nests(axes[:rank], len(views)):
        in_registers = folds_in_registers(inner, terms[-1])
        vectors = vectors_for(fold.steps, dtypes, inner, alone="strided")
        if scans and not any(inner.strides):
            vectors = Vectors.strided(len(views), SHORT)
        elif in_registers and small and inner.extent > 2 * vectors.lanes:
            vectors = _in_chains(vectors)
        accesses = vectors.accesses
        grouped = tuple(
            number
            for number, dtype in enumerate(fold.elements)
            if in_registers and small and dtype != "bool" and accesses[1 + number] == "strided"
            if terms[-1].extent == 1 or terms[-1].strides[1 + number] == WIDTHS[dtype] // 8
        )
        variant = general[:-1], general[-1], vectors, in_registers, grouped, scans
        words = [inner.extent, *inner.strides, terms[-1].extent, *terms[-1].strides, *fold.initial]
        words += [word for own in constants for word in own]
        tables = outer, terms[:-1] if in_registers else terms
        launches.append(launch(fold_loops, variant, views, offsets, words, *tables))
    return launches


def axes_of(views: Sequence[View]) -> tuple[Axis, ...]:
    """The loops over operands of one shape."""
    if any(view.shape != views[0].shape for view in views):
        raise TypeError(f"operands differ in shape: {[view.shape for view in views]}")
    return tuple(map(Axis, views[0].shape, zip(*(view.strides for view in views), strict=True)))


def vectors_for(
    expressions: Sequence[Expression],
    dtypes: Sequence[str],
    inner: Axis,
    alone: Access = "adjacent",
) -> Vectors:
    """A single cell fills no vector, so it takes the most common kernel: inputs read as `alone`."""
    accesses: list[Access] = ["adjacent", *[alone] * (len(dtypes) - 1)]
    for number, stride in enumerate(inner.strides if any(inner.strides) else ()):
        adjacent = stride == WIDTHS[dtypes[number]] // 8
        accesses[number] = "adjacent" if adjacent else "strided" if stride else "repeated"
    register = 512 if (chosen := processor.instruction_set()) == "avx512" else 256
    widest = max(WIDTHS[node.dtype] for expression in expressions for node in expression.nodes)
    if "strided" in accesses:
        return Vectors(tuple(accesses), SHORT)
    return Vectors(tuple(accesses), max(SHORT, register // widest), masked=chosen != "simd128")


def _in_chains(vectors: Vectors) -> Vectors:
    """Without a mask, the longer leftover would go one cell at a time."""
    lanes = min(_CHAINS * vectors.lanes, _MOST_LANES)
    return vectors._replace(lanes=lanes) if vectors.masked else vectors


def launch(
    nest: Callable[..., Block],
    variant: tuple[Any, ...],
    views: Sequence[View],
    offsets: Sequence[int],
    words: list[int],
    *walks: Sequence[Axis],
) -> Launch:
    """The offsets, the nest's own words, where each walk's table starts, and then the tables."""
    words = [*(view.offset + more for view, more in zip(views, offsets, strict=True)), *words]
    tables = [
        [len(axes), *(word for axis in reversed(axes) for word in (axis.extent, *axis.strides))]
        for axes in walks
    ]
    first = len(views) + len(words) + len(tables)
    words += [first + sum(map(len, tables[:number])) for number in range(len(tables))]
    words += [word for table in tables for word in table]
    addresses = tuple((number, 0) for number in range(len(views)))
    return Launch(native.kernel(LoopRecipe(nest, variant)), addresses, native.pack(words))
