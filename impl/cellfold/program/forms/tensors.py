"""Tensor programs: straight-line definitions of immutable values, by six core operations.

Constant elements are held as words: their bit patterns, read as unsigned integers.
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cellfold.plan.shapes import Shape, count_of
from cellfold.program.forms.nest import Nest
from cellfold.program.forms.trees import Tree


@dataclass(frozen=True)
class Value:
    """A parameter, or the result of one definition."""

    number: int
    shape: Shape
    dtype: np.dtype

    @property
    def count(self) -> int:
        return count_of(self.shape)


Position = int | Value
"""Where to go along one axis: a constant, or an integer value of rank 0."""


@dataclass(frozen=True)
class Splat:
    """One constant in every cell."""

    word: int


@dataclass(frozen=True, eq=False)
class Literal:
    """Any other constant tensor: a read-only, dense, row-major array."""

    values: np.ndarray


@dataclass(frozen=True)
class Get:
    tensor: Value
    index: tuple[Position, ...]


@dataclass(frozen=True)
class Set:
    tensor: Value
    index: tuple[Position, ...]
    element: Value


@dataclass(frozen=True)
class Broadcast:
    tensor: Value


@dataclass(frozen=True)
class MapReduce:
    inputs: tuple[Value, ...]
    nest: Nest


@dataclass(frozen=True)
class Pad:
    """`word` fills the new cells. If it is None, they repeat the nearest edge."""

    tensor: Value
    before: Shape
    after: Shape
    word: int | None


@dataclass(frozen=True)
class Concat:
    parts: tuple[Value, ...]
    axis: int


Operation = Splat | Literal | Get | Set | Broadcast | MapReduce | Pad | Concat


def operands(operation: Operation) -> tuple[Value, ...]:
    """The values that an operation reads."""
    match operation:
        case Get(tensor, _):
            return (tensor, *computed_positions(operation))
        case Set(tensor, _, element):
            return (tensor, element, *computed_positions(operation))
        case Broadcast(tensor) | Pad(tensor):
            return (tensor,)
        case MapReduce(values) | Concat(values):
            return values
    return ()


def computed_positions(operation: Operation) -> tuple[Value, ...]:
    """The positions that are known, and checked, only when the program runs."""
    index = operation.index if isinstance(operation, Get | Set) else ()
    return tuple(position for position in index if isinstance(position, Value))


@dataclass(frozen=True)
class Definition:
    """`where` is the line of the user's source that it came from."""

    value: Value
    operation: Operation
    where: str = field(default="", compare=False)


@dataclass(frozen=True, repr=False)
class Program:
    """A tensor program. Print it, or call it to run its operations one by one.

    `takes` and `gives` say how the parameters and results sit in nested tuples. Without them the
    parameters are the arguments, and the results are a tuple.
    """

    name: str
    parameters: tuple[Value, ...]
    definitions: tuple[Definition, ...]
    results: tuple[Value, ...]
    takes: Tree | None = None
    gives: Tree | None = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        from cellfold.program.running.runner import run_program

        return run_program(self, arguments, keywords)

    def __str__(self) -> str:
        from cellfold.program.forms.text import show_program

        return show_program(self)

    def __repr__(self) -> str:
        return f"<Program {self.name}: {len(self.definitions)} definitions>"
