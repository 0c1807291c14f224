"""Test a claim with Hypothesis, on the compiled code."""

import textwrap
from collections.abc import Callable
from typing import Any

import hypothesis
from hypothesis import strategies
from hypothesis.errors import FlakyFailure, HypothesisException, Unsatisfiable
from hypothesis.stateful import RuleBasedStateMachine, run_state_machine_as_test

from cellfold_laws.provers import dealing
from cellfold_laws.provers.claims import Result, describe
from cellfold_spec.law import NotApplicable

Draw = Callable[..., Any]
"""`draw(strategy, label)`. What is drawn is shown in a counterexample."""

PHASES = [hypothesis.Phase.generate, hypothesis.Phase.shrink]


class _False(Exception):
    pass


def settings(cases: int, seed: int, **more: Any) -> hypothesis.settings:
    """The same seed gives the same cases, however slow the machine is."""
    return hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=cases,
        database=None,
        deadline=None,
        derandomize=False,
        print_blob=False,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=PHASES,
        backend=dealing.backend(seed),
        **more,
    )


def drawing(data: strategies.DataObject) -> Draw:
    """Hypothesis takes a label only by its keyword."""
    return lambda strategy, label=None: data.draw(strategy, label=label)


def sample(claim: Callable[[Draw], bool], cases: int, seed: int) -> Result:
    passed = 0

    @hypothesis.seed(seed)
    @settings(cases, seed)
    @hypothesis.given(strategies.data())
    def test(data: strategies.DataObject) -> None:
        nonlocal passed
        try:
            holds = claim(drawing(data))
        except NotApplicable:
            hypothesis.reject()
        if not holds:
            raise _False
        passed += 1

    return _outcome(test, lambda: passed)


def explore(machine: type[RuleBasedStateMachine], cases: int, steps: int, seed: int) -> Result:
    """Run a state machine, whose rules assert the laws."""
    runs = 0

    def fresh() -> RuleBasedStateMachine:
        nonlocal runs
        runs += 1
        return machine()

    def test() -> None:
        chosen = settings(cases, seed, stateful_step_count=steps)
        run_state_machine_as_test(hypothesis.seed(seed)(fresh), settings=chosen)  # type: ignore[arg-type]

    return _outcome(test, lambda: runs)


def _outcome(test: Callable[[], None], count: Callable[[], int]) -> Result:
    try:
        test()
    except Unsatisfiable:
        pass
    except Exception as error:
        if isinstance(error, HypothesisException) and not isinstance(error, FlakyFailure):
            return Result("inconclusive", describe(error))
        notes = [note for note in getattr(error, "__notes__", []) if "data=data(" not in note]
        lines = notes if isinstance(error, _False) else [*notes, describe(error)]
        return Result("refuted", "\n".join(textwrap.shorten(line, 800) for line in lines))
    if not count():
        return Result("inconclusive", "no generated case reaches the claim")
    return Result("tested", f"{count()} cases")
