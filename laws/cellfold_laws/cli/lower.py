"""`cellfold lower`: print a function's buffer program, its memory and its proof."""

import argparse
import re
import traceback
from pathlib import Path
from typing import Any

import numpy as np

import cellfold as cf
from cellfold.base import dtypes
from cellfold.engine import memory
from cellfold.plan.shapes import require_fit
from cellfold_laws.check.targets.function import find
from cellfold_laws.cli.shared import INCONCLUSIVE, OK, REFUTED
from cellfold_laws.usage import UsageError
from cellfold_laws.validation import validate

_EXIT_CODES = {"proved": OK, "refuted": REFUTED, "inconclusive": INCONCLUSIVE}
_PACKAGES = tuple(str(Path(file).parent) for file in (cf.__file__, Path(__file__).parent))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("function", metavar="FILE.py:FUNC", help="or package.module:FUNC")
    parser.add_argument(
        "shapes",
        nargs="*",
        metavar="SHAPE",
        help="one for each argument, such as 64x128, 10:int32 or scalar",
    )
    parser.add_argument(
        "--dtype", default="float32", help="for shapes that name none (default: %(default)s)"
    )
    parser.add_argument(
        "--policy",
        choices=("reuse", "allocate"),
        default="reuse",
        help="how buffers are assigned (default: %(default)s)",
    )
    parser.add_argument("--source", action="store_true", help="print the tensor program first")


def run(args: argparse.Namespace) -> int:
    examples = [_example(text, args.dtype) for text in args.shapes]
    place, _, name = args.function.rpartition(":")
    if not place or not name:
        raise UsageError(f"{args.function!r} is not of the form FILE.py:FUNC")
    try:
        program = cf.trace(find(place, name), *examples)
    except (UsageError, cf.CannotBufferize):
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot trace {args.function}: {_describe(error)}") from None
    lowered = cf.bufferize(program, policy=args.policy)
    memory_used = f"{_size(lowered.peak_bytes)} at peak"
    if args.policy == "reuse":
        plain = cf.bufferize(program, policy="allocate")
        memory_used += f" ({_size(plain.peak_bytes)} with --policy allocate)"
    if args.source:
        print(program, end="\n\n")
    print(lowered, end="\n\n")
    print(f"memory: {memory_used}, and {_size(lowered.literal_bytes)} of literals", flush=True)
    validation = validate(program, lowered)
    print(f"verdict: {validation}")
    return _EXIT_CODES[validation.verdict]


def _example(text: str, default: str) -> Any:
    """An array of the shape that takes no memory."""
    extents, _, name = text.partition(":")
    if not re.fullmatch(r"scalar|[0-9]{1,19}(x[0-9]{1,19})*", extents):
        raise UsageError(f"{text!r} is not a shape like 64x128, 10:int32 or scalar")
    shape = () if extents == "scalar" else tuple(map(int, extents.split("x")))
    dtype = dtypes.resolve("lower", name or default)
    require_fit("lower", shape, memory.capacity(dtype))
    return np.broadcast_to(np.zeros((), dtype), shape)


def _describe(error: BaseException) -> str:
    """The error, with the innermost line of the user's code that led to it."""
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [it for it in frames if not it.filename.startswith(("<", *_PACKAGES))]
    lines = (*traceback.format_exception_only(error), *traceback.format_list(theirs[-1:]))
    return "".join(lines).rstrip()


def _size(count: int) -> str:
    for power, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if count >= 2**power:
            return f"{count / 2**power:.1f} {unit}"
    return f"{count} bytes"
