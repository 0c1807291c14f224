"""Find every way that code takes as its sizes grow, and the smallest sizes that take each."""

from collections.abc import Callable, Iterator
from typing import Any

from cellfold_laws.provers.integers import Bool, Int, Symbol
from cellfold_laws.provers.symbolic import Path, Undecided
from cellfold_spec.law import NotApplicable

_MOST_WAYS = 32

_answers: dict[tuple[Any, ...], Any] = {}
"""What Z3 said, by the facts that it was given. Most runs ask just what an earlier one did."""


class _Way(Path):
    def wraps(self, dividend: Int, modulus: int) -> None:
        """A division by a constant is a branch in disguise: small numbers never reach it."""
        bool(abs(dividend) < modulus)

    def value_of(self, number: Int) -> int:
        raise Undecided(f"the code needs a plain integer for {number}")

    def remembered(self, question: Any, ask: Callable[[], Any]) -> Any:
        key = (question, *(fact.id for fact in self._facts))
        if key not in _answers:
            _answers[key] = ask(), tuple(self._facts)  # An id is only good while its formula lives.
        return _answers[key][0]

    def _possible(self, condition: Bool) -> tuple[bool, bool]:
        possible = super()._possible
        return self.remembered(condition.id, lambda: possible(condition))  # type: ignore[no-any-return]


def ways(run: Callable[[Path], object]) -> Iterator[tuple[dict[str, int], BaseException | None]]:
    """For each path through `run`: its smallest values, and why it was cut short, if it was."""
    pending: list[list[bool]] = [[]]
    for number in range(_MOST_WAYS):
        Symbol.decider = way = _Way(pending.pop(0), pending)
        why: BaseException | None = None
        try:
            run(way)
        except (Exception, Undecided) as error:
            why = error
        if pending and number == _MOST_WAYS - 1:
            why = Undecided(f"there are over {_MOST_WAYS} ways")
        values = way.remembered("smallest", way.smallest)
        if values is not None and not isinstance(why, NotApplicable):
            yield values, why
        if not pending:
            return
