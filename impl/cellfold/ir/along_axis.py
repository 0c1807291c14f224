"""The core operations that work along one axis, on each line by itself: scan, take and scatter."""

from dataclasses import dataclass

import numpy as np

from cellfold.base.dtypes import INTEGERS
from cellfold.base.errors import DTypeMismatch, InvalidArgument, ShapeMismatch
from cellfold.ir.expression import Expression, Fold
from cellfold.ir.map_reduce import require_takes
from cellfold.ir.operations import Operation, Type
from cellfold.plan.shapes import Shape
from cellfold.plan.views import replaced


@dataclass(frozen=True)
class Scan(Operation):
    """Cell i of a line is the fold of its elements up to and including number i."""

    name = "scan"
    axis: int
    fold: Fold

    def result(self, *inputs: Type) -> Type:
        (tensor,) = inputs
        _require_axis(self.name, tensor.shape, self.axis)
        require_takes(self.name, self.fold, inputs)
        return Type(tensor.shape, np.dtype(self.fold.finish.dtype))


@dataclass(frozen=True)
class Indexed(Operation):
    """The second operand holds positions along the axis of the first, each of which is checked.

    It has the first's rank. Lines share their positions along each axis where its extent is 1.
    """

    axis: int

    @property
    def checks_indices(self) -> bool:
        return True

    def lines(self, tensor: Type, indices: Type) -> Shape:
        """The first operand's shape, with as many cells in a line as there are positions."""
        _require_axis(self.name, tensor.shape, self.axis)
        if indices.dtype not in INTEGERS:
            raise DTypeMismatch(self.name, [indices.dtype], "indices are int32 or int64")
        if len(indices.shape) == len(tensor.shape):
            shape = replaced(tensor.shape, self.axis, indices.shape[self.axis])
            if all(own in (1, extent) for own, extent in zip(indices.shape, shape, strict=True)):
                return shape
        raise ShapeMismatch(self.name, tensor.shape, indices.shape)


class Take(Indexed):
    """Cell i of a line is the element at position number i."""

    name = "take"

    def result(self, *inputs: Type) -> Type:
        tensor, indices = inputs
        return Type(self.lines(tensor, indices), tensor.dtype)


@dataclass(frozen=True)
class Scatter(Indexed):
    """Fold each element of the third operand, in order, into the cell at its position."""

    name = "scatter_add"
    step: Expression

    def result(self, *inputs: Type) -> Type:
        tensor, indices, source = inputs
        if source.shape != self.lines(tensor, indices):
            raise ShapeMismatch(self.name, tensor.shape, source.shape)
        given = tensor.dtype.name, source.dtype.name
        if (self.step.dtype, *self.step.inputs) != (given[0], *given):
            raise DTypeMismatch(self.name, [list(self.step.inputs), list(given)])
        return tensor


def _require_axis(name: str, shape: Shape, axis: int) -> None:
    if axis not in range(len(shape)):
        raise InvalidArgument(name, shape, "a program counts axes from the start")
