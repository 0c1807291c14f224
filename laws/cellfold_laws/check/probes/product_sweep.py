"""The products that are always tried, and the seeded ones that cross their features."""

from collections.abc import Iterator, Sequence
from itertools import cycle, product
from typing import Any

from numpy.random import Generator

from cellfold_laws.check.formats import Shape
from cellfold_laws.check.layouts import LAYOUTS
from cellfold_laws.check.probes.probe import Wish, pick
from cellfold_laws.check.probes.product_calls import ALIASES, BIASES
from cellfold_laws.check.probes.values import FOR_BITS, PATTERNED, PRECISE, SCALES, SPECIALS

_VIEWS = tuple(LAYOUTS)[1:]
_TILES = (8, 16, 24, 32, 48, 64, 96, 128, 192, 256)
_EDGES = sorted({*range(1, 21), *(t + d for t in _TILES for d in (-1, 0, 1)), 100, 389, 517, 771})
_VECTORS = ("", "a", "b", "ab")
_SIDES = ("left", "right")
#: Shapes on either side of the sizes at which kernels change their method.
_PATHS = (
    (3, 5, 4), (1, 1, 1), (1, 9, 7), (7, 9, 1), (5, 1, 6), (1, 33, 1), (8, 8, 8), (16, 16, 16),
    (33, 35, 37), (64, 64, 64), (67, 131, 69), (128, 128, 128),
)  # fmt: skip
_LARGE_PATHS = (
    (4099, 3, 2), (2, 4099, 3), (3, 2, 4099), (65539, 2, 2), (2, 65539, 2), (2, 2, 65539),
    (259, 261, 263), (256, 256, 256), (33, 1031, 35), (1027, 19, 17), (17, 19, 1027),
)  # fmt: skip


def _at(m: int, k: int, n: int, /, **features: Any) -> Wish:
    return {"m": m, "k": k, "n": n, **features}


def _batched(left: Shape, right: Shape) -> Wish:
    return {"left_batch": left, "right_batch": right}


def core() -> Iterator[Wish]:
    """What no effort leaves out: each threshold, in every dtype, and sums of many blocks."""
    for size in (259, 4099, 65539):
        for kind in ("integers", "positive", "full_left")[: 2 + (size > 259)]:
            yield from (_at(*e, values=kind) for e in ((size, 2, 2), (2, size, 3), (2, 2, size)))
    yield from (_at(5, k, 6, values="cancelling") for k in (37, 259, 1031, 4099))
    for extents in ((2, 65539, 3), (4, 2**16 + 256, 4), (32, 4352, 32)):
        yield from (_at(*extents, values=kind) for kind in ("integers", "cancelling"))
    yield from (_at(1, k, 1, values="cancelling", vectors="ab") for k in (259, 4099))
    for operand, size in product(("a", "b", "view of a", "bias"), (3, 40, 300)):
        yield _at(size, size, size, in_place=operand)
    yield from (_at(*e, vary="any_threads") for e in ((67, 131, 69), (2, 70001, 2), (4099, 5, 3)))
    yield _at(1, 70001, 1, vary="any_threads", values="noisy", vectors="ab")


def sweep() -> Iterator[Wish]:
    for family in (_tiles, _thresholds, _batches, _empty, _views, _precision, _special, _memory,
                   _bad, _stability):  # fmt: skip
        yield from family()


def _tiles() -> Iterator[Wish]:
    yield from (_at(*extents) for extents in product((2, 3, 1, 4), repeat=3))
    for edge in _EDGES:
        yield from (_at(edge, 5, 3), _at(3, edge, 5), _at(5, 3, edge))
        yield from (_at(edge, 3, 1, vectors="b"), _at(1, edge, 1, vectors=_VECTORS[edge % 4]))
        if edge < 200:
            yield _at(edge, edge, edge)
    for tile in (4, 8, 16, 32, 64):
        for tails in product((0, 1), repeat=3):
            yield _at(*((2 + i % 2) * tile + tail * (1 + i) for i, tail in enumerate(tails)))
    for kind, extents in product(PATTERNED, ((4, 4, 4), (9, 17, 5), (64, 64, 64), (5, 700, 3))):
        yield _at(*extents, values=kind)


def _thresholds() -> Iterator[Wish]:
    for power in range(10, 17):
        for size in (2**power + 1, 2**power, 2**power + 2 ** (power - 2) + 3):
            yield from (_at(size, 3, 2), _at(2, size, 3), _at(3, 2, size))
            yield _at(2, 2, 2, **_batched((size,), (size,)))
        size = 2**power + 5
        yield from (_at(1, size, 1, vectors="ab"), _at(size, 2, 1, vectors="b"), _at(1, size, 1))
        yield from (_at(1, 2, size, vectors="a"), _at(1, 2, 1, **_batched((size,), ())))
        yield from (_at(2, 1, 2, **_batched((1,), (size,))), _at(3, size, 2, values="positive"))
    yield _at(1, 2, 2, **_batched((259, 1), (257,)))
    yield from (_at(2, 2**18 + 3, 1), _at(2**18 + 3, 1, 2), _at(1, 2, 2**18 + 3))
    yield from (_at(4101, 33, 35), _at(35, 4101, 33), _at(33, 35, 4101), _at(17, 16411, 18))
    for kind in ("integers", "full_left", "full_right"):
        for extents in ((1031, 1033, 3), (3, 1031, 1033), (1031, 3, 1033), (515, 517, 519)):
            yield _at(*extents, values=kind)
        yield _at(1025, 1027, 1029, values=kind)
    yield _at(515, 517, 519, left="transposed", right="window")


def _batches() -> Iterator[Wish]:
    for left_rank, right_rank in product(range(1, 6), repeat=2):
        vectors = "a" * (left_rank == 1) + "b" * (right_rank == 1)
        for extents, core in (
            ((2, 3, 4), (3, 5, 2)),
            ((2, 2, 2), (2, 2, 2)),
            ((3, 3, 3), (3, 3, 3)),
        ):
            left, right = (extents[3 - max(rank - 2, 0) :] for rank in (left_rank, right_rank))
            yield _at(*core, vectors=vectors, **_batched(left, right))
        yield _at(2, 3, 4, vectors=vectors, **_batched((1,) * len(left), (1,) * len(right)))
    for rank in (1, 2, 3):
        for ones in product(("", "a", "b", "ab")[: 4 if rank < 3 else 3], repeat=rank):
            left, right = (
                tuple(1 if side in one else e for one, e in zip(ones, (3, 2, 4), strict=False))
                for side in "ab"
            )
            yield _at(2, 3, 4, **_batched(left, right))
            yield _at(3, 2, 1, **_batched(left[1:], right))
            yield _at(1, 2, 3, **_batched(left, right[1:]))
    for count in (5, 8, 9, 17, 33, 65, 129, 257):
        yield _at(3, 4, 5, **_batched((count,), (count,)))
    yield _at(35, 67, 33, **_batched((3,), (3,)))
    for bias, extents in product(BIASES[1:], ((3, 4, 5), (4, 4, 4), (35, 9, 35), (3, 0, 2))):
        yield _at(*extents, bias=bias)
    for scaling, extents in product(((2, 0), (1, 1), (-1, 2), (0, -1)), (*_PATHS[:9], (3, 0, 2))):
        yield _at(*extents, scaling=scaling)
    yield _at(9, 700, 9, scaling=(2, 2))


def _empty() -> Iterator[Wish]:
    for extents, vectors in product(product((3, 0, 1), repeat=3), _VECTORS):
        if 0 in extents:
            yield _at(*extents, vectors=vectors)
    yield from (_at(*extents) for extents in ((40, 0, 50), (300, 0, 300), (0, 300, 40), (8, 0, 8)))
    pairs = ((0,), (0,)), ((0,), (1,)), ((1,), (0,)), ((0,), ()), ((), (0,)), ((2, 0), (2, 1))
    for pair, vectors in product((*pairs, ((0, 1), (3,))), _VECTORS[:3]):
        yield _at(2, 3, 4, vectors=vectors, **_batched(*pair))
    for extents, vectors in product(((2, 0, 3), (0, 2, 3), (2, 3, 0)), _VECTORS[:3]):
        yield _at(*extents, vectors=vectors, **_batched((2,), (2,)))
        yield _at(*extents, vectors=vectors, **_batched((2, 1), (3,)))
    for layout in _VIEWS[:5]:
        yield _at(3, 0, 4, left=layout, right=layout, out=layout)


def _views() -> Iterator[Wish]:
    for layout, side in product(_VIEWS, (*_SIDES, "out", "bias_layout")):
        for extents in ((3, 5, 4), (4, 4, 4), (1, 6, 5), (5, 6, 1), (35, 37, 33)):
            yield _at(*extents, **{side: layout})
        for vectors in _VECTORS[1:]:
            yield _at(3, 3, 3, vectors=vectors, **{side: layout})
        yield _at(2, 3, 2, **_batched((2,), (2,)), **{side: layout})
        yield _at(3, 4, 5, **_batched((2, 3), (2, 3)), **{side: layout})
        yield _at(3, 4, 5, **_batched((2, 2), ()), **{side: layout})
    for left, right in product(_VIEWS[:7], repeat=2):
        yield _at(5, 7, 6, left=left, right=right, out=right)
    for layout, side in product((*_VIEWS[:3], *_VIEWS[4:6]), (*_SIDES, "out")):
        yield from (_at(*extents, **{side: layout}) for extents in _LARGE_PATHS[:7])
        yield _at(64, 64, 64, **{side: layout})
        yield _at(2, 2, 2, **_batched((4099,), (4099,)), **{side: layout})


def _precision() -> Iterator[Wish]:
    for kind in (*PRECISE, "cancelling", "rough", "wrapping", "full_bias"):
        yield from (_at(*extents, values=kind) for extents in (*_PATHS, *_LARGE_PATHS))
        yield from (_at(5, 9, 4, values=kind, vectors=vectors) for vectors in _VECTORS[1:])
        for count in (3, 4099, 65539)[: 2 + kind.startswith("full")]:
            yield _at(2, 3, 2, values=kind, **_batched((count,), (count,)))
        yield _at(5, 6, 7, values=kind, **_batched((2, 1), (3,)))
        for side, layout in product((*_SIDES, "out"), _VIEWS[:3]):
            yield _at(9, 11, 10, values=kind, **{side: layout})
    for scale, kind in product(SCALES, ("integers", "full_left", "full_right")):
        yield from (_at(*e, values=kind, scale=scale) for e in ((3, 4, 5), (1, 1, 1), (65, 67, 66)))
    for extents, scale in product(_LARGE_PATHS[:7], ("tiny_left", "huge_right", "graded")):
        yield _at(*extents, scale=scale)


def _special() -> Iterator[Wish]:
    places = cycle(("last", "first", "anywhere", "last", "anywhere"))
    for kind, side in product(SPECIALS, "ab"):
        for extents in (*_PATHS[:9], (1, 1, 3), (3, 1, 1)):
            yield _at(*extents, special=f"{kind} {side} {next(places)}")
        for vectors in _VECTORS[1:]:
            yield _at(3, 4, 2, vectors=vectors, special=f"{kind} {side} {next(places)}")
        yield _at(3, 5, 2, special=f"{kind} {side} {next(places)}", **_batched((3,), (3,)))
    for extents, kind, side in product(_LARGE_PATHS[:7], ("nan", "zero_times_infinity"), "ab"):
        yield _at(*extents, special=f"{kind} {side} {next(places)}")
    yield from (_at(3, 4, 5, special=f"{kind} bias last") for kind in ("nan", "infinity"))


def _memory() -> Iterator[Wish]:
    for alias, size in product(ALIASES, (3, 2, 8, 17, 64, 131)):
        yield from (_at(size, size, size, alias=alias), _at(size, size + 2, size, alias=alias))
        yield _at(size + 1, size, size - 1, alias=alias)
    yield from (_at(3, 3, 3, alias=alias, **_batched((2,), (2,))) for alias in ALIASES)
    for operand in ("a", "b", "bias"):
        yield from (_at(*extents, in_place=operand) for extents in ((1, 9, 7), (4099, 5, 5)))
        yield _at(5, 5, 5, in_place=operand, left="transposed", right="window")
        yield _at(4, 4, 4, in_place=operand, **_batched((3,), (3,)))
    yield _at(9, 9, 9, in_place="a", alias="same")
    for sequence in ("twice", "refill", "grow", "reshape"):
        for extents in (*_PATHS[:4], *_PATHS[6:], (140, 150, 160), *_LARGE_PATHS[:3]):
            yield _at(*extents, sequence=sequence)
        yield _at(4, 5, 6, sequence=sequence, **_batched((2,), (2,)))
        yield from (_at(4, 5, 6, sequence=sequence, vectors=vectors) for vectors in _VECTORS[1:])
        yield _at(6, 7, 8, sequence=sequence, left="transposed", right="transposed")
    yield _at(4, 4, 4, sequence="refill", values="identity")
    yield from (_at(*extents, sequence="several") for extents in ((3, 4, 5), (70, 130, 66)))
    yield from (_at(*extents, sequence="many") for extents in ((2, 3, 2), (17, 33, 18)))


def _bad() -> Iterator[Wish]:
    inner = (3, 4), (4, 3), (1, 3), (3, 1), (2, 4), (4, 2), (0, 2), (2, 0), (0, 1), (1, 0), (64, 65)
    for k, other in (*inner, (64, 32), (32, 64)):
        flaw = {"flaw": "inner", "other_k": other}
        yield from (_at(2, k, 5, vectors=vectors, **flaw) for vectors in _VECTORS)
        yield from (_at(0, k, 2, **flaw), _at(2, k, 0, **flaw), _at(other, k, k, **flaw))
        yield from (_at(2, k, 2, **flaw, **_batched((n,), (n,))) for n in (2, 0))
    pairs = (
        ((2,), (3,)),
        ((2,), (4,)),
        ((2, 3), (3, 2)),
        ((0,), (2,)),
        ((2, 3), (2,)),
        ((6,), (2, 3)),
    )
    for (one, another), extents in product(
        (*pairs, ((2, 2, 2), (3, 2, 2))), ((2, 3, 4), (0, 3, 2), (2, 0, 2), (2, 3, 0))
    ):
        yield _at(*extents, flaw="batch", **_batched(one, another))
        yield _at(*extents, flaw="batch", **_batched(another, one))
    for sides, size, vectors in product(("a", "b", "ab"), (2, 1, 0), ("", "ab")):
        yield _at(size, size, size, flaw=f"scalar {sides}", vectors=vectors)
    yield from (_at(3, 2, n, flaw="bias") for n in (2, 8))


def _stability() -> Iterator[Wish]:
    shapes = ((5, 19, 3), (17, 70, 9), (64, 256, 64), (9, 1100, 5), (300, 40, 33), (3, 4100, 2),
              (40, 50, 1), (130, 520, 70), (4100, 24, 2), (1030, 300, 3))  # fmt: skip
    for extents in shapes:
        for vary in ("every_call", "any_threads", "among_rows"):
            yield _at(*extents, vary=vary, values="noisy")
        yield _at(*extents, vary="among_rows", values="rough")
    for extents in ((70, 4200, 3), (300, 1100, 2), (20, 17000, 2), (260, 2100, 20)):
        yield _at(*extents, vary="among_rows", values="noisy")
    for count, k in ((40, 4200), (4100, 40)):
        yield _at(2, k, 2, vary="among_batches", values="noisy", **_batched((count,), (count,)))
    yield _at(9, 130, 7, vary="every_call", sequence="many", values="noisy")
    yield _at(2, 70000, 2, vary="any_threads", values="noisy")
    yield _at(9, 300, 1, vary="among_rows", values="noisy", vectors="b")
    for extents, batch in product((*shapes[:2], (1, 300, 9), (4, 1100, 3)), ((3,), (2, 3), (70,))):
        for right in (batch, ()):
            yield _at(*extents, vary="among_batches", values="noisy", **_batched(batch, right))
    for layout, side in product(_VIEWS, (*_SIDES, "out")):
        for extents in (*shapes[1:3], (1, 300, 6)) if layout in _VIEWS[:5] else shapes[1:2]:
            yield _at(*extents, vary="any_layout", values="noisy", **{side: layout})
    for kind in FOR_BITS:
        yield from (_at(*extents, values=kind) for extents in (*_PATHS[:10], (3, 0, 2)))
    yield from (_at(*extents, values="bits") for extents in (*shapes, *_LARGE_PATHS[:7]))
    for vectors in _VECTORS:
        yield _at(5, 70, 6, values="bits", vectors=vectors, **_batched((2, 1), (3,)))


def _extent(random: Generator) -> int:
    way = random.random()
    if way < 0.35:
        return int(random.integers(1, 9))
    if way < 0.6:
        return pick(random, (8, 16, 32, 64)) * int(random.integers(1, 4)) + pick(
            random, (0, 0, 1, -1)
        )
    return 0 if way < 0.62 else int(2 ** random.uniform(2, 8.2))


def generated(random: Generator) -> Wish:
    """One product, each of whose features is there by chance."""
    extents = [_extent(random) for _ in range(3)]
    wish: Wish = {}

    def sometimes(chance: float, name: str, choices: Sequence[Any]) -> None:
        if random.random() < chance:
            wish[name] = pick(random, choices)

    if (way := random.random()) < 0.08:
        extents = [min(extent, int(random.integers(1, 12))) for extent in extents]
        extents[int(random.integers(3))] = int(2 ** random.uniform(8, 15))
    elif way < 0.4:
        batch = random.integers(1, 5, random.integers(1, 4))
        extents = [extent if extent < 50 else extent // 8 for extent in extents]
        for side in _SIDES:
            own = [1 if random.random() < 0.2 else int(extent) for extent in batch]
            wish[f"{side}_batch"] = tuple(own[pick(random, (0, 0, 0, 1, 2)) :])
    elif way < 0.48:
        extents = [min(extents[0], 130)] * 3
        sometimes(0.4, "alias", ALIASES)
    sometimes(0.12, "vectors", _VECTORS[1:])
    for side in (*_SIDES, "out", "bias_layout"):
        sometimes(0.3, side, _VIEWS + _VIEWS[:3] * 2)
    sometimes(0.45, "values", (*PRECISE, *PRECISE, *PATTERNED, "rough", "rough", "cancelling"))
    sometimes(0.15, "scale", tuple(SCALES))
    where = pick(random, ("first", "last", "anywhere"))
    sometimes(0.15, "special", [f"{kind} {side} {where}" for kind in SPECIALS for side in "ab"])
    sometimes(0.05, "sequence", ("twice", "refill", "grow"))
    return _at(*extents) | wish
