"""The plan of a matrix product, from the two shapes alone."""

from typing import NamedTuple

from cellfold.base.errors import InnerDimensionMismatch, RankMismatch, ShapeMismatch
from cellfold.plan.build import Box, halves_evenly, read_box
from cellfold.plan.shapes import Shape, broadcast, padded, require_fit


class MatmulPlan(NamedTuple):
    """`left`, `right` and `product` have one rank: vectors are promoted, and ones come first."""

    output: Shape
    left: Shape
    right: Shape
    product: Shape
    left_vector: bool
    right_vector: bool


def plan_matmul(left: Shape, right: Shape, capacity: int, name: str = "matmul") -> MatmulPlan:
    """Apply `torch.matmul`'s shape rules on a machine that holds `capacity` elements."""
    if len(left) == 0 or len(right) == 0:
        raise RankMismatch(name, left, right)
    left_vector, right_vector = len(left) == 1, len(right) == 1
    a = (1, *left) if left_vector else left
    b = (*right, 1) if right_vector else right
    if a[-1] != b[-2]:
        raise InnerDimensionMismatch(name, left, right)
    batch = broadcast(a[:-2], b[:-2])
    if batch is None:
        raise ShapeMismatch(name, left, right, "the batch axes do not broadcast")
    rows = () if left_vector else (a[-2],)
    columns = () if right_vector else (b[-1],)
    output = batch + rows + columns
    require_fit(name, output, capacity)
    rank = len(batch) + 2
    product = (*batch, a[-2], b[-1])
    return MatmulPlan(output, padded(a, rank), padded(b, rank), product, left_vector, right_vector)


def panels(box: Box, left: Shape, right: Shape) -> tuple[Box, Box]:
    """The parts of the operands that a box of the product reads: every term, always."""
    batch, terms = box[:-2], (0, left[-1])
    return (
        (*read_box(batch, left[:-2]), box[-2], terms),
        (*read_box(batch, right[:-2]), terms, box[-1]),
    )


def summed_axes(gradient: Shape, operand: Shape) -> tuple[int, ...]:
    """The axes along which an operand was stretched, over which its gradient is summed."""
    return tuple(axis for axis, extent in enumerate(operand) if extent != gradient[axis])


_ALIGNMENT = 64


def task_tile(product: Shape, depth: int) -> Shape:
    """Halve the output `depth` times. Any tile gives the same bits; this one packs least."""
    tile = list(product)
    for _ in range(depth):
        batch = [n for n, side in enumerate(tile[:-2]) if halves_evenly(side)]
        axis = batch[0] if batch else max(reversed(range(len(tile))), key=tile.__getitem__)
        unit = _ALIGNMENT if axis == len(tile) - 1 and tile[axis] >= 8 * _ALIGNMENT else 1
        tile[axis] = -(-tile[axis] // (2 * unit)) * unit
    return tuple(tile)
