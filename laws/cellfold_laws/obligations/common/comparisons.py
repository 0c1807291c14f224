"""Fixed lists of calls, each held to its definition."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import cellfold as cf
from cellfold_laws.obligations.common.outcomes import answer_of
from cellfold_laws.provers.claims import Result, describe
from cellfold_spec.law import NotApplicable, Refusal
from cellfold_spec.operations import Answer


class Comparison(NamedTuple):
    """`what` is shown only on a failure, so it need not be text yet."""

    what: Any
    defined: Callable[[], Any]
    given: Callable[[], Any]


def each(law: Callable[[Any, Any], bool]) -> Callable[[Answer, Answer], bool]:
    """A law of two arrays, on each result. What the definition refuses must be refused alike."""

    def holds(defined: Answer, given: Answer) -> bool:
        if isinstance(defined, Refusal) or isinstance(given, Refusal):
            return defined is given
        return len(defined) == len(given) and all(map(law, defined, given))

    return holds


def same_refusal(law: Callable[[Any, Any], bool]) -> Callable[[Answer, Answer], bool]:
    """A law of two refusals, each of which is None if there are results."""
    return lambda *answers: law(*(it if isinstance(it, Refusal) else None for it in answers))


def sweep(holds: Callable[[Answer, Answer], bool], comparisons: Iterable[Comparison]) -> Result:
    """Each is run before the next is made, so its functions may use a loop's variables."""
    count = 0
    with cf.context(engine="inline"):
        for what, defined, given in comparisons:
            expected = answer_of(defined)
            try:
                if not holds(expected, found := answer_of(given)):
                    return Result("refuted", f"{what} gives {found!s:.300}, not {expected!s:.300}")
            except NotApplicable:
                continue
            except Exception as error:
                return Result("refuted", f"{what}: {describe(error)}")
            count += 1
    return Result("tested", f"{count} cases") if count else Result("inconclusive", "no case ran")
