"""Valid calls in which no size is bounded, for the drawers that keep theirs small.

Each takes a `Sizes`, and a shape of rank 1 or more. Sizes only ever meet sums and products, so the
same text makes calls of plain integers and of a solver's symbols.
"""

import math
from typing import Any

import cellfold_spec
from cellfold_laws.generators.calls import Call, Drawer, from_rank, plain, positional
from cellfold_laws.generators.layout_calls import PAD_VALUE
from cellfold_spec.cells import changed
from cellfold_spec.matmul import geometry
from cellfold_spec.shapes import Shape

Sizes = Any
"""A `Pick` that is a `sizes.Sizes`."""


def fold(name: str, **options: Any) -> Drawer:
    """Along one axis or over all, with each of the values given for an option.

    The definitions fold one axis, and all axes fold as the flattened tensor does.
    """

    def drawer(pick: Sizes, shape: Shape) -> Call:
        axis = pick.among([0, None, -1, len(shape) // 2])
        chosen = {option: pick.among(among) for option, among in options.items()}
        if pick.dtype.kind in "bi":
            chosen.pop("accumulator", None)

        def run(on: Any, x: Any) -> Any:
            flat = axis is None and on is cellfold_spec
            return getattr(on, name)(x.ravel() if flat else x, 0 if flat else axis, **chosen)

        return Call(name, [shape], run, axis=axis, **chosen)

    return drawer


def reshape(pick: Sizes, shape: Shape) -> Call:
    return positional("reshape", shape, target=pick.among([(math.prod(shape),), shape[::-1]]))


@from_rank(2)
def transpose(pick: Sizes, shape: Shape) -> Call:
    axes = tuple(range(len(shape)))
    orders = [axes[::-1], (*axes[1:], 0), (*axes[:-2], -1, -2)]
    return positional("transpose", shape, order=pick.among(orders))


def slice(pick: Sizes, shape: Shape) -> Call:
    axis, (start, step) = pick.axis(shape), pick.named("start", "step")
    whole = changed(shape, axis, start + shape[axis] * step)
    return positional("slice", whole, axis=axis, start=start, count=shape[axis], step=step)


def set_slice(pick: Sizes, shape: Shape) -> Call:
    axis, (start, rest) = pick.axis(shape), pick.named("start", "rest")
    whole = changed(shape, axis, start + shape[axis] + rest)
    return Call(
        "set_slice", [whole, shape], lambda on, x, y: on.set_slice(x, axis, start, y), axis=axis
    )


def concat(pick: Sizes, shape: Shape) -> Call:
    axis = pick.axis(shape)
    parts = [shape, changed(shape, axis, pick.size("second part")), changed(shape, axis, 1)]
    return Call("concat", parts, lambda on, *xs: on.concat(xs, axis), axis=axis)


def broadcast_to(pick: Sizes, shape: Shape) -> Call:
    return positional("broadcast_to", changed(shape, pick.axis(shape), 1)[1:], target=shape)


@from_rank(2)
def upsample_nearest(pick: Sizes, shape: Shape) -> Call:
    return positional("upsample_nearest", shape, scale=pick.size("scale"))


def pad(pick: Sizes, shape: Shape) -> Call:
    none = (0,) * len(shape)
    before, after = (changed(none, pick.axis(shape), pick.size(it)) for it in ("before", "after"))
    if len(shape) > 3:  # Many axes are padded at once.
        after = (
            tuple(count if axis % 3 == 2 else 1 for axis, count in enumerate(after[:12]))
            + after[12:]
        )
    mode = pick.among(["constant", "edge"])
    return plain("pad", shape, before=before, after=after, mode=mode, value=PAD_VALUE)


def gather(pick: Sizes, shape: Shape) -> Call:
    """A column-major view, which no loop reads in order."""
    strides = tuple(math.prod(shape[:axis]) for axis in range(len(shape)))
    options = {"offset": pick.size("offset"), "reverse": (pick.axis(shape),)}
    whole = changed(shape, 0, shape[0] + options["offset"])
    return Call("gather", [whole], lambda on, x: on.gather(x, shape, strides, **options), **options)


def _factors(pick: Sizes, shape: Shape) -> tuple[Shape, Shape]:
    *batch, _, terms = shape
    right = (terms, pick.size("columns"))
    pairs = [(shape, (*batch, *right)), (shape, right), (shape, (terms,))]
    return pick.among([*pairs, ((terms,), (*batch, *right))])  # type: ignore[no-any-return]


@from_rank(2)
def matmul(pick: Sizes, shape: Shape) -> Call:
    return plain("matmul", *_factors(pick, shape), fused=pick.among([False, True]))


@from_rank(2)
def matmul_grads(pick: Sizes, shape: Shape) -> Call:
    left, right = _factors(pick, shape)
    grad = geometry(left, right).output
    return plain("matmul_grads", left, right, grad, fused=pick.among([False, True]))


def _sliding(pick: Sizes, shape: Shape, reach: Shape) -> tuple[Shape, dict[str, Shape]]:
    """An image with room for the shape's last two extents in windows, and how they slide."""
    stride = pick.among([(1, 1), (pick.size("stride"), 2)])
    axes = zip(shape[-2:], stride, reach, strict=True)
    image = tuple((places - 1) * step + size for places, step, size in axes)
    return image, {"stride": stride, "padding": pick.among([(0, 0), (1, 1), (0, 1)])}


@from_rank(3)
def conv2d(pick: Sizes, shape: Shape) -> Call:
    filters, down, across = pick.named("filters", "kernel rows", "kernel columns")
    groups, gap = pick.among([1, 1, pick.size("groups")]), pick.among([1, 2])
    image, options = _sliding(pick, shape, ((down - 1) * gap + 1, across))
    batch = pick.among([pick.named("batch"), ()])
    weight = (filters * groups, shape[0], down, across)
    operands = [(*batch, shape[0] * groups, *image), weight, weight[:1]][: pick.among([3, 2])]
    fused = pick.among([False, True])
    return plain("conv2d", *operands, **options, dilation=(gap, 1), groups=groups, fused=fused)


@from_rank(3)
def max_pool2d(pick: Sizes, shape: Shape) -> Call:
    size = tuple(extent + 1 for extent in pick.named("window rows", "window columns"))
    image, options = _sliding(pick, shape, size)
    batch = pick.among([pick.named("batch"), ()])
    return plain("max_pool2d", (*batch, shape[0], *image), size=size, **options)


@from_rank(3)
def attention(pick: Sizes, shape: Shape) -> Call:
    *batch, heads, queries, features = shape
    keys, group = pick.size("keys"), pick.among([1, pick.size("group")])
    shared, scores = (*batch, heads, keys), (queries, keys)
    return plain(
        "attention",
        (*batch, heads * group, queries, features),
        (*shared, features),
        (*shared, pick.size("features of a value")),
        *pick.among([[pick.mask(scores)], [], [scores]]),
        causal=pick.among([True, False]),
        scale=pick.among([None, -0.03]),
        fused=pick.among([False, True]),
    )


@from_rank(2)
def group_norm(pick: Sizes, shape: Shape) -> Call:
    groups, accumulator = pick.size("groups"), pick.accumulator()
    channels = groups * shape[1]

    def run(on: Any, x: Any, *rest: Any) -> Any:
        return on.group_norm(x, groups, *rest, accumulator=accumulator)

    operands = [changed(shape, 1, channels), *[(channels,)] * pick.among([2, 0])]
    return Call("group_norm", operands, run, accumulator=accumulator)


def cumulative_sum(pick: Sizes, shape: Shape) -> Call:
    first = pick.among([False, True])
    return plain("cumulative_sum", shape, axis=pick.axis(shape), include_initial=first)


def take(pick: Sizes, shape: Shape) -> Call:
    axis = pick.among([0, None, -1, len(shape) // 2])
    extent = math.prod(shape) if axis is None else shape[axis]
    return plain("take", shape, pick.indices(pick.named("indices"), -extent, extent - 1), axis=axis)


def scatter_add(pick: Sizes, shape: Shape) -> Call:
    """A vector of indices, one index for each term, or terms for only a corner of the tensor."""
    axis, count = pick.axis(shape), pick.size("terms")
    source, larger = changed(shape, axis, count), changed(shape, -1, shape[-1] + 1)
    index, whole = pick.among([((count,), shape), (source, shape), (source, larger)])

    def run(on: Any, x: Any, at: Any, terms: Any) -> Any:
        return on.scatter_add(x, axis, at, terms)

    operands = [whole, pick.indices(index, 0, shape[axis] - 1), source]
    return Call("scatter_add", operands, run, axis=axis)


def map_reduce(pick: Sizes, shape: Shape) -> Call:
    """Folds over a sliding window, which strides can read, or one that wraps, which they cannot."""
    *lead, length = shape
    terms, wraps, products = pick.size("terms"), pick.among([False, True]), pick.among([0, 1, 0])

    def window(*point: Any) -> tuple[Any, ...]:
        at = point[-2] + point[-1]
        return (*point[:-2], at % length if wraps else at)

    def run(on: Any, x: Any, y: Any) -> Any:
        steps = lambda total, a, b: a - total + b, lambda total, a, b: total + a * b
        maps = [window, lambda *point: point[-1:]]
        return on.map_reduce([x, y], steps[products], 0, shape=shape, reduction=[terms], maps=maps)

    operands = [(*lead, length if wraps else length + terms), (terms,)]
    return Call("map_reduce", operands, run, wraps=wraps, products=products)
