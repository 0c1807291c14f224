"""Mutants: small wrong edits to the shipped source, which the laws must notice.

Each module here has a list named `MUTANTS`. Every law is named by at least one of them, or of
those in the rows of the catalogue.
"""

import importlib
from pathlib import Path
from typing import NamedTuple

from cellfold_laws.discovery import modules_of


class Mutant(NamedTuple):
    """In `file`, such as "cellfold/plan/matmul.py", the text `old` becomes `new`.

    `laws` names the laws that must each refute the edited code.
    """

    name: str
    file: str
    old: str
    new: str
    laws: tuple[str, ...]

    @property
    def package(self) -> Path:
        return Path(importlib.import_module(self.file.partition("/")[0]).__path__[0])

    def edited(self) -> str:
        """The file's new text. The old text must stand in it exactly once."""
        source = (self.package.parent / self.file).read_text(encoding="utf-8")
        if (count := source.count(self.old)) != 1 or self.old == self.new:
            raise LookupError(f"its text stands {count} times in {self.file}, not once")
        return source.replace(self.old, self.new)


def load() -> list[Mutant]:
    return [mutant for module in modules_of(__name__) for mutant in getattr(module, "MUTANTS", [])]
