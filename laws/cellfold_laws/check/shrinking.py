"""From a failing probe to the smallest case that fails in a fresh process."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from cellfold_laws.check.cases import Case, KernelCall, NoCase
from cellfold_laws.check.judging.enclosed_causes import Passing
from cellfold_laws.check.judging.faults import Fault
from cellfold_laws.check.judging.findings import Finding, finding, finding_id
from cellfold_laws.check.judging.oracle import Oracle
from cellfold_laws.check.operations_and_laws import LAWS
from cellfold_laws.check.probes.probe import Probe, Sized
from cellfold_laws.check.targets.target import Target

STATEFUL = "calls_are_independent"
_SECONDS = 4.0
_HISTORY_BYTES = 2**28
_REPEATS = 3000


@dataclass(frozen=True)
class Failure:
    probe: Probe
    case: Case
    fault: Fault

    @property
    def id(self) -> str:
        return finding_id(self.case.op, self.case.dtype, self.fault.law)

    @property
    def call(self) -> KernelCall:
        return self.case.calls[self.fault.call]


@dataclass
class Investigation:
    """`known` says whether an id has a finding. `history` is what the process ran before.

    Shrinking does not go to a failure that is `excluded`.
    """

    target: Target
    oracle: Oracle
    timeout: float
    known: Callable[[str], bool]
    history: Sequence[Probe]
    excluded: Callable[[Failure], bool] = lambda failure: False

    def explain(self, failure: Failure) -> Finding | str:
        """A new finding, or the id of the known one that accounts for this failure."""
        self.symptom = failure.fault.symptom
        self.tried = {failure.probe}
        self.deadline = time.monotonic() + _SECONDS
        plain = self._descend(failure, lambda probe: probe.plainer(), into_known=True)
        if self.known(plain.id):
            return plain.id
        least = self._descend(plain, lambda probe: (*probe.plainer(), *probe.smaller()))
        if self.symptom == "hung":
            return finding(least.case, least.fault, self.oracle)
        for suspect in (least, failure)[: 1 + (least is not failure)]:
            if fault := self._fails_afresh(suspect.case):
                return finding(suspect.case, fault, self.oracle, "", self._passing(suspect.probe))
        stateful = finding_id(failure.case.op, failure.case.dtype, STATEFUL)
        if self.symptom in ("value", "refused") and self.known(stateful):
            return stateful
        return self._as_sequence(least, failure)

    def _passing(self, probe: Probe) -> Passing:
        """The nearest sizes, on each side, with which the case has no fault."""
        deadline, passing = time.monotonic() + _SECONDS, []
        for side in probe.nearby() if isinstance(probe, Sized) else ():
            for name, value, other in side:
                if time.monotonic() < deadline and (case := _built(other)):
                    (replies,) = self.target.run([case], self.timeout)
                    answered = all(reply.status == "ok" for reply in replies)
                    if answered and not self.oracle.faults(case, replies):
                        passing.append((name, value))
                        break
        return passing

    def _fails(self, case: Case, oracle: Oracle | None = None) -> Fault | None:
        (replies,) = self.target.run([case], self.timeout)
        faults = (oracle or self.oracle.hasty()).faults(case, replies)
        return next((fault for fault in faults if fault.symptom == self.symptom), None)

    def _fails_afresh(self, case: Case) -> Fault | None:
        self.target.restart()
        return self._fails(case, self.oracle)

    def _descend(
        self,
        failure: Failure,
        options: Callable[[Probe], Iterable[Probe]],
        into_known: bool = False,
    ) -> Failure:
        """Takes the first option that still fails, until none does.

        Once a failure has been found to need its features, it may not slide into another bug's.
        """
        while not self.known(failure.id):
            for probe in options(failure.probe):
                if time.monotonic() > self.deadline:
                    return failure
                if probe in self.tried:
                    continue
                self.tried.add(probe)
                if (case := _built(probe)) and (fault := self._fails(case)):
                    smaller = Failure(probe, case, fault)
                    if (into_known or not self.known(smaller.id)) and not self.excluded(smaller):
                        failure = smaller
                        break
            else:
                break
        return failure

    def _as_sequence(self, least: Failure, failure: Failure) -> Finding:
        """The case passes alone, so it needs to be repeated, or needs some of the calls before."""
        self.deadline = time.monotonic() + 2 * _SECONDS
        barest = _built(_barest(least.probe)) or least.case
        for case in dict.fromkeys((barest, least.case, failure.case)):
            start = time.monotonic()
            self._fails(case)
            times = min(_REPEATS / len(case.calls), 2 / (time.monotonic() - start))
            repeated = replace(case, calls=case.calls * math.ceil(times))
            if fault := self._fails_afresh(repeated):
                enough = len(case.calls) * (3 * fault.call + 3)
                return self._stateful(replace(repeated, calls=repeated.calls[:enough]), fault)
        earlier: list[Case] = []
        size = 0
        for count, probe in enumerate(reversed(self.history), 1):
            earlier.insert(0, probe.build())
            size += sum(buffer.nbytes for call in earlier[0].calls for buffer in call.buffers)
            last = count == len(self.history) or size > _HISTORY_BYTES
            if (last or count in (1, 8, 64)) and (fault := self._after(earlier, failure.case)):
                return self._shortest(earlier, failure.case, fault)
            if last:
                break
        note = "This did not happen again in a fresh process, so a replay may pass."
        return self._stateful(failure.case, failure.fault, note)

    def _after(self, earlier: Sequence[Case], case: Case) -> Fault | None:
        return self._fails_afresh(_joined(earlier, case))

    def _shortest(self, earlier: list[Case], case: Case, fault: Fault) -> Finding:
        while len(earlier) > 1 and time.monotonic() < self.deadline:
            half = len(earlier) // 2
            for part in (earlier[half:], earlier[:half]):
                if shorter := self._after(part, case):
                    earlier, fault = part, shorter
                    break
            else:
                break
        return self._stateful(_joined(earlier, case), fault)

    def _stateful(self, case: Case, fault: Fault, note: str = "") -> Finding:
        if fault.law == case.law and LAWS[case.law].level == "correct":
            case, fault = replace(case, law=STATEFUL), replace(fault, law=STATEFUL)
        return finding(case, fault, self.oracle, note)


def _built(probe: Probe) -> Case | None:
    try:
        return probe.build()
    except NoCase:
        return None


def _barest(probe: Probe) -> Probe:
    """Where shrinking would end if everything failed."""
    seen = {probe}
    while less := next((p for p in (*probe.plainer(), *probe.smaller()) if p not in seen), None):
        seen.add(probe := less)
    return probe


def _joined(earlier: Sequence[Case], case: Case) -> Case:
    """The earlier calls are made for their effect, and not judged again."""
    calls = [replace(call, rule="free", span=None) for each in earlier for call in each.calls]
    return replace(case, calls=(*calls, *case.calls))
