"""The core operations that are not layout operations already: get, set and map_reduce."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold import dtypes
from cellfold.arguments import integer, integers
from cellfold.engine import memory
from cellfold.errors import InvalidArgument
from cellfold.ops.operands import element, first_total, require_function, tracing_for
from cellfold.ops.operation import operation
from cellfold.plan.affine import counters
from cellfold.plan.shapes import Shape, count_of, require_fit
from cellfold.program.forms.nest import Nest, trace_combiner
from cellfold.program.lowering.gate import require_index
from cellfold.program.running.dispatch import new_row, row_of
from cellfold.program.running.jobs import nest_job
from cellfold.program.tracing.counters import require_arity, trace_map
from cellfold.program.tracing.traced import outline
from cellfold.tensor import Tensor, borrow, workers_of
from cellfold.words import bits

IndexFunction = Callable[..., Any]


@operation
def get(t: Any, index: Any) -> Tensor:
    """One element, as a tensor of rank 0. It takes one index for each axis, none negative."""
    array = borrow("get", t)
    word = bits(array)[_checked("get", array.shape, index)]
    return Tensor(np.array(word).view(array.dtype), workers_of(t))


@operation
def set(t: Any, index: Any, value: Any) -> Tensor:
    """A tensor like `t` but for one element. Only a compiled program can do this without a copy."""
    array = borrow("set", t)
    at, new = _checked("set", array.shape, index), element("set", array, "value", value)
    require_fit("set", array.shape, memory.capacity(array.dtype))
    result = np.array(array, order="C")
    bits(result)[at] = bits(new)
    return Tensor(result, workers_of(t, value))


@operation
def map_reduce(
    parts: Sequence[Any],
    combiner: Callable[..., Any],
    initial: Any,
    *,
    shape: Sequence[int],
    maps: Sequence[IndexFunction],
    reduction: Sequence[int] = (),
    loops: Sequence[int] | None = None,
    out_map: IndexFunction | None = None,
    dtype: Any = None,
) -> Tensor:
    """A fold for each cell of a result of this `shape`:

        for outer in ndindex(loops):
            acc = initial
            for inner in ndindex(reduction):
                acc = combiner(acc, *(x[at(*outer, *inner)] for x, at in zip(parts, maps)))
            out[out_map(*outer)] = acc

    `loops` is the shape unless given, and `out_map` the identity. The maps are affine, with `//`
    and `%` by constants, and `out_map` must reach each cell once. The combiner is traced like the
    function of `apply`. The result has the first part's dtype unless one is named; if that is half
    precision, the fold is in float32 and is rounded once.
    """
    name, extents = "map_reduce", integers("map_reduce", (), "shape", shape)
    if not isinstance(parts, list | tuple) or not isinstance(maps, list | tuple):
        raise InvalidArgument(name, extents, "the parts and the maps must be lists or tuples")
    types = [outline(name, part).dtype for part in parts]
    result = (*types, dtypes.FLOAT32)[0] if dtype is None else dtypes.resolve(name, dtype)
    require_fit(name, extents, memory.capacity(result))
    outer = extents if loops is None else integers(name, extents, "loops", loops)
    inner = integers(name, extents, "reduction", reduction)
    for function in (combiner, *maps, *([] if out_map is None else [out_map])):
        require_function(name, extents, function)
    require_arity(combiner, 1 + len(parts), "the combiner", "elements, the accumulator first")
    with tracing_for(name):
        fold = trace_combiner(combiner, result, types)
    rank = len(outer) + len(inner)
    nest = Nest(
        outer,
        inner,
        tuple(trace_map(at, rank, f"map {number}") for number, at in enumerate(maps)),
        counters(len(outer)) if out_map is None else trace_map(out_map, len(outer), "out_map"),
        fold,
        int(bits(first_total(name, np.empty((), result), initial))),
    )
    return run_nest(parts, nest, extents)


@operation
def run_nest(parts: Sequence[Any], nest: Nest, shape: Shape) -> Tensor:
    """A map_reduce whose functions have been traced."""
    arrays, workers = [borrow("map_reduce", part) for part in parts], workers_of(*parts)
    dtype = np.dtype(nest.fold.finish.dtype)
    job = nest_job(nest, tuple(array.shape for array in arrays), shape)
    for size, kind in ((shape, dtype), *((array.shape, array.dtype) for array in arrays)):
        require_fit("map_reduce", size, memory.capacity(kind))
    out = new_row(count_of(shape) * dtype.itemsize)
    job(out, [row_of(array) for array in arrays], workers)
    return Tensor(out.view(dtype).reshape(shape), workers)


def positions_of(index: Any) -> tuple[Any, ...]:
    return tuple(index) if isinstance(index, list | tuple) else (index,)


def _checked(name: str, shape: Shape, index: Any) -> Shape:
    at = tuple(integer(name, shape, "an index", position) for position in positions_of(index))
    require_index(name, shape, at)
    return at
