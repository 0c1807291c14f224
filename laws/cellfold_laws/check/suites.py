"""Which operations and dtypes a target is checked on, and how much each of them gets."""

import math
import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple, Protocol

from cellfold_laws.check import probes
from cellfold_laws.check.coverage import SLOW, UNPLANNED
from cellfold_laws.check.formats import DTYPES
from cellfold_laws.check.operations_and_laws import LAWS, OPERATIONS, PRODUCTS, REFERENCED
from cellfold_laws.check.options import CheckError, Options
from cellfold_laws.check.probes.graph import Graph
from cellfold_laws.check.probes.graph_steps import Move
from cellfold_laws.check.probes.probe import PLAIN, Probe, Scope
from cellfold_laws.check.probes.product import Product
from cellfold_laws.check.probes.required_kinds import required
from cellfold_laws.check.report import Report, Skip
from cellfold_laws.check.targets.target import Abilities

#: The seconds that a target may spend on a whole suite.
_BUDGET = {"quick": 5.0, "default": 25.0, "deep": 600.0}
_SECONDARY = 0.2
_ROUND = ((1, 16, 1), (16, 16, 16), (1, 256, 1), (64, 64, 64), (1, 1024, 1))
_OF_EVERY_OPERATION = {"size thresholds", "empty axes", "views", "thread counts"}


class Given(NamedTuple):
    """A reference and a maker, each an object or a name. The maker may be None."""

    reference: Any
    maker: Any


class AnySuite(Protocol):
    """One operation in one dtype, and the seconds that the target may spend on it."""

    @property
    def scope(self) -> Scope: ...

    @property
    def seconds(self) -> float: ...

    def plan(self) -> list[Probe]: ...

    def round_plans(self) -> Iterator[list[Probe]]: ...

    def spares(self) -> Sequence[Probe]:
        """More cases, for the kinds of fault whose enclosures all turned out too wide."""

    def likeliest(self) -> Iterator[Probe]:
        """The cases that a target is likeliest to take."""

    def note(self, plan: Sequence[Probe], report: Report) -> None: ...


class Suite(NamedTuple):
    scope: Scope
    share: float
    seconds: float
    links: Sequence[str]

    def plan(self) -> list[Probe]:
        return probes.plan(self.scope, self.share, self.links)

    def spares(self) -> Sequence[Probe]:
        """These cases have exact answers, so none is too coarse."""
        return ()

    def round_plans(self) -> Iterator[list[Probe]]:
        """Plans whose extents are whole blocks, which the fussiest kernel takes."""
        options = self.scope.options
        for blocks in _ROUND:
            steps = tuple(map(math.lcm, options.multiple_of, blocks))
            if max(steps) <= (options.max_extent or math.inf):
                rounded = replace(options, multiple_of=steps, effort="default")  # type: ignore[arg-type]
                yield probes.plan(replace(self.scope, options=rounded), 1.0, self.links)

    def likeliest(self) -> Iterator[Probe]:
        """Contiguous operands of each rank: whole blocks first, then small ones of any shape."""
        scope = self.scope
        ranks = sorted(scope.ranks, key=lambda rank: (rank != 2, rank))
        for side, rank in (*product((64, 256), ranks[:3]), *product((16, 128, 1024, 4, 1), ranks)):
            probe: Probe | None
            if scope.op == "chain":
                break
            if scope.op in PRODUCTS:
                batch = (2,) * (rank - 2)
                extents = min(side, 256), side, min(side, 256)
                probe = Product(scope, *extents, batch, batch, "ab" * (rank == 1)).but()
            else:
                shape = (*(2,) * (rank - 2), min(side, 256), side)[-rank:]
                probe = Graph(scope, shape, (Move(scope.op, -1, 0, side),)).but()
            yield from [probe] if probe else []
        yield from (p for p in self.plan() if PLAIN in p.tells and math.prod(p.size) < 2**16)

    def note(self, plan: Sequence[Probe], report: Report) -> None:
        _note_plan(plan, self.scope, report)


def all_suites(
    abilities: Abilities, report: Report, given: Given | None
) -> Generator[AnySuite, None, None]:
    """Each is made when its turn comes, since making one runs its reference."""
    options = report.options
    unasked = REFERENCED if abilities.library and options.effort == "deep" else ()
    ops = [op for op in options.op or unasked if op in REFERENCED and op in abilities.operations]
    if given is None:
        yield from suites(abilities, report)
        if not ops:
            return
    try:
        from cellfold_laws.check.problems import suite
    except ModuleNotFoundError as error:
        if given or options.op:
            raise CheckError(f"a reference needs PyTorch: {error}") from None
        report.ruled_out.append(Skip(", ".join(ops), "their references need PyTorch"))
        return
    seconds = options.budget or _BUDGET[options.effort]
    if given is None:
        yield from suite.of_a_library(ops, abilities, report, seconds)
    else:
        op = re.sub(r"\W+", "_", re.split(r"[:.]", report.target)[-1]).strip("_") or "kernel"
        yield from suite.of_a_kernel(op, *given, abilities, options, seconds)


def suites(abilities: Abilities, report: Report) -> list[Suite]:
    """Also notes in the report what the target lacks."""
    options = _narrowed(report.options, abilities)
    ops = options.op or (OPERATIONS if abilities.library else ("matmul",))
    dtypes = options.dtype or (DTYPES if abilities.library else abilities.dtypes[:1])
    for wanted, had in ((ops, abilities.operations), (dtypes, abilities.dtypes)):
        if lacking := ", ".join(name for name in wanted if name not in had):
            if not abilities.library:
                raise CheckError(f"such a target cannot be checked on {lacking}")
            report.ruled_out.append(Skip(lacking, "the library lacks it"))
    report.ruled_out += map(Skip._make, abilities.blind.items())
    dtypes = tuple(dtype for dtype in dtypes if dtype in abilities.dtypes)
    made = []
    for op in (op for op in ops if op in abilities.operations and op not in REFERENCED):
        usual = None
        for dtype in (d for d in dtypes if op != "divide" or not d.startswith("int")):
            scope = Scope(op, dtype, options, abilities.threads, abilities.blas, usual)
            minor = abilities.library and ((usual and not options.dtype) or op == "addmm")
            weight = _SECONDARY if minor else 1.0
            seconds = (options.budget or _BUDGET[options.effort]) * weight
            share = weight * (1.0 if options.op else abilities.share)
            made.append(Suite(scope, share, seconds, abilities.operations))
            usual = usual or scope
    return made


def _narrowed(options: Options, abilities: Abilities) -> Options:
    taken = [f for f in options.layouts or abilities.families if f in abilities.families]
    options = replace(options, layouts=("contiguous", *taken))
    if abilities.blas:
        return replace(options, ranks=(2,), no_refusals=True, out_arg=True, no_in_place=True)
    return replace(options, out_arg=options.out_arg and abilities.out)


def _note_plan(plan: Sequence[Probe], scope: Scope, report: Report) -> None:
    """Enters the kinds of fault that need a telling case, and names those that are ruled out."""
    untold = report.coverage[scope.op, scope.dtype].untold
    untold.update(dict.fromkeys(required(scope), UNPLANNED))
    untold.update((kind, SLOW) for probe in plan for kind in probe.tells)
    if scope.usual is not None or (report.library and scope.op not in PRODUCTS):
        return
    planned = {LAWS[probe.law].kind for probe in plan} | {k.name for p in plan for k in p.tells}
    planned |= {"", "rewritten operations"} | (
        set() if scope.options.out_arg else {"output layout"}
    )
    if scope.op not in PRODUCTS:
        planned |= {law.kind for law in LAWS.values()} - _OF_EVERY_OPERATION
    for level, verb in (("correct", "tested"), ("invariant", "varied")):
        kinds = dict.fromkeys(law.kind for law in LAWS.values() if law.level == level)
        if absent := [kind for kind in kinds if kind not in planned]:
            why = "ruled out by the flags, the dtype or the kind of target"
            report.ruled_out.append(Skip(f"{scope.op}, not {verb}: {', '.join(absent)}", why))
