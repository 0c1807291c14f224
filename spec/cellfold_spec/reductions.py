"""Reductions. Each is a left fold along one axis, so it has one result even if order matters."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from cellfold_spec.arithmetic import array_of, same_bits
from cellfold_spec.cells import Array, from_start, is_axis, require, tabulate, without
from cellfold_spec.constructors import full
from cellfold_spec.elementwise import Element, called, larger, settled, smaller
from cellfold_spec.law import Refusal, assume, law
from cellfold_spec.problems import Outcome, invalid_argument, invalid_shape
from cellfold_spec.shapes import Index, Shape, is_valid, position

__all__ = ["max", "min", "reduce_axis", "sum"]


def reduce_axis(
    tensor: Array, axis: int, op: Callable[[Element, Element], Element], initial: Any
) -> Array:
    """Start from `initial` and take `total = op(total, x)` in increasing index.

    float16 and bfloat16 are widened, folded in float32, and rounded once at the end.
    """
    require(is_axis(tensor.shape, axis), Refusal.INVALID_ARGUMENT)
    wide = np.float32 if tensor.dtype.name in ("float16", "bfloat16") else tensor.dtype.type
    start = full((), initial, dtype=wide)[()]

    def cell(index: Index) -> Element:
        total = start
        for term in range(tensor.shape[axis]):
            total = called(op, total, wide(tensor[_with_term(tensor.shape, axis, index, term)]))
        return total if wide is tensor.dtype.type else settled(total)

    with np.errstate(all="ignore"):
        return tabulate(without(tensor.shape, axis), tensor.dtype, cell)


def _with_term(shape: Shape, axis: int, index: Index, term: int) -> Index:
    axis = from_start(shape, axis)
    return (*index[:axis], term, *index[axis:])


def sum(tensor: Array, axis: int, *, accumulator: str | None = None) -> Array:
    """The fold of `+` from +0.0. It is never pairwise: 20 million float32 ones sum to 2^24."""
    if accumulator is not None:
        return rounded(total(tensor, axis, accumulator), tensor.dtype)
    require(tensor.dtype.kind != "b", Refusal.DTYPE_MISMATCH)
    return reduce_axis(tensor, axis, operator.add, 0)


def total(tensor: Array, axis: int, accumulator: str | None) -> Array:
    """A sum of floats before its last rounding: in the accumulator's dtype, if one is named."""
    require(accumulator in (None, "float64"), Refusal.INVALID_ARGUMENT)
    return sum(widened(tensor, accumulator or "float32"), axis)


def widened(tensor: Array, least: str = "float32") -> Array:
    """Floats in a dtype that is no narrower than `least`, which holds them exactly."""
    require("float" in tensor.dtype.name, Refusal.DTYPE_MISMATCH)
    with np.errstate(invalid="ignore"):
        return tensor.astype("float64" if tensor.dtype.name == "float64" else least)


def rounded(tensor: Array, dtype: np.dtype[Any]) -> Array:
    """Each element rounded once, straight to the dtype."""
    return array_of(dtype, tensor.shape, lambda index: float(tensor[index]))


def max(tensor: Array, axis: int) -> Array:
    """The fold of `larger` from the dtype's least value."""
    return reduce_axis(tensor, axis, larger, _extremes(tensor.dtype)[0])


def min(tensor: Array, axis: int) -> Array:
    """The fold of `smaller` from the dtype's greatest value."""
    return reduce_axis(tensor, axis, smaller, _extremes(tensor.dtype)[1])


def _extremes(dtype: np.dtype[Any]) -> tuple[float, float]:
    if dtype.kind == "i":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    return (False, True) if dtype.kind == "b" else (-np.inf, np.inf)


@law
def reduce_shape(shape: Shape, axis: int, capacity: int, outcome: Outcome) -> bool:
    """A reduction removes its axis, even an empty one. A vector reduces to rank 0."""
    assume(is_axis(shape, axis) and is_valid(without(shape, axis), capacity))
    return outcome == without(shape, axis)


@law
def reduce_error(shape: Shape, axis: int, capacity: int, outcome: Outcome) -> bool:
    """An axis that is not there is refused, and so is an empty one that hides too many cells."""
    if not is_axis(shape, axis):
        return outcome == invalid_argument("reduce_axis", shape)
    assume(not is_valid(without(shape, axis), capacity))
    return outcome == invalid_shape("reduce_axis", without(shape, axis))


@law
def reduce_cell(shape: Shape, axis: int, index: Index, term: int, terms: int, read: int) -> bool:
    """A cell has one term for each index of the axis, and term k is the element at index k."""
    return terms == shape[axis] and read == position(shape, _with_term(shape, axis, index, term))


@law
def several_axes_fold_as_one(
    shape: Shape, axes: Shape, read: Index, term: int, cell: Index, result: Shape
) -> bool:
    """Several axes, however they are listed, fold in row-major order into the other axes' cell.

    The element at `read` is term number `term` of `cell`. Axes of extent 1 make no difference.
    """
    folded = sorted(from_start(shape, axis) for axis in axes)
    kept = [axis for axis in range(len(shape)) if axis not in folded]
    terms, cells = (
        position(tuple(shape[n] for n in own), tuple(read[n] for n in own))
        for own in (folded, kept)
    )
    return (terms, cells) == (term, position(result, cell))


@law
def wide_sum_rounds_once(row: Array, result: Array) -> bool:
    """With a float64 accumulator, a float32 sum errs by the wide fold's error and one rounding."""
    assume(row.dtype == np.float32 and bool(np.isfinite(row).all() and np.isfinite(result)))
    exact, size = math.fsum(row.tolist()), math.fsum(np.abs(row).tolist())
    return abs(float(result) - exact) <= 2.0**-24 * abs(float(result)) + row.size * 2.0**-53 * size


@law
def reduction_is_a_left_fold(defined: Array, result: Array) -> bool:
    """A reduction gives the bits of the fold from its initial value, total on the left."""
    return same_bits(result, defined)
