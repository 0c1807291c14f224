"""Which kinds of fault one operation and dtype have had no telling case for, and why."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from cellfold_laws.check.operations_and_laws import LAWS, within
from cellfold_laws.check.probes.probe import FAR, PLAIN, THREADS, Kind
from cellfold_laws.check.xfail_cover import Xfails

#: Why a case was not judged, or why there was none.
DECLINED, MISSING, SLOW, MASKED, UNPLANNED = "declined", "missing", "slow", "masked", "unplanned"
#: With a reference: it refuses the values, an operation has no rule, or the enclosure is too wide.
INVALID, UNRULED, COARSE = "invalid", "unruled", "coarse"

_LEVELS = {law.kind: law.level for law in LAWS.values()}
_WHY = {
    UNPLANNED: "no case for it fits the flags and the checker's limit on size",
    SLOW: "the target is too slow; --budget and --timeout allow more",
    MASKED: "accepted findings hide its cases; rule their input out with a flag, such as "
    "--multiple-of or --max-extent, or record their cases with --write-xfails",
    DECLINED: "the target declined its cases",
    MISSING: "its cases have no reply",
    INVALID: "the reference refuses its cases, or has no bits in cellfold for them",
    UNRULED: "an operation has no rule",
    COARSE: "the resolving power is too coarse; check the reference's layers one at a time",
}
_NO_THREADS = "the thread count cannot be varied for vectors, for a fork, or on one processor"


@dataclass
class Coverage:
    """`untold` maps each kind to why its last telling case was not judged."""

    untold: dict[Kind, str] = field(default_factory=dict)
    #: The ids and symptoms of the accepted failures of a kind's cases.
    hidden_by: dict[Kind, set[tuple[str, str]]] = field(default_factory=lambda: defaultdict(set))

    def tell(self, kinds: Iterable[Kind]) -> None:
        for kind in kinds:
            self.untold.pop(kind, None)

    def leave(self, kinds: Collection[Kind], how: str) -> None:
        self.untold.update((kind, how) for kind in kinds if kind in self.untold)
        self.tell(FAR.intersection(kinds) if how != SLOW else ())

    def hide(self, kinds: Iterable[Kind], id_: str, symptom: str, law: str) -> None:
        """A case failed as an xfail expects. That is the verdict on the kind of its own `law`."""
        for kind in set(kinds) - {PLAIN}:
            self.hidden_by[kind].add((id_, symptom))
            self.tell([kind] * (kind.name == LAWS[law].kind))

    def missing(self, level: str) -> list[Kind]:
        return [kind for kind in self.untold if within(_LEVELS[kind.name], level)]

    def gaps(self, level: str, xfails: Xfails, excused: Iterable[Kind]) -> Iterator[str]:
        """An xfail that names its cases by a condition vouches for them, whatever their kind."""
        by_reason: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for kind in sorted(set(self.missing(level)) - set(excused)):
            if not any((xfails.cover_of(id_) or {}).get(s) for id_, s in self.hidden_by[kind]):
                unvaried = kind == THREADS and self.untold[kind] == UNPLANNED
                by_reason[_NO_THREADS if unvaried else _WHY[self.untold[kind]]][kind.name] += [
                    kind.part
                ]
        for why, kinds in by_reason.items():
            names = (f"{n} ({', '.join(parts)})" if any(parts) else n for n, parts in kinds.items())
            yield f"no telling case for {', '.join(names)}: {why}"
