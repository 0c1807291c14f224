"""Which operations and dtypes a target is checked on, and how much each of them gets."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from cellfold_laws.check import probes
from cellfold_laws.check.catalogue import LAWS, OPERATIONS, PRODUCTS
from cellfold_laws.check.formats import DTYPES
from cellfold_laws.check.options import CheckError, Options
from cellfold_laws.check.probes.probe import Probe, Scope
from cellfold_laws.check.report import Report, Skip
from cellfold_laws.check.targets.target import Abilities

#: The seconds that a target may spend on a whole suite.
_BUDGET = {"quick": 5.0, "default": 25.0, "deep": 600.0}
_SECONDARY = 0.2


class Suite(NamedTuple):
    scope: Scope
    share: float
    seconds: float
    links: Sequence[str]

    def plan(self) -> list[Probe]:
        return probes.plan(self.scope, self.share, self.links)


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
    for op in (op for op in ops if op in abilities.operations):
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
        return replace(options, ranks=(2,), no_refusals=True, out_arg=True)
    return options


def note_unplanned(plan: Sequence[Probe], scope: Scope, report: Report) -> None:
    """Names the kinds of fault that a product's plan has no case for."""
    if scope.op not in PRODUCTS or scope.usual is not None:
        return
    planned = {LAWS[probe.law].kind for probe in plan} | {"", "plain cases", "rewritten operations"}
    planned |= set() if scope.options.out_arg else {"output layout"}
    for level, verb in (("correct", "tested"), ("invariant", "varied")):
        kinds = dict.fromkeys(law.kind for law in LAWS.values() if law.level == level)
        if absent := [kind for kind in kinds if kind not in planned]:
            why = "ruled out by the flags, the dtype or the kind of target"
            report.ruled_out.append(Skip(f"{scope.op}, not {verb}: {', '.join(absent)}", why))
