"""The exact operations that fill, copy, join and pick elements, in cellfold's terms."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import _disable_current_modes

import cellfold as cf
from cellfold.torch.bridge import borrowed, wide
from cellfold.torch.compiler.elements import converted, promoted, translates
from cellfold.torch.compiler.stand_in import TO_NUMPY, StandIn, expect
from cellfold.torch.indexed import _sources

aten = torch.ops.aten


def _dtype(
    x: torch.Tensor, dtype: Any = None, layout: Any = None, device: Any = None, **_: Any
) -> Any:
    expect(layout in (None, torch.strided), "the result is sparse")
    expect(device is None or device.type == "cpu", "the result is on another device")
    return dtype or x.dtype


@translates("_to_copy", "clone", "lift_fresh_copy")
def copy(x: StandIn, **options: Any) -> Any:
    return converted(x, _dtype(x, **options))


@translates("copy", "fill")
def overwritten(x: StandIn, source: Any, non_blocking: bool = False) -> Any:
    return cf.broadcast_to(x.constant(converted(source, x.dtype)), x.shape)


@translates("new_full")
def new_full(x: StandIn, shape: Sequence[int], value: Any, **options: Any) -> Any:
    return x.constant(np.broadcast_to(converted(value, _dtype(x, **options)), shape))


@translates("full_like")
def full_like(x: StandIn, value: Any, **options: Any) -> Any:
    return new_full(x, x.shape, value, **options)


for _name, _value in ("empty", 0), ("zeros", 0), ("ones", 1):
    translates(f"new_{_name}")(functools.partial(new_full, value=_value))
    translates(f"{_name}_like")(functools.partial(full_like, value=_value))
translates("zero")(functools.partial(full_like, value=0))


def _translate_writes(name: str) -> None:
    view = getattr(torch.ops.aten, name)

    @translates(f"{name}_scatter")
    def scattered(x: StandIn, part: torch.Tensor, *where: Any) -> Any:
        result = x.clone()
        view(result, *where).copy_(part)
        return result.read()

    @translates(f"{name}_backward")
    def backward(grad: StandIn, shape: Sequence[int], *where: Any) -> Any:
        return scattered(grad.new_zeros(shape), grad, *where)


_translate_writes("slice")
_translate_writes("select")


@translates("cat")
def cat(parts: Sequence[torch.Tensor], dim: int = 0) -> Any:
    """An empty vector may stand among parts of any rank."""
    dtype = functools.reduce(torch.promote_types, [part.dtype for part in parts])
    return cf.concat(promoted(*(it for it in parts if it.shape != (0,)), dtype=dtype), dim)


@translates("stack")
def stack(parts: Sequence[torch.Tensor], dim: int = 0) -> Any:
    return cat([part.unsqueeze(dim) for part in parts], dim)


@translates("repeat")
def repeat(x: StandIn, counts: Sequence[int]) -> Any:
    pairs = list(zip(counts, (1,) * (len(counts) - x.ndim) + x.shape, strict=True))
    spaced = x.read().reshape([extent for _, n in pairs for extent in (1, n)])
    tiles = cf.broadcast_to(spaced, [extent for pair in pairs for extent in pair])
    return cf.reshape(tiles, list(map(math.prod, pairs)))


@translates("flip")
def flip(x: StandIn, dims: Sequence[int]) -> Any:
    return functools.reduce(cf.flip, dims, converted(x, x.dtype))


@translates("roll")
def roll(x: StandIn, shifts: Sequence[int], dims: Sequence[int] = ()) -> Any:
    for shift, dim in zip(shifts, dims, strict=True):
        x = torch.cat(x.tensor_split([-shift % x.shape[dim]], dim)[::-1], dim)
    return x.read()


@translates("constant_pad_nd")
def pad(x: StandIn, margins: Sequence[int], value: Any = 0) -> Any:
    """A negative margin cuts."""
    before, after = ([*margins[end::2], *[0] * x.ndim][: x.ndim][::-1] for end in (0, 1))
    kept = (
        slice(max(-a, 0), n + min(b, 0)) for a, b, n in zip(before, after, x.shape, strict=True)
    )
    added = ([max(count, 0) for count in counts] for counts in (before, after))
    return cf.pad(x[tuple(kept)].read(), *added, value=converted(value, x.dtype))


def _translate_triangle(name: str, keeps: Any) -> None:
    @translates(name)
    def translation(x: StandIn, diagonal: int = 0) -> Any:
        rows, columns = map(np.arange, x.shape[-2:])
        return cf.where(keeps(x.constant(columns), rows[:, None] + diagonal), x.read(), 0)


_translate_triangle("tril", cf.less_equal)
_translate_triangle("triu", cf.greater_equal)


def _checked(index: torch.Tensor, extent: int, from_the_end: bool = False) -> Any:
    """The positions. If one is out of range, the program refuses the call."""
    expect(index.dtype in (torch.int32, torch.int64), "the result's shape depends on a mask")
    at = converted(index, torch.int64)
    return cf.take(np.arange(extent), at if from_the_end else cf.where(at < 0, extent, at))


@translates("embedding")
def embedding(table: torch.Tensor, index: torch.Tensor, *_: Any) -> Any:
    return cf.take(borrowed(table), _checked(index, len(table)), 0)


@translates("index_select")
def index_select(x: torch.Tensor, dim: int, index: torch.Tensor) -> Any:
    return cf.take(borrowed(x), _checked(index.flatten(), x.shape[dim]), dim)


@translates("index", "_unsafe_index")
def index(x: torch.Tensor, indices: Sequence[Any]) -> Any:
    """The indices' axes stand where the indexed ones did or, if those are apart, first."""
    axes = [axis for axis, it in enumerate(indices) if it is not None]
    first = axes[0] if axes[-1] - axes[0] < len(axes) else 0
    places = [_checked(indices[axis], x.shape[axis], from_the_end=True) for axis in axes]
    at = places[0]
    for axis, place in zip(axes[1:], places[1:], strict=True):
        at = at * x.shape[axis] + place
    together = x.movedim(axes, list(range(first, first + len(axes))))
    return cf.take(borrowed(together.flatten(first, first + len(axes) - 1)), at, first)


@translates("gather")
def gather(x: torch.Tensor, dim: int, index: torch.Tensor, *, sparse_grad: bool = False) -> Any:
    steps = [math.prod(x.shape[axis + 1 :]) for axis in range(x.ndim)]
    at = _checked(index, x.shape[dim]) * steps[dim]
    for axis, counter in enumerate(np.indices(index.shape, sparse=True)):
        if axis != dim % x.ndim:
            at = at + counter * steps[axis]
    return cf.take(borrowed(x), at)


@translates("scatter")
def scatter(x: torch.Tensor, dim: int, index: torch.Tensor, source: Any) -> Any:
    """One write to each line, as in the gradient of a likelihood."""
    line = [x.shape[dim] if axis == dim % x.ndim else 1 for axis in range(x.ndim)]
    lines = tuple(n // max(extent, 1) for n, extent in zip(x.shape, line, strict=True))
    expect(index.shape == lines == getattr(source, "shape", lines), "writes may meet")
    chosen = cf.equal(_checked(index, x.shape[dim]), np.arange(x.shape[dim]).reshape(line))
    return cf.where(chosen, *promoted(source, x, dtype=x.dtype))


def _translate_copying_of_pixels(name: str) -> None:
    @translates(name)
    def translation(x: StandIn, *arguments: Any) -> Any:
        """PyTorch says which pixel goes where."""
        with _disable_current_modes():
            shape = getattr(aten, name)(torch.empty(1, 1, *x.shape[-2:]), *arguments).shape[2:]
            at = borrowed(_sources(getattr(aten, name).default, x.shape[-2:], *arguments))
        return cf.take(x.flatten(-2).read(), at.reshape(shape), -1)


for _name in "upsample_nearest", "_upsample_nearest_exact", "reflection_pad", "replication_pad":
    _translate_copying_of_pixels(f"{_name}2d")


@translates("max_pool2d_with_indices")
def max_pool(
    x: StandIn, size: Any, stride: Any = (), padding: Any = 0, dilation: Any = 1, ceil: bool = False
) -> Any:
    """The last NaN of a window, or else the first of its largest elements."""
    expect(x.is_floating_point() and x.numel(), "it is not an image of floats")
    given = [np.broadcast_to(it, 2).tolist() for it in (size, stride or size, padding, dilation)]
    size, stride, padding, dilation = given
    with _disable_current_modes():
        shape = torch.max_pool2d(torch.empty(x.shape, device="meta"), *given, ceil).shape
    after = [
        max((count - 1) * step + (k - 1) * gap + 1 - n - border, 0)
        for count, n, k, step, border, gap in zip(shape[-2:], x.shape[-2:], *given, strict=True)
    ]
    planes = [0] * (x.ndim - 2)
    image = cf.pad(borrowed(wide(x)), planes + padding, planes + after, value=-math.inf)
    places = np.arange(math.prod(x.shape[-2:])).reshape(x.shape[-2:])
    places = np.pad(places, list(zip(padding, after, strict=True)), constant_values=-1)

    def pixel(*at: Any) -> tuple[Any, ...]:
        return tuple(at[n - 4] * stride[n] + at[n - 2] * dilation[n] for n in (0, 1))

    def larger(best: Any, it: Any) -> Any:
        return cf.where((it > best) | (it != it), it, best)

    def with_place(best: Any, place: Any, it: Any, at: Any) -> Any:
        return larger(best, it), cf.where((it > best) | (it != it) | (place < 0), at, place)

    fold = functools.partial(cf.map_reduce, shape=shape, reduction=size)
    maps = [lambda *at: (*at[:-4], *pixel(*at)), pixel]
    values = fold([image], larger, -math.inf, maps=maps[:1])
    dtypes = image.dtype, np.int64
    _, indices = fold([image, places], with_place, (-math.inf, -1), maps=maps, dtype=dtypes)
    return cf.astype(values, TO_NUMPY[x.dtype]), indices
