"""Sweeps whose cases come from a seed, which costs less than Hypothesis where cases are cheap."""

import random
from collections.abc import Callable
from typing import Any

from cellfold_laws.obligations import Bound, F, Law, obligation
from cellfold_laws.provers.claims import Result, describe
from cellfold_spec.law import NotApplicable

Note = Callable[[Any], None]
"""Takes what a counterexample should show."""


def seeded_sweep(law: Law, scope: str, cases: Bound) -> Callable[[F], F]:
    """Register `claim(rng, note) -> bool`. It is tried until it has applied to that many cases."""

    def decorate(claim: F) -> F:
        @obligation(law, "sweep", scope, cases=cases)
        def _(seed: int, cases: int) -> Result:
            rng, passed = random.Random(seed), 0
            for _ in range(100 * cases):
                notes: list[Any] = []
                try:
                    if not claim(rng, notes.append):
                        return Result("refuted", "\n".join(map(str, notes)))
                except NotApplicable:
                    continue
                except Exception as error:
                    return Result("refuted", "\n".join(map(str, [*notes, describe(error)])))
                if (passed := passed + 1) == cases:
                    return Result("tested", f"{passed} cases")
            return Result("inconclusive", f"only {passed} cases reach the claim")

        return claim

    return decorate
