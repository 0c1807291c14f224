"""The manual's generated tables: `python -m cellfold_laws.doc_tables docs` rewrites them.

A table stands between the line `<!-- operations: FAMILY ... -->` or `<!-- laws -->`, and the line
`<!-- end -->`.
"""

import inspect
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from cellfold.base import dtypes
from cellfold_laws import catalogue
from cellfold_laws.catalogue.row import Row
from cellfold_laws.cli.laws import markdown
from cellfold_laws.verify import inventory

MARKED = re.compile(r"^(<!-- (?:laws|operations: ([\w ]+)) -->\n).*?^<!-- end -->$", re.M | re.S)

_GROUPS = {
    "all": dtypes.ALL,
    "numbers": dtypes.NUMBERS,
    "floats": dtypes.FLOATS,
    "integers": dtypes.INTEGERS,
}


def signature(row: Row) -> str:
    """The real one, without its annotations."""
    found = inspect.signature(row.implementation)
    bare = [it.replace(annotation=it.empty) for it in found.parameters.values()]
    return f"cf.{row.name}{inspect.Signature(bare)}".replace("'", '"')


def _dtypes(row: Row) -> str:
    left = list(row.dtypes)
    words: list[str] = []
    for word, group in _GROUPS.items():
        if set(group) <= set(left):
            left, words = [it for it in left if it not in group], [*words, word]
    return ", ".join([*words, *map(str, left)])


def table(rows: Sequence[Row]) -> str:
    lines = ["| Call | Dtypes | Gives |", "|---|---|---|"]
    for row in rows:
        summary = row.summary.replace("|", "\\|")
        lines.append(f"| `{signature(row)}` | {_dtypes(row)} | {summary} |")
    return "\n".join(lines)


def regenerated(page: str) -> str:
    """A page's text, with each of its tables made afresh."""

    def fresh(found: re.Match[str]) -> str:
        if found[2]:
            body = table([row for family in found[2].split() for row in catalogue.load()[family]])
        else:
            body = markdown(inventory.entries())
        return f"{found[1]}\n{body}\n\n<!-- end -->"

    return MARKED.sub(fresh, page)


if __name__ == "__main__":
    if len(sys.argv) != 2 or not Path(sys.argv[1]).is_dir():
        sys.exit("usage: python -m cellfold_laws.doc_tables FOLDER")
    for path in sorted(Path(sys.argv[1]).glob("*.md")):
        if (text := regenerated(old := path.read_text("utf-8"))) != old:
            path.write_text(text, "utf-8")
            print(f"rewrote {path}")
