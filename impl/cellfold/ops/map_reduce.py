"""The core operations that are not layout operations too: get, set and map_reduce."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from cellfold.base import dtypes
from cellfold.base.arguments import integer, integers, problems_of, require_function
from cellfold.base.errors import InvalidArgument
from cellfold.engine import memory
from cellfold.ir.counters import require_arity, trace_map
from cellfold.ir.map_reduce import MapReduce, trace_combiner
from cellfold.ir.operations import AtIndex, Get, Set, Type, require_index
from cellfold.ops.bind import bind, operand
from cellfold.ops.operands import first_total, single
from cellfold.ops.operation import OneOrSeveral, operation
from cellfold.plan.affine import counters
from cellfold.plan.shapes import Shape, require_fit
from cellfold.tensor import Tensor
from cellfold.tensor.traced import Traced

__all__ = ["get", "map_reduce", "set"]

IndexFunction = Callable[..., Any]


@operation
def get(t: Any, index: Any) -> Tensor:
    """One element, as a tensor of rank 0. It takes one index for each axis, none negative."""
    x = operand("get", t)
    reading, computed = _at(Get, x.shape, index)
    return bind("get", reading, x, *computed)


@operation
def set(t: Any, index: Any, value: Any) -> Tensor:
    """A tensor like `t` but for one element. Only a compiled program can do this without a copy."""
    x = operand("set", t)
    writing, computed = _at(Set, x.shape, index)
    return bind("set", writing, x, single("set", x, "value", value), *computed)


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
) -> OneOrSeveral:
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

    If `initial` is a tuple, the fold has that many totals and gives a tuple of results. The
    combiner takes the totals and then the elements, and returns a tuple. `dtype` may be one too.
    """
    name, extents = "map_reduce", integers("map_reduce", (), "shape", shape)
    if not isinstance(parts, list | tuple) or not isinstance(maps, list | tuple):
        raise InvalidArgument(name, extents, "the parts and the maps must be lists or tuples")
    operands = [operand(name, part) for part in parts]
    types = [x.dtype for x in operands]
    starts = initial if (several := type(initial) is tuple) else (initial,)
    named = dtype if several and isinstance(dtype, list | tuple) else (dtype,) * len(starts)
    if not 0 < len(starts) == len(named):
        raise InvalidArgument(name, extents, "it takes one or more totals, and a dtype for each")
    results = [
        (*types, dtypes.FLOAT32)[0] if it is None else dtypes.resolve(name, it) for it in named
    ]
    require_fit(name, extents, min(map(memory.capacity, results)))
    outer = extents if loops is None else integers(name, extents, "loops", loops)
    inner = integers(name, extents, "reduction", reduction)
    for function in (combiner, *maps, *([] if out_map is None else [out_map])):
        require_function(name, extents, function)
    what = f"elements, the {'totals' if several else 'accumulator'} first"
    require_arity(combiner, len(starts) + len(parts), "the combiner", what)

    def next_totals(*given: Any) -> Sequence[Any]:
        following = combiner(*given)
        if not several and isinstance(following, tuple):
            raise InvalidArgument(name, extents, "for several totals, make `initial` a tuple too")
        following = following if several else (following,)
        if not isinstance(following, list | tuple) or len(following) != len(starts):
            raise InvalidArgument(name, extents, f"the combiner must return {len(starts)} totals")
        return following

    with problems_of(name):
        folds = trace_combiner(next_totals, results, types)
    rank = len(outer) + len(inner)
    reads = tuple(trace_map(at, rank, f"map {number}") for number, at in enumerate(maps))
    write = counters(len(outer)) if out_map is None else trace_map(out_map, len(outer), "out_map")
    words = tuple(first_total(name, Type((), it), x) for it, x in zip(results, starts, strict=True))
    made = tuple(
        bind(
            name,
            MapReduce(extents, outer, inner, reads, write, it._replace(initial=words)),
            *operands,
        )
        for it in folds
    )
    return made if several else made[0]


def _at(kind: Any, shape: Shape, index: Any) -> tuple[AtIndex, list[Traced]]:
    """The operation at an index, and the traced tensors that compute some of its positions."""
    at: list[int | None] = []
    computed = []
    for x in index if isinstance(index, (list, tuple)) else (index,):
        if isinstance(x, Traced):
            computed.append(x)
        at.append(None if isinstance(x, Traced) else integer(kind.name, shape, "an index", x))
    return _checked(kind, shape, *at), computed


@functools.lru_cache(maxsize=4096)
def _checked(kind: type[AtIndex], shape: Shape, *at: int | None) -> AtIndex:
    require_index(kind.name, shape, at)
    return kind(at)
