"""The three core operations that only programs needed, and the laws of tracing and lowering.

`tensor_programs` and `buffer_programs` say what the two forms of a program mean.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, common_dtype, indices, require, tabulate
from cellfold_spec.constructors import full
from cellfold_spec.elementwise import settled
from cellfold_spec.law import Refusal, law
from cellfold_spec.shapes import Index, Shape, is_inside

__all__ = ["get", "map_reduce", "set"]

Results = Sequence[Array]


def get(tensor: Array, index: Index) -> Array:
    """One cell, as a tensor of rank 0."""
    index = tuple(map(int, index))
    require(is_inside(tensor.shape, index), Refusal.INVALID_ARGUMENT)
    return tabulate((), tensor.dtype, lambda _: tensor[index])


def set(tensor: Array, index: Index, element: Array) -> Array:
    """A new tensor that differs in one cell."""
    index, dtype = tuple(map(int, index)), common_dtype(tensor, element)
    require(is_inside(tensor.shape, index) and element.shape == (), Refusal.INVALID_ARGUMENT)
    return tabulate(tensor.shape, dtype, lambda at: element[()] if at == index else tensor[at])


def map_reduce(
    parts: Sequence[Array],
    combiner: Callable[..., Any],
    initial: float,
    *,
    shape: Shape,
    maps: Sequence[Callable[..., Index]],
    reduction: Shape = (),
    loops: Shape | None = None,
    out_map: Callable[..., Index] = lambda *point: point,
) -> Array:
    """A fold for each cell, for a combiner that does arithmetic in the first part's dtype.

    float16 and bfloat16 are widened, folded in float32, and rounded once at the end.
    """
    outers, dtype = list(indices(shape if loops is None else loops)), parts[0].dtype
    require(sorted(out_map(*it) for it in outers) == list(indices(shape)), Refusal.INVALID_ARGUMENT)
    wide = np.dtype(np.float32) if dtype.itemsize == 2 else dtype
    origins = {out_map(*outer): outer for outer in outers}

    def element(part: Array, index: Index) -> Any:
        require(is_inside(part.shape, index), Refusal.INVALID_ARGUMENT)
        return wide.type(part[index]) if part.dtype == dtype else part[index]

    def cell(index: Index) -> Any:
        total = full((), initial, dtype=wide)[()]
        for inner in indices(reduction):
            reads = zip(parts, maps, strict=True)
            total = combiner(total, *(element(it, at(*origins[index], *inner)) for it, at in reads))
        return settled(total)

    with np.errstate(all="ignore"):
        return tabulate(shape, dtype, cell)


def _all_same(ours: Results, theirs: Results) -> bool:
    return len(ours) == len(theirs) and all(map(same_bits, ours, theirs))


@law
def get_and_set_touch_one_cell(defined: Array, result: Array) -> bool:
    """`get` gives one cell's bits, and `set` changes one cell's and no other's."""
    return same_bits(result, defined)


@law
def map_reduce_is_the_fold(defined: Array, result: Array) -> bool:
    """A cell starts from the initial value, and takes its terms with the last loop innermost."""
    return same_bits(result, defined)


@law
def output_map_reaches_each_cell_once(shape: Shape, reached: list[Index], refused: bool) -> bool:
    """An output map is refused exactly if it misses a cell, repeats one, or leaves the shape."""
    return refused == (sorted(reached) != list(indices(shape)))


@law
def trace_keeps_bits(eager: Results, meaning: Results) -> bool:
    """A traced program means what its function gives."""
    return _all_same(eager, meaning)


@law
def lowering_keeps_bits(source: Results, lowered: Results) -> bool:
    """Under each policy a buffer program means what its source does, and has no memory fault."""
    return _all_same(source, lowered)


@law
def lowering_avoids_known_hazards(verdicts: Sequence[str]) -> bool:
    """Programs chosen to invite wrong reuse of a buffer are equal to their lowerings."""
    return len(verdicts) > 0 and all(verdict == "proved" for verdict in verdicts)


@law
def buffer_programs_run_as_defined(meaning: Results, results: Results) -> bool:
    """Running a buffer program gives its meaning, on every engine."""
    return _all_same(meaning, results)


@law
def calls_share_no_memory(before: Results, after: Results) -> bool:
    """A call changes no input. Neither a later call nor a changed input alters a result."""
    return _all_same(before, after)


@law
def reuse_holds_only_what_is_live(sizes: Sequence[int], peak: int) -> bool:
    """A chain of steps, each reading only the one before, holds at most two neighbours at once."""
    return peak <= max(sum(sizes[step : step + 2]) for step in range(len(sizes)))


@law
def splats_are_not_stored(constants: Sequence[Array], stored: int) -> bool:
    """A constant that is one element repeated is a fill. Only the others are stored."""
    varied = [it for it in constants if len({it[at].tobytes() for at in indices(it.shape)}) > 1]
    return stored == sum(it.nbytes for it in varied)


@law
def buffers_have_no_unit_axes(shapes: Sequence[Shape]) -> bool:
    """Axes of extent 1 are folded out of every buffer's shape."""
    return all(1 not in shape for shape in shapes)


@law
def lowering_has_no_fallback(refusal: Refusal | None, message: str, line: str) -> bool:
    """What needs a traced tensor's values is refused, with a reason, a culprit and the line."""
    first = message.partition("\n")[0]
    worded = first.startswith("cannot bufferize: ") and " (" in first and first.endswith(")")
    return refusal == Refusal.CANNOT_BUFFERIZE and worded and line in message


@law
def constants_are_told_apart(expected: Array, result: Array) -> bool:
    """A call uses its own constants, however like them an earlier call's or another's may be."""
    return same_bits(result, expected)
