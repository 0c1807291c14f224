"""Runs the plans against a target."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from cellfold_laws.check import probes
from cellfold_laws.check.cases import THREAD_COUNTS, Case, NoCase, Reply
from cellfold_laws.check.coverage import COARSE, INVALID, MASKED, SLOW, UNRULED
from cellfold_laws.check.judging.findings import Finding, finding, finding_id
from cellfold_laws.check.judging.oracle import Oracle
from cellfold_laws.check.operations_and_laws import LAWS, within
from cellfold_laws.check.options import Options
from cellfold_laws.check.probes.arithmetic_traits import Trait
from cellfold_laws.check.probes.probe import FAR, Probe
from cellfold_laws.check.report import Report, Skip
from cellfold_laws.check.shrinking import Failure, Investigation
from cellfold_laws.check.suites import AnySuite, Given, Suite, all_suites
from cellfold_laws.check.targets.loading import Kernel, name_of, opened
from cellfold_laws.check.targets.target import Target
from cellfold_laws.check.time_budget import Pace, PaceOfAnyKernel
from cellfold_laws.check.wrong_call import has_worked, require_callable
from cellfold_laws.check.xfail_cover import Xfails

#: Called with a suite's name, its cases done and its cases planned.
Progress = Callable[[str, int, int], None]

#: A law is given up after its cases have shown faults already reported this often, by this weight.
_PATIENCE = 8
_COSTLY = {"crashed": 2, "hung": 4}
_COSTLY_LAWS = {"crashed": "no_crash", "hung": "no_hang"}
_MOST_COSTLY = 48
#: A reference that refuses such input has ruled it out.
_MAY_BE_INVALID = ("special_values_propagate", "operands_may_alias", "empty_axes_are_accepted")
_TOO_SLOW = "too much for a target this slow; --budget and --timeout allow more"


def run(
    kernel: Kernel, options: Options, xfails: Xfails, progress: Progress | None = None,
    given: Given | None = None,
) -> Report:  # fmt: skip
    start = time.monotonic()
    name = name_of(kernel) or getattr(kernel, "__qualname__", type(kernel).__name__)
    oracle = Oracle.for_target(name, options)
    with opened(kernel, options) as target, np.errstate(all="ignore"):
        abilities = target.abilities
        report = Report(name, options, abilities.library, abilities.versions, xfails=xfails)
        # Among a library's operations, one that always fails is a finding.
        past = _Past(callable=abilities.library and len(options.op) != 1)
        with closing(all_suites(abilities, report, given)) as each:
            for suite in each:
                _SuiteRun(target, oracle, report, suite, past).run(progress)
                if options.fail_fast and report.findings:
                    rest = Skip("all cases after the first finding", "--fail-fast")
                    report.ruled_out.append(rest)
                    break
    report.profiles, report.seconds = oracle.profiles, time.monotonic() - start
    return report


@dataclass
class _Past:
    """Whether the target is known to be called rightly, and what its process has run."""

    callable: bool
    probes: list[Probe] = field(default_factory=list)


class _SuiteRun:
    def __init__(
        self, target: Target, oracle: Oracle, report: Report, suite: AnySuite, past: _Past
    ) -> None:
        self.target, self.oracle, self.report, self.past = target, oracle, report, past
        self.suite, self.scope, self.xfails = suite, suite.scope, report.xfails
        self.key = suite.scope.op, suite.scope.dtype
        options = report.options
        self.pace = Pace(
            suite.seconds, options.timeout, compiled=report.library, strict=bool(options.budget)
        )
        if not isinstance(suite, Suite):
            self.pace = PaceOfAnyKernel(
                suite.seconds, options.timeout, options.level, strict=bool(options.budget)
            )
        self.repeats: Counter[str] = Counter()
        self.hidden_by: dict[str, str] = {}
        self.costly = 0
        #: The laws whose cases need a rule that there is not.
        self.unruled: set[str] = set()

    def run(self, progress: Progress | None) -> None:
        plan = self.suite.plan()
        self.suite.note(plan, self.report)
        title, done = " ".join(self.key), 0
        varies_threads = any(probe.law == "same_bits_any_threads" for probe in plan)
        for batch in self.pace.batches(plan):
            self._run_batch(batch)
            if self.report.options.fail_fast and self.report.findings:
                return
            done += len(batch)
            if varies_threads and 3 * done > 2 * len(plan) and not self.report.findings:
                self.target.prepare(THREAD_COUNTS)  # They load beside the remaining cases.
            if progress and done < len(plan):
                progress(title, done, len(plan))
        for probe in filter(self._wanted, self.pace.left):
            self._leave(probe, SLOW, _TOO_SLOW)
        for kind in FAR:
            if all(self.pace.is_too_long(probe) for probe in self.pace.left if kind in probe.tells):
                self.report.coverage[self.key].tell([kind])
        if self.report.verdict != "refuted":
            self._look_past_accepted_findings()
            self._look_closer()
        if progress:
            progress(title, len(plan), len(plan))

    def _look_past_accepted_findings(self) -> None:
        """Where they hid every case of a kind, tries the kind again on whole blocks."""
        coverage, plans = self.report.coverage[self.key], self.suite.round_plans()
        level = self.report.options.level
        while hidden := {k for k in coverage.missing(level) if coverage.untold[k] == MASKED}:
            if (plan := next(plans, None)) is None:
                return
            self.costly = min(self.costly, _MOST_COSTLY - _PATIENCE)
            telling = [p for p in probes.cheapest_telling(plan) if p.tells & hidden]
            for batch in self.pace.batches(telling):
                self._run_batch(batch)

    def _look_closer(self) -> None:
        """Where every case of a kind was too coarse, tries other values until one is not."""
        untold, pace = self.report.coverage[self.key].untold, self.pace
        for probe in self.suite.spares() if COARSE in untold.values() else ():
            affordable = pace.spent < pace.seconds and not pace.is_too_long(probe)
            if affordable and COARSE in map(untold.get, probe.tells):
                self._run_batch([probe])

    def _run_batch(self, batch: list[Probe]) -> None:
        while built := [(p, case) for p in batch if self._wanted(p) and (case := self._case(p))]:
            answers = self.target.run([case for _, case in built], self.pace.timeout)
            done = [(*pair, replies) for pair, replies in zip(built, answers, strict=False)]
            batch = [probe for probe, _ in built[len(done) :]]
            for group in [done] if self.target.timed_together else [[each] for each in done]:
                worked = [probe for probe, case, replies in group if has_worked(case, replies)]
                self.pace.record(worked, sum(r.seconds for *_, replies in group for r in replies))
                self.past.callable |= bool(worked)
            for probe, case, replies in done:
                if replies[-1].status == "hung" and self.pace.excuses(probe):
                    self._leave(probe, SLOW, _TOO_SLOW)
                elif self._wanted(probe):
                    self._judge(probe, case, replies)

    def _case(self, probe: Probe) -> Case | None:
        """None for one that would only repeat an accepted crash or hang, or cannot be built."""
        start = time.monotonic()
        try:
            case = probe.build()
        except NoCase as reason:
            self._leave(probe, reason.how, str(reason))
            self.unruled.update([probe.law] * (reason.how == UNRULED))
            if reason.how == INVALID and probe.law in _MAY_BE_INVALID:
                self.report.coverage[self.key].tell(probe.tells)
            return None
        if isinstance(self.pace, PaceOfAnyKernel):
            self.pace.charge(time.monotonic() - start)
        for symptom, law in _COSTLY_LAWS.items():
            id_ = finding_id(*self.key, law)
            if self.report.expects(id_) and self.xfails.foresees(id_, symptom, case):
                self._hide(probe, id_, symptom)
                return None
        return case

    def _leave(self, probe: Probe, how: str, why: str) -> None:
        if probe.law != Trait.law:
            self.report.leave(self.key, probe.law, probe.tells, how, why)

    def _hide(self, probe: Probe, id_: str, symptom: str) -> None:
        if probe.law != Trait.law:
            self.report.hide(self.key, probe.law, probe.tells, id_, symptom)

    def _wanted(self, probe: Probe) -> bool:
        """An accepted finding stops no law: its other cases may hold other faults."""
        report = self.report
        if (report.options.fail_fast and report.findings) or probe.law in self.unruled:
            return False
        if self.costly >= _MOST_COSTLY:
            self._leave(probe, MASKED, "the target crashed or hung too often to go on")
        elif self.repeats[probe.law] >= _PATIENCE and not report.expects(self.hidden_by[probe.law]):
            why = f"their failures came from a fault already reported, {self.hidden_by[probe.law]}"
            self._leave(probe, MASKED, why)
        elif not within(level := LAWS[probe.law].level, report.options.level):
            # A level that was not asked for is explored only while it says something new.
            found = (*report.findings, *report.beyond)
            lower = any(not within(level, finding.level) for finding in found)
            return not lower and not any((f.law, f.op) == (probe.law, probe.op) for f in found)
        else:
            id_ = finding_id(probe.op, self.scope.dtype, probe.law)
            return report.expects(id_) or not report.has(id_)
        return False

    def _judge(self, probe: Probe, case: Case, replies: Sequence[Reply]) -> None:
        faults = self.oracle.faults(case, replies)
        if not self.past.callable and any(f.symptom in ("refused", "crashed") for f in faults):
            name, timeout = self.report.target, self.pace.timeout
            require_callable(self.target, name, self.suite, replies[-1], timeout)
            self.past.callable = True
        hiding = None
        for fault in faults:
            if fault.symptom == "hung":
                self.pace.timeout = self.pace.impatient
            if not within(LAWS[fault.law].level, self.report.options.level):
                self.report.add(finding(case, fault, self.oracle))
            elif (id_ := self._account_for(Failure(probe, case, fault))) and fault.spoils_the_case:
                hiding = id_, fault.symptom
        if hiding:
            self._hide(probe, *hiding)
        else:
            self.report.count(case, replies, probe.tells, faults)
        if not faults and all(reply.status == "ok" for reply in replies):
            self.xfails.note_pass(case)
        if any(fault.symptom in _COSTLY for fault in faults):
            self.past.probes.clear()
        self.past.probes.append(probe)

    def _account_for(self, failure: Failure) -> str | None:
        """Makes sure that a finding explains the failure. Returns its id if an xfail covers it."""
        id_, symptom = self._cause(failure), failure.fault.symptom
        if not self.report.expects(id_):
            return None
        if not self.xfails.covers(id_, symptom, failure.call):
            found = self._investigate(
                failure, lambda _: False, lambda f: self.xfails.covers(id_, symptom, f.call)
            )
            assert isinstance(found, Finding)
            if found.id == id_ or not self.xfails.covers(found.id, symptom, failure.call):
                first = self.report.find(id_)
                if first and not self.xfails.covers(id_, first.fault.symptom, first.call):
                    self.report.add_uncovered(first, id_)
                self.report.add_uncovered(found, id_)
                return None
            self.report.add(found)
            id_ = found.id
        self.xfails.note_failure(id_, symptom, failure.call)
        return id_

    def _cause(self, failure: Failure) -> str:
        """The id of the finding, old or new, that a failure belongs to."""
        law, symptom = failure.probe.law, failure.fault.symptom
        if self.report.has(failure.id):
            return self._repeated(failure, failure.id) if symptom in _COSTLY else failure.id
        usual = self.hidden_by[law] if self.repeats[law] >= _PATIENCE else None
        if usual and self.xfails.is_typical(usual, symptom, failure.call):
            return usual
        found = self._investigate(failure, self.report.has)
        if isinstance(found, str) or self.report.has(found.id):
            return self._repeated(failure, found if isinstance(found, str) else found.id)
        self.report.add(found)
        if found.expected and self.xfails.covers(found.id, symptom, found.call):
            self.xfails.note_failure(found.id, symptom, found.call)
        self.target.restart()
        self.past.probes.clear()
        return found.id

    def _investigate(
        self, failure: Failure, known: Callable[[str], bool],
        excluded: Callable[[Failure], bool] = lambda _: False,
    ) -> Finding | str:  # fmt: skip
        return Investigation(
            self.target, self.oracle, self.pace.timeout, known, self.past.probes, excluded
        ).explain(failure)

    def _repeated(self, failure: Failure, cause: str) -> str:
        weight = _COSTLY.get(failure.fault.symptom, 0)
        weight //= 1 + self.report.expects(cause)
        self.costly += weight or 3 * cause.endswith("calls_are_independent")
        self.repeats[failure.probe.law] += weight or 1
        self.hidden_by[failure.probe.law] = cause
        return cause
