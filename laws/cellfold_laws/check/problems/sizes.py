"""Which sizes the maker, the reference and the flags allow, and what they cost."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import permutations

from cellfold_laws.check.formats import Shape
from cellfold_laws.check.options import CheckError, Options
from cellfold_laws.check.problems import survey
from cellfold_laws.check.problems.growth import Growth, Point
from cellfold_laws.check.problems.problem import Problem, Refused, Sample

#: The cells of a case's largest tensor: usually, in a large case, and at most.
SMALL, ROOMY, MOST = 2**13, 2**18, 2**21 + 2**17
#: On cells, on work, and on the operations of the reference.
_LIMITS = MOST, 2**28, 1200
_MOST_AT_THE_START = 2**22
#: A global below this that shapes no input is a setting, as a stride or a window is.
_SETTING = 16
_STEPS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32, 64, 128, 256, 512, 1024)


@dataclass(frozen=True)
class Shapes:
    """Of the operands by name, and of the results."""

    operands: dict[str, Shape]
    results: tuple[Shape, ...]


class SizeSpace:
    """Finds out by trying. `home` is the author's point, and `base` a small one like it.

    At `least` no size can be less, and `low` is just above that, so that no axis is trivial.
    """

    def __init__(self, problem: Problem, options: Options, dtype: str | None) -> None:
        self.problem, self.options, self.dtype = problem, options, dtype
        named = [size.name for size in options.size if size.name]
        for name in (name for name in named if name not in problem.defaults):
            near = "".join(
                f"; did you mean {x}?" for x in get_close_matches(name, problem.defaults)
            )
            known = ", ".join(problem.defaults) or "none"
            raise CheckError(f"there is no size {name!r}; the sizes are {known}{near}")
        self.tried: dict[tuple[int, ...], Shapes | Refused] = {}
        self.steps: dict[str, int] = {}
        #: One size, another that is a multiple of it, their ratio, and whether that is fixed.
        self.links: list[tuple[str, str, int, bool]] = []
        free = self._extents() if problem.globals else [*problem.defaults]
        self.names = [
            name
            for name, default in problem.defaults.items()
            if name in named or (name in free and default > 0)
        ]
        self.home = self._fitted({name: problem.defaults[name] for name in self.names})
        self.start = self._first_valid()
        self._find_links()
        self.growth = Growth(problem, self.sample, self.start)
        self.least = self._descend()
        above = {n: self.least[n] + 2 * self.step(n) for n in self.names}
        self.low = self.valid({n: min(above[n], max(self.home[n], 2)) for n in above}) or self.start
        self.base = self._base()

    def sample(self, point: Point, seed: int = 0) -> Sample:
        return self.problem.make(point, seed, self.dtype)

    def shapes(self, point: Point) -> Shapes | None:
        """None if the maker or the reference refuses."""
        key = tuple(point[name] for name in self.names)
        if key not in self.tried:
            try:
                sample = self.sample(point)
                named = zip(sample.invocation.names, sample.tensors, strict=True)
                operands = {name: tuple(tensor.shape) for name, tensor in named}
                self.tried[key] = Shapes(operands, tuple(r.shape for r in survey.run(sample)))
            except Refused as refusal:
                self.tried[key] = refusal.with_traceback(None)
        return found if isinstance(found := self.tried[key], Shapes) else None

    def step(self, name: str) -> int:
        declared = (size.step for size in self.options.size if size.name in ("", name))
        return math.lcm(self.steps.get(name, 1), *declared)

    def spans(self, name: str) -> list[tuple[int, int]]:
        """The first and the last allowed value of each range."""
        options, step = self.options, self.step(name)
        given = [span for size in options.size if size.name == name for span in size.spans]
        spans = []
        for first, last in given or [(0, 2**30)]:
            first = max(first, options.min_extent) if first >= 0 else first
            first, last = -(-first // step) * step, min(last, options.max_extent or last)
            spans += [(first, last // step * step)] * (first <= last)
        if not spans:
            raise CheckError(f"no {name} meets --size, --multiple-of and the limits on extents")
        return sorted(spans)

    def fit(self, name: str, value: int) -> int:
        """The next allowed value, or else the last."""
        spans, step = self.spans(name), self.step(name)
        above = (max(first, -(-value // step) * step) for first, last in spans if value <= last)
        return next(above, max(last for _, last in spans))

    def _fitted(self, point: Point) -> Point:
        return {name: self.fit(name, point[name]) for name in self.names}

    def _linked(self, point: Point, pinned: Point) -> Point:
        point = self._fitted(point)
        for part, whole, ratio, is_fixed in self.links:
            if is_fixed and whole in pinned:
                point[part] = self.fit(part, -(-point[whole] // ratio))
            times = ratio if is_fixed else -(-point[whole] // max(point[part], 1))
            times = times if whole in pinned else max(times, min(ratio, 2))
            point[whole] = self.fit(whole, point[part] * times)
        return point

    def cells(self, point: Point) -> float:
        return self.growth.cells(point)

    def affords(self, point: Point) -> bool:
        """The first valid point is afforded whatever it costs, and so is any as cheap."""
        limits = zip(self._costs(point), self._costs(self.start), _LIMITS, strict=True)
        return all(cost <= max(first, limit) for cost, first, limit in limits)

    def _costs(self, point: Point) -> tuple[float, ...]:
        return self.cells(point), math.prod(self.growth.loops(point)), self.growth.operations(point)

    def valid(self, point: Point, pinned: Point | None = None) -> Point | None:
        """The point, as near as the flags and the links between sizes allow, if it can be run."""
        point = self._linked(point, pinned or {})
        return point if self.affords(point) and self.shapes(point) else None

    def around(
        self, pinned: Point, cells: float = SMALL, like: Point | None = None
    ) -> Point | None:
        """These sizes, with the others cut until the case has about that many cells."""
        pinned = {name: self.fit(name, value) for name, value in pinned.items()}
        point = (like or self.base) | pinned
        largest = max(pinned.values(), default=0)
        for floor, limit in ((self.low, cells), (self.least, max(cells, 2**15, 2 * largest))):
            while self.cells(point) > limit and (
                cut := [n for n in self.names if n not in pinned and point[n] > floor[n]]
            ):
                name = max(cut, key=lambda n: point[n] / max(floor[n], 1))
                point[name] = max(point[name] * 2 // 3, floor[name])
        raised = (point | {name: largest} for name in self.names if name not in pinned)
        options = (point, self.base | pinned, self.least | pinned, *raised)
        return next(filter(None, (self.valid(option, pinned) for option in options)), None)

    def _extents(self) -> list[str]:
        """The globals that shape an input, and the large ones that shape a parameter."""
        defaults = self.problem.defaults
        for cap in (16, 24, 48, 64, 96):
            small = {name: min(value, cap) for name, value in defaults.items()}
            try:
                before = self.problem.shapes(small)
            except Refused as error:
                refusal = error
                continue
            extents = []
            for name, value in small.items():
                for other in (2 * value, value // 2):
                    with contextlib.suppress(Refused):
                        after = self.problem.shapes(small | {name: other})
                        is_large = after != before and defaults[name] >= _SETTING
                        extents += [name] * (after[0] != before[0] or is_large)
                        break
            return extents
        raise CheckError(str(refusal))

    def _first_valid(self) -> Point:
        first = None
        for point in self._from_below():
            if self.shapes(point):
                return point
            first = first or point
        tried = ", ".join(f"{name}={value}" for name, value in (first or {}).items())
        refusal = self.tried[tuple((first or {}).values())]
        raise CheckError(f"{refusal}" + f", with {tried} and with greater sizes" * bool(tried))

    def _from_below(self) -> Iterator[Point]:
        """The author's sizes may be gigabytes, so they are neared all in proportion.

        Then each is tried alone, since a module's width, say, may have no other value.
        """
        before, home = math.inf, self.home
        for shift in range(max(home.values(), default=0).bit_length(), -1, -1):
            for floor in (4, 8, 16):
                yield self._fitted({n: max(-(-v >> shift), min(v, floor)) for n, v in home.items()})
            cells = max(self.problem.cells_made, 1)
            if cells * max(cells / before, 2) > _MOST_AT_THE_START:
                break
            before = cells
        small = self._fitted({name: min(value, 4) for name, value in home.items()})
        yield from (small | {name: value} for name, value in home.items() if value <= 2**13)

    def _find_links(self) -> None:
        start = self.start
        stuck = [n for n in self.names if not self.shapes(start | {n: start[n] + self.step(n)})]
        for part, whole in permutations(stuck, 2):
            ratio, rest = divmod(self.home[whole], max(self.home[part], 1))
            taken = any(whole in link[:2] for link in self.links)
            more = start[part] + self.step(part)
            if ratio and not rest and not taken:
                together = start | {part: more, whole: more * ratio}
                if self.shapes(together):
                    is_fixed = not self.shapes(together | {whole: more * ratio * 2})
                    self.links.append((part, whole, ratio, is_fixed))
        for name in stuck:
            for step in (step for step in _STEPS if start[name] % step == 0):
                stepped = {name: start[name] + step}
                if self.shapes(self._linked(start | stepped, stepped)):
                    self.steps[name] = step
                    break

    def _descend(self) -> Point:
        point = self.start
        for name in self.names:
            values = (times * self.step(name) for times in _STEPS)
            lower = ({name: value} for value in values if value < point[name])
            point = next(filter(None, (self.valid(point | one, one) for one in lower)), point)
        return point

    def _base(self) -> Point:
        for point in self._capped():
            if self.cells(point) <= max(SMALL, self.cells(self.low)) and (
                found := self.valid(point)
            ):
                return found
        return self.low

    def _capped(self) -> Iterator[Point]:
        for cap in (128, 64, 32, 16, 8, 4):
            yield self._fitted({n: max(min(v, cap), self.low[n]) for n, v in self.home.items()})
