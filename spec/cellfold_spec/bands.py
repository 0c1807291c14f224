"""Bands: how a tensor's rows are shared out. No choice of bands shows in a value.

A banded tensor is seen as batch, channels, height and width. Rows are numbered across all its
images. A band is a run of rows in one image, with a buffer in the order channel, row, column.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, origin_in, rearrange
from cellfold_spec.law import assume, law
from cellfold_spec.shapes import Index, is_inside, position


class Geometry(NamedTuple):
    batch: int
    channels: int
    height: int
    width: int


class Rows(NamedTuple):
    """The rows from `first` up to but not including `end`."""

    first: int
    end: int


class Fork(NamedTuple):
    left: "Plan"
    right: "Plan"


Plan = Rows | Fork
"""A binary tree of row ranges. The same ranges nested differently are another plan."""


def row_plan(first: int, count: int, depth: int) -> Plan:
    """Halve some rows `depth` times. The first half gets the smaller share; one row stays whole."""
    if depth == 0 or count <= 1:
        return Rows(first, first + count)
    half = count // 2
    return Fork(row_plan(first, half, depth - 1), row_plan(first + half, count - half, depth - 1))


def image_plan(batch: int, height: int, depth: int, image: int = 0) -> Plan:
    """One row plan for each image, nested to the right. No images give one empty band."""
    if batch == 0:
        return Rows(0, 0)
    own = row_plan(image * height, height, depth)
    return own if image == batch - 1 else Fork(own, image_plan(batch, height, depth, image + 1))


def leaves(plan: Plan) -> list[Rows]:
    return [plan] if isinstance(plan, Rows) else leaves(plan.left) + leaves(plan.right)


def cell_of(geometry: Geometry, rows: Rows, local: Index) -> Index:
    """The tensor's index for a channel, row and column of some rows."""
    channel, row, column = local
    image, y = divmod(rows.first + row, geometry.height)
    return image, channel, y, column


def read_rows(tensor: Array, rows: Rows) -> Array:
    """Some rows of a tensor of rank 4, as a band holds them."""
    geometry = Geometry(*tensor.shape)
    shape = (geometry.channels, rows.end - rows.first, geometry.width)
    return rearrange([tensor], shape, lambda at: origin_in(geometry, cell_of(geometry, rows, at)))


def split(tensor: Array, plan: Plan) -> list[Array]:
    """The buffer of each band."""
    return [read_rows(tensor, rows) for rows in leaves(plan)]


def in_one_image(rows: Rows, height: int) -> bool:
    return rows.first == rows.end or rows.first // height == (rows.end - 1) // height


def follow_on(ranges: Sequence[Rows]) -> bool:
    """Neighbours meet, with no gap and no overlap."""
    return all(left.end == right.first for left, right in itertools.pairwise(ranges))


def tile(ranges: Sequence[Rows], first: int, end: int) -> bool:
    """The ranges hold each row from `first` to `end` once, in order."""
    forward = all(rows.first <= rows.end for rows in ranges)
    return forward and follow_on(ranges) and ranges[0].first == first and ranges[-1].end == end


def is_valid_band(geometry: Geometry, rows: Rows, length: int) -> bool:
    """A band lies in one image of the batch, and its buffer's length is exact."""
    batch, channels, height, width = geometry
    return (
        0 <= rows.first <= rows.end <= batch * height
        and in_one_image(rows, height)
        and length == channels * (rows.end - rows.first) * width
    )


@law
def global_index_ignores_partition(
    geometry: Geometry, rows: Rows, local: Index, global_index: int
) -> bool:
    """An element's global index depends on its channel, row and column, and not on its band."""
    return global_index == position(geometry, cell_of(geometry, rows, local))


@law
def row_plan_covers_each_row_once(first: int, count: int, ranges: Sequence[Rows]) -> bool:
    """The bands of a row plan hold each of its rows once, in order."""
    return tile(ranges, first, first + count)


@law
def row_plan_halves(first: int, count: int, depth: int, plan: Plan) -> bool:
    """A row plan halves its rows, smaller half first, and never splits a single row."""
    return plan == row_plan(first, count, depth)


@law
def image_plan_crosses_no_image(batch: int, height: int, ranges: Sequence[Rows]) -> bool:
    """The bands of an image plan hold each row of the batch once, and each lies in one image."""
    return tile(ranges, 0, batch * height) and all(in_one_image(rows, height) for rows in ranges)


@law
def image_plan_nests_right(batch: int, height: int, depth: int, plan: Plan) -> bool:
    """An image plan is one row plan for each image, in order, nested to the right."""
    return plan == image_plan(batch, height, depth)


@law
def inspection_is_exact(
    geometry: Geometry, ranges: Sequence[Rows], lengths: Sequence[int], valid: bool, covers: bool
) -> bool:
    """Bands are valid if each is and they meet. They cover if they also span all the rows."""
    each = all(is_valid_band(geometry, *band) for band in zip(ranges, lengths, strict=True))
    if not (each and follow_on(ranges)):
        return not valid and not covers
    return valid and covers == tile(ranges, 0, geometry.batch * geometry.height)


@law
def bands_own_their_buffers(
    geometry: Geometry, ranges: Sequence[Rows], starts: Sequence[int], lengths: Sequence[int]
) -> bool:
    """Covering bands lie one after another in memory: they fill it and share no cell."""
    assume(tile(ranges, 0, geometry.batch * geometry.height))
    spans = [Rows(start, start + length) for start, length in zip(starts, lengths, strict=True)]
    return tile(spans, 0, math.prod(geometry))


@law
def banded_gather_reads_the_same_cell(
    geometry: Geometry, rows: Rows, local: Index, in_band: int, in_tensor: int
) -> bool:
    """A view that keeps the bands reads, in each band's own buffer, the cell that it names.

    The two reads are `in_band` and `in_tensor`. `local` is the band's cell that both must mean.
    """
    shape = (geometry.channels, rows.end - rows.first, geometry.width)
    return (
        is_inside(shape, local)
        and in_band == position(shape, local)
        and in_tensor == position(geometry, cell_of(geometry, rows, local))
    )


@law
def range_read_takes_the_overlap(band: Rows, wanted: Rows, taken: Rows, row: int) -> bool:
    """A range read takes from each band just the rows that are in both."""
    in_both = band.first <= row < band.end and wanted.first <= row < wanted.end
    return taken.first <= taken.end and (taken.first <= row < taken.end) == in_both


@law
def bands_hold_their_rows(tensor: Array, ranges: Sequence[Rows], buffers: Sequence[Array]) -> bool:
    """After a split, a repartition or a range read, a buffer holds its rows, channel by channel."""
    pairs = zip(ranges, buffers, strict=True)
    return all(same_bits(buffer, read_rows(tensor, rows)) for rows, buffer in pairs)


@law
def split_then_gather_is_identity(tensor: Array, gathered: Array) -> bool:
    """Gathering gives back the bits that were split, under any plan."""
    return same_bits(gathered, tensor)


@law
def banding_never_shows(dense: Array, banded: Array) -> bool:
    """No bit of a result depends on bands, workers, the engine, or what fills new storage."""
    return same_bits(banded, dense)


@law
def bands_are_kept(plan: Plan, scale: int, result: Plan) -> bool:
    """Copies, maps, channel concats and empty pads keep a plan. Upsampling scales its rows."""
    if isinstance(plan, Rows):
        return result == Rows(plan.first * scale, plan.end * scale)
    return isinstance(result, Fork) and all(map(bands_are_kept, plan, (scale, scale), result))
