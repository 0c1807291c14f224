"""`cellfold laws`."""

import argparse
import inspect
import itertools

from cellfold_laws.cli import shared
from cellfold_laws.usage import UsageError
from cellfold_laws.verify import inventory
from cellfold_laws.verify.inventory import Entry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="a law to show, or an area to list")
    parser.add_argument("--markdown", action="store_true", help="list the laws as Markdown tables")


def run(args: argparse.Namespace) -> int:
    entries = {entry.name: entry for entry in inventory.entries()}
    listed = [entry for entry in entries.values() if args.name in (None, entry.area)]
    if args.name in entries:
        print(_page(entries[args.name]))
    elif listed:
        print(markdown(listed) if args.markdown else _listing(listed))
    else:
        hint = inventory.suggestion(args.name)
        raise UsageError(f"there is no law or area named {args.name!r}{hint}")
    return shared.OK


def markdown(entries: list[Entry]) -> str:
    lines = []
    for area, group in itertools.groupby(entries, lambda entry: entry.area):
        lines += [f"## {area}", "", "| Law | Statement | Evidence |", "|---|---|---|"]
        for entry in group:
            statement = entry.statement.replace("|", "\\|")
            lines.append(f"| `{entry.name}` | {statement} | {', '.join(entry.methods)} |")
        lines.append("")
    return "\n".join(lines).rstrip()


def _listing(entries: list[Entry]) -> str:
    lines = []
    for area, group in itertools.groupby(entries, lambda entry: entry.area):
        lines.append(area)
        lines += [f"  {e.name} ({', '.join(e.methods)})\n      {e.statement}" for e in group]
    return "\n".join(lines)


def _page(entry: Entry) -> str:
    lines = [
        f"{entry.name} ({entry.area})",
        entry.statement,
        "",
        inspect.getsource(entry.predicate),
    ]
    lines.append("Evidence that `cellfold verify` gathers at default effort:")
    lines += [f"  {duty.method}: {duty.scope('default')}" for duty in entry.obligations]
    lines.append("Mutants that it must refute:")
    lines += [f"  {mutant.name}" for mutant in inventory.all_mutants() if entry.name in mutant.laws]
    return "\n".join(lines)
