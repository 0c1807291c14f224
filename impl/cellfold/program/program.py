"""A tensor program that can be printed and called."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cellfold.base.bits import element
from cellfold.ir.operations import Literal, Splat
from cellfold.ir.tensor_program import TensorProgram, Value
from cellfold.ops.bind import bind, operand
from cellfold.ops.layout import copy
from cellfold.program.boundary import Arguments, deliver, require_match
from cellfold.program.liveness import reachable
from cellfold.program.text import show_program
from cellfold.program.trees import Tree
from cellfold.program.type_check import require_well_typed
from cellfold.tensor import Tensor
from cellfold.tensor.traced import CompiledFunction


@dataclass(frozen=True, repr=False)
class Program(TensorProgram, CompiledFunction):
    """A tensor program. Print it, or call it to run its operations one by one.

    `takes` and `gives` say how the parameters and results sit in nested tuples. Without them the
    parameters are the arguments, and the results are a tuple.
    """

    takes: Tree | None = None
    gives: Tree | None = None

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        given = Arguments.of(arguments, keywords)
        require_well_typed(self)
        require_match(self, self.takes, given)
        return deliver(self, self.gives, given.leaves, functools.partial(evaluate, self))

    def __str__(self) -> str:
        return show_program(self)

    def __repr__(self) -> str:
        return f"<Program {self.name}: {len(self.definitions)} definitions>"


def evaluate(program: TensorProgram, inputs: Sequence[Any]) -> list[Any]:
    """Each definition goes through `bind`, so with traced inputs this inlines the program."""
    values: dict[Value, Any] = dict(zip(program.parameters, inputs, strict=True))

    def read(value: Value) -> Any:
        x = operand(program.name, values[value])
        return x.expect() if isinstance(x, Tensor) else x

    for definition in reachable(program):
        match definition.operation:
            case Splat(shape, dtype, word):
                result: Any = np.broadcast_to(element(word, dtype), shape)
            case Literal(array):
                result = array
            case operation:
                result = bind(operation.name, operation, *map(read, definition.inputs))
        values[definition.value] = result
    return [copy(x) if isinstance(x, np.ndarray) else x for x in map(read, program.results)]
