"""The trials that are made of every kernel that has a reference, and seeded ones."""

from collections.abc import Iterator
from itertools import combinations, cycle, islice, product

from numpy.random import Generator

from cellfold_laws.check.probes.probe import LARGE, Wish, pick
from cellfold_laws.check.problems.growth import Point
from cellfold_laws.check.problems.sizes import MOST, ROOMY, SMALL
from cellfold_laws.check.problems.subject import Subject
from cellfold_laws.check.problems.values import (
    ARRANGEMENTS,
    BLOCKS,
    OFFSETS,
    SCALES,
    SPECIAL,
    STYLES,
)

_EDGES = (1, 2, 3, 5, *(2**power + more for power in range(3, 9) for more in (-1, 0, 1)), 96, 771)
_THRESHOLDS = (512, 513, 1024, 1025, 2048, 2049, 4096, 8193, 16385, 32769)
#: Left out where there are many sizes, since a neighbour shows nearly the same.
_SPARED = (5, 7, 15, 31, 127, 255, 512, 1024, 2048, 8193, 32769)
#: Several tiles and a tail, past the first threshold, and past the last.
_MEDIUM, _LARGE, _FAR = 331, 4099, 65539
#: One layout of each family, and the two that mix families.
_CHIEF = (
    "transposed", "window", "stepped", "offset", "reversed_all", "broadcast_rows", "column_major",
    "channels_last",
)  # fmt: skip
_MOST_FOCUSED = 4


class Sweep:
    """A wish's `point` is None where the maker, the reference or the flags allow no such sizes."""

    def __init__(self, subject: Subject) -> None:
        self.subject, self.space, self.names = subject, subject.space, subject.space.names
        self.first = next(iter(subject.free), "")
        self.movable = [name for name in subject.given if subject.layouts(name)]
        self.movable += ["out"] * subject.options.out_arg
        self.home = self.space.valid(self.space.home)
        self.medium = {name: self._up_to(name, _MEDIUM, 2 * SMALL) for name in self.names}
        self.large = {name: self._up_to(name, _LARGE, 4 * SMALL) for name in self.names}
        self.ragged, self.bulky = self._all_at_once(2 * SMALL), self._all_at_once(2**16, past=True)

    def _up_to(self, name: str, value: int, cells: int) -> Point | None:
        """With that value, or with the greatest threshold below it that can be afforded."""
        values = (value, *(v for v in (16385, 2049, 1025, 513, 257, 129, 65, 33, 17) if v < value))
        for point in filter(None, (self.space.around({name: v}, cells) for v in values)):
            if point[name] > LARGE or self.space.cells(point) <= 2 * ROOMY:
                return point
        return None

    def _all_at_once(self, cells: int, *, past: bool = False) -> Point | None:
        """Every size has a tail, and they grow in turn to just below or just past `cells`."""
        space = self.space
        point = space.valid({name: value | 1 for name, value in space.low.items()}) or space.low
        growing = list(self.names)
        while growing and space.cells(point) <= cells:
            name = min(reversed(growing), key=lambda n: point[n] / min(space.home[n], 64) ** 0.5)
            more = {name: (point[name] * 3 // 2 + space.step(name)) | 1}
            grown = space.valid(point | more, more)
            if grown and grown[name] > point[name] and (past or space.cells(grown) <= cells):
                point = grown
            else:
                growing.remove(name)
        return point

    def points(self) -> list[Point]:
        """In the order in which `--max-shapes` keeps them."""
        space = self.space
        chosen = [self.home or space.base, self.ragged, *self._listed()]
        chosen += [*reversed(self.medium.values()), *reversed(self.large.values()), space.least]
        chosen += [wish["point"] for wish in self._edges()]
        return list(
            {tuple(point.values()): point for point in chosen if point is not None}.values()
        )

    def _listed(self) -> Iterator[Point | None]:
        """The ends of what `--size` allows, in every combination."""
        named = {size.name for size in self.subject.options.size if size.spans}
        ends = {n: sorted({e for span in self.space.spans(n) for e in span}) for n in sorted(named)}
        for values in islice(product(*ends.values()), 64 * bool(named)):
            yield self.space.around(dict(zip(ends, values, strict=True)))

    def core(self) -> Iterator[Wish]:
        """What no effort leaves out."""
        base, options = self.space.base, self.subject.options
        point: Point | None
        for point, style in product((base, self.space.low), ("grid", "given", "normal", "sparse")):
            yield {"point": point, "values": style}
        for point in (base, self.space.low):  # The narrowest there are, for half precision.
            yield from ({"point": point, "values": style} for style in ("positive", "peaks"))
            yield self._on_the_first("zeros", "positive") | {"point": point}
        yield from ({"point": base} | wish for wish in self._structured())
        yield from ({"point": point} for point in (self.home, self.ragged, self.space.least))
        yield from ({"point": point} for point in self._listed())
        yield {"point": self.bulky, "values": "signs"}
        for name in self.names:
            yield from ({"point": self.medium[name], "values": v} for v in ("grid", "negative"))
            for point in (self.medium[name], self.large[name]):
                yield {"point": point, "values": "sparse", "along": name}
                yield self._on_the_first("cancelling", "ones") | {"point": point, "along": name}
            yield {"point": self.large[name], "values": "signs"}
            yield self._equal_terms() | {"point": self.large[name], "along": name}
            yield {"point": self.space.around({name: 0})}
        for layout, style in product(_CHIEF, ("grid", "sparse", "positive")):
            yield {"point": self.space.low, "values": style, "layouts": self._all_in(layout)}
        yield from ({"point": base, "integers": way} for way in self._arrangements())
        yield from self._shared_and_repeated()
        if options.backward:
            for point, style in product((base, self.space.low), ("grid", "normal", "sparse")):
                yield {"point": point, "values": style, "backward": True}
            yield from (
                {"point": p, "backward": True} for p in (self.ragged, *self.medium.values())
            )

    def spares(self) -> Iterator[Wish]:
        """At a long size few cells are left, and by chance they may all come out near zero."""
        for style, name in product(("positive", "sparse", "grid", "signs") * 2, self.names):
            for point in (self.medium[name], self.large[name]):
                yield {"point": point, "values": style, "along": name}

    def _structured(self) -> Iterator[Wish]:
        for style in ("negative", "far apart", "many scales"):
            yield {"values": style}
        for style in ("offset 100", "offset -120", "small", "huge", "nan", *BLOCKS):
            yield self._on_the_first(style)
        if {"mask", "exponential"} <= self.subject.survey.traits:
            # A finite mask shows if the visible scores lie below it, or a hidden one far above.
            for name in self.subject.free[:2]:
                yield {"values": "offset far below", "focus": name, "rest": "positive"}
                yield from ({"values": "spikes", "focus": name, "along": n} for n in self.names)

    def _on_the_first(self, style: str, rest: str = "grid") -> Wish:
        return {"values": style, "focus": self.first, "rest": rest}

    def _equal_terms(self) -> Wish:
        """Attention gets them from queries of 0."""
        return self._on_the_first("zeros", "level") if self.subject.attends else {"values": "level"}

    def _all_in(self, layout: str) -> tuple[tuple[str, str], ...]:
        return tuple((name, layout) for name in self.movable)

    def _arrangements(self) -> tuple[str, ...]:
        return ARRANGEMENTS[1:] if self.subject.integers else ()

    def _shared_and_repeated(self) -> Iterator[Wish]:
        subject, space = self.subject, self.space
        yield {"point": space.base, "sequence": "refill"}
        yield {"point": self.ragged, "sequence": "grow"}
        kinds = {n: (subject.given[n].dtype, subject.domain(n)) for n in subject.free}
        names = [n for n in kinds if n not in subject.state | subject.survey.written]
        pairs = [(a, b) for a, b in combinations(names[:4], 2) if kinds[a] == kinds[b]]
        if subject.options.out_arg and not subject.options.no_in_place:
            pairs += [(n, "out") for n in names if kinds[n][0].name == subject.survey.results[0]]
        squares = [space.valid(dict.fromkeys(self.names, side)) for side in (4, 67) if pairs]
        for point, alias in product((space.base, *squares), pairs):
            yield {"point": point, "alias": alias}

    def rest(self) -> Iterator[Wish]:
        yield from self._edges()
        yield from self._values()
        yield from self._layouts()
        for way, point in product(self._arrangements(), (*self.medium.values(), self.bulky)):
            yield {"point": point, "integers": way}
        for way, name in product(self._arrangements()[2:4], self.names):
            yield {"point": self.large[name], "integers": way, "values": "positive"}
        repeated = {"sequence": "many", "integers": "greatest", "values": "positive"}
        yield from (repeated | {"point": point} for point in (self.ragged, self.bulky))
        yield {"point": self.bulky, "sequence": "grow"}
        if self.subject.options.backward:
            wishes = (*self._edges(), *self._values(), *self._layouts())
            small = [w for w in wishes if w["point"] and self.space.cells(w["point"]) <= 8 * SMALL]
            yield from (wish | {"backward": True} for wish in small[::3])
            for way in self._arrangements():
                yield {"point": self.space.base, "integers": way, "backward": True}

    def _edges(self) -> Iterator[Wish]:
        space, styles = self.space, cycle(("grid", "normal", "negative", "signs", "far apart"))
        thinned = len(self.names) > 3 and self.subject.options.effort != "deep"
        spared = _SPARED if thinned else ()
        for edge, name in product((e for e in _EDGES if e not in spared), self.names):
            yield {"point": space.around({name: edge}), "values": next(styles)}
        for edge, name in product((e for e in _THRESHOLDS if e not in spared), self.names):
            style = ("signs", "sparse")[edge.bit_length() % 2]
            yield {"point": space.around({name: edge}, 2 * SMALL), "values": style, "along": name}
        for name in self.names:
            far = self._up_to(name, _FAR, SMALL)
            if far and space.cells(far) <= 4 * ROOMY:
                yield {"point": far, "values": "sparse", "along": name}
            if far and space.cells(far) <= ROOMY:
                yield {"point": far, "values": "signs", "integers": "greatest"}
                yield self._equal_terms() | {"point": far, "along": name}
            if far and space.cells(far) <= ROOMY and not thinned:
                yield self._on_the_first("cancelling", "ones") | {"point": far, "along": name}
        for one, other in combinations(self.names, 2):
            for pair in ((67, 35), (35, 131)):
                yield {"point": space.around(dict(zip((one, other), pair, strict=True)), 2 * SMALL)}
        yield {"point": self._all_at_once(ROOMY, past=True), "values": "signs"}

    def _values(self) -> Iterator[Wish]:
        subject, space = self.subject, self.space
        operands = subject.free[:_MOST_FOCUSED]
        plain = [style for style in STYLES if style not in (*OFFSETS, *SCALES, *SPECIAL)]
        yield from ({"point": space.base, "values": style} for style in (*plain, "small", "large"))
        for name, style in product(operands, (*OFFSETS, *SCALES, *SPECIAL)):
            yield {"point": space.base, "values": style, "focus": name}
        for style in (
            *OFFSETS,
            "small",
            "many scales",
        ):  # A short sum has little rounding to hide in.
            yield self._on_the_first(style) | {"point": self._few()}
        for name in operands if len(operands) > 1 else ():
            for style, rest in (("zeros", "sparse"), ("sparse digits", "signs"), ("normal", "ones"),
                                ("infinity", "sparse"), ("offset 100", "positive"),
                                ("offset far below", "positive")):  # fmt: skip
                yield {"point": space.base, "values": style, "focus": name, "rest": rest}
        if self.home and space.cells(self.home) <= MOST // 4:
            yield from ({"point": self.home, "values": style} for style in ("given", "signs"))
        scores = [name for name in operands if name not in subject.survey.factors][:2]
        for size in self.names:
            wishes = [{"values": style} for style in ("zeros", "ones", "peaks", "far apart")]
            wishes += [self._on_the_first("zeros", "sparse")] * (len(operands) > 1)
            wishes += [
                {"values": "peak rows", "focus": n, "rest": "positive"} for n in operands[1:2]
            ]
            wishes += [self._on_the_first(style) for style in ("offset 1000", "nan")]
            wishes += [self._on_the_first("offset, level")] * ("moments" in subject.survey.traits)
            wishes += [self._on_the_first("sparse digits", "signs")]
            wishes += [{"values": style, "focus": name} for name in scores for style in BLOCKS]
            large = self.large[size]
            if large and space.cells(large) > 8 * SMALL:
                large = self._up_to(size, 1027, 4 * SMALL)
            for point in (self.medium[size], large):
                if point and (point is not large or space.cells(point) <= ROOMY):
                    yield from (wish | {"point": point, "along": size} for wish in wishes)
            wishes = [{"values": style} for style in ("rising", "falling", "normal")]
            wishes += [self._on_the_first(style) for style in ("offset -120", "small", "huge")]
            yield from (wish | {"point": self.medium[size], "along": size} for wish in wishes)
        wishes = [self._on_the_first("sparse digits", "signs"), self._on_the_first("nan")]
        yield from (wish | {"point": self.bulky} for wish in wishes)

    def _few(self) -> Point | None:
        space = self.space
        return space.valid({n: max(min(v, 8), space.low[n]) for n, v in space.base.items()})

    def _layouts(self) -> Iterator[Wish]:
        subject, space = self.subject, self.space
        for name in self.movable:
            for layout in subject.layouts(name):
                yield {"point": self._few(), "layouts": ((name, layout),)}
        for layout in _CHIEF:
            for point in (space.base, self.bulky):
                yield {"point": point, "values": "signs", "layouts": self._all_in(layout)}
        for size in self.names:
            long = space.around({size: 1027}, 5 * SMALL, dict.fromkeys(self.names, 16))
            for layout, point in zip(_CHIEF, cycle((self.large[size], long, long)), strict=False):
                if point and space.cells(point) <= 2 * ROOMY:
                    yield {"point": point, "values": "signs", "layouts": self._all_in(layout)}
            for layout in ("transposed", "window", "stepped", "column_major"):
                yield {"point": space.around({size: 1}), "layouts": self._all_in(layout)}
            wide = space.around({size: 1}, ROOMY, dict.fromkeys(self.names, 512))
            for point in (space.around({size: 1}, ROOMY, self.home), wide):
                yield {"point": point, "values": "signs", "layouts": self._all_in("unit_zero")}
            yield {"point": space.around({size: 1}), "layouts": self._all_in("unit_odd")}

    def bits(self) -> Iterator[Wish]:
        """For the levels above `correct`. Sums are long, and their terms need rounding."""
        longest = [*self.medium.values()][::-1][:3]
        wishes: list[Wish] = [
            {"vary": "every_call", "point": point} for point in (self.ragged, self.bulky)
        ]
        for point, layout in product((self.ragged, *longest[:1]), _CHIEF[:4]):
            wishes.append({"vary": "any_layout", "point": point, "layouts": self._all_in(layout)})
        if rows := self.subject.rows:
            points = [self.space.around({rows: 67}, 8 * SMALL), self.bulky]
            points += [
                self.space.around({rows: 9, name: 1031}, ROOMY) for name in self.names[::-1][:3]
            ]
            wishes += [{"vary": "among_rows", "point": point} for point in points]
        far = (self.space.around({n: _FAR}, like=self.space.least) for n in self.names[::-1][:3])
        for point in (self.bulky, *(p for p in far if p and self.space.cells(p) <= 2 * ROOMY)):
            wishes.append({"vary": "any_threads", "point": point})
        wishes += [{"vary": "spec", "point": p} for p in (self.space.base, *longest, self.bulky)]
        return (wish | {"values": "normal"} for wish in wishes)

    def generated(self, random: Generator) -> Wish:
        subject, space = self.subject, self.space
        pinned = {
            name: pick(random, (*_EDGES, int(2 ** random.uniform(0, 13))))
            for name in self.names
            if random.random() < 1.6 / len(self.names)
        }
        point = space.around(pinned, 2 * SMALL)
        wish: Wish = {"point": point if point and space.cells(point) <= ROOMY else self.ragged}
        wish |= {"values": pick(random, list(STYLES)), "along": pick(random, ["", *self.names])}
        if wish["values"] in (*OFFSETS, *SCALES, *SPECIAL) or random.random() < 0.3:
            wish["focus"] = pick(random, subject.free or [""])
        wish["integers"] = pick(random, ["given", *self._arrangements()])
        moved = [name for name in self.movable if subject.layouts(name) and random.random() < 0.2]
        wish["layouts"] = tuple((name, pick(random, subject.layouts(name))) for name in moved)
        return wish | {"backward": subject.options.backward and random.random() < 0.3}
