"""Why an operation fails: its name, a reason, and the shapes at fault."""

from dataclasses import dataclass

from cellfold_spec.law import Refusal
from cellfold_spec.shapes import Shape


@dataclass(frozen=True)
class Problem:
    operation: str
    reason: Refusal
    shapes: tuple[Shape, ...]


Outcome = Shape | Problem
"""What an operation makes of its arguments: the result's shape, or why there is no result."""


def invalid_argument(operation: str, shape: Shape) -> Problem:
    return Problem(operation, Refusal.INVALID_ARGUMENT, (shape,))


def invalid_shape(operation: str, shape: Shape) -> Problem:
    return Problem(operation, Refusal.INVALID_SHAPE, (shape,))


def shape_mismatch(operation: str, left: Shape, right: Shape) -> Problem:
    return Problem(operation, Refusal.SHAPE_MISMATCH, (left, right))
