"""What the commands share: exit codes, options, and writing reports."""

import argparse
import os
from pathlib import Path

OK, REFUTED, USAGE, INCONCLUSIVE = range(4)

DEFAULT_SEED = 0


class UsageError(Exception):
    """The user's mistake. It is printed as one message, and the exit code is 2."""


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--effort",
        choices=("quick", "default", "deep"),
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


def write_report(path: Path | None, text: str) -> None:
    if path is None:
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _seed(text: str) -> int:
    if not text.isdecimal() or len(text) > 19:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at most 19 digits")
    return int(text)
