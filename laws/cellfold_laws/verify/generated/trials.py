"""Try generated mutants, each on the obligations that reach its statement, likeliest first.

The order and the pruning save time. A mistake in them can spare a mutant, but never kill one.
"""

import collections
import itertools
import math
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Literal, NamedTuple

from cellfold.engine.settings import usable_cores
from cellfold_laws.obligations import Obligation
from cellfold_laws.verify import inventory
from cellfold_laws.verify.generated.bench import (
    Duty,
    Run,
    Unimportable,
    bench,
    clean_copy,
    edited_copy,
)
from cellfold_laws.verify.generated.population import Generated, records, shuffled

PATIENCE = {"quick": 20.0, "default": 120.0, "deep": math.inf}
"""The CPU-seconds after which a mutant meets no further obligation."""

_SURVEY_SECONDS = 600
_MOST_STOPS = 3
_PASSES = ("proved", "tested")
_KERNEL, _KERNEL_CALL = "backend/matmul/", "backend/matmul/product.py"

Verdict = Literal["refuted", "stopped", "survived", "harmless", "invalid"]


class Fate(NamedTuple):
    """A mutant is "stopped" if `verify` would fail on it, but with no counterexample: an obligation
    crashed, hung or was inconclusive. An "invalid" one cannot even be imported."""

    name: str
    kind: str
    line: int
    verdict: Verdict
    law: str = ""
    detail: str = ""
    seconds: float = 0.0

    @property
    def counts(self) -> bool:
        return self.verdict not in ("harmless", "invalid")


def try_sample(
    mutants: Sequence[Generated],
    count: int,
    passed: Sequence[tuple[Obligation, float]],
    effort: str,
    seed: int,
) -> Iterator[Fate]:
    """`passed` has the obligations that hold of the clean code, and the seconds that each took."""
    seconds, width = {duty_of(duty): took for duty, took in passed}, usable_cores()
    with clean_copy() as clean:
        surveyed = survey(clean, list(seconds), "quick", seed, width)
        court = Court(clean, surveyed, seconds, effort, seed)
        yield from court.sample(shuffled(mutants, seed), count, width)


def duty_of(obligation: Obligation) -> Duty:
    name = obligation.law, obligation.template
    alike = [it for it in inventory.all_obligations() if (it.law, it.template) == name]
    return *name, alike.index(obligation)


def survey(
    clean: Path, duties: Sequence[Duty], effort: str, seed: int, width: int
) -> dict[Duty, Run]:
    """Run each obligation on the clean code, to see what it reaches and what it costs."""
    waiting = collections.deque(duties)

    def work(_: int) -> dict[Duty, Run]:
        runs = {}
        with bench(clean, effort, seed, probed=True) as run:
            try:
                while duty := waiting.popleft():
                    runs[duty] = run(duty, _SURVEY_SECONDS)
            except IndexError:
                pass
        return runs

    with ThreadPoolExecutor(width) as pool:
        try:
            return dict(collections.ChainMap(*pool.map(work, range(width))))
        finally:
            waiting.clear()


class Court:
    """`seconds` has the time that each obligation takes on the clean code, where it passes."""

    def __init__(
        self,
        clean: Path,
        surveyed: Mapping[Duty, Run],
        seconds: Mapping[Duty, float],
        effort: str,
        seed: int,
    ) -> None:
        self.clean, self.seconds, self.effort, self.seed = clean, seconds, effort, seed
        self.patience = PATIENCE[effort]
        self._runs = {duty: run for duty, run in surveyed.items() if run.verdict in _PASSES}
        self._reaching = collections.defaultdict[tuple[str, ...], set[Duty]](set)
        for duty, run in self._runs.items():
            for place, length in itertools.product(run.reached, (1, 2, 3, 4)):
                self._reaching[place[:length]].add(duty)
        self.history = collections.Counter[tuple[str, Duty, bool]]()
        self._closed = threading.Event()

    def sample(self, mutants: Iterable[Generated], count: int, width: int) -> Iterator[Fate]:
        """The fates of the first mutants, up to the one with which `count` of them count."""
        waiting, pool = iter(mutants), ThreadPoolExecutor(width)
        try:
            while batch := list(itertools.islice(waiting, count)):
                for fate in pool.map(self.fate, batch):
                    count -= fate.counts
                    yield fate
        finally:
            self._closed.set()
            pool.shutdown(cancel_futures=True)

    def fate(self, mutant: Generated) -> Fate:
        fate = Fate(mutant.name, mutant.edit.kind, mutant.edit.span[0], "survived")
        if reason := records().harmless.get(mutant.name):
            return fate._replace(verdict="harmless", detail=reason)
        source = (self.clean / "cellfold" / mutant.file).read_text(encoding="utf-8")
        duties, spent, tried, stops = self.order(mutant), 0.0, 0, 0
        try:
            with (
                edited_copy(self.clean, mutant.file, mutant.edit.applied_to(source)) as root,
                bench(root, self.effort, self.seed) as run,
            ):
                for duty in duties:
                    verdict, detail, seconds, _ = run(duty, 10 + 5 * self.seconds[duty])
                    spent, tried = spent + seconds, tried + 1
                    stops += verdict not in _PASSES
                    self.history[mutant.file, duty, verdict == "refuted"] += 1
                    if verdict == "refuted":
                        fate = fate._replace(verdict="refuted", law=duty[0], detail=detail)
                        break
                    if verdict not in _PASSES and stops == 1:
                        why = f"{verdict}: {detail}"
                        fate = fate._replace(verdict="stopped", law=duty[0], detail=why)
                    if spent > self.patience or stops == _MOST_STOPS or self._closed.is_set():
                        break
        except Unimportable as why:
            return fate._replace(verdict="invalid", detail=str(why))
        if fate.verdict == "survived":
            fate = fate._replace(detail=f"it passed {tried} of {len(duties)} obligations near it")
        return fate._replace(seconds=round(spent, 2))

    def order(self, mutant: Generated) -> list[Duty]:
        """First those that reach the statement, past the size or rank if need be, then the rest.

        What runs on import, or inside the compiler, shows in no survey, so its file stands for it.
        """
        place = mutant.file, mutant.edit.function, mutant.edit.statement, mutant.edit.kind
        near = (place[1] and self._reaching[place[:2]]) or self._reaching[place[:1]]
        if mutant.file.startswith(_KERNEL):
            near = near | self._reaching[(_KERNEL_CALL,)]

        def expense(duty: Duty) -> tuple[list[bool], float]:
            """One is likely to be about a file if it reaches its rare parts, and little else."""
            own = (it for it in self._runs[duty].reached if it[0] == mutant.file)
            focus = 0.01 + math.fsum(1 / len(self._reaching[it]) for it in own)
            focus /= math.sqrt(len(self._runs[duty].reached))
            kills, misses = (self.history[mutant.file, duty, it] for it in (True, False))
            chance = (kills + 0.3) / (kills + misses + 1) * focus
            misses_it = [duty not in self._reaching[it] for it in (place, place[:3])]
            return misses_it, (self._runs[duty].seconds + 0.1) / chance

        anywhere = (duty for duty, run in self._runs.items() if run.reached)
        return sorted(sorted(near or anywhere), key=expense)
