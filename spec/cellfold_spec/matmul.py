"""The batched matrix product: which pairs it takes, what it gives, and its gradients."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cellfold_spec.arithmetic import FORMATS, accumulator, array_of, dot_fold, same_bits, values_of
from cellfold_spec.law import Refusal, Refused, assume, law
from cellfold_spec.shapes import (
    MAX_SPAN,
    Index,
    Shape,
    broadcast_index,
    broadcast_shape,
    compatible,
    is_valid,
    pad_ones,
)

__all__ = ["matmul", "matmul_grads"]

Outcome = Shape | Refusal
"""What a pair of shapes gets: the shape of the product, or a refusal."""


class Geometry(NamedTuple):
    """What a plan holds. All but `output` are promoted to matrices and padded to one rank."""

    output: Shape
    left: Shape
    right: Shape
    batch: Shape
    vectors: tuple[bool, bool]


def as_rows(shape: Shape) -> Shape:
    """A left vector acts as one row."""
    return (1, *shape) if len(shape) == 1 else shape


def as_columns(shape: Shape) -> Shape:
    """A right vector acts as one column."""
    return (*shape, 1) if len(shape) == 1 else shape


def inner_extents_agree(left: Shape, right: Shape) -> bool:
    return as_rows(left)[-1] == as_columns(right)[-2]


def batches_agree(left: Shape, right: Shape) -> bool:
    return compatible(left[:-2], right[:-2])


def geometry(left: Shape, right: Shape) -> Geometry:
    """The output is the broadcast batch, then the rows and the columns that were not promoted."""
    batch = broadcast_shape(left[:-2], right[:-2])
    rows, columns = left[-2:-1], right[1:][-1:]
    return Geometry(
        output=batch + rows + columns,
        left=pad_ones(as_rows(left), len(batch) + 2),
        right=pad_ones(as_columns(right), len(batch) + 2),
        batch=batch,
        vectors=(len(left) == 1, len(right) == 1),
    )


def outcome_of(left: Shape, right: Shape, capacity: int) -> Outcome:
    """The first refusal that applies, in this order, or else the output's shape."""
    if len(left) == 0 or len(right) == 0:
        return Refusal.RANK_MISMATCH
    if not inner_extents_agree(left, right):
        return Refusal.INNER_DIMENSION_MISMATCH
    if not batches_agree(left, right):
        return Refusal.SHAPE_MISMATCH
    output = geometry(left, right).output
    return output if is_valid(output, capacity) else Refusal.INVALID_SHAPE


def factor_indices(left: Shape, right: Shape, cell: Index, k: int) -> tuple[Index, Index]:
    """Term k of a cell: its row on the left, its column on the right, each in its own batch."""
    batch, row, column = cell[:-2], cell[-2], cell[-1]
    return (
        (*broadcast_index(left[:-2], batch), row, k),
        (*broadcast_index(right[:-2], batch), k, column),
    )


def matrix_product(a: np.ndarray, b: np.ndarray, fused: bool = False) -> np.ndarray:
    """The product of two matrices, which is all that the batched one is made of."""
    if a.shape[1] != b.shape[0]:
        raise Refused(Refusal.INNER_DIMENSION_MISMATCH)
    numbers, x, y = accumulator(a.dtype), values_of(a), values_of(b)

    def cell(at: Index) -> Any:
        return dot_fold(numbers, fused, zip(x[at[0], :], y[:, at[1]], strict=True))

    return array_of(a.dtype, (a.shape[0], b.shape[1]), cell)


def product_cell(numbers: Any, fused: bool, x: np.ndarray, y: np.ndarray, at: Index) -> Any:
    """One cell of a batched product, before any narrowing."""
    pairs = (factor_indices(x.shape, y.shape, at, k) for k in range(x.shape[-1]))
    return dot_fold(numbers, fused, ((x[i], y[j]) for i, j in pairs))


def matmul(a: Any, b: Any, fused: bool = False) -> np.ndarray:
    """`a @ b`. Raises `Refused` for a pair that has no product."""
    a, b, shapes = _operands(a, b)
    x, y = values_of(a).reshape(shapes.left), values_of(b).reshape(shapes.right)
    numbers, full = accumulator(a.dtype), (*shapes.batch, x.shape[-2], y.shape[-1])
    cells = array_of(a.dtype, full, lambda at: product_cell(numbers, fused, x, y, at))
    return cells.reshape(shapes.output)


def matmul_grads(a: Any, b: Any, grad: Any, fused: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """`grad @ b.T` and `a.T @ grad` for every batch, each then summed to its operand's shape.

    The sum starts from +0.0 and takes the batches in row-major order. An operand that was not
    stretched has nothing added.
    """
    a, b, shapes = _operands(a, b)
    grad = _array(grad)
    if grad.dtype.name != a.dtype.name:
        raise Refused(Refusal.DTYPE_MISMATCH)
    if grad.shape != shapes.output:
        raise Refused(Refusal.SHAPE_MISMATCH)
    x, y = values_of(a).reshape(shapes.left), values_of(b).reshape(shapes.right)
    g = values_of(grad).reshape(*shapes.batch, x.shape[-2], y.shape[-1])
    numbers = accumulator(a.dtype)

    def gradient(operand: Shape, p: np.ndarray, q: np.ndarray) -> np.ndarray:
        def cell(at: Index) -> Any:
            if operand[:-2] == shapes.batch:
                return product_cell(numbers, fused, p, q, at)
            total = dot_fold(numbers, fused, [])
            for batch in itertools.product(*map(range, shapes.batch)):
                if broadcast_index(operand[:-2], batch) == at[:-2]:
                    total = numbers.add(total, product_cell(numbers, fused, p, q, batch + at[-2:]))
            return total

        return array_of(a.dtype, operand, cell)

    return (
        gradient(shapes.left, g, y.mT).reshape(a.shape),
        gradient(shapes.right, x.mT, g).reshape(b.shape),
    )


def _array(data: Any) -> np.ndarray:
    """Arrays keep their dtype, and lists of Python floats are float32."""
    array = np.asarray(data)
    listed = isinstance(data, list | tuple | float) and array.dtype == np.float64
    return array.astype(np.float32) if listed else array


def _operands(a: Any, b: Any) -> tuple[np.ndarray, np.ndarray, Geometry]:
    a, b = _array(a), _array(b)
    if isinstance(outcome := outcome_of(a.shape, b.shape, MAX_SPAN), Refusal):
        raise Refused(outcome)
    if a.dtype.name != b.dtype.name or a.dtype.name not in FORMATS:
        raise Refused(Refusal.DTYPE_MISMATCH)
    return a, b, geometry(a.shape, b.shape)


# Which pairs are taken.


@law
def batched_matmul_matrices(
    left: Shape,
    right: Shape,
    capacity: int,
    outcome: Outcome,
    values: Sequence[np.ndarray] = (),
    fused: bool = False,
) -> bool:
    """Two matrices give what the two-dimensional product gives: the same refusals and bits."""
    assume(len(left) == len(right) == 2)
    (rows, inner), (other_inner, columns) = left, right
    if inner != other_inner:
        return outcome == Refusal.INNER_DIMENSION_MISMATCH
    if not is_valid((rows, columns), capacity):
        return outcome == Refusal.INVALID_SHAPE
    if values:
        a, b, result = values
        return outcome == (rows, columns) and same_bits(result, matrix_product(a, b, fused))
    return outcome == (rows, columns)


@law
def batched_matmul_left_scalar(left: Shape, right: Shape, capacity: int, outcome: Outcome) -> bool:
    """A left operand of rank 0 is refused, whatever the right one is."""
    assume(len(left) == 0)
    return outcome == Refusal.RANK_MISMATCH


@law
def batched_matmul_right_scalar(left: Shape, right: Shape, capacity: int, outcome: Outcome) -> bool:
    """A right operand of rank 0 is refused, whatever the left one is."""
    assume(len(right) == 0)
    return outcome == Refusal.RANK_MISMATCH


@law
def batched_matmul_dot_inner_error(
    left: Shape, right: Shape, capacity: int, outcome: Outcome
) -> bool:
    """Two vectors of different lengths are refused."""
    assume(len(left) == len(right) == 1 and left != right)
    return outcome == Refusal.INNER_DIMENSION_MISMATCH


@law
def batched_matmul_error_order(left: Shape, right: Shape, capacity: int, outcome: Outcome) -> bool:
    """A bad pair gets the first refusal that applies: rank, inner extents, batch, capacity."""
    expected = outcome_of(left, right, capacity)
    assume(isinstance(expected, Refusal))
    return outcome == expected


@law
def batched_matmul_accepts(left: Shape, right: Shape, capacity: int, outcome: Outcome) -> bool:
    """A valid pair is never refused, empty ones included."""
    assume(not isinstance(outcome_of(left, right, capacity), Refusal))
    return not isinstance(outcome, Refusal)


@law
def batched_plan_geometry(left: Shape, right: Shape, plan: Geometry | Refusal) -> bool:
    """A plan has PyTorch's output shape, and reads the operands promoted and padded with ones."""
    assume(not isinstance(plan, Refusal))
    return plan == geometry(left, right)


# What they give.


@law
def batched_matmul_values(a: np.ndarray, b: np.ndarray, fused: bool, result: np.ndarray) -> bool:
    """The product has the definition's bits, in every dtype, layout, profile and engine."""
    return same_bits(result, matmul(a, b, fused))


@law
def batched_matmul_row_alone(among_others: np.ndarray, alone: np.ndarray) -> bool:
    """A row's bits do not depend on the other rows and batches that it is multiplied with."""
    assume(alone.size > 0)
    return same_bits(among_others, alone)


@law
def batched_matmul_reads_only(
    before: Sequence[bytes], after: Sequence[bytes], shared: bool
) -> bool:
    """The operands, and the memory around them, are only read. No result shares that memory."""
    return list(before) == list(after) and not shared


@law
def batched_matmul_gradients(
    a: np.ndarray, b: np.ndarray, grad: np.ndarray, fused: bool, results: Sequence[np.ndarray]
) -> bool:
    """Both gradients are folds for each batch, summed in row-major order over stretched axes."""
    expected = matmul_grads(a, b, grad, fused)
    return all(same_bits(*pair) for pair in zip(results, expected, strict=True))
