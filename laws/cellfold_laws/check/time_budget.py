"""Fits a plan to a slow target, and keeps a slow call from being taken for a hang."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from cellfold_laws.check.formats import Array
from cellfold_laws.check.operations_and_laws import LAWS, within
from cellfold_laws.check.probes.probe import Kind, Probe

_ROUNDS = 5
_BATCH = 32
#: Seconds for one product, at worst: in a library's compiled loops, and in anything else.
_COMPILED_RATE, _SLOWEST_RATE = 1e-8, 3e-5
#: Cases that each law and each kind of fault get although the others have had their time.
_EACH_LAW, _EACH_KIND = 3, 2
#: Past this many products, a kernel that holds them all at once would fill the memory. Such cases
#: go only to a target that is too fast to be doing that.
_HUGE, _FAST = 2**25 + 2**23, 2e9
#: However steady the times, this many seconds of a call may grow with its size.
_LEAST_GROWING = 0.02
#: A default budget is for the target, and counts only this share of the time to make its cases.
_MAKING = 1 / 5


class Pace:
    """Hands out probes, cheap ones first, until the target has used `seconds`.

    A probe's cost is foreseen from those already timed. If a timed one took t, and the new one is
    r times as large on each axis, it takes at most t times the product of the r that exceed 1.
    That holds for any nest of loops, whichever of them are the slow ones. It is far too gloomy
    where t was spent compiling, so a worst rate for each product caps it.

    A few cases of each law and kind of fault may overrun `seconds`. If it is `strict`, only those
    about stable bits may: they come last, and pay for starting more processes.
    """

    def __init__(self, seconds: float, timeout: float, *, compiled: bool, strict: bool) -> None:
        self.seconds, self.timeout, self.strict = seconds, timeout, strict
        self.rate = _COMPILED_RATE if compiled else None
        self._largest = 1, 0.0
        self.spent = 0.0
        self.first: float | None = None
        self.timed: dict[tuple[int, ...], float] = {}
        self._sizes, self._times = np.empty(0), np.empty(0)
        self.typical = 0.0
        self._slowest, self._too_much = 0.0, math.inf
        self.left: list[Probe] = []

    def record(self, batch: Sequence[Probe], seconds: float) -> None:
        """`batch` holds the probes that did their full work. None took longer than all of them."""
        if self.first is None:  # The first call may have loaded or compiled anything.
            self.first = seconds
            return
        self.spent += seconds
        for probe in batch:
            if seconds > 0.02 and math.prod(probe.size) >= 2**12:
                self._slowest = max(self._slowest, seconds / math.prod(probe.size))
            self._largest = max(self._largest, (math.prod(probe.size), seconds))
            if seconds < self.timed.get(probe.size, math.inf):
                self.timed[probe.size] = seconds
                self._sizes = np.vstack([self._sizes.reshape(-1, len(probe.size)), probe.size])
                self._times = np.append(self._times, max(seconds, 1e-7))
        if 0 < len(self._times) < 200:
            self.typical = float(statistics.median(self._times[:15]))

    @property
    def impatient(self) -> float:
        """A time-out for when the target is already known to hang."""
        return min(self.timeout, max(1.0, 3 * (self.first or 0), 30 * self.typical))

    def excuses(self, probe: Probe) -> bool:
        """Whether a time-out was foreseeable at the slowest pace seen, and so is no hang."""
        work = math.prod(probe.size)
        if excused := work > 2**19 and work * self._slowest > self.timeout / 2:
            self._too_much = min(self._too_much, work / 4)
        return excused

    def foresee(self, probe: Probe) -> float:
        """The most seconds that a probe can take, or infinity if it is not safe to try."""
        work = math.prod(probe.size)
        if not self.timed or work > self._too_much:
            return 0.0 if work <= 2**16 else math.inf
        seconds = float((self._ratios(probe) * self._times).min())
        work_timed, time_taken = self._largest
        rate = self.rate or max(_SLOWEST_RATE, time_taken / work_timed)
        seconds = min(seconds, 2 * self.typical + work * rate)
        return seconds if work // probe.size[0] <= _HUGE or work / seconds >= _FAST else math.inf

    def _ratios(self, probe: Probe) -> Array:
        return np.asarray(np.maximum(probe.size / self._sizes, 1).prod(axis=1))

    def owes(self, probe: Probe, queued: float) -> bool:
        """Whether a case that its law or kind lacks may run late. `queued` seconds come first."""
        return not self.strict or LAWS[probe.law].level != "correct" or self.spent < self.seconds

    def longest(self, queued: float) -> float:
        """The seconds that a kind's only case may be foreseen to take."""
        return self.timeout / 4

    def is_too_long(self, probe: Probe) -> bool:
        """Whether it would come near the time-out, whatever the budget."""
        return self.foresee(probe) > max(self.timeout / 4, 2 * self.typical)

    def opening(self, plan: Sequence[Probe]) -> Sequence[Probe]:
        """What is run before anything has been timed."""
        return sorted(plan, key=lambda p: (p.law != "cells_are_exact", math.prod(p.size)))[:2]

    def batches(self, plan: Sequence[Probe]) -> Iterator[list[Probe]]:
        """Each round admits dearer probes than the last, and may use half of the time left."""
        given: Counter[str] = Counter()
        told: Counter[Kind] = Counter()
        opening = self.opening(plan)
        yield from ([probe] for probe in opening)
        waiting = [probe for probe in plan if not any(probe is early for early in opening)]
        behind: list[Probe] = []
        for turn in range(_ROUNDS + 1):
            last = turn == _ROUNDS
            limit = self.seconds if last else (self.spent + self.seconds) / 2
            allowance = min(max(0.02, 6 * self.typical) * 6**turn, self.timeout / 4)
            allowance = max(allowance, 2 * self.typical)
            todo, waiting = (behind + waiting if last else waiting), []
            batch: list[Probe] = []
            work, foreseen = 0, 0.0
            for probe in todo:
                rarest = min((told[kind] for kind in probe.tells), default=_EACH_KIND)
                owed = given[probe.law] < _EACH_LAW or rarest < _EACH_KIND
                owed &= self.owes(probe, foreseen)
                most = allowance if rarest else max(allowance, self.longest(foreseen))
                if self.spent + foreseen * self.strict >= limit and not owed:
                    (waiting if last else behind).append(probe)
                elif (seconds := self.foresee(probe)) > most:
                    waiting.append(probe)
                else:
                    given[probe.law] += 1
                    told.update(probe.tells)
                    batch.append(probe)
                    work += math.prod(probe.size)
                    foreseen += seconds
                    full = len(batch) >= min(_BATCH, given.total()) or work > 2**20
                    if full or foreseen > max(0.25, _BATCH * self.typical):
                        yield batch
                        batch, work, foreseen = [], 0, 0.0
            yield batch
        self.left += waiting


class PaceOfAnyKernel(Pace):
    """For a kernel with a reference. An interpreter may spend milliseconds on one cell of it.

    So no worst rate caps a cost. The least time seen is taken for an overhead, which does not grow.
    """

    def __init__(self, seconds: float, timeout: float, level: str, *, strict: bool) -> None:
        super().__init__(seconds, timeout, compiled=False, strict=strict)
        self.level = level

    def opening(self, plan: Sequence[Probe]) -> Sequence[Probe]:
        return plan[:2]

    def longest(self, queued: float) -> float:
        return min(
            self.timeout / 2, self.seconds - self.spent - queued if self.strict else math.inf
        )

    def charge(self, seconds: float) -> None:
        """For making a case, which may take longer than the target does."""
        self.spent += seconds if self.strict else seconds * _MAKING

    def foresee(self, probe: Probe) -> float:
        if not self.timed:
            return super().foresee(probe)
        overhead = (self._times / self._sizes[:, 0]).min()
        growing = np.maximum(self._times - overhead * self._sizes[:, 0], _LEAST_GROWING)
        growing = np.minimum(growing, self._times)
        return float(overhead * probe.size[0] + (self._ratios(probe) * growing).min())

    def excuses(self, probe: Probe) -> bool:
        return bool(self.timed) and (self._ratios(probe) * self._times).min() > self.timeout / 2

    def owes(self, probe: Probe, queued: float) -> bool:
        if self.strict:
            return self.spent + queued + self.foresee(probe) < self.seconds
        return within(LAWS[probe.law].level, self.level)
