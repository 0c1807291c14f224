"""The verifier's results as text, JSON and JUnit."""

import collections
import json
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

from cellfold_laws.reports.junit import JUnitCase, junit
from cellfold_laws.reports.terminal import printable_values
from cellfold_laws.verify.evidence import Judgement, Trial

FORMAT = 1

_STATUS: dict[str, Any] = {"refuted": "failure", "survived": "failure", "inconclusive": "error"}


def evidence_lines(judgement: Judgement) -> list[str]:
    lines = []
    for piece in judgement.evidence:
        settled = piece.verdict in ("proved", "tested")
        count = f"{piece.detail}, " if settled else ""
        lines.append(
            f"{piece.method} {piece.verdict}: {piece.scope} [{count}{piece.seconds:.1f} s]"
        )
        if not settled:
            label = "counterexample, replayed" if piece.verdict == "refuted" else "why"
            lines.append(textwrap.indent(f"{label}: {piece.detail}", "  "))
    left = dict.fromkeys(piece.leaves for piece in judgement.evidence if piece.leaves)
    lines += [f"proved in part; only sampled: {part}" for part in left]
    return lines or ["no obligation checks this law"]


def trial_line(trial: Trial) -> str:
    if trial.missed_by:
        return f"not refuted by {', '.join(trial.missed_by)}"
    return trial.fault or f"refuted by {', '.join(trial.killed_by)}"


def summary(noun: str, results: Sequence[Judgement] | Sequence[Trial]) -> str:
    counts = collections.Counter(result.verdict for result in results)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items()))
    return f"{len(results)} {noun}{'s' * (len(results) != 1)}: {tally or 'nothing was checked'}"


def as_json(laws: Sequence[Judgement], trials: Sequence[Trial], run: Mapping[str, Any]) -> str:
    report = {
        "format": FORMAT,
        **run,
        "laws": [
            {"name": j.name, "verdict": j.verdict, "evidence": [e._asdict() for e in j.evidence]}
            for j in laws
        ],
        "mutants": [{**trial._asdict(), "verdict": trial.verdict} for trial in trials],
    }
    return json.dumps(printable_values(report), indent=2) + "\n"


def as_junit(laws: Sequence[Judgement], trials: Sequence[Trial], run: Mapping[str, Any]) -> str:
    cases = [
        JUnitCase(
            "laws",
            law.name,
            _STATUS.get(law.verdict, "passed"),
            "\n".join([law.verdict, *evidence_lines(law)]),
            sum(piece.seconds for piece in law.evidence),
        )
        for law in laws
    ]
    cases += [
        JUnitCase("mutants", t.name, _STATUS.get(t.verdict, "passed"), trial_line(t))
        for t in trials
    ]
    return junit(
        "cellfold verify", cases or [JUnitCase("laws", "any", "error", "nothing was checked")], run
    )
