"""A call of the matmul kernel: a product of strided operands, as the integers that it reads."""

import math
from typing import NamedTuple

from cellfold.plan.shapes import Shape

ShapeAndStrides = tuple[Shape, Shape]
"""An array's shape, and its strides in bytes."""


class FrameAxis(NamedTuple):
    """An axis of the output, and how far one step along it moves in each buffer, in bytes."""

    extent: int
    out: int
    left: int
    right: int


class Frame(NamedTuple):
    """If `swapped`, the operands change places, and the kernel computes the transposed product."""

    batch: tuple[FrameAxis, ...]
    rows: FrameAxis
    columns: FrameAxis
    terms: FrameAxis
    swapped: bool


def plan_call(
    out: ShapeAndStrides, left: ShapeAndStrides, right: ShapeAndStrides, item: int
) -> Frame:
    frame = frame_of(out[0], left[0][-1], out[1], read_strides(*left), read_strides(*right))
    return turn_column(absorb_batch(frame), item)


def read_strides(shape: Shape, strides: Shape) -> Shape:
    """An axis of extent 1 is read at index 0, however far it is stretched."""
    return tuple(
        0 if extent == 1 else stride for extent, stride in zip(shape, strides, strict=True)
    )


def frame_of(shape: Shape, depth: int, out: Shape, left: Shape, right: Shape) -> Frame:
    """The frame for an output of `shape`, from the strides with which each buffer is read."""
    batch = tuple(map(FrameAxis, shape[:-2], out, left, right))
    rows = FrameAxis(shape[-2], out[-2], left[-2], 0)
    columns = FrameAxis(shape[-1], out[-1], 0, right[-1])
    return Frame(batch, rows, columns, FrameAxis(depth, 0, left[-1], right[-2]), False)


def absorb_batch(frame: Frame) -> Frame:
    """Make batches into more rows while they share the right operand and lie end to end."""
    if not frame.batch:
        return frame
    axis, rows = frame.batch[-1], frame.rows
    if axis.extent == 1:
        joined = rows
    elif axis.right != 0:
        return frame
    elif rows.extent == 1:
        joined = axis
    elif axis.out == rows.extent * rows.out and axis.left == rows.extent * rows.left:
        joined = rows._replace(extent=axis.extent * rows.extent)
    else:
        return frame
    return absorb_batch(frame._replace(batch=frame.batch[:-1], rows=joined))


def turn_column(frame: Frame, item: int) -> Frame:
    """Compute a single column as a single row, so that its cells fill the vector lanes."""
    if frame.columns.extent != 1 or frame.rows.out != item:
        return frame

    def swap(axis: FrameAxis) -> FrameAxis:
        return FrameAxis(axis.extent, axis.out, axis.right, axis.left)

    batch = tuple(map(swap, frame.batch))
    return Frame(batch, swap(frame.columns), swap(frame.rows), swap(frame.terms), not frame.swapped)


def frame_words(frame: Frame) -> tuple[int, ...]:
    """The frame in the order in which the kernel's entry point, `product`, reads it."""
    batch = frame.batch or (FrameAxis(1, 0, 0, 0),)
    rows, columns, terms = frame.rows, frame.columns, frame.terms
    return (
        *(math.prod(axis.extent for axis in batch), len(batch)),
        *(rows.extent, columns.extent, terms.extent),
        *(rows.out, columns.out, rows.left, terms.left, terms.right, columns.right),
        *(word for axis in batch for word in axis),
    )
