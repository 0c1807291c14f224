"""`cellfold replay CASE TARGET`."""

import argparse

from cellfold_laws.check import api, report_formats
from cellfold_laws.cli import check, shared
from cellfold_laws.reports.terminal import printable, show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("case", metavar="CASE", help="a file that `cellfold check` saved")
    parser.add_argument("target", metavar="TARGET", help=check.TARGET_HELP)
    for flag in ("--arrays", "--device", "--timeout"):
        parser.add_argument(flag, help="in place of the one saved in the case")


def run(args: argparse.Namespace) -> int:
    report = api.replay(args.case, args.target, **check.flags_of(args))
    for finding in report.findings:
        show(report_formats.finding_text(finding))
    if report.findings:
        return shared.REFUTED
    if reasons := [why for tally in report.tallies.values() for why in tally.reasons.values()]:
        show(printable(f"INCONCLUSIVE: the case was not answered: {reasons[0]}"))
        return shared.INCONCLUSIVE
    show("PASSED: the case holds now")
    return shared.OK
