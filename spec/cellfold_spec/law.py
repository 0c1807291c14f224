"""What a law is: a named predicate that is true of everything that it assumes.

Laws over integers use only comparisons, arithmetic and branches, so the same text runs on plain
values, under Z3 and under CrossHair.
"""

import enum
from collections.abc import Callable
from typing import TypeVar

__all__ = ["LAWS", "NotApplicable", "Refusal", "Refused"]

Predicate = TypeVar("Predicate", bound=Callable[..., bool])

LAWS: dict[str, Callable[..., bool]] = {}


def law(predicate: Predicate) -> Predicate:
    """Register a law. Its name is the function's, and its statement is the docstring."""
    if predicate.__name__ in LAWS:
        raise ValueError(f"two laws are named {predicate.__name__}")
    LAWS[predicate.__name__] = predicate
    return predicate


class NotApplicable(Exception):
    """The law says nothing about these values. That is neither a pass nor a failure."""


def assume(condition: bool) -> None:
    if not condition:
        raise NotApplicable


class Refusal(enum.Enum):
    """Why an operation gives no result. Each value is the name of the error that reports it."""

    RANK_MISMATCH = "RankMismatch"
    INNER_DIMENSION_MISMATCH = "InnerDimensionMismatch"
    SHAPE_MISMATCH = "ShapeMismatch"
    INVALID_SHAPE = "InvalidShape"
    INVALID_ARGUMENT = "InvalidArgument"
    DTYPE_MISMATCH = "DTypeMismatch"
    FILE_FAULT = "FileFault"
    MISSING_NAME = "MissingName"
    CANNOT_BUFFERIZE = "CannotBufferize"


class Refused(ValueError):
    """Raised by a definition for arguments that have no result."""

    def __init__(self, refusal: Refusal) -> None:
        super().__init__(refusal)
        self.refusal = refusal
