"""`cellfold run`: one operation on tensors from files.

The operations are the catalogue's. An operation's flags are the parameters of its function, read as
their annotations say, so the two cannot drift apart.
"""

import argparse
import inspect
import os
import re
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any

import cellfold as cf
from cellfold_laws import catalogue
from cellfold_laws.cli.shared import OK, report_path

Reader = Callable[[str], Any]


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


def _one_or_several(text: str) -> int | tuple[int, ...] | None:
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


_BY_NAME: dict[str, Reader] = {"axis": _one_or_several, "dtype": str, "value": _number}
_BY_TYPE: dict[Any, Reader] = {int: int, float: _number, str: _word, Sequence[int]: _integers}


def _operations() -> dict[str, Callable[..., Any]]:
    return {row.name: row.implementation for row in catalogue.rows() if row.command}


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """A `value` is a number, but beside a `key` it is a tensor, and goes by another name here."""
    found = inspect.signature(function, eval_str=True).parameters
    renamed = {"value": "values"} if "key" in found else {}
    return [it.replace(name=renamed.get(name, name)) for name, it in found.items()]


def _takes_files(parameter: inspect.Parameter) -> bool:
    return parameter.name not in _BY_NAME and parameter.annotation in (Any, Sequence[Any])


def _reader(parameter: inspect.Parameter) -> Reader:
    if parameter.name in _BY_NAME:
        return _BY_NAME[parameter.name]
    kinds = [parameter.annotation]
    if typing.get_origin(parameter.annotation) in (typing.Union, types.UnionType):
        kinds = [it for it in typing.get_args(parameter.annotation) if it is not types.NoneType]
    return _one_or_several if len(kinds) > 1 and int in kinds else _BY_TYPE[kinds[0]]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    commands = parser.add_subparsers(dest="operation", required=True, metavar="OP")
    for name, function in _operations().items():
        summary = " ".join((inspect.getdoc(function) or "").split("\n\n")[0].split())
        command = commands.add_parser(
            name,
            aliases=[name.replace("_", "-")] * ("_" in name),
            help=summary.replace("%", "%%"),
            description=summary,
            allow_abbrev=False,
        )
        command.set_defaults(refuse=command.error)
        for parameter in _parameters(function):
            _add_parameter(command, parameter)
        command.add_argument(
            "-o",
            "--out",
            "--output",
            type=report_path,
            help="save the result as .npy, .npz or .safetensors",
        )


def _add_parameter(command: argparse.ArgumentParser, parameter: inspect.Parameter) -> None:
    name, default = parameter.name, parameter.default
    flag, required = f"--{name.replace('_', '-')}", default is parameter.empty
    if _takes_files(parameter):
        count: Any = None if parameter.annotation is Any else "+"
        explanation = "FILE, or FILE:NAME for one tensor of several"
        command.add_argument(name if required else flag, nargs=count, help=explanation)
    elif parameter.annotation is bool:
        action: Any = argparse.BooleanOptionalAction if default else "store_true"
        command.add_argument(flag, action=action, default=default)
    else:
        reader = _reader(parameter)
        command.add_argument(
            flag,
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
    function, arguments = _operations()[args.operation.replace("-", "_")], {}
    names = inspect.signature(function).parameters
    for name, parameter in zip(names, _parameters(function), strict=True):
        given = getattr(args, parameter.name)
        if _takes_files(parameter) and given is not None:
            given = list(map(_load, given)) if isinstance(given, list) else _load(given)
        arguments[name] = given
    result = function(**arguments)
    several = isinstance(result, tuple)
    if args.out is not None:
        cf.save(args.out, {str(n): it for n, it in enumerate(result)} if several else result)
    for tensor in result if several else [result]:
        print(tensor.digest())
    return OK
