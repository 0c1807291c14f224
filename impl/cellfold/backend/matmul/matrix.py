"""A matrix as the kernels see it: where it starts and how to step through it, in bytes."""

from typing import NamedTuple


class Matrix(NamedTuple):
    address: int
    row_stride: int
    column_stride: int


def cell(matrix: Matrix, row: int, column: int) -> int:
    """The address of one element."""
    return matrix.address + row * matrix.row_stride + column * matrix.column_stride


def window(matrix: Matrix, row: int, column: int) -> Matrix:
    """The part of a matrix from one element on."""
    return Matrix(cell(matrix, row, column), matrix.row_stride, matrix.column_stride)


def transposed(matrix: Matrix) -> Matrix:
    """The same elements, with rows and columns exchanged."""
    return Matrix(matrix.address, matrix.column_stride, matrix.row_stride)
