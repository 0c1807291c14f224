"""The file of findings that are known and accepted: one id to a line, and `#` for comments.

A comment that starts with `covers:` says which cases the id is accepted for.
"""

import codecs
import re
from difflib import get_close_matches
from pathlib import Path

from cellfold_laws.check.coverage import MASKED
from cellfold_laws.check.formats import TENSOR_DTYPES
from cellfold_laws.check.operations_and_laws import LAWS, OPERATIONS, REFERENCED, within
from cellfold_laws.check.options import CheckError
from cellfold_laws.check.report import Report
from cellfold_laws.check.xfail_cover import Cover, Xfails, describe

_HEADER = "# Known findings of `cellfold check`, one id to a line."
_PASSES = "passes now"
_COVERS = re.compile(r"#\s*covers\s*:([^#]*)", re.IGNORECASE)


def lines_of(path: Path) -> list[str]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise CheckError(f"cannot read {path}: {error.strerror}") from None
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # As PowerShell writes.
    return re.split(r"\r\n|\r|\n", data.decode("utf-16" if wide else "utf-8-sig", "replace"))


def id_in(line: str) -> str:
    return re.sub(r"\s*/\s*", "/", line.partition("#")[0].strip())


def read(lines: list[str], *, writing: bool) -> Xfails:
    listed: dict[str, Cover | None] = {}
    for line in filter(id_in, lines):
        listed.setdefault(id_in(line), None)
        for part in found[1].lower().split(";") if (found := _COVERS.search(line)) else ():
            symptom, *met = re.split(r"\b(?:where|and)\b", part)
            cover = {symptom.strip(): frozenset("".join(each.split()) for each in met)}
            listed[id_in(line)] = (listed[id_in(line)] or {}) | cover
    return Xfails(listed, writing)


def _state(id_: str, report: Report) -> str:
    """What became of an id that has no finding. It passes only if this run would have found it."""
    op, dtype, law = id_.split("/")
    ran = {key[2]: tally for key, tally in report.tallies.items() if key[:2] == (op, dtype)}
    if law in ran and ran[law].failed:
        return "its cases fail under another id"
    of_its_own = law in ran or LAWS[law].kind
    judged = ran[law].judged if law in ran else 0 if of_its_own else len(ran)
    hidden = law in ran and ran[law].unjudged[MASKED]
    checked = judged and not hidden and within(LAWS[law].level, report.options.level)
    return _PASSES if checked else "not checked"


def _why_not_an_id(text: str, reference: str | None = None) -> str | None:
    """A kernel that has a reference goes by its own name, and kernels may share a file."""
    if len(parts := text.split("/")) != 3:
        return "not an id, which reads OP/DTYPE/LAW"
    ops = parts[:1] if reference else (*OPERATIONS, *REFERENCED)
    for part, known in zip(parts, (ops, TENSOR_DTYPES, LAWS), strict=True):
        if part not in known:
            near = "".join(f"; did you mean {x}?" for x in get_close_matches(part, known, 1))
            return f"{part} is unknown{near}"
    return None


def note_stale(lines: list[str], report: Report) -> None:
    """Notes the lines that excuse nothing."""
    listed = dict.fromkeys(filter(None, map(id_in, lines)))
    for id_ in (id_ for id_ in listed if not report.has(id_)):
        why = _why_not_an_id(id_, report.options.reference) or _state(id_, report)
        report.stale.append(f"{id_}: {why}")


def updated(lines: list[str], report: Report) -> list[str]:
    """Adds the findings and drops what passes now. Comments, and lines for other runs, stay."""
    kept = [
        line
        for line, id_ in zip(lines, map(id_in, lines), strict=True)
        if _why_not_an_id(id_, report.options.reference)
        or _state(id_, report) != _PASSES
        or report.has(id_)
    ]
    while kept and not kept[-1].strip():
        kept.pop()
    listed = set(map(id_in, kept))
    new = [f"{f.id}  # {LAWS[f.law].statement}" for f in report.findings if f.id not in listed]
    return [*(_with_cover(line, report) for line in (*(kept or [_HEADER]), *new)), ""]


def _with_cover(line: str, report: Report) -> str:
    if not (cover := report.has(id_in(line)) and report.xfails.cover_of(id_in(line))):
        return line
    id_, mark, comment = _COVERS.sub("", line).partition("#")
    return f"{id_.rstrip()}  # covers: {describe(cover)}  {mark}{comment}".rstrip()
