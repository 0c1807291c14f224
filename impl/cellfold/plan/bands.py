"""Bands: runs of rows of one image, each stored as channel, row, column.

Rows are numbered across all images, so row `r` is row `r % height` of image `r // height`.
"""

from collections.abc import Sequence
from typing import NamedTuple

from cellfold.plan.shapes import Shape, count_of, padded
from cellfold.plan.views import View, offset_at


class Geometry(NamedTuple):
    batch: int
    channels: int
    height: int
    width: int

    @property
    def elements(self) -> int:
        return self.batch * self.channels * self.height * self.width

    @property
    def rows(self) -> int:
        return self.batch * self.height


def geometry_of(shape: Shape) -> Geometry:
    """The last three axes are channels, rows and columns. A vector is one column."""
    if len(shape) == 1:
        return Geometry(1, 1, shape[0], 1)
    return Geometry(count_of(shape[:-3]), *padded(shape[-3:], 3))


class Rows(NamedTuple):
    """The rows from `first` up to but not including `end`."""

    first: int
    end: int

    @property
    def size(self) -> int:
        return self.end - self.first


def image_of(row: int, height: int) -> int:
    return row // height if height > 0 else 0


def within_one_image(rows: Rows, height: int) -> bool:
    return rows.end <= (image_of(rows.first, height) + 1) * height


class Plan(NamedTuple):
    """A binary tree of row ranges, kept flat: its leaves from left to right, and their depths.

    The depths fix the tree's shape, so plans are equal only if they nest alike.
    """

    ranges: tuple[Rows, ...]
    depths: tuple[int, ...]

    @property
    def first(self) -> int:
        return self.ranges[0].first

    @property
    def end(self) -> int:
        return self.ranges[-1].end

    def within_one_image(self, height: int) -> bool:
        return within_one_image(Rows(self.first, self.end), height)


def leaf(first: int, end: int) -> Plan:
    return Plan((Rows(first, end),), (0,))


def fork(*plans: Plan) -> Plan:
    """One or more plans in order, nested to the right."""
    ranges = tuple(rows for plan in plans for rows in plan.ranges)
    levels = [min(place + 1, len(plans) - 1) for place in range(len(plans))]
    pairs = zip(plans, levels, strict=True)
    return Plan(ranges, tuple(depth + level for plan, level in pairs for depth in plan.depths))


def row_plan(first: int, count: int, depth: int) -> Plan:
    """Halve `count` rows `depth` times. The first half is the smaller, and one row stays whole."""
    if depth <= 0 or count <= 1:
        return leaf(first, first + count)
    half = count // 2
    return fork(row_plan(first, half, depth - 1), row_plan(first + half, count - half, depth - 1))


def image_plan(batch: int, height: int, depth: int) -> Plan:
    """One row plan for each image. No images give one empty band."""
    if batch <= 0:
        return leaf(0, 0)
    return fork(*(row_plan(image * height, height, depth) for image in range(batch)))


def whole_plan(shape: Shape) -> Plan:
    """The plan of a tensor that was never split: one band for each image."""
    geometry = geometry_of(shape)
    return image_plan(geometry.batch, geometry.height, 0)


def scaled(plan: Plan, scale: int) -> Plan:
    """The plan after each row has become `scale` rows."""
    return Plan(tuple(Rows(first * scale, end * scale) for first, end in plan.ranges), plan.depths)


def grafted(plan: Plan, parts: Sequence[Plan]) -> Plan:
    """The plan with each of its leaves replaced by a plan."""
    pairs = zip(plan.depths, parts, strict=True)
    depths = tuple(level + depth for level, part in pairs for depth in part.depths)
    return Plan(tuple(rows for part in parts for rows in part.ranges), depths)


def local_count(geometry: Geometry, rows: Rows) -> int:
    """How many elements a band holds."""
    return geometry.channels * rows.size * geometry.width


def storage_offset(geometry: Geometry, rows: Rows) -> int:
    """Where a band's buffer starts, when a tensor's bands lie one after another in memory."""
    return local_count(geometry, Rows(0, rows.first))


def dense_view(geometry: Geometry, rows: Rows) -> View:
    """A band's channels, rows and columns, as a view of the row-major tensor."""
    _, channels, height, width = geometry
    image = image_of(rows.first, height)
    offset = (image * channels * height + rows.first - image * height) * width
    return View(offset, (channels, rows.size, width), (height * width, width, 1))


def global_index(geometry: Geometry, rows: Rows, local: int) -> int:
    """The row-major index in the tensor of element number `local` of a band."""
    plane, width = rows.size * geometry.width, geometry.width
    index = (local // plane, local % plane // width, local % plane % width)
    return offset_at(dense_view(geometry, rows), index)


def is_row_major(geometry: Geometry, plan: Plan) -> bool:
    """Whether the bands, laid one after another, are already the dense tensor."""
    return geometry.channels == 1 or all(rows.size in (0, geometry.height) for rows in plan.ranges)


def overlap(ours: Rows, theirs: Rows) -> Rows:
    """The rows in both. If there are none, its size is 0."""
    first = max(ours.first, theirs.first)
    return Rows(first, max(first, min(ours.end, theirs.end)))


class Inspection(NamedTuple):
    valid: bool
    first: int
    end: int
    bands: int


def is_valid_band(geometry: Geometry, rows: Rows, length: int) -> bool:
    return (
        0 <= rows.first <= rows.end <= geometry.rows
        and within_one_image(rows, geometry.height)
        and length == local_count(geometry, rows)
    )


def inspect(geometry: Geometry, ranges: Sequence[Rows], lengths: Sequence[int]) -> Inspection:
    """Bands are valid if each one is, and neighbours meet. `lengths` are their buffers'."""
    each = all(is_valid_band(geometry, *band) for band in zip(ranges, lengths, strict=True))
    meet = all(ranges[place - 1].end == ranges[place].first for place in range(1, len(ranges)))
    return Inspection(each and meet, ranges[0].first, ranges[-1].end, len(ranges))


def covers(geometry: Geometry, inspection: Inspection) -> bool:
    return inspection.valid and inspection.first == 0 and inspection.end == geometry.rows
