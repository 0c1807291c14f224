"""`cellfold run`: one operation on tensors from files.

An operation's flags are the parameters of its function, so the two cannot drift apart.
"""

import argparse
import inspect
import os
import re
from collections.abc import Callable
from typing import Any

import cellfold as cf
from cellfold_laws.cli.shared import OK, report_path

OPERATIONS = (
    *("matmul", "add", "subtract", "multiply", "divide", "maximum", "minimum", "fma", "where"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
    *("negative", "abs", "sqrt", "astype", "sum", "max", "min", "mean"),
    *("exp", "tanh", "erf", "sigmoid", "silu", "gelu", "softmax"),
    *("copy", "reshape", "transpose", "flip", "slice", "set_slice", "concat", "broadcast_to"),
    *("upsample_nearest", "pad"),
)

_FILES = ("t", "a", "b", "c", "condition", "part", "parts")
"""The parameters that take tensors. Only `parts` takes several."""


def _integers(text: str) -> tuple[int, ...]:
    """`2,3`, `2x3`, `2 3`, `(2, 3)` or `[2,3]`."""
    bare = text.strip()
    if bare[:1] + bare[-1:] in ("()", "[]"):
        bare = bare[1:-1].strip()
    words = re.split(r"\s*[,xX\N{MULTIPLICATION SIGN}]\s*|\s+", bare.removesuffix(",").strip())
    try:
        return tuple(map(int, words)) if bare else ()
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not integers with commas between") from None


def _axes(text: str) -> int | tuple[int, ...] | None:
    """The operation says if it takes only one."""
    if _word(text) == "none":
        return None
    axes = _integers(text)
    return axes[0] if len(axes) == 1 else axes


def _word(text: str) -> str:
    return text.strip().lower()


def _number(text: str) -> float:
    """An integer stays one, as a float could not hold every int64."""
    word = _word(text)
    if word in ("true", "false"):
        return word == "true"
    try:
        is_integer = re.fullmatch(r"[+-]?[\d_]+", word) and not re.fullmatch("-[0_]+", word)
        return int(word) if is_integer else float(word)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number") from None


_READERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(("start", "count", "step", "scale"), int),
    **dict.fromkeys(("shape", "order", "before", "after"), _integers),
    **dict.fromkeys(("mode", "approximate"), _word),
    "axis": _axes,
    "dtype": str,
    "value": _number,
}


def _parameters(operation: str) -> list[inspect.Parameter]:
    return list(inspect.signature(getattr(cf, operation)).parameters.values())


def add_arguments(parser: argparse.ArgumentParser) -> None:
    operations = parser.add_subparsers(dest="operation", required=True, metavar="OP")
    for name in OPERATIONS:
        summary = " ".join((inspect.getdoc(getattr(cf, name)) or "").split("\n\n")[0].split())
        command = operations.add_parser(
            name, help=summary.replace("%", "%%"), description=summary, allow_abbrev=False
        )
        for parameter in _parameters(name):
            _add_parameter(command, parameter)
        command.add_argument(
            "-o", "--out", type=report_path, help="save the result as .npy, .npz or .safetensors"
        )


def _add_parameter(command: argparse.ArgumentParser, parameter: inspect.Parameter) -> None:
    name, default = parameter.name, parameter.default
    if name in _FILES:
        count: Any = "+" if name == "parts" else None
        command.add_argument(name, nargs=count, help="FILE, or FILE:NAME for one tensor of several")
    elif default is False:
        command.add_argument(f"--{name}", action="store_true")
    else:
        required, reader = default is parameter.empty, _READERS[name]
        command.add_argument(
            f"--{name}",
            type=reader,
            required=required,
            default=default,
            metavar="N,N,..." if reader is _integers else None,
            help=None if required else "(default: %(default)s)",
        )


def _load(text: str) -> cf.Tensor:
    """Paths and names may both hold colons. A name starts at the first one after a suffix."""
    named = re.fullmatch(r"(.*?\.(?:npy|npz|safetensors)):(.*)", text, re.IGNORECASE | re.DOTALL)
    return cf.load(named[1], named[2]) if named and not os.path.isfile(text) else cf.load(text)


def run(args: argparse.Namespace) -> int:
    arguments = {it.name: getattr(args, it.name) for it in _parameters(args.operation)}
    for name, given in arguments.items():
        if name in _FILES:
            arguments[name] = list(map(_load, given)) if name == "parts" else _load(given)
    result = getattr(cf, args.operation)(**arguments)
    if args.out is not None:
        cf.save(args.out, result)
    print(result.digest())
    return OK
