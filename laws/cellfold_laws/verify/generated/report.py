"""The fates of generated mutants as text, as JSON, and as trials for JUnit."""

import collections
from collections.abc import Sequence
from typing import Any

from cellfold_laws.verify.evidence import Trial
from cellfold_laws.verify.generated.trials import Fate


def line(fate: Fate) -> str:
    by = f" by {fate.law}" if fate.law else ""
    detail = "" if fate.verdict == "refuted" else f": {' '.join(fate.detail.split())[:200]}"
    return f"{fate.kind}, line {fate.line}; {fate.verdict}{by}{detail}"


def killed(fates: Sequence[Fate]) -> int:
    return sum(fate.verdict in ("refuted", "stopped") for fate in fates)


def summary(fates: Sequence[Fate]) -> list[str]:
    """The share killed, what it is a share of, and then each survivor."""
    counts, tried = collections.Counter(it.verdict for it in fates), sum(it.counts for it in fates)
    share = f" ({1000 * killed(fates) // tried / 10}%)" if tried else ""
    return [
        f"Generated mutants: {killed(fates)} of {tried} killed{share}, {counts['refuted']} with a "
        f"counterexample and {counts['stopped']} by a crash, a hang or a doubt.",
        f"Not counted: {counts['harmless']} recorded as harmless, {counts['invalid']} that do not "
        "import.",
        *(f"Survivor: {fate.name}" for fate in fates if fate.verdict == "survived"),
    ]


def as_data(fates: Sequence[Fate], population: int) -> dict[str, Any]:
    return {
        "population": population,
        "tried": sum(fate.counts for fate in fates),
        "killed": killed(fates),
        "mutants": [fate._asdict() for fate in fates],
    }


def as_trials(fates: Sequence[Fate]) -> list[Trial]:
    return [
        Trial(it.name, [it.law], []) if it.law else Trial(it.name, [], ["any law"])
        for it in fates
        if it.counts
    ]
