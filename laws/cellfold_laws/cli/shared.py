"""What the commands share: exit codes and options."""

import argparse
import os
from pathlib import Path

from cellfold_laws.usage import DEFAULT_SEED, EFFORTS

OK, REFUTED, USAGE, INCONCLUSIVE = range(4)


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--effort",
        choices=EFFORTS,
        default="default",
        help="how far to look (default: %(default)s)",
    )
    parser.add_argument(
        "--seed",
        type=_seed,
        default=DEFAULT_SEED,
        metavar="N",
        help="seeds the generated cases (default: %(default)s)",
    )
    parser.add_argument("--json", type=report_path, metavar="FILE", help="write a JSON report")
    parser.add_argument("--junit", type=report_path, metavar="FILE", help="write JUnit XML")


def report_path(text: str) -> Path:
    """Refuse a path that cannot be written before the run, not after it."""
    path = Path(text)
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.exists(place))
    if nearest.is_dir() == (nearest == path) or not os.access(nearest, os.W_OK):
        raise argparse.ArgumentTypeError(f"cannot write a file at {text}")
    return path


def _seed(text: str) -> int:
    if not text.isdecimal() or len(text) > 19:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at most 19 digits")
    return int(text)
