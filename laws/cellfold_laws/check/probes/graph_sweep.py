"""The graphs that are always tried, and seeded ones."""

from collections.abc import Iterator, Sequence
from itertools import count, cycle, product

import numpy as np
from numpy.random import Generator

from cellfold_laws.check.formats import Shape
from cellfold_laws.check.layouts import LAYOUTS
from cellfold_laws.check.operations_and_laws import (
    ALONG_AN_AXIS,
    ARITHMETIC,
    EXTREMES,
    REDUCTIONS,
    ROUNDING,
)
from cellfold_laws.check.probes.graph_steps import Move
from cellfold_laws.check.probes.probe import Wish, pick

_VIEWS = tuple(LAYOUTS)[1:]
_SHAPES = ((2, 3), (5,), (3, 3), (1, 4), (4, 1), (2, 3, 4), (3, 1, 2, 5), (2, 2, 2, 1, 3), ())
_TILED = ((17, 33), (64, 16), (3, 65, 9), (129, 7), (257,), (8, 255))
_EDGES = (3, 4, 5, 6, *(2**power + more for power in range(3, 9) for more in (-1, 0, 1)), 771)
_LARGE = ((4099, 3), (2, 4099), (65539,), (65539, 2), (2, 65539), (1031, 517))
_EMPTY = ((0,), (0, 3), (3, 0), (2, 0, 3), (0, 1), (0, 0))
_VALUES = ("full", "special", "negative", "tiny", "huge")
#: The operations whose second operand may be the first one again.
_ALIASED = ("add", "subtract", "multiply", "concat")
#: What may stand in a chain. Division is left out, since a chain's values are integers.
LINKS = (
    "matmul", "transpose", "reshape", "slice", "flip", "broadcast_to", "add", "multiply", "sum",
    "max", "concat", "pad", "subtract", "set_slice", "upsample_nearest",
)  # fmt: skip


def _move(random: Generator, op: str) -> Move:
    axis, a, c = random.integers(-3, 4), random.integers(0, 6), random.integers(0, 8)
    b = pick(random, (0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 9, 9))
    return Move(op, int(axis), int(a), b, int(c))


def _whole(op: str, shape: Shape, axis: int, **features: object) -> Wish:
    """A move along `axis` that takes in all of a long operand, and gives as much."""
    extent = shape[axis]
    knobs = {
        "slice": (1, extent, 0), "set_slice": (1, extent - 1, 0), "concat": (extent, 1, 0),
        "pad": (1, 2, extent % 2), "upsample_nearest": (2, 0, 0), "broadcast_to": (2, 1, 1),
        "reshape": (1, 0, 0), "matmul": (2, 3, int(axis == 0)), "matmul_grads": (2, 3, 0),
    }  # fmt: skip
    return {"shape": shape, "moves": (Move(op, axis, *knobs.get(op, ())),), **features}


def _lines(extent: int, others: int = 3) -> Iterator[tuple[Shape, int]]:
    """An extent as the only, the last and the first axis, with that axis."""
    yield from (((extent,), 0), ((others, extent), -1), ((extent, others), 0))


def core(op: str, links: Sequence[str]) -> Iterator[Wish]:
    """What no effort leaves out: each threshold, in every dtype and each family of layouts."""
    if op == "chain":
        firsts = ("multiply", "add", "transpose", "matmul", "reshape")
        folds = ("sum", "max")
        pairs = [*product(firsts, (*folds, "matmul")), *product(folds, ("add", "sum"))]
        pairs = [pair for pair in pairs if set(pair) <= set(links)]
        for extent in (2**15 + 3, 2**15 + 256):  # Some methods need a tail, and some need none.
            yield from _long_chains(pairs, (extent,))
        for wish in _long_chains(pairs[:2], (70001,)):
            yield wish | {"vary": "any_threads"}
            yield from (wish | {"values": "bits", "vary": vary} for vary in ("any_threads", ""))
        for pair in pairs[::2]:
            moves = tuple(Move(link, -1, 0, 3) for link in pair)
            yield {"shape": (4, 3, 5), "moves": moves, "values": "rough"}
        return
    yield from (_whole(op, *line) for extent in (1, 2) for line in _lines(extent))
    for extent in (259, 4099, 65539, 2**16 + 256):
        for shape, axis in _lines(extent):
            yield _whole(op, shape, axis)
            if op in (*REDUCTIONS, "matmul_grads"):
                yield _whole(op, shape, axis, values="negative")
                yield _whole(op, shape, axis, values="cancelling")
                yield from [_whole(op, shape, axis + 1 if axis else -1)] * (len(shape) > 1)
    yield from (_whole(op, (2, 4099), -1, values=kind) for kind in ("full", "special"))
    yield from (_whole(op, shape, -1, vary="any_threads") for shape in ((3, 70001), (259, 263)))
    yield _whole(op, (40009, 3), 0, values="bits")
    yield _whole(op, (259, 263), 0, values="bits")
    if op in ROUNDING:
        for shape in ((67, 2), (33, 35), (259, 263), (65539,), (65539, 3)):
            yield _whole(op, shape, -1, values="rough")
    yield from _large_and_unusual(op)
    if op == "sum":
        yield from (_whole(op, *line, values="ones") for e in (1024, 4099) for line in _lines(e))
        for shape, axis in (*_lines(70001), ((2**18 + 3,), 0), ((40009,), 0), ((2**17,), 0)):
            yield _whole(op, shape, axis, values="bits", vary="any_threads")
    if op in EXTREMES:
        yield from (_whole(op, *line) for e in (67, 1031, 4099) for line in _lines(e, 97))
        yield from (_whole(op, (65539,), 0, turn=turn) for turn in range(1, 16))
    if op == "matmul_grads":
        yield _whole(op, (40009, 3), 0, values="bits", vary="any_threads")
        for n, kind in product((259, 4099, 65539), ("integers", "cancelling")):
            yield {"shape": (2, 3), "moves": (Move(op, 0, 2, n),), "values": kind}


def _large_and_unusual(op: str) -> Iterator[Wish]:
    """Views and shared memory past the last threshold, and several large extents at once."""
    for layout in (*_VIEWS[:7], "reversed_all", "channels_last"):
        yield _whole(op, (2, 2053, 16), 1, layout=layout, other_layout=layout, out=layout)
    # One at a time, since a kernel may misread all of them alike and so come out right.
    places = ("layout", "other_layout", "out") if op in ARITHMETIC else ("layout",)
    views = (((65539,), "reversed"), ((65539,), "stepped"), ((259, 263), "transposed"))
    for place, (shape, layout) in product(places, views):
        yield _whole(op, shape, -1) | {place: layout}
    if op in (*ARITHMETIC, "set_slice"):
        for shape, operand in product(((3, 5), (4099,), (65539,), (259, 263)), (1, 2)):
            yield _whole(op, shape, 0, in_place=operand)
    if op in _ALIASED:
        yield _whole(op, (65539,), -1, alias=True)
    if op in (*ARITHMETIC, *REDUCTIONS):
        yield from (_whole(op, (1031, 1033), axis) for axis in (-1, 0)[: 1 + (op in REDUCTIONS)])


def sweep(op: str, links: Sequence[str]) -> Iterator[Wish]:
    """`links` are the operations that the target has."""
    if op == "chain":
        yield from _chains([link for link in LINKS if link in links])
        return
    random = np.random.default_rng(0)

    def at(shape: tuple[int, ...], **features: object) -> Wish:
        return {"shape": shape, "moves": (_move(random, op),), **features}

    for shape, knob in product(_SHAPES, range(6)):
        yield {"shape": shape, "moves": (Move(op, knob - 2, knob, 1 + knob % 4, knob),)}
    yield from (at(shape) for shape in (*_TILED, *_LARGE, *_EMPTY) * 2)
    for shape, layout in product(((3, 4), (2, 3, 5), (6,)), _VIEWS):
        yield at(shape, layout=layout, other_layout=pick(random, _VIEWS))
    yield from (at(shape, layout=view) for shape, view in zip(_LARGE, _VIEWS, strict=False))
    for shape, kind in product((*_SHAPES[:6], *_TILED[:2], _LARGE[0]), _VALUES):
        yield at(shape, values=kind)
    for shape, way in product(((2, 3), (4,), (0, 3), (2, 3, 2)), (1, 2, 3)):
        yield at(shape, flaw=way)
    for shape in ((7, 70), (33, 9)) if op == "matmul_grads" else (*_SHAPES[:2], (5, 300), (70, 33)):
        yield {"shape": shape, "moves": (Move(op, -1, 0, 37),), "values": "bits"}
    if op == "set_slice":
        for shape, start in product(((9,), (5, 4), (70, 3)), (0, 1, 2)):
            yield {"shape": shape, "moves": (Move(op, 0, start, shape[0] - 2),), "alias": True}
    for shape in ((3, 4), (35, 37), (4099,)):
        yield from (_whole(op, shape, -1, sequence=each) for each in ("twice", "refill"))
        if op in _ALIASED:
            yield _whole(op, shape, -1, alias=True)
        if op in (*ARITHMETIC, "set_slice"):
            yield from (_whole(op, shape, 0, in_place=i, layout="stepped") for i in (1, 2))
    for shape, layout in product(((0, 3), (3, 0)), _VIEWS[:7]):
        yield _whole(op, shape, shape.index(0), layout=layout, other_layout=layout)
    yield from (_whole(op, (3, 4, 5), 1, out=layout) for layout in _VIEWS)
    yield from (_whole(op, *line) for edge in _EDGES for line in _lines(edge))
    yield from _thresholds(op)
    if op in ROUNDING:
        yield from (at(shape, values="rough") for shape in (*_SHAPES, *_TILED))
        yield from (at((17, 33), values="rough", layout=view, out=view) for view in _VIEWS[:5])
    if op == "upsample_nearest":
        for scale in range(7, 128, 2):
            yield {"shape": (1, 2 + scale % 3), "moves": (Move(op, a=scale),)}
    if op in ("sum", "matmul_grads"):
        for shape in ((9, 300), (3, 70000) if op == "sum" else (300, 70)):
            wish = {"shape": shape, "moves": (Move(op, 1, 0, 37),), "values": "bits"}
            yield from (wish | {"vary": vary} for vary in ("every_call", "any_threads"))
            yield from (wish | {"vary": "any_layout", "layout": view} for view in _VIEWS[:3])
            yield from [wish | {"vary": "among_rows"}] * (op == "sum")


def _thresholds(op: str) -> Iterator[Wish]:
    """Other paths begin at each, so layouts and values are tried again there."""
    layouts, kinds = cycle(_VIEWS), cycle(_VALUES)
    for power in range(10, 17):
        for extent in (2**power, 2**power + 1, 2**power + 2 ** (power - 2) + 3):
            for shape, axis in _lines(extent, 2):
                yield _whole(op, shape, axis)
            yield _whole(op, shape, axis, layout=next(layouts), other_layout=next(layouts))
            yield _whole(op, shape[::-1], -1, values=next(kinds))
            yield _whole(op, shape[::-1], -1, values="cancelling")
    yield _whole(op, (2**18 + 3,), 0)
    yield from (_whole(op, (65539,), 0, values=kind) for kind in _VALUES)
    blocks = (((2, 1024, 16), 1), ((4099, 3, 4), 0), ((3, 4, 4099), 2), ((2, 4099, 17), 1))
    for layout, (shape, axis) in product(_VIEWS, blocks[: 4 if op in REDUCTIONS else 1]):
        yield _whole(op, shape, axis, layout=layout)
    if op in (*ARITHMETIC, *REDUCTIONS):
        yield from (_whole(op, shape, -1) for shape in ((259, 4099), (4099, 259)))
        yield _whole(op, (67, 131, 69), 1)
    if op in ALONG_AN_AXIS:
        yield from (_whole(op, shape, axis - 1, layout=next(layouts)) for shape, axis in blocks)
        yield from (_whole(op, (3, 1, 5), 1, layout=layout) for layout in _VIEWS)
    if op in EXTREMES:
        yield from (_whole(op, (4099,), 0, turn=turn) for turn in range(1, 90))
        yield from (_whole(op, (65539,), 0, turn=turn) for turn in range(16, 104))
        yield from (_whole(op, (67,), 0, turn=turn) for turn in range(1, 67))
        yield from (_whole(op, *line) for line in _lines(259, 259))


def _long_chains(pairs: Sequence[tuple[str, str]], extents: Sequence[int]) -> Iterator[Wish]:
    """Compilers split, tile and fuse in other ways past some extent. Each step works along it."""
    for (first, second), extent in zip(pairs, cycle(extents)):
        for shape, axis in list(_lines(extent))[1:]:
            before = _whole(first, shape, axis + (first in REDUCTIONS))["moves"]
            if first == "matmul":  # The long axis is to outlast the product.
                before = (Move(first, 0, 0, 3, -axis),)
            turned = first in ("transpose", "reshape")
            after = _whole(second, shape[:: -1 if turned else 1], -1 - axis if turned else axis)
            yield {"shape": shape, "moves": (*before, *after["moves"])}


def _chains(links: Sequence[str]) -> Iterator[Wish]:
    """Every pair, and then what optimisers look for: something folded into or out of a product."""
    random = np.random.default_rng(0)
    shapes = (pick(random, ((3, 3), (2, 3), (2, 3, 4), (2, 2, 2), (3, 1))) for _ in count())
    for first, second in product(links, repeat=2):
        yield {"shape": next(shapes), "moves": (_move(random, first), _move(random, second))}
    for link, rank, side in product(links[:8] if "matmul" in links else (), range(3), range(2)):
        other, multiply = Move(link, 1, 0, 2), Move("matmul", 0, rank, 3, side)
        for shape in ((3, 3), (2, 3, 3)) if link == "transpose" else ((2, 3),):
            yield {"shape": shape, "moves": (other, multiply)}
            yield {"shape": shape, "moves": (multiply, other)}
    pairs = [(first, second) for first in links[:11] for second in links[:11]]
    yield from _long_chains(pairs, (2**15 + 1, 2**12 + 3, 2**16 + 3, 2**15 + 2**13))


def generated(random: Generator, op: str, links: Sequence[str]) -> Wish:
    extents = (1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 8, 17) + ((0, 33) if op != "chain" else ())
    shape = tuple(pick(random, extents) for _ in range(pick(random, (1, 2, 2, 2, 3, 3, 4))))
    if random.random() < 0.08:
        axis, long = random.integers(len(shape)), int(2 ** random.uniform(10, 16.2))
        shape = tuple(long if i == axis else min(e, 3) for i, e in enumerate(shape))
    usable = [link for link in (*LINKS, *LINKS[:2]) if link in links]
    ops = [pick(random, usable) for _ in range(random.integers(2, 5))] if op == "chain" else [op]
    wish: Wish = {"shape": shape, "moves": tuple(_move(random, name) for name in ops)}
    for name in ("layout", "other_layout", "out"):
        if random.random() < 0.3:
            wish[name] = pick(random, _VIEWS)
    if op != "chain" and random.random() < 0.3:
        wish["values"] = pick(random, _VALUES)
    if op in EXTREMES:
        wish["turn"] = int(random.integers(100))
    return wish
