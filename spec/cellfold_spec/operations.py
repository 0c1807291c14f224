"""The laws that hold of every public operation, whatever it computes."""

from collections.abc import Sequence

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.problems import Problem
from cellfold_spec.status import State, after

Answer = Sequence[Array] | Refusal
"""What a call comes to: its results, of which most operations have one, or why there are none."""


def agree(ours: Answer, theirs: Answer) -> bool:
    if isinstance(ours, Refusal) or isinstance(theirs, Refusal):
        return ours is theirs
    return len(ours) == len(theirs) and all(map(same_bits, ours, theirs))


@law
def operation_gives_its_bits(defined: Answer, given: Answer) -> bool:
    """Where its definition has a result, an operation has that shape, dtype and every bit."""
    assume(not isinstance(defined, Refusal))
    return agree(given, defined)


@law
def operation_refuses_as_defined(defined: Refusal | None, refused: Refusal | None) -> bool:
    """An operation refuses just the calls that its definition refuses, for the same reason."""
    return refused == defined


@law
def operation_passes_on_status(
    operands: Sequence[State], attempts: Sequence[Array | Problem], results: Sequence[State]
) -> bool:
    """Under sticky errors each result has the first failed operand's problem, or else the call's.

    `attempts` has, for each result, what the call gives or raises on the operands' cells.
    """
    return list(results) == [after(operands, attempt) for attempt in attempts]


@law
def operation_compiles_to_itself(eager: Answer, compiled: Answer) -> bool:
    """Compiled, an operation gives the bits that it gives eagerly, or the same refusal."""
    return agree(compiled, eager)
