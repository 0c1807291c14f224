"""The integer laws of bands, proved on the shipped plans and index maps."""

import itertools
from typing import Any
from unittest import mock

from hypothesis import strategies as st

from cellfold.plan import bands as shipped
from cellfold.plan.banding import band_view, view_keeps_bands
from cellfold.plan.views import View, offset_at
from cellfold_laws.obligations import crosshair_proof, property_test, z3_proof
from cellfold_laws.obligations.common.plan_proofs import every
from cellfold_laws.provers.claims import Given
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import bands as spec
from cellfold_spec.bands import Fork, Geometry, Plan, Rows
from cellfold_spec.law import assume
from cellfold_spec.shapes import position


def ranges_of(plan: shipped.Plan) -> list[Rows]:
    return [Rows(*rows) for rows in plan.ranges]


def tree_of(plan: shipped.Plan) -> Plan:
    """The tree whose leaves have the depths that a shipped plan lists."""
    pending: list[tuple[int, Plan]] = []
    for depth, rows in zip(plan.depths, ranges_of(plan), strict=True):
        node: Plan = rows
        while pending and pending[-1][0] == depth:
            depth, node = depth - 1, Fork(pending.pop()[1], node)
        pending.append((depth, node))
    if [depth for depth, _ in pending] != [0]:
        raise ValueError("the depths are those of no binary tree")
    return pending[0][1]


@z3_proof(spec.global_index_ignores_partition, "the shipped function; all geometries and bands")
def _(given: Given) -> bool:
    geometry = Geometry(*given.shape("geometry", 4))
    image, channel, top, column = given.index("corner", geometry)
    count = given.integer("rows", 1, geometry.height - top)
    row, first = given.integer("row", 0, count - 1), image * geometry.height + top
    within_channel = row * geometry.width + column
    for hint in (image, top), (image, top + row), (channel, within_channel), (row, column):
        given.hint(*hint)
    rows, local = Rows(first, first + count), (channel, row, column)
    number = position((geometry.channels, count, geometry.width), local)
    found = shipped.global_index(shipped.Geometry(*geometry), shipped.Rows(*rows), number)
    return spec.global_index_ignores_partition(geometry, rows, local, found)


@z3_proof(
    spec.row_plan_covers_each_row_once,
    "the shipped function; all rows and depths, by induction on the depth",
)
def _(given: Given) -> Any:
    """A recursive call stands for one range: by the hypothesis its bands tile just that."""
    first, count, depth = (given.integer(name) for name in ("first", "count", "depth"))
    row_plan = shipped.row_plan
    smaller: list[bool] = []

    def hypothesis(start: int, rows: int, levels: int) -> shipped.Plan:
        smaller.extend((start >= 0, rows >= 0, levels >= 0, levels < depth))
        return shipped.leaf(start, start + rows)

    with mock.patch.object(shipped, "row_plan", hypothesis):
        ranges = ranges_of(row_plan(first, count, depth))
    return every(smaller) & spec.row_plan_covers_each_row_once(first, count, ranges)


def _any_row_plan(given: Given, depth: int) -> tuple[int, int, int, shipped.Plan]:
    first, count = given.integer("first"), given.integer("count")
    depth = given.choose("depth", range(depth + 1))
    return first, count, depth, shipped.row_plan(first, count, depth)


_ROW_PLANS = "the shipped function; all rows; depths to {depth}"


@z3_proof(spec.row_plan_covers_each_row_once, _ROW_PLANS, depth=(2, 4, 5))
@crosshair_proof(spec.row_plan_covers_each_row_once, _ROW_PLANS, depth=(1, 2, 3))
def _(given: Given, depth: int) -> bool:
    first, count, _, plan = _any_row_plan(given, depth)
    return spec.row_plan_covers_each_row_once(first, count, ranges_of(plan))


@z3_proof(spec.row_plan_halves, _ROW_PLANS, depth=(2, 4, 5))
@crosshair_proof(spec.row_plan_halves, _ROW_PLANS, depth=(1, 2, 3))
def _(given: Given, depth: int) -> bool:
    first, count, depth, plan = _any_row_plan(given, depth)
    return spec.row_plan_halves(first, count, depth, tree_of(plan))


def _any_image_plan(given: Given, batch: int, depth: int) -> tuple[int, int, int, shipped.Plan]:
    batch, depth = given.choose("batch", range(batch + 1)), given.choose("depth", range(depth + 1))
    height = given.integer("height")
    return batch, height, depth, shipped.image_plan(batch, height, depth)


_IMAGE_PLANS = "the shipped function; all heights; to {batch} images; depths to {depth}"


@z3_proof(spec.image_plan_crosses_no_image, _IMAGE_PLANS, batch=(2, 3, 5), depth=(1, 2, 3))
def _(given: Given, batch: int, depth: int) -> bool:
    batch, height, _, plan = _any_image_plan(given, batch, depth)
    return spec.image_plan_crosses_no_image(batch, height, ranges_of(plan))


@z3_proof(spec.image_plan_nests_right, _IMAGE_PLANS, batch=(3, 4, 6), depth=(1, 2, 3))
@crosshair_proof(spec.image_plan_nests_right, _IMAGE_PLANS, batch=(2, 3, 4), depth=(1, 1, 2))
def _(given: Given, batch: int, depth: int) -> bool:
    batch, height, depth, plan = _any_image_plan(given, batch, depth)
    return spec.image_plan_nests_right(batch, height, depth, tree_of(plan))


@property_test(spec.image_plan_crosses_no_image, "to 40 images of 1000 rows; depths to 7")
def _(draw: Draw) -> bool:
    batch, height, depth = draw(st.tuples(*(st.integers(0, n) for n in (40, 1000, 7))), "arguments")
    plan = shipped.image_plan(batch, height, depth)
    return spec.image_plan_crosses_no_image(batch, height, ranges_of(plan))


@z3_proof(
    spec.inspection_is_exact,
    "the shipped functions; all geometries, rows and lengths; 1 to {bands} bands",
    bands=(2, 2, 3),
)
def _(given: Given, bands: int) -> bool:
    geometry = shipped.Geometry(*given.shape("geometry", 4))
    count = given.choose("bands", range(1, bands + 1))
    ranges = [shipped.Rows(*given.shape(f"band {n}", 2, None)) for n in range(count)]
    lengths = given.shape("lengths", count)
    seen = shipped.inspect(geometry, ranges, lengths)
    claims = seen.valid, shipped.covers(geometry, seen)
    told = (seen.first, seen.end, seen.bands) == (ranges[0].first, ranges[-1].end, count)
    rows = [Rows(*it) for it in ranges]
    return told and spec.inspection_is_exact(Geometry(*geometry), rows, lengths, *claims)


@z3_proof(
    spec.bands_own_their_buffers,
    "the shipped functions; all geometries and cuts; 1 to {bands} bands",
    bands=(2, 4, 6),
)
def _(given: Given, bands: int) -> bool:
    geometry = shipped.Geometry(*given.shape("geometry", 4))
    cuts = (0, *given.shape("cuts", given.choose("count", range(bands))), geometry.rows)
    ranges = [shipped.Rows(*pair) for pair in itertools.pairwise(cuts)]
    starts = [shipped.storage_offset(geometry, rows) for rows in ranges]
    lengths = [shipped.local_count(geometry, rows) for rows in ranges]
    rows = [Rows(*it) for it in ranges]
    return spec.bands_own_their_buffers(Geometry(*geometry), rows, starts, lengths)


@z3_proof(
    spec.banded_gather_reads_the_same_cell,
    "the shipped functions; all geometries, bands and views of rank 4",
)
def _(given: Given) -> bool:
    """The view's offset and channel stride are written as whole planes and a rest."""
    geometry, target = Geometry(*given.shape("geometry", 4, 1)), given.shape("target", 4, 1)
    plane = geometry.height * geometry.width
    (start, step), (skip, slip) = (
        given.shape("planes", 2, None),
        given.index("rest", (plane, plane)),
    )
    given.hint(start, skip)
    given.hint(step, slip)
    images, down, across = given.shape("strides", 3, None)
    view = View(start * plane + skip, target, (images, step * plane + slip, down, across))
    assume(view_keeps_bands(geometry, view))
    image, channel, top, column = given.index("corner", target)
    count = given.integer("rows", 1, geometry.height - top)
    row, first = given.integer("row", 0, count - 1), image * geometry.height + top
    given.hint(image, top + row)
    own = band_view(shipped.Geometry(*geometry), shipped.Rows(first, first + count), view)
    return spec.banded_gather_reads_the_same_cell(
        geometry,
        Rows(first, first + count),
        (start + channel * step, row, skip + column * across),
        offset_at(own, (channel, row, column)),
        offset_at(view, (image, channel, top + row, column)),
    )


@z3_proof(spec.range_read_takes_the_overlap, "the shipped function; all rows")
@crosshair_proof(spec.range_read_takes_the_overlap, "the shipped function; all rows")
def _(given: Given) -> bool:
    band, wanted = (Rows(*given.shape(name, 2)) for name in ("band", "wanted"))
    taken = Rows(*shipped.overlap(shipped.Rows(*band), shipped.Rows(*wanted)))
    return spec.range_read_takes_the_overlap(band, wanted, taken, given.integer("row"))
