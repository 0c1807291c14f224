"""Fits a plan to a slow target, and keeps a slow call from being taken for a hang."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from cellfold_laws.check.probes.probe import Probe

_ROUNDS = 5
_EACH_LAW = 3  # Cases that a law gets even when the time is spent.
#: Past this many products, a kernel that holds them all at once would fill the memory. Such cases
#: go only to a target that is too fast to be doing that.
_HUGE, _FAST = 2**25 + 2**23, 2e9


class Pace:
    """Hands out probes, cheap ones first, until the target has used `seconds`.

    A probe's cost is foreseen from those already timed. If a timed one took t, and the new one is
    r times as large on each axis, it takes at most t times the product of the r that exceed 1.
    That holds for any nest of loops, whichever of them are the slow ones.
    """

    def __init__(self, seconds: float, timeout: float) -> None:
        self.seconds, self.timeout = seconds, timeout
        self.spent = 0.0
        self.first: float | None = None
        self.timed: dict[tuple[int, ...], float] = {}
        self._sizes, self._times = np.empty((0, 4)), np.empty(0)
        self.left: list[Probe] = []

    def record(self, batch: Sequence[Probe], seconds: float) -> None:
        """No probe of a batch took longer than the whole of it."""
        if self.first is None and batch:  # The first call may have loaded or compiled anything.
            self.first = seconds
            return
        self.spent += seconds
        for probe in batch:
            if seconds < self.timed.get(probe.size, math.inf):
                self.timed[probe.size] = seconds
                self._sizes = np.vstack([self._sizes, probe.size])
                self._times = np.append(self._times, max(seconds, 1e-7))

    @property
    def typical(self) -> float:
        return float(statistics.median(self._times[:15])) if self.timed else 0.0

    @property
    def impatient(self) -> float:
        """A time-out for when the target is already known to hang."""
        return min(self.timeout, max(1.0, 3 * (self.first or 0), 30 * self.typical))

    def foresee(self, probe: Probe) -> float:
        growth = np.maximum(probe.size / self._sizes, 1).prod(axis=1)
        return float((growth * self._times).min())

    def batches(self, plan: Sequence[Probe], most: int) -> Iterator[list[Probe]]:
        """Each round admits dearer probes than the last, and may use half of the time left."""
        given: Counter[str] = Counter()
        waiting = sorted(plan[:40], key=lambda probe: math.prod(probe.size))[:2]
        yield from ([probe] for probe in waiting)
        waiting = [probe for probe in plan if not any(probe is early for early in waiting)]
        behind: list[Probe] = []
        for turn in range(_ROUNDS + 1):
            last = turn == _ROUNDS
            limit = self.seconds if last else (self.spent + self.seconds) / 2
            allowance = min(max(0.02, 6 * self.typical) * 6**turn, self.timeout / 4)
            allowance = max(allowance, 2 * self.typical)
            todo, waiting = (behind + waiting if last else waiting), []
            batch: list[Probe] = []
            for probe in todo:
                if self.spent >= limit and given[probe.law] >= _EACH_LAW:
                    (waiting if last else behind).append(probe)
                elif not self._affordable(probe, allowance):
                    waiting.append(probe)
                else:
                    given[probe.law] += 1
                    batch.append(probe)
                    work = sum(math.prod(member.size) for member in batch)
                    if len(batch) >= min(most, given.total()) or work > 2**20:
                        yield batch
                        batch = []
            yield batch
        self.left = waiting

    def _affordable(self, probe: Probe, allowance: float) -> bool:
        work = math.prod(probe.size)
        if not self.timed:
            return work <= 2**16
        seconds = self.foresee(probe)
        return seconds <= allowance and (
            math.prod(probe.size[1:]) <= _HUGE or work / seconds >= _FAST
        )
