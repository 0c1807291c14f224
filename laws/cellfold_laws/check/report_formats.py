"""The checker's report as text, JSON, JUnit and Markdown."""

import json
import math
import re
import textwrap
from typing import Any

from cellfold_laws.check.judging.findings import Finding, finding_id
from cellfold_laws.check.operations_and_laws import LAWS, within
from cellfold_laws.check.report import Report
from cellfold_laws.reports import junit
from cellfold_laws.reports.environment import environment
from cellfold_laws.reports.terminal import printable, printable_values

FORMAT = 1


def finding_text(finding: Finding) -> str:
    lines = [finding.message, f"Id: {finding.id}"]
    lines += [f"Replay: {finding.replay}"] if finding.replay else []
    head = f"{'XFAIL' if finding.expected else 'FAIL '} {finding.op}  {finding.law}"
    return printable(head + "\n" + textwrap.indent("\n".join(lines), " " * 6))


def arithmetic(report: Report) -> dict[str, str]:
    """The measured traits, and what was seen to move the bits."""
    described = dict(report.arithmetic)
    for (op, dtype), share in report.resolution.items():
        name = f"resolving power for {op} {dtype}" if report.library else "resolving power"
        described[name] = f"an error of {share:.1e} of the largest result shows in any cell"
    moved = [f for f in (*report.findings, *report.beyond) if f.level == "invariant"]
    for op in dict.fromkeys(finding.op for finding in moved):
        kinds = dict.fromkeys(LAWS[finding.law].kind for finding in moved if finding.op == op)
        described[f"bits of {op} move with"] = ", ".join(kinds)
    if report.reaches("invariant"):
        described["bits move with"] = "nothing that was varied"
    return described


def summary(report: Report) -> str:
    profile = f" ({report.profile})" if report.profile else ""
    expected = sum(finding.expected for finding in report.findings)
    findings = f"{len(report.findings)} finding{'s' * (len(report.findings) != 1)}"
    level = f"level reached {report.level}{profile}, asked {report.options.level}"
    if expected and report.verdict == "passed":
        level = f"level {report.options.level} holds apart from accepted findings"
    return (
        f"{report.verdict.upper()}: {level}; "
        f"{findings}{f' ({expected} expected)' * bool(expected)}; "
        f"{report.cases} case{'s' * (report.cases != 1)}, seed {report.options.seed}, "
        f"{report.seconds:.1f} s"
    )


def _sections(report: Report) -> dict[str, list[str]]:
    sections = {}
    if all(finding.expected or finding.level != "correct" for finding in report.findings):
        sections["Arithmetic"] = [f"{name}: {value}" for name, value in arithmetic(report).items()]
        sections["Short of a higher level (ask for it with --level to see why)"] = sorted(
            (f"{finding.level}: {finding.id}" for finding in report.beyond), reverse=True
        )
    sections["Left out"] = [f"{skip.what}: {skip.why}" for skip in report.skipped]
    sections["Stale xfails"] = report.stale
    sections["Inconclusive"] = report.gaps(report.options.level)
    return {title: lines for title, lines in sections.items() if lines}


def as_text(report: Report) -> str:
    blocks = [finding_text(finding) for finding in report.findings]
    for title, lines in _sections(report).items():
        filled = (
            textwrap.fill(printable(line), 100, initial_indent="  ", subsequent_indent="    ",
                          break_long_words=False, break_on_hyphens=False)
            for line in lines
        )  # fmt: skip
        blocks.append("\n".join([title, *filled]))
    return "\n\n".join([*blocks, summary(report)])


def _run(report: Report) -> dict[str, Any]:
    run = environment(report.options.seed, report.options.effort)
    run["versions"] |= report.versions
    return {"target": report.target, **run}


def _entry(finding: Finding) -> dict[str, Any]:
    names = ("id", "op", "dtype", "law", "level", "message", "replay", "expected")
    return {name: getattr(finding, name) for name in names} | {"case": finding.path}


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def as_json(report: Report) -> str:
    document = {
        "format": FORMAT,
        "verdict": report.verdict,
        "level": report.level,
        "profile": report.profile,
        "cases": report.cases,
        "findings": [_entry(finding) for finding in report.findings],
        "beyond": [_entry(finding) for finding in report.beyond],
        "skipped": [skip._asdict() for skip in report.skipped],
        "inconclusive": report.gaps(report.options.level),
        "stale_xfails": report.stale,
        "arithmetic": arithmetic(report),
        "resolving_power": _finite(max(report.resolution.values(), default=math.inf)),
        "options": report.options.to_json(),
        "seconds": round(report.seconds, 2),
        **_run(report),
    }
    document = printable_values(document)
    for entry, finding in zip(document["findings"], report.findings, strict=True):
        entry["case"] = finding.path  # A program opens it, so it stays as the user spelled it.
    return json.dumps(document, indent=2) + "\n"


def as_junit(report: Report) -> str:
    """One test for each law that was asked for."""
    cases = {}
    for (op, dtype, law), tally in report.tallies.items():
        if within(LAWS[law].level, report.options.level):
            text = f"{tally.judged} cases" if tally.judged else "; ".join(tally.reasons.values())
            cases[finding_id(op, dtype, law)] = junit.JUnitCase(
                f"{op}.{dtype}", law, "passed" if tally.judged else "skipped", text
            )
    for f in report.findings:
        status: Any = "skipped" if f.expected else "failure"
        cases[f.id] = junit.JUnitCase(f"{f.op}.{f.dtype}", f.law, status, finding_text(f))
    if gaps := report.gaps(report.options.level):
        cases["gaps"] = junit.JUnitCase("check", "conclusive", "error", "\n".join(gaps))
    return junit.junit(
        "cellfold check", list(cases.values()), _run(report) | {"level": report.level}
    )


def as_markdown(report: Report) -> str:
    """Whatever a target or a user wrote goes inside a fence that it cannot close."""
    parts = ["## cellfold check", _fenced(report.target), f"**{summary(report)}**"]
    for finding in report.findings:
        parts += [
            f"### `{finding.id}`",
            LAWS[finding.law].statement,
            _fenced(finding_text(finding)),
        ]
    for title, lines in _sections(report).items():
        parts += [f"### {title}", _fenced("\n".join(lines))]
    return "\n\n".join(parts) + "\n"


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{printable(text)}\n{fence}"
