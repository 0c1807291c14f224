"""A tensor's elements in memory: dense, or as bands that lie one after another in one block."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cellfold.engine import memory
from cellfold.execute.windows import window
from cellfold.plan import bands as plans
from cellfold.plan.bands import Geometry, Plan, Rows, geometry_of
from cellfold.plan.views import in_bytes


class Band(NamedTuple):
    """Some rows of one image, and their elements with the axes channel, row and column."""

    rows: Rows
    buffer: np.ndarray


def bands_in(block: np.ndarray, plan: Plan) -> list[Band]:
    """The bands that lie one after another in a dense block of the tensor's shape."""
    return [_band(block, rows) for rows in plan.ranges]


def rows_of(array: np.ndarray, rows: Rows) -> np.ndarray:
    """A band's channels, rows and columns in an array of any strides."""
    geometry = geometry_of(array.shape)
    if array.size == 0 or rows.size == 0:
        return np.empty((geometry.channels, rows.size, geometry.width), array.dtype)
    if array.flags.c_contiguous:
        return window(array, in_bytes(plans.dense_view(geometry, rows), array.itemsize))
    image, top = divmod(rows.first, geometry.height)
    which: tuple[Any, ...] = (*np.unravel_index(image, array.shape[:-3]), ...)
    planes: np.ndarray = array[which].reshape(geometry[1:])
    return planes[:, top : top + rows.size]


class Storage:
    """A read-only block of the tensor's shape. A plan of None stands for one band to each image.

    Bands of several channels are not in row-major order. The block is rearranged when the other
    order is asked for, so only one copy of the elements is kept. `whole` is the block if there
    is no plan.
    """

    __slots__ = ("_held", "dtype", "layout", "plan", "shape", "whole")

    def __init__(self, block: np.ndarray, plan: Plan | None = None) -> None:
        block.setflags(False)  # type: ignore[call-arg]  # Twice as fast as `write=False`.
        self.shape, _, self.dtype = self.layout = block.shape, block.strides, block.dtype
        if plan is not None and len(plan.ranges) == max(self.geometry.batch, 1):
            plan = None if plan == plans.whole_plan(self.shape) else plan
        self.plan, self.whole = plan, block if plan is None else None
        self._held = block, True, plan is None or plans.is_row_major(self.geometry, plan)

    @property
    def geometry(self) -> Geometry:
        return geometry_of(self.shape)

    def full_plan(self) -> Plan:
        return self.plan or plans.whole_plan(self.shape)

    def dense(self) -> np.ndarray:
        """The block in row-major order."""
        block, _, in_rows = self._held
        if not in_rows:
            self.gather_into(block := _like(block))
            block.setflags(write=False)
            self._held = block, False, True
        return block

    def banded(self) -> np.ndarray:
        """The block in the order of the bands."""
        block, in_bands, _ = self._held
        if not in_bands:
            dense, block = block, _like(block)
            for rows, buffer in bands_in(block, self.full_plan()):
                np.copyto(buffer, rows_of(dense, rows))
            block.setflags(write=False)
            self._held = block, True, False
        return block

    def bands(self) -> list[Band]:
        return bands_in(self.banded(), self.full_plan())

    def pieces(self, wanted: Rows) -> Iterator[Band]:
        """The parts of bands that hold some rows. Other bands are not looked at."""
        if self.plan is None:
            height = self.geometry.height or 1
            images = range(wanted.first // height, -(-wanted.end // height))
            ranges = tuple(Rows(image * height, (image + 1) * height) for image in images)
        else:
            ranges = self.plan.ranges
        block, _, in_rows = self._held
        for place in range(bisect_right(ranges, wanted.first, key=_end), len(ranges)):
            if ranges[place].first >= wanted.end:
                break
            if (shared := plans.overlap(ranges[place], wanted)).size and in_rows:
                yield Band(shared, rows_of(block, shared))
            elif shared.size:
                yield Band(shared, rows_within(_band(block, ranges[place]), shared))

    def gather_into(self, out: np.ndarray) -> None:
        """`out` is dense, and has room for just the elements."""
        for rows, piece in self.pieces(Rows(0, self.geometry.rows)):
            np.copyto(rows_of(out.reshape(self.shape), rows), piece)


def _band(block: np.ndarray, rows: Rows) -> Band:
    geometry = geometry_of(block.shape)
    first, shape = (
        plans.storage_offset(geometry, rows),
        (geometry.channels, rows.size, geometry.width),
    )
    return Band(
        rows, block.reshape(-1)[first : first + plans.local_count(geometry, rows)].reshape(shape)
    )


def _like(block: np.ndarray) -> np.ndarray:
    return (memory.shared_empty if memory.is_shared(block) else np.empty)(block.shape, block.dtype)


def rows_within(band: Band, rows: Rows) -> np.ndarray:
    return band.buffer[:, rows.first - band.rows.first : rows.end - band.rows.first]


def _end(rows: Rows) -> int:
    return rows.end
