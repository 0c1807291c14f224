"""`cellfold vectors DIR`."""

import argparse
import shlex
from pathlib import Path

from cellfold_laws.check import offline_check
from cellfold_laws.check.options import NAMES, Options
from cellfold_laws.cli import check, shared
from cellfold_laws.reports.terminal import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder")
    check.add_flags(parser)


def run(args: argparse.Namespace) -> int:
    count = offline_check.write(
        args.folder, Options.parse({name: vars(args).get(name) for name in NAMES})
    )
    show(f"wrote {count} calls to {args.folder / 'manifest.json'}, seed {args.seed}")
    show(f"when the replies are there, run: cellfold judge {shlex.quote(str(args.folder))}")
    return shared.OK
