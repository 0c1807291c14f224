"""Runs the plans against a target."""

import re
import time
from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from cellfold_laws.check.cases import Case, Reply
from cellfold_laws.check.catalogue import LAWS, within
from cellfold_laws.check.investigation import Failure, Investigation
from cellfold_laws.check.judging.findings import finding, finding_id
from cellfold_laws.check.judging.oracle import Oracle
from cellfold_laws.check.options import CheckError, Options
from cellfold_laws.check.pace import Pace
from cellfold_laws.check.probes.probe import Probe
from cellfold_laws.check.probes.traits import Trait
from cellfold_laws.check.report import MASKED, SLOW, Report, Skip
from cellfold_laws.check.suites import Suite, note_unplanned, suites
from cellfold_laws.check.targets.function import expected_call
from cellfold_laws.check.targets.opening import Kernel, name_of, opened
from cellfold_laws.check.targets.target import Target

#: Called with a suite's name, its cases done and its cases planned.
Progress = Callable[[str, int, int], None]

#: A law is given up after its cases have shown faults already reported this often, by this weight.
_PATIENCE = 8
_COSTLY = {"crashed": 2, "hung": 4}
_MOST_COSTLY = 48
_TOO_SLOW = "too much for a target this slow; --budget and --timeout allow more"
_UNCALLABLE = re.compile(r"(ImportError|ModuleNotFoundError|TypeError: .*\bargument)")


def run(kernel: Kernel, options: Options, progress: Progress | None = None) -> Report:
    start = time.monotonic()
    name = name_of(kernel) or getattr(kernel, "__qualname__", type(kernel).__name__)
    oracle = Oracle.for_target(name, options)
    with opened(kernel, options) as target, np.errstate(all="ignore"):
        report = Report(name, options, target.abilities.library, target.abilities.versions)
        history: list[Probe] = []
        for suite in suites(target.abilities, report):
            _SuiteRun(target, oracle, report, suite, history).run(progress)
            if options.fail_fast and report.findings:
                report.ruled_out.append(Skip("all cases after the first finding", "--fail-fast"))
                break
    report.profiles, report.seconds = oracle.profiles, time.monotonic() - start
    return report


def _did_the_work(case: Case, replies: Sequence[Reply]) -> bool:
    """A refusal or an empty product is quick, and says nothing of the target's speed."""
    full = all(all(view.shape) for view in case.calls[0].operands)
    return full and all(reply.status == "ok" for reply in replies)


class _SuiteRun:
    """`history` lists the probes that the target's process has run since it started."""

    def __init__(
        self, target: Target, oracle: Oracle, report: Report, suite: Suite, history: list[Probe]
    ) -> None:
        self.target, self.oracle, self.report, self.history = target, oracle, report, history
        self.suite, self.scope = suite, suite.scope
        self.pace = Pace(suite.seconds, report.options.timeout, compiled=report.library)
        self.repeats: Counter[str] = Counter()
        self.hidden_by: dict[str, str] = {}
        self.costly = 0

    def run(self, progress: Progress | None) -> None:
        plan = self.suite.plan()
        note_unplanned(plan, self.scope, self.report)
        title, done = f"{self.scope.op} {self.scope.dtype}", 0
        for batch in self.pace.batches(plan):
            self._run_batch(batch)
            if self.report.options.fail_fast and self.report.findings:
                return
            done += len(batch)
            if progress and done < len(plan):
                progress(title, done, len(plan))
        for probe in filter(self._wanted, self.pace.left):
            self._leave(probe, SLOW, _TOO_SLOW)
        if progress:
            progress(title, len(plan), len(plan))

    def _run_batch(self, batch: list[Probe]) -> None:
        while batch := list(filter(self._wanted, batch)):
            cases = [probe.build() for probe in batch]
            answers = self.target.run(cases, self.pace.timeout)
            done = list(zip(batch, cases, answers, strict=False))
            batch = batch[len(done) :]
            for group in [done] if self.target.timed_together else [[each] for each in done]:
                worked = [probe for probe, case, replies in group if _did_the_work(case, replies)]
                self.pace.record(worked, sum(r.seconds for *_, replies in group for r in replies))
            for probe, case, replies in done:
                if replies[-1].status == "hung" and self.pace.excuses(probe):
                    self._leave(probe, SLOW, _TOO_SLOW)
                elif self._wanted(probe):
                    self._judge(probe, case, replies)

    def _leave(self, probe: Probe, how: str, why: str) -> None:
        if probe.law != Trait.law:
            self.report.tallies[probe.op, self.scope.dtype, probe.law].leave(how, why)

    def _wanted(self, probe: Probe) -> bool:
        if self.report.options.fail_fast and self.report.findings:
            return False
        if self.costly >= _MOST_COSTLY:
            self._leave(probe, MASKED, "the target crashed or hung too often to go on")
        elif self.repeats[probe.law] >= _PATIENCE:
            why = f"their failures came from a fault already reported, {self.hidden_by[probe.law]}"
            self._leave(probe, MASKED, why)
        elif not within(level := LAWS[probe.law].level, self.report.options.level):
            # A level that was not asked for is explored only while it says something new.
            found = (*self.report.findings, *self.report.beyond)
            lower = any(not within(level, finding.level) for finding in found)
            return not lower and not any((f.law, f.op) == (probe.law, probe.op) for f in found)
        else:
            return not self.report.has(finding_id(probe.op, self.scope.dtype, probe.law))
        return False

    def _judge(self, probe: Probe, case: Case, replies: Sequence[Reply]) -> None:
        if not self.report.tallies and not self.report.library:
            self._require_callable(replies[0])
        self.report.count(case, replies)
        faults = self.oracle.faults(case, replies)
        for fault in faults:
            failure = Failure(probe, case, fault)
            if fault.symptom == "hung":
                self.pace.timeout = self.pace.impatient
            if not within(LAWS[fault.law].level, self.report.options.level):
                self.report.add(finding(case, fault, self.oracle))
            elif not self.report.has(failure.id):
                self._investigate(failure)
            elif fault.symptom in _COSTLY:
                self._repeated(failure, failure.id)
        if any(fault.symptom in _COSTLY for fault in faults):
            self.history.clear()
        self.history.append(probe)

    def _investigate(self, failure: Failure) -> None:
        found = Investigation(
            self.target, self.oracle, self.pace.timeout, self.report.has, self.history
        ).explain(failure)
        if isinstance(found, str) or self.report.has(found.id):
            self._repeated(failure, found if isinstance(found, str) else found.id)
        else:
            self.report.add(found)
            self.target.restart()
            self.history.clear()

    def _repeated(self, failure: Failure, cause: str) -> None:
        weight = _COSTLY.get(failure.fault.symptom, 0)
        self.costly += weight or 3 * cause.endswith("calls_are_independent")
        self.repeats[failure.probe.law] += weight or 1
        self.hidden_by[failure.probe.law] = cause

    def _require_callable(self, first: Reply) -> None:
        """Tells a function that cannot be called this way from one that is wrong."""
        if first.status == "refused" and _UNCALLABLE.match(first.message):
            call = expected_call(self.scope.op, self.report.options)
            arrays = self.report.options.arrays
            raise CheckError(
                f"cannot call {self.report.target} as {call} on {arrays} arrays: {first.message}"
            )
