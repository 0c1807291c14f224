"""Generated calls of convolution and pooling. Each drawer first takes its name and its rank."""

import functools
from typing import Any

from hypothesis import strategies as st

from cellfold_laws.generators.calls import Call, Drawer, Pick, from_rank, plain
from cellfold_laws.generators.operands import shapes
from cellfold_spec.shapes import Shape


def images(rank: int) -> st.SearchStrategy[Shape]:
    return shapes(range(rank + 1, rank + 3), 100)


def _window(pick: Pick, pixels: Shape) -> tuple[Shape, dict[str, Any]]:
    size = tuple(pick.integer(1, min(extent + 1, 3)) for extent in pixels)
    padding = tuple(pick.integer(int(k > n), k // 2) for k, n in zip(size, pixels, strict=True))
    return size, {"stride": tuple(pick.integer(1, 3) for _ in pixels), "padding": padding}


def _groups(pick: Pick, channels: int) -> int:
    return int(pick.among([n for n in (2, 3, channels) if 0 < n < 8 and channels % n == 0] + [1]))


def pool(name: str, rank: int, pick: Pick, shape: Shape) -> Call:
    size, options = _window(pick, shape[-rank:])
    return plain(name, shape, size=size, **options)


def conv(name: str, rank: int, pick: Pick, shape: Shape) -> Call:
    (size, options), groups = _window(pick, shape[-rank:]), _groups(pick, shape[-rank - 1])
    room = zip(size, shape[-rank:], options["padding"], strict=True)
    gaps = tuple(pick.integer(1, min((n + 2 * p - 1) // max(k - 1, 1), 3)) for k, n, p in room)
    outs = groups * pick.among([2, 1]) + pick.strays()
    weights = [(outs, shape[-rank - 1] // groups, *size), (outs,)][: pick.among([2, 1])]
    fused = pick.among([False, True])
    return plain(name, shape, *weights, **options, dilation=gaps, groups=groups, fused=fused)


def conv_transpose(name: str, rank: int, pick: Pick, shape: Shape) -> Call:
    """It has no cell to give for an image with no pixel, so an empty axis gets one."""
    shape = (*shape[:-rank], *(max(n, 1) for n in shape[-rank:]))
    groups, own, axes = _groups(pick, shape[-rank - 1]), pick.among([2, 1]), []
    for extent in shape[-rank:]:
        size, stride, gap = (pick.integer(1, 3 if rank < 3 else 2) for _ in range(3))
        last = (extent - 1) * stride + (size - 1) * gap
        border, more = pick.integer(0, min(last // 2, 4)), pick.integer(0, max(stride, gap) - 1)
        axes.append((size, stride, gap, border, more))
    kernel, *steps = zip(*axes, strict=True)
    options = dict(zip(("stride", "dilation", "padding", "output_padding"), steps, strict=True))
    weights = [(shape[-rank - 1] + pick.strays(), own, *kernel), pick.operand((own * groups,))]
    fused = pick.among([False, True])
    return plain(name, shape, *weights[: pick.among([2, 1])], **options, groups=groups, fused=fused)


def sized(name: str, rank: int) -> Drawer:
    """Calls of any size, from a `Sizes`. The shape is the channels, and ends with the windows."""
    drawer = _sized_pool if "pool" in name else _sized_transpose if "_" in name else _sized_conv
    return from_rank(rank + 1)(functools.partial(drawer, name, rank))


def _sliding(pick: Any, places: Shape, reach: Shape) -> tuple[Shape, dict[str, Any]]:
    """An image with room for so many windows, and how they slide."""
    ones = (1,) * len(reach)
    stride = pick.among([ones, (pick.size("stride"), 2, 1)[: len(reach)]])
    axes = zip(places, stride, reach, strict=True)
    image = tuple((count - 1) * step + size for count, step, size in axes)
    return image, {"stride": stride, "padding": pick.among([(0, *ones[1:]), ones])}


def _sized_pool(name: str, rank: int, pick: Any, shape: Shape) -> Call:
    size = tuple(pick.size(f"window {axis}") + 1 for axis in range(rank))
    (image, options), batch = _sliding(pick, shape[-rank:], size), pick.named("batch")
    return plain(name, (*pick.among([batch, ()]), shape[0], *image), size=size, **options)


def _sized_conv(name: str, rank: int, pick: Any, shape: Shape) -> Call:
    filters, *size = pick.named("filters", *(f"kernel {axis}" for axis in range(rank)))
    groups, gaps = pick.among([1, pick.size("groups")]), (pick.among([1, 2]), 1, 1)[:rank]
    image, options = _sliding(pick, shape[-rank:], ((size[0] - 1) * gaps[0] + 1, *size[1:]))
    weight, batch = (filters * groups, shape[0], *size), pick.among([pick.named("batch"), ()])
    operands = [(*batch, shape[0] * groups, *image), weight, weight[:1]][: pick.among([3, 2])]
    fused = pick.among([False, True])
    return plain(name, *operands, **options, dilation=gaps, groups=groups, fused=fused)


def _sized_transpose(name: str, rank: int, pick: Any, shape: Shape) -> Call:
    """The kernel and the strides stay small: there is a fold for each phase of the strides."""
    size, stride = (3, 2, 2)[:rank], pick.among([(1, 1, 1), (2, 1, 2)])[:rank]
    groups, own = pick.among([1, pick.size("groups")]), pick.size("filters")
    image = (*pick.among([pick.named("batch"), ()]), shape[0] * groups, *shape[-rank:])
    operands = [image, (shape[0] * groups, own, *size), (own * groups,)][: pick.among([3, 2])]
    padding, fused = (pick.among([0, 1]), 0, 0)[:rank], pick.among([False, True])
    return plain(name, *operands, stride=stride, padding=padding, groups=groups, fused=fused)
