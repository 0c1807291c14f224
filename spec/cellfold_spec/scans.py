"""Scans. A scan keeps each running total of a fold, where a reduction keeps only the last."""

import operator

from cellfold_spec import reductions
from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, changed, from_start, is_axis, require, tabulate
from cellfold_spec.elementwise import Element
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.problems import Outcome, invalid_argument
from cellfold_spec.shapes import Index, Shape

__all__ = ["cumulative_sum"]


def _has_axis(shape: Shape, axis: int | None) -> bool:
    """Only a vector's axis goes without saying."""
    return len(shape) == 1 if axis is None else is_axis(shape, axis)


def _scanned(shape: Shape, axis: int | None, include_initial: bool) -> Shape:
    along = 0 if axis is None else axis
    return changed(shape, along, shape[along] + 1) if include_initial else shape


def cumulative_sum(
    tensor: Array, axis: int | None = None, *, include_initial: bool = False
) -> Array:
    """Cell i along the axis is the `sum` of the first i + 1 elements.

    With `include_initial` it is that of the first i, so the sum of nothing comes first. Each cell
    of a half dtype is rounded from the float32 total, and no later cell sees that rounding.
    """
    require(tensor.dtype.kind != "b", Refusal.DTYPE_MISMATCH)
    require(_has_axis(tensor.shape, axis), Refusal.INVALID_ARGUMENT)
    along = from_start(tensor.shape, axis or 0)

    def cell(index: Index) -> Element:
        count = index[along] + (not include_initial)
        terms = tabulate((count,), tensor.dtype, lambda at: tensor[changed(index, along, *at)])
        return reductions.sum(terms, 0)[()]

    return tabulate(_scanned(tensor.shape, axis, include_initial), tensor.dtype, cell)


@law
def cumulative_sum_shape(
    shape: Shape, axis: int | None, include_initial: bool, outcome: Outcome
) -> bool:
    """A running sum keeps its operand's shape. The initial zero makes its axis longer by one."""
    assume(_has_axis(shape, axis))
    return outcome == _scanned(shape, axis, include_initial)


@law
def cumulative_sum_error(shape: Shape, axis: int | None, outcome: Outcome) -> bool:
    """An axis that is not there is refused, and only a vector may leave the axis out."""
    assume(not _has_axis(shape, axis))
    return outcome == invalid_argument("cumulative_sum", shape)


@law
def cumulative_sum_axis(shape: Shape, axis: int | None, scanned: int | None) -> bool:
    """Every axis that is there is accepted, and is the one along which the sum runs."""
    assume(_has_axis(shape, axis))
    return scanned == (0 if axis is None else from_start(shape, axis))


@law
def cumulative_sum_is_each_sum(defined: Array, result: Array) -> bool:
    """Each cell of a running sum has the bits of `sum` over the elements up to it."""
    return same_bits(result, defined)


@law
def running_product_is_each_product(tensor: Array, axis: int, result: Array) -> bool:
    """Each cell of a running product is the fold of `*` from 1 over the elements up to it."""

    def cell(index: Index) -> Element:
        count = index[axis] + 1
        terms = tabulate((count,), tensor.dtype, lambda at: tensor[changed(index, axis, *at)])
        return reductions.reduce_axis(terms, 0, operator.mul, 1)[()]

    return same_bits(result, tabulate(tensor.shape, tensor.dtype, cell))
