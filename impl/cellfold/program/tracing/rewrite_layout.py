"""The core operations on traced tensors, and the layout operations in terms of them."""

from collections.abc import Callable, Sequence
from typing import Any

from cellfold import dtypes
from cellfold.arguments import integer, integers
from cellfold.engine import memory
from cellfold.errors import InvalidArgument
from cellfold.ops.layout import pad_counts, pad_name
from cellfold.ops.operands import element, one_dtype
from cellfold.plan import index_maps
from cellfold.plan import layout as plans
from cellfold.plan.affine import Index, counters, offset_of
from cellfold.plan.index_maps import Point
from cellfold.plan.indexing import plan_index
from cellfold.plan.padding import edge_shape, padded_shape
from cellfold.plan.shapes import Shape, padded
from cellfold.plan.views import View, whole
from cellfold.program.core import positions_of
from cellfold.program.forms import tensors
from cellfold.program.forms.nest import Nest, mapping
from cellfold.program.forms.tensors import Position, Value
from cellfold.program.tracing.traced import Recorder, Traced, outline, refusal
from cellfold.scalar import identity
from cellfold.words import bits


def run_nest(record: Recorder, parts: Sequence[Any], nest: Nest, shape: Shape) -> Traced:
    inputs = tuple(record.value("map_reduce", part) for part in parts)
    like = Value(-1, shape, dtypes.resolve("map_reduce", nest.fold.finish.dtype))
    return record.define("map_reduce", tensors.MapReduce(inputs, nest), like)


def get(record: Recorder, t: Any, index: Any) -> Traced:
    x = record.value("get", t)
    return record.define("get", tensors.Get(x, _positions(record, "get", x, index)), x)


def set(record: Recorder, t: Any, index: Any, value: Any) -> Traced:
    x = record.value("set", t)
    at = _positions(record, "set", x, index)
    new = value if isinstance(value, Traced) else element("set", outline("set", t), "value", value)
    return record.define("set", tensors.Set(x, at, record.value("set", new)), x)


def broadcast_to(record: Recorder, t: Traced, shape: Sequence[int]) -> Traced:
    wanted = integers("broadcast_to", t.shape, "shape", shape)
    plans.plan_broadcast(whole(t.shape), wanted, _capacity(t))
    x = reshape(record, t, padded(t.shape, len(wanted))).value
    return record.define("broadcast_to", tensors.Broadcast(x), Value(-1, wanted, x.dtype))


def concat(record: Recorder, parts: Sequence[Any], axis: int) -> Traced:
    if not isinstance(parts, list | tuple):
        raise InvalidArgument("concat", (), "parts must be a list or a tuple")
    values = tuple(record.value("concat", part) for part in parts)
    first = values[0]
    axis = plans.axis_of("concat", first.shape, integer("concat", first.shape, "axis", axis))
    return record.define("concat", tensors.Concat(values, axis), first)


def pad(
    record: Recorder, t: Any, before: Any, after: Any, *, mode: str = "constant", value: Any = 0
) -> Traced:
    x = Traced(record, record.value(name := pad_name(mode), t))
    low, high = pad_counts(x.shape, before, after, mode)
    if mode == "edge":
        shape, word = edge_shape(x.shape, low, high, _capacity(x)), None
    else:
        shape = padded_shape(name, x.shape, low, high, _capacity(x))
        word = int(bits(element(name, outline(name, x), "value", _outlined(name, value))))
    if shape == x.shape:
        return x
    if word is None or not isinstance(value, Traced):
        return record.define(name, tensors.Pad(x.value, low, high, word), x.value)
    for axis, counts in enumerate(zip(low, high, strict=True)):
        ends = [
            broadcast_to(record, value, (*x.shape[:axis], n, *x.shape[axis + 1 :])) for n in counts
        ]
        x = concat(record, [ends[0], x, ends[1]], axis) if any(counts) else x
    return x


def reshape(record: Recorder, t: Traced, shape: Sequence[int]) -> Traced:
    """One loop over the positions, which both maps turn into indices."""
    wanted = plans.plan_reshape(t.shape, integers("reshape", t.shape, "shape", shape), _capacity(t))
    if wanted == t.shape or t.size == 0:
        return t if wanted == t.shape else _select(record, t, wanted, lambda point: ())
    read, write = (_map(index_maps.unravelled(it, *counters(1))) for it in (t.shape, wanted))
    moved = mapping((t.size,), [read], identity(t.dtype.name))
    return run_nest(record, [t], Nest(moved.loops, (), moved.maps, write, moved.fold, 0), wanted)


def transpose(record: Recorder, t: Traced, order: Sequence[int]) -> Traced:
    given = integers("transpose", t.shape, "order", order)
    shape = plans.plan_transpose(whole(t.shape), given).shape
    axes = plans.distinct_axes("transpose", t.shape, given)
    return _select(record, t, shape, lambda point: index_maps.transposed(axes, point))


def flip(record: Recorder, t: Traced, axis: int) -> Traced:
    axis = plans.axis_of("flip", t.shape, integer("flip", t.shape, "axis", axis))
    return _select(record, t, t.shape, lambda point: index_maps.flipped(t.shape, axis, point))


def slice(record: Recorder, t: Traced, axis: int, start: int, count: int, step: int = 1) -> Traced:
    given = {"axis": axis, "start": start, "count": count, "step": step}
    axis, start, count, step = (integer("slice", t.shape, *it) for it in given.items())
    shape = plans.plan_slice(whole(t.shape), axis, start, count, step).shape
    axis, step = axis % len(shape), step if count > 1 else 1
    return _select(record, t, shape, lambda point: index_maps.sliced(axis, start, step, point))


def index(record: Recorder, t: Traced, key: Any) -> Traced:
    for part in key if isinstance(key, tuple) else (key,):
        for item in (part, *(getattr(part, end, None) for end in ("start", "stop", "step"))):
            if isinstance(item, Traced):
                raise refusal("non-constant subscript; cf.get takes a computed index", item)
    taken, shape = plan_index(t.shape, key)

    def source(point: Point) -> Point:
        moving = (at for at, extent in zip(point, shape, strict=True) if extent != 1)
        return [it[0] if len(it) == 1 else next(moving) * it.step + it.start for it in taken]

    return _select(record, t, shape, source)


def upsample_nearest(record: Recorder, t: Traced, scale: int) -> Traced:
    scale = integer("upsample_nearest", t.shape, "scale", scale)
    shape = plans.plan_upsample(whole(t.shape), scale, _capacity(t)).shape
    return _select(record, t, shape, lambda point: index_maps.upsampled(scale, point))


def gather(
    record: Recorder, t: Traced, shape: Any, strides: Any, *, offset: int = 0, reverse: Any = ()
) -> Traced:
    given = {"shape": shape, "strides": strides, "reverse": reverse}
    extents, steps, axes = (integers("gather", t.shape, *it) for it in given.items())
    view = View(integer("gather", t.shape, "offset", offset), extents, steps)
    ((_, read, _),) = plans.plan_gather(t.shape, view, axes, _capacity(t)).moves
    steps = tuple(step if n > 1 else 0 for n, step in zip(extents, read.strides, strict=True))
    row = reshape(record, t, (t.size,))
    return _select(
        record, row, extents, lambda point: [offset_of(tuple(point), steps) + read.offset]
    )


def set_slice(record: Recorder, t: Any, axis: int, start: int, part: Any) -> Traced:
    name = "set_slice"
    x, y = (Traced(record, record.value(name, it)) for it in (t, part))
    axis, start = integer(name, x.shape, "axis", axis), integer(name, x.shape, "start", start)
    plans.plan_set_slice(whole(x.shape), axis, start, whole(y.shape))
    one_dtype(name, [outline(name, x), outline(name, y)])
    end = start + y.shape[axis]
    head, tail = slice(record, x, axis, 0, start), slice(record, x, axis, end, x.shape[axis] - end)
    return concat(record, [head, y, tail], axis)


def copy(record: Recorder, t: Traced) -> Traced:
    """Values never change, so a copy of one is the value."""
    return t


def tensor(record: Recorder, data: Any, *, dtype: Any = None) -> Traced:
    x = Traced(record, record.value("tensor", data))
    return x if dtype is None or dtypes.resolve("tensor", dtype) == x.dtype else x.astype(dtype)


def full(record: Recorder, shape: Sequence[int], value: Traced, *, dtype: Any = None) -> Traced:
    if value.shape:
        raise InvalidArgument("full", value.shape, "value must be a single value")
    return broadcast_to(record, tensor(record, value, dtype=dtype), shape)


def _select(record: Recorder, t: Traced, shape: Shape, source: Callable[[Point], Point]) -> Traced:
    """The tensor whose cell at each point is `t[source(point)]`."""
    if 0 in shape:
        return record.define("map_reduce", tensors.Splat(0), Value(-1, shape, t.dtype))
    nest = mapping(shape, [_map(source(counters(len(shape))))], identity(t.dtype.name))
    return run_nest(record, [t], nest, shape)


def _map(point: Point) -> tuple[Index, ...]:
    return tuple(Index() + at for at in point)


def _positions(record: Recorder, name: str, x: Value, index: Any) -> tuple[Position, ...]:
    return tuple(
        record.value(name, at) if isinstance(at, Traced) else integer(name, x.shape, "an index", at)
        for at in positions_of(index)
    )


def _outlined(name: str, value: Any) -> Any:
    return outline(name, value) if isinstance(value, Traced) else value


def _capacity(t: Traced) -> int:
    return memory.capacity(t.dtype)


_ALL: tuple[Callable[..., Traced], ...] = (
    *(run_nest, get, set, broadcast_to, concat, pad, reshape, transpose, flip, slice, index),
    *(upsample_nearest, gather, set_slice, copy, tensor, full),
)
REWRITES = {function.__name__: function for function in _ALL}
