"""The build: how a product's cells are dealt out to tasks, and what each one reads and holds.

A build cuts the output into tiles, and hangs them on the leaves of a binary tree. Whatever lies
past the last tile, row or column is padding.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cellfold_spec.law import law
from cellfold_spec.matmul import factor_indices
from cellfold_spec.shapes import Index, Shape


class Layout(NamedTuple):
    """Where an array lies. Any strides will do: transposed, stepped, reversed or 0."""

    start: int
    shape: Shape
    strides: Shape

    def address(self, index: Index) -> int:
        return self.start + sum(at * stride for at, stride in zip(index, self.strides, strict=True))


class Branch(NamedTuple):
    """A part of the tree: its depth, and how many tiles hang on it."""

    depth: int
    tiles: int


@law
def batched_build_cells(held: Any, fold: Any) -> Any:
    """Every cell of the build holds the fold of its terms, from +0.0 and in increasing k.

    This is so for every split, tile and block. Padding never shows, nothing but the output's own
    cells is written, and what the output held before does not matter.
    """
    return held == fold


@law
def batched_build_logical_cells(
    left: Layout, right: Layout, cell: Index, k: int, reads: tuple[int, int]
) -> bool:
    """Term k of a cell reads that cell's row and column, and a stretched batch axis at index 0."""
    in_left, in_right = factor_indices(left.shape, right.shape, cell, k)
    return reads == (left.address(in_left), right.address(in_right))


@law
def batched_build_covers(claims: Sequence[Any]) -> Any:
    """Of all the parts of a split, exactly one claims any given cell."""
    return sum(claims) == 1


@law
def batched_build_balanced(depth: int, leaves: int, least: int, branches: Sequence[Branch]) -> bool:
    """The build is a balanced tree of its depth, and its tasks differ by at most one tile.

    This is said of one level of the tree. Every branch there has the same `depth`, and so `leaves`
    leaves, and it has the tiles to give each leaf either `least` or one more.
    """
    return all(
        branch.depth == depth and least * leaves <= branch.tiles <= (least + 1) * leaves
        for branch in branches
    )


@law
def batched_build_fits_words(shape: Shape, item: int) -> bool:
    """No offset into a result that is accepted overflows a signed 64-bit integer.

    The proofs are about mathematical integers, and this carries them over to the machine's.
    """
    size = item
    for extent in shape:
        size *= max(extent, 1)
    return size < 2**63
