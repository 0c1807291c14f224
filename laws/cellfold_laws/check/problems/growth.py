"""Foresees what a case costs at any sizes, so that none is made that would fill the memory."""

import contextlib
import math
from collections.abc import Callable

from cellfold_laws.check.problems import survey
from cellfold_laws.check.problems.problem import Problem, Refused, Sample

Point = dict[str, int]

_MOST_MEASURED = 2**22


class Growth:
    """Each tensor of a traced run grows as some power of each size, and so does their number."""

    def __init__(self, problem: Problem, sample: Callable[[Point], Sample], start: Point) -> None:
        self.problem, self.sample, self.start = problem, sample, start
        self.before = self._traced(start)
        self.made = max(problem.cells_made, 1)
        #: The sizes over which the reference loops in Python.
        self.looped: list[str] = []
        columns = [self._powers(name) for name in start]
        self.powers = {name: max(*column, 1) for name, column in zip(start, columns, strict=True)}
        self.largest: dict[tuple[int, ...], int] = {}
        for cells, *powers in zip(self.before, *columns, strict=True):
            self.largest[tuple(powers)] = max(cells, self.largest.get(tuple(powers), 1))

    def _traced(self, point: Point) -> list[int]:
        return survey.traced(self.sample(point)).cells

    def _times(self, name: str, factor: int) -> list[int]:
        return self._traced(self.start | {name: factor * self.start[name]})

    def _powers(self, name: str) -> list[int]:
        before = self.before
        try:
            after = self._times(name, 2)
        except Refused:  # The maker may still have shown how fast its tensors grow.
            after = [n * max(2, self.problem.cells_made // self.made) for n in before]
        if len(after) != len(before):
            self.looped.append(name)
            after = [n * max(after) // max(*before, 1) for n in before]
        powers = _doublings(before, after)
        has_borders = any(abs(power - round(power)) > 0.1 for power in powers)
        if has_borders and max(before) * 16 ** max(powers) <= _MOST_MEASURED:
            with contextlib.suppress(Refused):  # A padding, say, shows its power only when large.
                far = self._times(name, 8), self._times(name, 16)
                powers = _doublings(*far) if len(far[0]) == len(far[1]) == len(before) else powers
        return [max(0, math.ceil(power - 0.15)) for power in powers]

    def _ratio(self, point: Point, name: str) -> float:
        return max(point[name], 1) / max(self.start[name], 1)

    def cells(self, point: Point) -> float:
        """The size of the largest tensor."""
        ratios = [self._ratio(point, name) for name in self.start]
        return max(n * math.prod(map(pow, ratios, powers)) for powers, n in self.largest.items())

    def operations(self, point: Point) -> float:
        return len(self.before) * math.prod(self._ratio(point, name) for name in self.looped)

    def loops(self, point: Point) -> tuple[int, ...]:
        """Counts whose product is about the work."""
        counts = [max(point[name], 1) ** power for name, power in self.powers.items()]
        return (*counts, max(1, int(self.cells(point) / math.prod(counts))))


def _doublings(before: list[int], after: list[int]) -> list[float]:
    return [math.log2(max(a, 1) / max(b, 1)) for a, b in zip(after, before, strict=True)]
