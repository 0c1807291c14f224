"""JUnit XML."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple
from xml.etree import ElementTree

from cellfold_laws.reports.terminal import printable

_NOT_XML = re.compile("[\ufffe\uffff]")


class JUnitCase(NamedTuple):
    """A failure is a refutation, and an error is an inconclusive check."""

    group: str
    name: str
    status: Literal["passed", "failure", "error", "skipped"]
    text: str = ""
    seconds: float = 0.0


def junit(suite: str, cases: Sequence[JUnitCase], properties: Mapping[str, object]) -> str:
    root = ElementTree.Element("testsuites")
    counts = {
        key: str(sum(case.status == status for case in cases))
        for key, status in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped"))
    }
    tests = ElementTree.SubElement(
        root, "testsuite", counts, name=_text(suite), tests=str(len(cases))
    )
    listed = ElementTree.SubElement(tests, "properties")
    for name, value in properties.items():
        ElementTree.SubElement(listed, "property", name=name, value=_text(value))
    for case in cases:
        names = {"classname": _text(case.group), "name": _text(case.name)}
        test = ElementTree.SubElement(tests, "testcase", names, time=f"{case.seconds:.2f}")
        if case.status == "passed":
            note = ElementTree.SubElement(test, "system-out")
        else:
            note = ElementTree.SubElement(
                test, case.status, message=_text(case.text).split("\n")[0]
            )
        note.text = _text(case.text)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _text(value: object) -> str:
    """XML cannot hold control characters or these two, even escaped."""
    return _NOT_XML.sub(lambda match: ascii(match[0])[1:-1], printable(str(value)))
