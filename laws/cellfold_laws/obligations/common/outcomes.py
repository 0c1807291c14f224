"""What a call of shipped code came to, in the spec's terms."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

import cellfold as cf
from cellfold.base.errors import CellfoldError
from cellfold_spec.law import Refusal, Refused
from cellfold_spec.operations import Answer
from cellfold_spec.problems import Outcome, Problem
from cellfold_spec.status import State

T = TypeVar("T")


def refusal_of(error: CellfoldError) -> Refusal:
    return Refusal(type(error).__name__)


def problem_of(error: CellfoldError) -> Problem:
    shapes = tuple(vars(error)[name] for name in ("shape", "left", "right") if name in vars(error))
    return Problem(error.operation, refusal_of(error), shapes)


def state_of(tensor: cf.Tensor) -> State:
    cleared, error = tensor.check()
    problem = None if error is None else problem_of(error)
    return State(cleared.numpy(), tensor.workers, problem, tensor.fill)


def error_of(attempt: Callable[[], object]) -> CellfoldError | None:
    try:
        attempt()
    except CellfoldError as error:
        return error
    return None


def result_of(attempt: Callable[[], T]) -> T | Refusal:
    try:
        return attempt()
    except CellfoldError as error:
        return refusal_of(error)


def outcome_of(attempt: Callable[[], Any]) -> Outcome:
    """`attempt` gives a shape or something that has one."""
    try:
        result = attempt()
    except CellfoldError as error:
        return problem_of(error)
    return tuple(getattr(result, "shape", result))


def several(results: Any) -> Sequence[Any]:
    return results if isinstance(results, tuple | list) else [results]


def answer_of(attempt: Callable[..., Any], *arguments: Any) -> Answer:
    """What an operation or its definition comes to."""
    try:
        return [np.asarray(result) for result in several(attempt(*arguments))]
    except CellfoldError as error:
        return refusal_of(error)
    except Refused as error:
        return error.refusal
