"""`cellfold check TARGET`, and the flags that `vectors` and `judge` share with it."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress

from cellfold_laws.check import api, report_formats, runner
from cellfold_laws.check.formats import DTYPES
from cellfold_laws.check.layouts import FAMILIES
from cellfold_laws.check.operations_and_laws import LEVELS, OPERATIONS
from cellfold_laws.check.options import ARRAYS
from cellfold_laws.check.report import Report
from cellfold_laws.cli import shared
from cellfold_laws.reports.terminal import show

EXIT_CODES = {"passed": shared.OK, "refuted": shared.REFUTED, "inconclusive": shared.INCONCLUSIVE}
TARGET_HELP = (
    "a library (numpy, torch, jax, onnxruntime, tinygrad, cellfold, any Array API module), "
    "FILE.py:FUNC, MODULE:FUNC, LIBRARY.so:cblas_sgemm or :sgemm_, or exec:COMMAND"
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help=TARGET_HELP)
    add_flags(parser)
    each: dict[str, Any] = {"action": "append"}
    switch: dict[str, Any] = {"action": "store_true", "default": None}

    add = parser.add_argument_group("against a reference in PyTorch").add_argument
    add("--reference", metavar="FILE.py:NAME", help="a function or module that says what it means")
    add("--inputs", metavar="FILE.py:FUNC", help="makes the arguments (default: its get_inputs)")
    add("--size", **each, metavar="NAME=VALUES", help="such as width=64,128 or rows=1-4096")
    add("--max-shapes", metavar="N", help="for a kernel that is compiled or tuned for each shape")
    add("--finite", **switch, help="send it no NaN or infinity")
    add("--range", **each, metavar="NAME=LOW:HIGH", help="the values of a tensor, such as x=0:1")
    add("--intermediate", metavar="FORMAT", help="what values may be rounded to between steps")
    add("--ulps", metavar="N", help="the error of its exp, log, tanh and so on (default: 4)")
    add("--backward", **switch, help="check its gradients too")


def add_flags(parser: argparse.ArgumentParser) -> None:
    """A flag that is not given stays None, and `Options` supplies its default."""
    shared.add_run_options(parser)
    switch: dict[str, Any] = {"action": "store_true", "default": None}
    many: dict[str, Any] = {"action": "append", "metavar": "LIST"}

    add = parser.add_argument_group("how to call it").add_argument
    add("--op", **many, help=f"{', '.join(OPERATIONS)} (default: matmul; for a library, all)")
    add("--dtype", **many, help=f"{', '.join(DTYPES)} (default: float32; for a library, all)")
    add(
        "--arrays",
        choices=ARRAYS,
        help="what a function takes (default: numpy; with a reference, torch)",
    )
    add("--device", help="where the arrays live, such as cuda")
    add("--out-arg", **switch, help="call it as f(a, b, out=out)")
    add("--timeout", metavar="SECONDS", help="for one call, compiling included (default: 30)")
    add("--budget", metavar="SECONDS", help="for all calls of one operation (default: 25)")

    add = parser.add_argument_group("its precision").add_argument
    add("--input-precision", metavar="FORMAT", help="what operands are cut to, such as tf32")
    add("--accumulator", metavar="FORMAT", help="what it sums in (default: float32 or float64)")

    add = parser.add_argument_group("what it takes").add_argument
    add("--ranks", **many, help="such as 2, or 1-3 (default: 1-5; for addmm, 2)")
    add("--axes", **many, help="the axes that it works along, such as -1 (default: all)")
    add("--layouts", **many, help=f"{', '.join(FAMILIES)} (default: all), or such as w=contiguous")
    add("--multiple-of", **many, help="16 for every extent, or such as k=16,n=8 or width=16")
    add("--min-extent", metavar="N", help="1 rules out empty axes")
    add("--max-extent", metavar="N", help="the longest axis")
    add("--no-broadcast", **switch, help="operands must have the same shape, or batch axes")
    add("--no-in-place", **switch, help="out must not be one of the operands")
    add("--no-refusals", **switch, help="it checks no shapes: send it no bad ones")

    add = parser.add_argument_group("for CI").add_argument
    add("--level", choices=LEVELS, help="the level needed for exit 0 (default: correct)")
    add("--fail-fast", **switch, help="stop at the first finding")
    add("--xfails-file", metavar="FILE", help="ids of findings to accept, one to a line")
    add("--write-xfails", **switch, help="bring that file up to date with the findings")
    add("--markdown", type=shared.report_path, metavar="FILE", help="write a Markdown summary")
    add("--save-dir", metavar="DIR", help="for failing cases (default: cellfold-cases)")


def flags_of(args: argparse.Namespace) -> dict[str, Any]:
    return {k: v for k, v in vars(args).items() if k not in ("command", "target", "folder", "case")}


def conclude(report: Report) -> int:
    show(report_formats.as_text(report))
    return EXIT_CODES[report.verdict]


@contextmanager
def _progress() -> Iterator[runner.Progress]:
    """A bar on a terminal, and one line for each finished suite in a log."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("loading", total=None)

        def update(title: str, done: int, total: int) -> None:
            bar.update(task, description=title, completed=done, total=total)
            if done == total and not console.is_terminal:
                show(f"checked {title}")

        yield update


def run(args: argparse.Namespace) -> int:
    with _progress() as progress:
        report = api.check(args.target, progress=progress, **flags_of(args))
    return conclude(report)
