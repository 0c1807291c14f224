"""A tensor's elements in memory: dense, or as bands that lie one after another in one block."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cellfold.engine import memory
from cellfold.plan.bands import (
    Geometry,
    Plan,
    Rows,
    dense_view,
    geometry_of,
    image_plan,
    is_row_major,
    overlap,
    storage_offset,
)
from cellfold.plan.views import View, in_bytes, reach, whole


class Band(NamedTuple):
    """Some rows of one image, and their elements with the axes channel, row and column."""

    rows: Rows
    buffer: np.ndarray


def window(buffer: np.ndarray, view: View) -> np.ndarray:
    """A view of a contiguous buffer as an array. NumPy refuses one that reaches outside."""
    if 0 in view.shape:
        return np.empty(view.shape, buffer.dtype)
    offset, shape, strides = in_bytes(view, buffer.itemsize)
    return np.ndarray(shape, buffer.dtype, buffer, offset, strides)


class Storage:
    """`block` has the tensor's shape, but is in row-major order only if `plan` is None.

    None stands for one band to each image, which is that order. The block of a tensor is
    contiguous; a borrowed array may have any strides.
    """

    __slots__ = ("_dense", "block", "plan")

    def __init__(self, block: np.ndarray, plan: Plan | None = None) -> None:
        self.block = block
        if plan is not None and len(plan.ranges) == max(self.geometry.batch, 1):
            plan = (
                None if plan == image_plan(self.geometry.batch, self.geometry.height, 0) else plan
            )
        self.plan = plan
        self._dense = block if plan is None or is_row_major(self.geometry, plan) else None

    @property
    def geometry(self) -> Geometry:
        return geometry_of(self.block.shape)

    def full_plan(self) -> Plan:
        return self.plan or image_plan(self.geometry.batch, self.geometry.height, 0)

    def bands(self) -> list[Band]:
        return [self._band(rows) for rows in self.full_plan().ranges]

    def pieces(self, wanted: Rows) -> Iterator[Band]:
        """The parts of bands that hold some rows. Other bands are not looked at."""
        if self.plan is None:
            height = self.geometry.height or 1
            images = range(wanted.first // height, -(-wanted.end // height))
            ranges = tuple(Rows(image * height, (image + 1) * height) for image in images)
        else:
            ranges = self.plan.ranges
        for place in range(bisect_right(ranges, wanted.first, key=_end), len(ranges)):
            if ranges[place].first >= wanted.end:
                break
            if (shared := overlap(ranges[place], wanted)).size:
                yield Band(shared, rows_within(self._band(ranges[place]), shared))

    def dense(self) -> np.ndarray:
        """The elements in row-major order. Bands are gathered at most once."""
        if self._dense is None:
            empty = memory.shared_empty if memory.is_shared(self.block) else np.empty
            dense = empty(self.block.shape, self.block.dtype)
            self.gather_into(dense)
            dense.setflags(write=False)
            self._dense = dense
        return self._dense

    def gather_into(self, out: np.ndarray) -> None:
        for rows, buffer in self.bands():
            np.copyto(window(out, dense_view(self.geometry, rows)), buffer)

    def view(self) -> View:
        """Where each element lies in `buffer()`. This gathers nothing."""
        block = self.block
        if block.flags.c_contiguous:
            return whole(block.shape)
        view = View(0, block.shape, tuple(stride // block.itemsize for stride in block.strides))
        return view._replace(offset=-reach(view)[0])

    def buffer(self) -> np.ndarray:
        """A contiguous array that spans the dense elements."""
        dense = self.dense()
        if dense.flags.c_contiguous:
            return dense
        forward = dense[tuple(slice(None, None, -1 if step < 0 else 1) for step in dense.strides)]
        return as_strided(forward, (reach(self.view())[1] + 1,), (dense.itemsize,), writeable=False)

    def _band(self, rows: Rows) -> Band:
        geometry = self.geometry
        own = whole((geometry.channels, rows.size, geometry.width))
        return Band(rows, window(self.block, own._replace(offset=storage_offset(geometry, rows))))


def rows_within(band: Band, rows: Rows) -> np.ndarray:
    return band.buffer[:, rows.first - band.rows.first : rows.end - band.rows.first]


def _end(rows: Rows) -> int:
    return rows.end
