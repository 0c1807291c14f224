"""What there is to verify: the laws, each with its statement and obligations, and the mutants."""

import difflib
import fnmatch
import inspect
from collections.abc import Sequence
from typing import NamedTuple

from cellfold_laws import catalogue, mutants, obligations
from cellfold_laws.obligations import METHODS, Law, Obligation
from cellfold_spec.law import LAWS


class Entry(NamedTuple):
    predicate: Law
    obligations: list[Obligation]

    @property
    def name(self) -> str:
        return self.predicate.__name__

    @property
    def area(self) -> str:
        return self.predicate.__module__.split(".")[1]

    @property
    def statement(self) -> str:
        """The first paragraph of the docstring."""
        return " ".join((inspect.getdoc(self.predicate) or "").partition("\n\n")[0].split())

    @property
    def methods(self) -> list[str]:
        return [m for m in METHODS if any(duty.method == m for duty in self.obligations)]

    def matches(self, pattern: str) -> bool:
        """A pattern is an area, or part of a name, or a shell pattern for a whole name."""
        return (
            pattern == self.area or pattern in self.name or fnmatch.fnmatchcase(self.name, pattern)
        )


def all_obligations() -> list[Obligation]:
    """Those in `obligations/`, and those that the catalogue's rows give."""
    catalogue.load()
    return obligations.load()


def all_mutants() -> list[mutants.Mutant]:
    return [*mutants.load(), *(it for row in catalogue.rows() for it in row.mutants)]


def entries() -> list[Entry]:
    duties = sorted(all_obligations(), key=lambda duty: METHODS.index(duty.method))
    found = [Entry(law, [d for d in duties if d.law == name]) for name, law in LAWS.items()]
    return sorted(found, key=lambda entry: entry.area)


def suggestion(text: str) -> str:
    """The end of a sentence about a name that no law has."""
    near = difflib.get_close_matches(text, LAWS, cutoff=0.5)
    return f"; did you mean {' or '.join(near)}?" if near else "; `cellfold laws` lists them"


def select(patterns: Sequence[str], methods: Sequence[str]) -> list[Entry]:
    """With methods named, only their obligations are kept, and only the laws that have some."""
    chosen = [e for e in entries() if not patterns or any(map(e.matches, patterns))]
    if not methods:
        return chosen
    kept = [Entry(e.predicate, [d for d in e.obligations if d.method in methods]) for e in chosen]
    return [entry for entry in kept if entry.obligations]
