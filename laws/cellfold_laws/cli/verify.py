"""`cellfold verify`."""

import argparse
import itertools
import os
import textwrap
import time
from pathlib import Path, PureWindowsPath

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TimeElapsedColumn
from rich.text import Text

import cellfold
from cellfold_laws import mutants
from cellfold_laws.cli import shared
from cellfold_laws.obligations import METHODS
from cellfold_laws.reports.environment import environment
from cellfold_laws.usage import UsageError, write_text
from cellfold_laws.verify import inventory, mutation, report_formats, runner
from cellfold_laws.verify.generated import population, report
from cellfold_laws.verify.generated.trials import try_sample

_COLOURS = {"proved": "green", "killed": "green", "tested": "cyan", "inconclusive": "yellow"}
_TRUSTED = (
    "Trusted: Python, Z3, CrossHair, cellfold's provers and their stand-ins, LLVM, "
    "NumPy's views, and the matmul kernel's translation and vectors."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "patterns",
        nargs="*",
        metavar="PATTERN",
        help="an area, part of a law's name, or a shell pattern (default: every law)",
    )
    parser.add_argument(
        "--method",
        choices=METHODS,
        action="append",
        default=[],
        help="use only this prover; may be repeated",
    )
    parser.add_argument(
        "--mutants", action="store_true", help="also show that the laws refute wrong code"
    )
    parser.add_argument(
        "--generated",
        type=_count,
        default=0,
        metavar="N",
        help="also try N mutants that are generated from the source and chosen by the seed",
    )
    parser.add_argument(
        "--within",
        default="",
        metavar="PATH",
        help="generate them only in this file or folder of cellfold, such as plan/views.py",
    )
    shared.add_run_options(parser)


def run(args: argparse.Namespace) -> int:
    started, context = time.monotonic(), environment(args.seed, args.effort)
    candidates = _candidates(args.generated, args.within)
    console = Console(highlight=False, markup=False, soft_wrap=True)
    console.print(
        f"cellfold verify: effort {args.effort}, seed {args.seed}, {context['processor']}"
    )
    entries = inventory.select(args.patterns, args.method)
    unmatched = [p for p in args.patterns if not any(entry.matches(p) for entry in entries)]
    chosen = _mutants_of({entry.name for entry in entries}) if args.mutants else []

    laws, trials, fates = [], [], []
    columns = SpinnerColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("", total=len(entries) + len(chosen) + args.generated)

        def show(verdict: str, name: str, lines: list[str]) -> None:
            label = Text(f"{verdict.upper():<9}", _COLOURS.get(verdict, "red"))
            console.print(label, name + textwrap.indent("\n".join(["", *lines]), " " * 4))
            bar.advance(task)

        for law in runner.judge(entries, args.effort, args.seed):
            laws.append(law)
            show(law.verdict, law.name, report_formats.evidence_lines(law))
        for trial in mutation.try_mutants(chosen, args.method, args.effort, args.seed):
            trials.append(trial)
            show(trial.verdict, trial.name, [report_formats.trial_line(trial)])
        passed = [
            (duty, piece.seconds)
            for entry, law in zip(entries, laws, strict=True)
            for duty, piece in zip(entry.obligations, law.evidence, strict=True)
            if piece.verdict in ("proved", "tested")
        ]
        if candidates and passed:
            for fate in try_sample(candidates, args.generated, passed, args.effort, args.seed):
                fates.append(fate)
                if fate.counts:
                    show("killed" if fate.law else "survived", fate.name, [report.line(fate)])

    for pattern in unmatched:
        console.print(f"No law to check matches {pattern!r}{inventory.suggestion(pattern)}")
    tallies = [report_formats.summary("law", laws)]
    tallies += [report_formats.summary("mutant", trials)] if args.mutants else []
    console.print(f"\n{'; '.join(tallies)} in {time.monotonic() - started:.0f} s")
    if fates:
        console.print("\n".join(report.summary(fates)))
    if laws:
        console.print(_TRUSTED)
    if args.json is not None:
        more = {"generated": report.as_data(fates, len(candidates))} if candidates else {}
        write_text(args.json, report_formats.as_json(laws, trials, {**context, **more}))
    trials += report.as_trials(fates)
    if args.junit is not None:
        write_text(args.junit, report_formats.as_junit(laws, trials, context))

    verdicts = {law.verdict for law in laws} | {trial.verdict for trial in trials}
    if verdicts & {"refuted", "survived"}:
        return shared.REFUTED
    return shared.INCONCLUSIVE if "inconclusive" in verdicts or unmatched or not laws else shared.OK


def _count(text: str) -> int:
    if not text.isdecimal() or not 0 < len(text.lstrip("0")) < 7:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 1 to 999999")
    return int(text)


def _candidates(count: int, within: str) -> list[population.Generated]:
    if not count:
        if within:
            raise UsageError("--within narrows --generated N, which is missing")
        return []
    if not hasattr(os, "fork"):
        raise UsageError("--generated needs a system that can fork processes")
    parts = PureWindowsPath(within).parts  # It takes either separator.
    path = "/".join(reversed(list(itertools.takewhile("cellfold".__ne__, reversed(parts)))))
    if not (found := list(population.population(Path(cellfold.__path__[0]), path))):
        raise UsageError(f"no mutant is generated in {within!r}; try plan or ops/layout.py")
    return found


def _mutants_of(names: set[str]) -> list[mutants.Mutant]:
    narrowed = (
        m._replace(laws=tuple(n for n in m.laws if n in names)) for m in inventory.all_mutants()
    )
    return [mutant for mutant in narrowed if mutant.laws]
