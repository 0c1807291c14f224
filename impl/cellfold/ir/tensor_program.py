"""Tensor programs: straight-line definitions of immutable values, each by one core operation."""

from dataclasses import dataclass, field

import numpy as np

from cellfold.ir.operations import Operation, Type
from cellfold.plan.shapes import Shape, count_of


@dataclass(frozen=True)
class Value:
    """A parameter, or the result of one definition."""

    number: int
    shape: Shape
    dtype: np.dtype

    @property
    def count(self) -> int:
        return count_of(self.shape)

    @property
    def type(self) -> Type:
        return Type(self.shape, self.dtype)


@dataclass(frozen=True)
class Definition:
    """`where` is the line of the user's source that it came from."""

    value: Value
    operation: Operation
    inputs: tuple[Value, ...] = ()
    where: str = field(default="", compare=False)


@dataclass(frozen=True)
class TensorProgram:
    name: str
    parameters: tuple[Value, ...]
    definitions: tuple[Definition, ...]
    results: tuple[Value, ...]
