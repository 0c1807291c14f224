"""`cellfold judge DIR`."""

import argparse
from pathlib import Path

from cellfold_laws.check import api, offline_check
from cellfold_laws.cli import check


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="vectors, with their replies")
    check.add_flags(parser)
    parser.set_defaults(effort=None, seed=None)


def run(args: argparse.Namespace) -> int:
    given, outputs = api.split(check.flags_of(args))
    report = offline_check.judge(args.folder, given, outputs.accepted())
    outputs.finish(report, "exec:COMMAND")
    return check.conclude(report)
