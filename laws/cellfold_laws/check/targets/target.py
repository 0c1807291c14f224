"""What the runner needs of any target."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from cellfold_laws.check.cases import Case, Reply
from cellfold_laws.check.formats import DTYPES
from cellfold_laws.check.layouts import FAMILIES


@dataclass(frozen=True)
class Abilities:
    """What a target can be sent. Only a `library` is checked on all of it unasked."""

    operations: tuple[str, ...]
    dtypes: tuple[str, ...] = DTYPES
    families: tuple[str, ...] = FAMILIES
    library: bool = False
    blas: bool = False
    threads: bool = True
    #: Whether it can be handed an `out` at all.
    out: bool = True
    #: Whether the arguments of a kernel that has a reference can be views.
    strided: bool = True
    #: Whether it is a module, which is given the parameters of its reference.
    module: bool = False
    share: float = 1.0
    versions: dict[str, str] = field(default_factory=dict)
    #: What cannot be observed of such a target, and why.
    blind: dict[str, str] = field(default_factory=dict)


class Target(Protocol):
    abilities: Abilities
    #: Whether only a whole batch of cases can be timed, not each call.
    timed_together: bool

    def prepare(self, thread_counts: Iterable[int | None]) -> None:
        """Calls with these thread counts will come. Does not wait for what they need to load."""

    def run(self, cases: Sequence[Case], timeout: float) -> list[list[Reply]]:
        """Replies to each case's calls. They may end early, and do after a crash or a hang."""

    def restart(self) -> None:
        """Forgets all state, and frees what the target holds. The next call starts afresh."""
