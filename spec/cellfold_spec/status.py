"""The status of a tensor, when errors are sticky: usable, or failed with a problem.

A failed tensor still has cells, which only `check` brings back into view.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.problems import Problem
from cellfold_spec.shapes import Shape


@dataclass(frozen=True, eq=False)
class State:
    """All that can be seen of a tensor."""

    cells: Array
    workers: int
    problem: Problem | None = None
    fill: float | None = None

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, State)
            and same_bits(self.cells, other.cells)
            and (self.workers, self.problem, self.fill)
            == (other.workers, other.problem, other.fill)
        )


def first_problem(operands: Sequence[State]) -> Problem | None:
    return next((operand.problem for operand in operands if operand.problem is not None), None)


def after(operands: Sequence[State], attempt: Array | Problem) -> State:
    """The result of an operation on one or more tensors.

    `attempt` is what the operation makes of their cells. A problem that an operand has already
    wins over it, and a failed result keeps the first operand's cells.
    """
    first = replace(operands[0], workers=max(operand.workers for operand in operands))
    outcome = first_problem(operands) or attempt
    if isinstance(outcome, Problem):
        return replace(first, problem=outcome)
    return replace(first, cells=outcome)


def check(state: State) -> tuple[State, Problem | None]:
    """The tensor with its status cleared, and the problem that it had."""
    return replace(state, problem=None), state.problem


def with_workers(state: State, workers: int) -> State:
    """The same cells and status. A count of 0 is raised to 1."""
    return replace(state, workers=max(workers, 1))


def reject(state: State, operation: str) -> State:
    """Fail a usable tensor with an invalid argument. A failed one keeps its problem."""
    return after([state], Problem(operation, Refusal.INVALID_ARGUMENT, (state.cells.shape,)))


def text(problem: Problem) -> str:
    """How a problem about shapes prints."""
    shown = [_show(shape) for shape in problem.shapes]
    reason = {
        Refusal.SHAPE_MISMATCH: "shapes {} and {} do not match",
        Refusal.INVALID_SHAPE: "shape {} is invalid or exceeds the machine capacity",
        Refusal.INVALID_ARGUMENT: "invalid argument for shape {}",
    }[problem.reason]
    return f"{problem.operation}: {reason.format(*shown)}"


def _show(shape: Shape) -> str:
    return "[" + ", ".join(str(extent) for extent in shape) + "]"


@law
def first_failure_wins(operands: Sequence[State], result: State, calls: int) -> bool:
    """The leftmost failed operand's problem is passed on, and no user's function is called."""
    assume(first_problem(operands) is not None)
    return result.problem == first_problem(operands) and calls == 0


@law
def failure_writes_nothing(operands: Sequence[State], result: State) -> bool:
    """Once cleared, a failed result is its first operand: no partial result shows."""
    assume(result.problem is not None)
    return same_bits(result.cells, operands[0].cells)


@law
def sticky_is_raised_later(raised: Problem | None, carried: Problem | None) -> bool:
    """An operation carries, when errors are sticky, just the problem that it otherwise raises."""
    return carried == raised


@law
def failed_tensors_cannot_be_read(state: State, raised: Sequence[Problem | None]) -> bool:
    """Every way to read the values raises the tensor's problem, if and only if it has one."""
    return all(problem == state.problem for problem in raised)


@law
def problem_text(problem: Problem, message: str) -> bool:
    """A problem prints as its operation and its reason. A hint in brackets may follow."""
    return message == text(problem) or message.startswith(f"{text(problem)} (")


@law
def result_inherits_workers_and_fill(operands: Sequence[State], result: State) -> bool:
    """A result has the largest worker count of its operands, and the first one's fill."""
    return result.workers == max(it.workers for it in operands) and result.fill == operands[0].fill


@law
def histories_follow_the_model(model: Sequence[State], seen: Sequence[State]) -> bool:
    """After any operations, failures and checks, every tensor made so far is as defined.

    So no operation changes its operands, and nothing but `check` clears a failure.
    """
    return list(seen) == list(model)
