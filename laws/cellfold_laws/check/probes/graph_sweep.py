"""The graphs that are always tried, and seeded ones."""

from collections.abc import Iterator, Sequence
from itertools import count, product

import numpy as np
from numpy.random import Generator

from cellfold_laws.check.layouts import LAYOUTS
from cellfold_laws.check.probes.moves import Move
from cellfold_laws.check.probes.product_sweep import Wish, pick

_VIEWS = tuple(LAYOUTS)[1:]
_SHAPES = ((2, 3), (5,), (3, 3), (1, 4), (4, 1), (2, 3, 4), (3, 1, 2, 5), (2, 2, 2, 1, 3), ())
_TILED = ((17, 33), (64, 16), (3, 65, 9), (129, 7), (257,), (8, 255))
_LARGE = ((4099, 3), (2, 4099), (65539,), (65539, 2), (2, 65539), (1031, 517))
_EMPTY = ((0,), (0, 3), (3, 0), (2, 0, 3), (0, 1), (0, 0))
#: What may stand in a chain. Division is left out, since a chain's values are integers.
LINKS = (
    "matmul", "transpose", "reshape", "slice", "flip", "broadcast_to", "add", "multiply", "sum",
    "max", "concat", "pad", "subtract", "set_slice", "upsample_nearest",
)  # fmt: skip


def _move(random: Generator, op: str) -> Move:
    axis, a, c = random.integers(-3, 4), random.integers(0, 6), random.integers(0, 8)
    b = pick(random, (0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 9, 9))
    return Move(op, int(axis), int(a), b, int(c))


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
    for shape, kind in product(
        (*_SHAPES[:6], *_TILED[:2], _LARGE[0]), ("full", "special", "negative")
    ):
        yield at(shape, values=kind)
    for shape, way in product(((2, 3), (4,), (0, 3), (2, 3, 2)), (1, 2, 3)):
        yield at(shape, flaw=way)
    for shape in ((7, 70), (33, 9)) if op == "matmul_grads" else (*_SHAPES[:2], (5, 300), (70, 33)):
        yield {"shape": shape, "moves": (Move(op, -1, 0, 37),), "values": "bits"}
    if op == "set_slice":
        for shape, start in product(((9,), (5, 4), (70, 3)), (0, 1, 2)):
            yield {"shape": shape, "moves": (Move(op, 0, start, shape[0] - 2),), "overlap": True}
    if op == "upsample_nearest":
        for scale in range(7, 128, 2):
            yield {"shape": (1, 2 + scale % 3), "moves": (Move(op, a=scale),)}
    if op in ("sum", "matmul_grads"):
        for shape in ((9, 300), (3, 70000) if op == "sum" else (300, 70)):
            wish = {"shape": shape, "moves": (Move(op, 1, 0, 37),), "values": "bits"}
            yield from (wish | {"vary": vary} for vary in ("every_call", "any_threads"))
            yield from (wish | {"vary": "any_layout", "layout": view} for view in _VIEWS[:3])
            yield from [wish | {"vary": "among_rows"}] * (op == "sum")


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


def generated(random: Generator, op: str, links: Sequence[str]) -> Wish:
    extents = (1, 1, 2, 2, 2, 3, 3, 3, 4, 5, 8, 17) + ((0, 33) if op != "chain" else ())
    shape = tuple(pick(random, extents) for _ in range(pick(random, (1, 2, 2, 2, 3, 3, 4))))
    usable = [link for link in (*LINKS, *LINKS[:2]) if link in links]
    ops = [pick(random, usable) for _ in range(random.integers(2, 5))] if op == "chain" else [op]
    wish: Wish = {"shape": shape, "moves": tuple(_move(random, name) for name in ops)}
    for name in ("layout", "other_layout"):
        if random.random() < 0.3:
            wish[name] = pick(random, _VIEWS)
    if op != "chain" and random.random() < 0.3:
        wish["values"] = pick(random, ("full", "negative", "special"))
    return wish
