"""The core operations. Each is a value that holds all but its operands, and has a typing rule.

Constant elements are held as words: their bit patterns, read as unsigned integers.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from cellfold.base.arguments import one_dtype
from cellfold.base.bits import sealed
from cellfold.base.errors import DTypeMismatch, InvalidArgument
from cellfold.plan.assembly import edge_shape, padded_shape, plan_concat
from cellfold.plan.shapes import MAX_SPAN, Shape
from cellfold.plan.views import whole


class Type(NamedTuple):
    shape: Shape
    dtype: np.dtype


class Operation:
    name: ClassVar[str]

    def result(self, *inputs: Type) -> Type:
        """What the operation gives for operands of these types, or an error."""
        raise NotImplementedError

    @property
    def checks_indices(self) -> bool:
        """Whether it may refuse its operands for their values."""
        return False


@dataclass(frozen=True)
class Splat(Operation):
    """One constant in every cell."""

    name = "splat"
    shape: Shape
    dtype: np.dtype
    word: int

    def result(self, *inputs: Type) -> Type:
        require_word(self.word, self.dtype)
        return Type(self.shape, self.dtype)


@dataclass(frozen=True, eq=False)
class Literal(Operation):
    """Any other constant of a program. It keeps a copy of values that could still change."""

    name = "literal"
    values: np.ndarray

    def __post_init__(self) -> None:
        object.__setattr__(self, "values", sealed(self.values))

    def result(self, *inputs: Type) -> Type:
        return Type(self.values.shape, self.values.dtype)


@dataclass(frozen=True)
class AtIndex(Operation):
    """Each None in the index stands for one of the last operands, an integer of rank 0."""

    index: tuple[int | None, ...]

    @property
    def checks_indices(self) -> bool:
        return None in self.index

    def require_index(self, shape: Shape, computed: Sequence[Type]) -> None:
        require_index(self.name, shape, self.index)
        if len(computed) != self.index.count(None) or any(
            it.shape or it.dtype.kind != "i" for it in computed
        ):
            raise InvalidArgument(self.name, shape, "an index must be an integer of rank 0")


class Get(AtIndex):
    """One cell of a tensor."""

    name = "get"

    def result(self, *inputs: Type) -> Type:
        tensor, *computed = inputs
        self.require_index(tensor.shape, computed)
        return Type((), tensor.dtype)


class Set(AtIndex):
    """The first operand, with the second in place of one cell."""

    name = "set"

    def result(self, *inputs: Type) -> Type:
        tensor, element, *computed = inputs
        self.require_index(tensor.shape, computed)
        if element.shape:
            raise InvalidArgument(self.name, tensor.shape, "the element must have rank 0")
        return Type(tensor.shape, one_dtype(self.name, (tensor.dtype, element.dtype)))


@dataclass(frozen=True)
class Broadcast(Operation):
    """Repeat the axes of extent 1 of a tensor that has the result's rank."""

    name = "broadcast"
    shape: Shape

    def result(self, *inputs: Type) -> Type:
        ((shape, dtype),) = inputs
        axes = zip(shape, self.shape, strict=False)
        if len(shape) != len(self.shape) or any(n not in (1, m) for n, m in axes):
            raise InvalidArgument(self.name, shape, "each extent must stay or be 1")
        return Type(self.shape, dtype)


@dataclass(frozen=True)
class Pad(Operation):
    """`word` fills the new cells. If it is None, they repeat the nearest edge."""

    name = "pad"
    before: Shape
    after: Shape
    word: int | None

    def result(self, *inputs: Type) -> Type:
        ((shape, dtype),) = inputs
        if self.word is None:
            return Type(edge_shape(shape, self.before, self.after, MAX_SPAN), dtype)
        require_word(self.word, dtype)
        return Type(padded_shape(self.name, shape, self.before, self.after, MAX_SPAN), dtype)


@dataclass(frozen=True)
class Concat(Operation):
    name = "concat"
    axis: int

    def result(self, *inputs: Type) -> Type:
        shape = plan_concat([whole(part.shape) for part in inputs], self.axis, MAX_SPAN).shape
        if self.axis < 0:
            raise InvalidArgument(self.name, shape, "a program counts axes from the start")
        return Type(shape, one_dtype(self.name, (part.dtype for part in inputs)))


def require_index(operation: str, shape: Shape, index: Sequence[int | None]) -> None:
    if len(index) != len(shape):
        why = f"it takes one index for each axis, not {len(index)}"
        raise InvalidArgument(operation, shape, why)
    for at, extent in zip(index, shape, strict=True):
        if at is not None and not (isinstance(at, int) and 0 <= at < extent):
            raise InvalidArgument(operation, shape, f"index {at} is out of range")


def require_word(word: int, dtype: np.dtype) -> None:
    end = 2 if dtype.kind == "b" else 256**dtype.itemsize
    if not (isinstance(word, int) and 0 <= word < end):
        raise DTypeMismatch("program", [dtype], f"{word!r} is not the bits of an element")
