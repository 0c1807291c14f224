"""The plan for one problem in one dtype, as the runner takes it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import cycle
from typing import Any

from cellfold_laws.check import probes
from cellfold_laws.check.coverage import SLOW, UNPLANNED
from cellfold_laws.check.formats import FLOATS
from cellfold_laws.check.operations_and_laws import COMPILED
from cellfold_laws.check.options import Options
from cellfold_laws.check.probes.probe import (
    LARGE,
    LARGE_BITS,
    PLAIN,
    THREADS,
    Kind,
    Probe,
    Scope,
    Wish,
)
from cellfold_laws.check.problems.problem import Problem, load, quietly
from cellfold_laws.check.problems.standard import STANDARD
from cellfold_laws.check.problems.subject import Subject
from cellfold_laws.check.problems.sweep import Sweep
from cellfold_laws.check.problems.trial import Trial
from cellfold_laws.check.report import Report, Skip
from cellfold_laws.check.targets.target import Abilities

_SEEDED = {"quick": 12, "default": 40, "deep": 1500}
_SHAPES = {"quick": 4, "default": 12, "deep": 100}
_LIBRARY_DTYPES, _SECONDARY = ("float32", "float16", "bfloat16"), 0.2


class ProblemSuite:
    def __init__(
        self, problem: Problem, scope: Scope, abilities: Abilities, seconds: float, share: float
    ) -> None:
        self.subject = subject = Subject(problem, scope, abilities)
        self.scope, self.seconds, self.share = subject.scope, seconds, share
        self.sweep = Sweep(subject)
        if scope.options.max_shapes:
            subject.points = self.sweep.points()[: scope.options.max_shapes]
        self.blank = Trial(subject, tuple(subject.space.base.values()))

    def _trials(self, wishes: Iterable[Wish], first_seed: int = 0) -> list[Trial]:
        """Under `--max-shapes`, a wish for other sizes gets one of the kept ones."""
        kept, trials = self.subject.points, []
        stand_ins = cycle(kept or [])
        for seed, wish in enumerate(wishes, first_seed):
            if wish["point"] is not None:
                point = wish["point"] if kept is None or wish["point"] in kept else next(stand_ins)
                trials.append(self.blank.but(**{**wish, "point": point, "seed": seed}))
        return list(filter(None, dict.fromkeys(trials)))

    def plan(self) -> list[Probe]:
        options, sweep, random = self.scope.options, self.sweep, self.scope.random()
        seeded = int(_SEEDED[options.effort] * self.share)
        core = self._trials(sweep.core())
        rest = sweep.rest() if options.effort != "quick" else iter(())
        rest = (wish for i, wish in enumerate(rest) if i * 0.618034 % 1 < self.share)
        swept = [*core, *self._trials(rest, 10**4)]
        generated = self._trials((sweep.generated(random) for _ in range(seeded)), 10**5)
        explores = options.level != "correct" or options.effort != "quick"
        stable = self._trials(sweep.bits() if explores else (), 10**6)
        ordered = [*probes.cheapest_telling(swept), *probes.in_turns(swept, 1.0, set(core))]
        space = self.subject.space
        # The author's sizes come first, if they are small: a compiler specialises for the first.
        first = space.valid(space.home) if space.cells(space.home) <= 2**16 else None
        opening = self._trials({"point": point} for point in (first or space.base, space.low))
        return list(dict.fromkeys([*opening, *ordered, *generated, *stable]))

    def spares(self) -> Sequence[Probe]:
        return self._trials(self.sweep.spares(), 10**7)

    def round_plans(self) -> Iterator[list[Probe]]:
        """Sizes vary one at a time, so the plan already has cases that avoid any one fault."""
        return iter(())

    def likeliest(self) -> Iterator[Probe]:
        """The author's sizes, and whole blocks."""
        space = self.subject.space
        points = [self.sweep.home, space.base, space.around({}, 2**18, space.home)]
        points += [space.valid(dict.fromkeys(space.names, side)) for side in (64, 16, 128, 256)]
        return iter(self._trials({"point": point, "values": "given"} for point in points))

    def note(self, plan: Sequence[Probe], report: Report) -> None:
        """Enters the kinds of fault that need a telling case, and names what is left out."""
        subject, space, op = self.subject, self.subject.space, self.scope.op
        needed = [PLAIN, Kind("repeats"), THREADS, LARGE_BITS]
        needed += [Kind("gradients")] * self.scope.options.backward
        needed += [Kind("row counts")] * bool(subject.points and subject.rows)
        untold = report.coverage[op, self.scope.dtype].untold
        untold.update(dict.fromkeys(needed, UNPLANNED))
        untold.update((kind, SLOW) for probe in plan for kind in probe.tells)
        if report.library:
            return
        points = [probe.point for probe in plan if isinstance(probe, Trial)]
        greatest = {name: max(point[name] for point in points) for name in space.names}
        if short := [f"{name} past {value}" for name, value in greatest.items() if value <= LARGE]:
            why = "ruled out by the flags, the maker, the reference or the checker's limit on size"
            why += ", or left to --effort default" * (self.scope.options.effort == "quick")
            _skip(report, f"{op}, not tested: {', '.join(short)}", why)
        refusal = next((it for it in space.tried.values() if isinstance(it, Exception)), None)
        fixed = [name for name in space.names if len({point[name] for point in points}) == 1]
        if fixed and refusal:
            _skip(report, f"{op}, never varied: {', '.join(fixed)}", f"at other sizes, {refusal}")
        if self.sweep.home is None:
            sizes = ", ".join(f"{name}={value}" for name, value in space.home.items())
            _skip(
                report, f"{op} with {sizes}", "too large to enclose, so the sizes are scaled down"
            )
        if kept := [name for name in space.problem.defaults if name not in space.names]:
            _skip(report, f"other values of {', '.join(kept)}", "taken for settings; see --size")


def of_a_kernel(
    op: str, reference: Any, maker: Any, abilities: Abilities, options: Options, seconds: float
) -> Iterator[ProblemSuite]:
    with quietly():
        problem = load(op, reference, maker, shares=abilities.module)
        for dtype in options.dtype or [""]:
            scope = Scope(op, dtype, options, abilities.threads)
            yield ProblemSuite(problem, scope, abilities, seconds, 1.0)


def of_a_library(
    ops: Sequence[str], abilities: Abilities, report: Report, seconds: float
) -> Iterator[ProblemSuite]:
    """What is compiled for each shape gets a few shapes, unless the flags give a number."""
    with quietly():
        for op in ops:
            options = report.options
            if op.startswith(COMPILED) or not abilities.strided:
                options = replace(options, max_shapes=options.max_shapes or _SHAPES[options.effort])
            if op.startswith(COMPILED) and not options.layouts:
                options = replace(options, layouts=("contiguous",))
            problem = Problem(op, *STANDARD[op.removeprefix(COMPILED)])
            dtypes = [d for d in options.dtype or _LIBRARY_DTYPES if d in abilities.dtypes]
            floats = [dtype for dtype in dtypes if dtype in FLOATS]
            for i, dtype in enumerate([""] if "int8" in op else floats):
                share = _SECONDARY if i and not options.dtype else 1.0
                scope = Scope(op, dtype, options, abilities.threads)
                yield ProblemSuite(problem, scope, abilities, seconds * share, share)


def _skip(report: Report, what: str, why: str) -> None:
    if (skip := Skip(what, why)) not in report.ruled_out:
        report.ruled_out.append(skip)
