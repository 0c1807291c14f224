"""The checker from Python."""

import time
from dataclasses import fields
from pathlib import Path
from typing import Any

from cellfold_laws.check import report_formats, runner
from cellfold_laws.check.files import casefile
from cellfold_laws.check.files.outputs import Outputs, Place
from cellfold_laws.check.judging.findings import finding
from cellfold_laws.check.judging.oracle import Oracle
from cellfold_laws.check.options import CheckError, Options
from cellfold_laws.check.report import Report
from cellfold_laws.check.suites import Given, suites
from cellfold_laws.check.targets.loading import Kernel, name_of, opened

__all__ = ["CheckError", "Report", "assert_conforms", "check", "replay", "split"]

_REPLAYS, _REPLAY_SECONDS = 20, 1.0


def split(flags: dict[str, Any]) -> tuple[dict[str, Any], Outputs]:
    """Parts the flags that shape a check from those that say where its results go."""
    names = {field.name for field in fields(Outputs)}
    given = {name: value for name, value in flags.items() if value is not None}
    outputs = Outputs(**{name: value for name, value in given.items() if name in names})
    return {name: value for name, value in given.items() if name not in names}, outputs


def check(kernel: Kernel, *, progress: runner.Progress | None = None, **flags: Any) -> Report:
    """Checks a function, or a target named as on the command line. Every flag is a keyword.

    `reference` and `inputs` may be objects or names too. Raises `CheckError` for a wrong flag, or
    for a target, a reference or a maker that cannot be loaded or run.
    """
    if not isinstance(kernel, str) and not callable(kernel):
        raise CheckError(f"the target must be a function or a name, not a {type(kernel).__name__}")
    given, outputs = split(flags)
    if given.get("fail_fast") and outputs.xfails_file is not None:
        raise CheckError("--fail-fast would stop at an accepted finding; drop it or --xfails-file")
    problem = Given(given["reference"], given.get("inputs")) if "reference" in given else None
    for name in given.keys() & {"reference", "inputs"}:
        given[name] = name_of(given[name]) or getattr(given[name], "__qualname__", name)
    report = runner.run(kernel, Options.parse(given), outputs.accepted(), progress, problem)
    outputs.finish(report, name_of(kernel))
    return report


def assert_conforms(kernel: Kernel, **flags: Any) -> Report:
    """Like `check`, but raises `AssertionError` unless the level asked for is shown to hold.

    So an inconclusive run fails too, and says that it is inconclusive.
    """
    __tracebackhide__ = True
    report = check(kernel, **flags)
    if report.verdict != "passed":
        outcome = f"{report.target} does not conform"
        if report.verdict == "inconclusive":
            outcome = f"the check of {report.target} is inconclusive"
        raise AssertionError(f"{outcome}\n\n{report_formats.as_text(report)}")
    return report


def replay(case: Place, kernel: Kernel, **flags: Any) -> Report:
    """Runs a saved case again, with its saved options. `flags` override those, as `device` may.

    A fault that comes and goes gets several chances to show.
    """
    saved = casefile.load(Path(case))
    options = Options.parse(saved.options.to_json() | {k: v for k, v in flags.items() if v})
    report = Report(name_of(kernel) or "the function", options)
    oracle = Oracle.for_target(report.target, options)
    oracle.profiles = saved.profiles
    with opened(kernel, options) as target:
        abilities = target.abilities
        if saved.case.expected:
            takes = not abilities.library or saved.case.op in abilities.operations
        else:
            takes = bool(suites(abilities, Report(report.target, options)))
        if not takes:
            raise CheckError(f"{report.target} has no {saved.case.op} for {saved.case.dtype}")
        deadline = time.monotonic() + _REPLAY_SECONDS
        for _ in range(_REPLAYS):
            (replies,) = target.run([saved.case], options.timeout)
            faults = oracle.faults(saved.case, replies)
            if faults or time.monotonic() > deadline:
                break
    report.count(saved.case, replies)
    report.findings = [finding(saved.case, fault, oracle) for fault in faults]
    return report
