"""The record of what a traced function does to its tensors."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cellfold.base.bits import bits, compact, repeated_word
from cellfold.ir.map_reduce import MapReduce, copying, with_constants
from cellfold.ir.operations import Literal, Operation, Splat, Type
from cellfold.ir.tensor_program import Definition, Value
from cellfold.ops.bind import result_of
from cellfold.tensor.tensor import Tensor, borrow
from cellfold.tensor.traced import Traced, refusal, source_line


class Recorder:
    """The definitions of one trace, so far."""

    def __init__(self) -> None:
        self.definitions: list[Definition] = []
        self.open = True
        self._count = 0
        self._literals: dict[tuple[Type, bytes], list[tuple[np.ndarray, Value]]] = {}

    def new(self, of: Type) -> Traced:
        self._count += 1
        return Traced(self, Value(self._count - 1, *of))

    def require_open(self, operand: Traced) -> None:
        if not self.open:
            raise refusal("a traced tensor is used after its trace", operand)

    def record(self, name: str, operation: Operation, operands: Sequence[Any]) -> Traced:
        """A plain copy is its operand, an empty one needs none, and nor do single constants."""
        result = result_of(name, operation, *(Type(x.shape, x.dtype) for x in operands))
        if isinstance(operation, MapReduce) and not operation.reduction:
            if operation == copying(*result) and operands[0].shape == result.shape:
                return Traced(self, self.value(name, operands[0]))
            if operation.copies and 0 in result.shape:
                return self._define(result, Splat(*result, 0))
            words = tuple(
                None if isinstance(x, Traced) or x.shape else int(bits(borrow(name, x)))
                for x in operands
            )
            if words.count(None) < len(words):
                operation = with_constants(operation, words)
                operands = [x for x, word in zip(operands, words, strict=True) if word is None]
        return self._define(result, operation, tuple(self.value(name, x) for x in operands))

    def value(self, name: str, operand: Any) -> Value:
        """An operand's value in this trace. One that is not traced is a constant, as it is now."""
        if isinstance(operand, Traced):
            if operand.recorder is not self:
                raise refusal("a traced tensor is used in another trace", operand)
            return operand.value
        array = borrow(name, operand)
        of = Type(array.shape, array.dtype)
        if (word := repeated_word(compact(array))) is not None:
            return self._define(result_of(name, splat := Splat(*of, word)), splat).value
        result_of(name, Splat(*of, 0))
        sample = bits(array).flat[:: -(-array.size // 64)].tobytes()
        for known, value in (alike := self._literals.setdefault((of, sample), [])):
            if np.array_equal(bits(known), bits(array)):
                return value
        literal = Literal(operand.numpy() if isinstance(operand, Tensor) else array)
        alike.append((literal.values, self._define(of, literal).value))
        return alike[-1][1]

    def _define(self, of: Type, operation: Operation, inputs: tuple[Value, ...] = ()) -> Traced:
        result = self.new(of)
        self.definitions.append(Definition(result.value, operation, inputs, source_line()))
        return result
