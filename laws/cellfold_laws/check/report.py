"""What a check found, what it left out, and the level and verdict that follow from those."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cellfold_laws.check.cases import Case, Reply
from cellfold_laws.check.coverage import COARSE, DECLINED, MASKED, MISSING, SLOW, UNRULED, Coverage
from cellfold_laws.check.formats import FORMATS
from cellfold_laws.check.judging import enclosed
from cellfold_laws.check.judging.faults import Fault
from cellfold_laws.check.judging.findings import Finding
from cellfold_laws.check.operations_and_laws import LAWS, LEVELS, PRODUCTS, within
from cellfold_laws.check.options import Options
from cellfold_laws.check.probes import arithmetic_traits
from cellfold_laws.check.probes.probe import PLAIN, THREADS, Kind
from cellfold_laws.check.xfail_cover import Xfails, describe

_NEARLY_ALL = 0.9
#: The replies that leave a case unjudged, by its rule. Any exception refuses bad input.
_DECLINES = {"refused": (), "exact_or_refused": ("unsupported", "refused")}


class Skip(NamedTuple):
    what: str
    why: str


@dataclass
class Tally:
    """What became of the cases of one law, for one operation and dtype."""

    judged: int = 0
    #: The cases that failed, whichever id their failure was put down to.
    failed: int = 0
    unjudged: Counter[str] = field(default_factory=Counter)
    reasons: dict[str, str] = field(default_factory=dict)

    def leave(self, how: str, reason: str) -> None:
        self.unjudged[how] += 1
        self.reasons.setdefault(how, reason)


@dataclass
class Report:
    """The outcome of a check. `findings` break the level asked for; `beyond` break a higher one."""

    target: str
    options: Options
    library: bool = False
    versions: dict[str, str] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    beyond: list[Finding] = field(default_factory=list)
    tallies: dict[tuple[str, str, str], Tally] = field(default_factory=lambda: defaultdict(Tally))
    ruled_out: list[Skip] = field(default_factory=list)
    arithmetic: dict[str, str] = field(default_factory=dict)
    profiles: Sequence[str] = ()
    #: For each operation and dtype with a reference, the least error that shows in any cell.
    resolution: dict[tuple[str, str], float] = field(default_factory=dict)
    stale: list[str] = field(default_factory=list)
    seconds: float = 0.0
    xfails: Xfails = field(default_factory=Xfails)
    coverage: dict[tuple[str, str], Coverage] = field(default_factory=lambda: defaultdict(Coverage))

    def add(self, finding: Finding) -> None:
        if not self.has(finding.id):
            asked = within(finding.level, self.options.level)
            finding.expected = asked and self.xfails.lists(finding.id)
            (self.findings if asked else self.beyond).append(finding)

    def add_uncovered(self, finding: Finding, xfail: str) -> None:
        """A failure that looks like an accepted one, but is not among its cases."""
        xfail = finding.id if self.xfails.lists(finding.id) else xfail
        finding.expected = False
        cover = self.xfails.cover_of(xfail) or dict.fromkeys(self.xfails.failed[xfail], frozenset())
        finding.message += f"\nThe xfail {xfail} covers only: {describe(cover)}."
        self.findings = [*(f for f in self.findings if f.id != finding.id), finding]

    def find(self, id_: str) -> Finding | None:
        return next((f for f in (*self.findings, *self.beyond) if f.id == id_), None)

    def expects(self, id_: str) -> bool:
        return any(finding.id == id_ and finding.expected for finding in self.findings)

    def has(self, id_: str) -> bool:
        return self.find(id_) is not None

    def count(
        self, case: Case, replies: Sequence[Reply], tells: Collection[Kind] = (),
        faults: Sequence[Fault] = (),
    ) -> None:  # fmt: skip
        """Notes whether the replies let the case be judged, and reads a trait from them."""
        statuses = Counter(reply.status for reply in replies)
        if case.trait:
            shape = (*case.calls[0].operands[0].shape[:-1], case.calls[0].operands[1].shape[-1])
            result = next(iter(replies[0].results), None)
            if result is not None and result.shape == shape and result.dtype.name == case.dtype:
                reading = arithmetic_traits.read(case.trait, FORMATS[case.dtype], result)
                self.arithmetic.setdefault(case.trait, reading)
            return
        tally = self.tallies[case.op, case.dtype, case.law]
        tally.failed += any(fault.spoils_the_case for fault in faults)
        declines = _DECLINES.get(case.calls[0].rule, ("unsupported",))
        answered = sum(n for status, n in statuses.items() if status not in declines)
        coverage = self.coverage[case.op, case.dtype]
        if statuses["missing"]:
            tally.leave(MISSING, next(r.message for r in replies if r.status == "missing"))
        elif answered < min(len(replies), 2):
            tally.leave(DECLINED, next(r.message for r in replies if r.status in declines))
            coverage.leave(tells, DECLINED)
            # A library's contract, not a flag, says what its other operations take.
            coverage.tell(tells if self.library and case.op not in PRODUCTS else ())
        else:
            tally.judged += 1
            coverage.tell(self._resolved(case, frozenset(tells)) if case.expected else tells)

    def _resolved(self, case: Case, tells: frozenset[Kind]) -> frozenset[Kind]:
        """The kinds for which the enclosures are narrow enough."""
        options, suite = self.options, (case.op, case.dtype)
        if PLAIN in tells:
            best = self.resolution.get(suite, math.inf)
            self.resolution[suite] = min(best, enclosed.resolution(case))
        declared = options.input_precision, options.accumulator, options.intermediate
        untold = tells.intersection(self.coverage[suite].untold)
        coarse = enclosed.too_coarse(case, untold, *declared)
        self.coverage[suite].leave(coarse, COARSE)
        return tells - coarse

    def leave(
        self, suite: tuple[str, str], law: str, tells: Collection[Kind], how: str, why: str
    ) -> None:
        self.tallies[*suite, law].leave(how, why)
        self.coverage[suite].leave(tells, how)

    def hide(
        self, suite: tuple[str, str], law: str, tells: Collection[Kind], xfail: str, symptom: str
    ) -> None:
        """A case that fails as an xfail expects has not passed."""
        self.leave(suite, law, tells, MASKED, f"they fail as the xfail {xfail} expects")
        self.tallies[*suite, law].failed += 1
        found = self.find(xfail)
        own = found.case.law if found else xfail.rpartition("/")[2]
        self.coverage[suite].hide(tells, xfail, symptom, own)

    @property
    def cases(self) -> int:
        return sum(tally.judged for tally in self.tallies.values())

    def _suites(self) -> dict[tuple[str, str], dict[str, Tally]]:
        suites: dict[tuple[str, str], dict[str, Tally]] = defaultdict(dict)
        suites.update((suite, {}) for suite, coverage in self.coverage.items() if coverage.untold)
        for (op, dtype, law), tally in self.tallies.items():
            suites[op, dtype][law] = tally
        return suites

    def _lacks(self, laws: dict[str, Tally]) -> bool:
        """A library may have an operation for some dtypes only."""
        valid = [tally for law, tally in laws.items() if LAWS[law].kind != "bad input"]
        return (
            self.library
            and bool(valid)
            and all(not t.judged and DECLINED in t.unjudged for t in valid)
        )

    def gaps(self, level: str) -> list[str]:
        """What keeps the run from vouching for `level`, although nothing may have failed."""
        gaps = []
        suites = {suite: laws for suite, laws in self._suites().items() if not self._lacks(laws)}
        for (op, dtype), laws in suites.items():
            kinds: dict[str, list[Tally]] = defaultdict(list)
            for law, tally in laws.items():
                if within(LAWS[law].level, level):
                    kinds[LAWS[law].kind].append(tally)
            if missing := sum(t.unjudged[MISSING] for tallies in kinds.values() for t in tallies):
                gaps.append(f"{op} {dtype}: {missing} cases have no reply")
                continue
            unruled = [t for tallies in kinds.values() for t in tallies if t.unjudged[UNRULED]]
            if unruled:
                gaps.append(f"{op} {dtype}: {unruled[0].reasons[UNRULED]}")
                continue
            needed = [] if self.library and op not in PRODUCTS else filter(None, kinds)
            if untested := [kind for kind in needed if _untested(kinds[kind])]:
                hints = {LAWS[law].flag for law in laws if LAWS[law].kind in untested} - {""}
                flags = sorted({word for hint in hints for word in hint.split(" or ")})
                hint = f"; if it is not meant to take them, see {', '.join(flags)}" * bool(flags)
                gaps.append(f"{op} {dtype}: left untested: {', '.join(untested)}{hint}")
            elif not self._refuted(level, op):
                coverage = self.coverage[op, dtype]
                # Bits that are the spec's come from one order, whatever the number of threads.
                in_order = coverage.missing("bitwise") == [THREADS] and not self._refuted(
                    "bitwise", op
                )
                untold = coverage.gaps(level, self.xfails, [THREADS] * in_order)
                gaps += (f"{op} {dtype}: {gap}" for gap in untold)
        return gaps if suites else ["nothing was checked"]

    def _refuted(self, level: str, op: str) -> bool:
        """After such a finding, cases that would repeat it are not run."""
        found = (f for f in (*self.findings, *self.beyond) if not f.expected)
        return any(within(f.level, level) and op in (f.op, "chain") for f in found)

    def reaches(self, level: str) -> bool:
        broken = any(within(f.level, level) for f in (*self.findings, *self.beyond))
        return not broken and not self.gaps(level)

    @property
    def level(self) -> str:
        return next((level for level in reversed(LEVELS) if self.reaches(level)), "none")

    @property
    def profile(self) -> str | None:
        return self.profiles[0] if self.level == "bitwise" else None

    @property
    def verdict(self) -> str:
        if any(not finding.expected for finding in self.findings):
            return "refuted"
        return "inconclusive" if self.gaps(self.options.level) else "passed"

    @property
    def skipped(self) -> list[Skip]:
        """One entry for each operation and reason."""
        lacking: dict[Skip, list[str]] = defaultdict(list)
        left: dict[Skip, Counter[tuple[str, str]]] = defaultdict(Counter)
        for (op, dtype), laws in self._suites().items():
            if self._lacks(laws):
                reason = next(t.reasons[DECLINED] for t in laws.values() if DECLINED in t.reasons)
                lacking[Skip(op, f"the library lacks it: {reason}")].append(dtype)
                continue
            for how in (MISSING, DECLINED, SLOW, MASKED):
                for law, tally in ((law, t) for law, t in laws.items() if t.unjudged[how]):
                    reason = next(t.reasons[how] for t in laws.values() if t.unjudged[how])
                    why = f"declined with {reason}" if how == DECLINED else reason
                    left[Skip(op, why)][dtype, law] = tally.unjudged[how]
        skips = [Skip(f"{op} in {', '.join(dtypes)}", why) for (op, why), dtypes in lacking.items()]
        for (op, why), counts in left.items():
            dtypes, names = (", ".join(dict.fromkeys(side)) for side in zip(*counts, strict=True))
            skips.append(Skip(f"{op} in {dtypes}, {counts.total()} of the cases for {names}", why))
        return self.ruled_out + skips


def _untested(tallies: Sequence[Tally]) -> bool:
    judged = sum(tally.judged + tally.unjudged[MASKED] for tally in tallies)
    declined = sum(tally.unjudged[DECLINED] for tally in tallies)
    return declined > _NEARLY_ALL * (declined + judged)
