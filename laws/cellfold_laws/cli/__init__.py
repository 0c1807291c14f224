"""The `cellfold` command. Each subcommand is a module here with `add_arguments` and `run`."""

import argparse
import importlib
import os
import re
import sys
from collections.abc import Sequence

import cellfold
from cellfold_laws.cli.shared import USAGE
from cellfold_laws.reports.terminal import printable
from cellfold_laws.usage import UsageError

COMMANDS = {
    "laws": "list the laws, or show one",
    "verify": "check cellfold's implementation against the laws",
    "check": "check a kernel or a library against the laws",
    "replay": "run one saved counterexample again",
    "vectors": "write cases as files, for a program in any language",
    "judge": "judge the replies written beside such cases",
    "run": "compute a reference result from files",
    "lower": "print a function's buffer program, its memory and its proof",
    "diff": "name the first operation at which two recorded PyTorch runs part",
}

_INTERRUPTED, _PIPE_CLOSED = 130, 141
_FLAG = re.compile(r"--[\w-]+")
_NEGATIVE = re.compile(r"-(\.?\d.*|inf|infinity|nan)", re.IGNORECASE)


def parser(*loaded: str) -> argparse.ArgumentParser:
    """Only the named commands are imported and get their arguments."""
    top = argparse.ArgumentParser(prog="cellfold", description="Executable laws for tensors.")
    top.add_argument("--version", action="version", version=f"cellfold {cellfold.__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if name in loaded:
            importlib.import_module(f"{__name__}.{name}").add_arguments(command)
            command.set_defaults(refuse=command.error)
    return top


def _with_values_attached(words: Sequence[str]) -> list[str]:
    """`--value -inf` as `--value=-inf`, since argparse takes most negative values for flags."""
    attached: list[str] = []
    for word in words:
        after_flag = attached and _FLAG.fullmatch(attached[-1]) and "--" not in attached
        if after_flag and _NEGATIVE.fullmatch(word):
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached


def main(arguments: Sequence[str] | None = None) -> int:
    words = _with_values_attached(sys.argv[1:] if arguments is None else arguments)
    top = parser(*words[:1])
    args, unknown = top.parse_known_args(words)
    refuse = vars(args).pop("refuse", top.error)  # The command's own usage is the one that helps.
    if unknown:
        refuse(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        return int(importlib.import_module(f"{__name__}.{words[0]}").run(args))
    except (UsageError, cellfold.CellfoldError) as error:
        print(printable(f"cellfold {words[0]}: {error}"), file=sys.stderr)
        return USAGE
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
