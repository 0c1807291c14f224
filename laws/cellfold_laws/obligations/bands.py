"""Obligations for `cellfold_spec.bands`."""

from typing import Any
from unittest import mock

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold.plan import bands as shipped
from cellfold_laws.obligations import crosshair_proof, property_test, z3_proof
from cellfold_laws.obligations.harness import calls
from cellfold_laws.obligations.harness.operands import (
    DTYPES,
    NUMBERS,
    arrays,
    banded,
    engine,
    plans,
    shapes,
)
from cellfold_laws.obligations.harness.plans import every
from cellfold_laws.obligations.harness.runs import counting, defined, draw_operands
from cellfold_laws.provers.claims import Given
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import bands as spec
from cellfold_spec.bands import Fork, Geometry, Plan, Rows
from cellfold_spec.shapes import position

_ANY_PLAN = "any cuts; inline, threads and processes"
_IMAGES = shapes(range(4, 5))


def _ranges(plan: shipped.Plan) -> list[Rows]:
    return [Rows(*rows) for rows in plan.ranges]


def _tree(plan: shipped.Plan) -> Plan:
    """The tree whose leaves have the depths that a shipped plan lists."""
    pending: list[tuple[int, Plan]] = []
    for depth, rows in zip(plan.depths, _ranges(plan), strict=True):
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
    row_plan, smaller = shipped.row_plan, []

    def hypothesis(start: int, rows: int, levels: int) -> shipped.Plan:
        smaller.extend((start >= 0, rows >= 0, levels >= 0, levels < depth))
        return shipped.leaf(start, start + rows)

    with mock.patch.object(shipped, "row_plan", hypothesis):
        ranges = _ranges(row_plan(first, count, depth))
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
    return spec.row_plan_covers_each_row_once(first, count, _ranges(plan))


@z3_proof(spec.row_plan_halves, _ROW_PLANS, depth=(2, 4, 5))
@crosshair_proof(spec.row_plan_halves, _ROW_PLANS, depth=(1, 2, 3))
def _(given: Given, depth: int) -> bool:
    *arguments, plan = _any_row_plan(given, depth)
    return spec.row_plan_halves(*arguments, _tree(plan))  # type: ignore[call-arg,arg-type]


def _any_image_plan(given: Given, batch: int, depth: int) -> tuple[int, int, int, shipped.Plan]:
    batch, depth = given.choose("batch", range(batch + 1)), given.choose("depth", range(depth + 1))
    height = given.integer("height")
    return batch, height, depth, shipped.image_plan(batch, height, depth)


_IMAGE_PLANS = "the shipped function; all heights; to {batch} images; depths to {depth}"


@z3_proof(spec.image_plan_crosses_no_image, _IMAGE_PLANS, batch=(2, 3, 5), depth=(1, 2, 3))
def _(given: Given, batch: int, depth: int) -> bool:
    batch, height, _, plan = _any_image_plan(given, batch, depth)
    return spec.image_plan_crosses_no_image(batch, height, _ranges(plan))


@z3_proof(spec.image_plan_nests_right, _IMAGE_PLANS, batch=(3, 4, 6), depth=(1, 2, 3))
@crosshair_proof(spec.image_plan_nests_right, _IMAGE_PLANS, batch=(2, 3, 4), depth=(1, 1, 2))
def _(given: Given, batch: int, depth: int) -> bool:
    batch, height, depth, plan = _any_image_plan(given, batch, depth)
    return spec.image_plan_nests_right(batch, height, depth, _tree(plan))


@property_test(spec.image_plan_crosses_no_image, "to 40 images of 1000 rows; depths to 7")
def _(draw: Draw) -> bool:
    batch, height, depth = draw(st.tuples(*(st.integers(0, n) for n in (40, 1000, 7))), "arguments")
    plan = shipped.image_plan(batch, height, depth)
    return spec.image_plan_crosses_no_image(batch, height, _ranges(plan))


@z3_proof(
    spec.inspection_is_exact,
    "the shipped functions; all geometries, rows and lengths; 1 to {bands} bands",
    bands=(1, 2, 3),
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


@z3_proof(spec.range_read_takes_the_overlap, "the shipped function; all rows")
@crosshair_proof(spec.range_read_takes_the_overlap, "the shipped function; all rows")
def _(given: Given) -> bool:
    band, wanted = (Rows(*given.shape(name, 2)) for name in ("band", "wanted"))
    taken = Rows(*shipped.overlap(shipped.Rows(*band), shipped.Rows(*wanted)))
    return spec.range_read_takes_the_overlap(band, wanted, taken, given.integer("row"))


@property_test(spec.bands_hold_their_rows, f"rank 4; {_ANY_PLAN}")
def _(draw: Draw) -> bool:
    shape = draw(_IMAGES, "shape")
    tensor, first, second = counting(shape), draw(plans(shape), "plan"), draw(plans(shape), "next")
    halo = Rows(*sorted(draw(st.tuples(*[st.integers(0, first.end)] * 2), "range")))
    with engine(draw):
        split = cf.bands.split(tensor, first)
        bands = [*cf.bands.bands_of(cf.bands.repartition(split, second)), *cf.bands.bands_of(split)]
    buffers = [*(band.buffer for band in bands), cf.bands.read_range(split, *halo)]
    return spec.bands_hold_their_rows(tensor, [*_ranges(second), *_ranges(first), halo], buffers)


@property_test(spec.split_then_gather_is_identity, f"every dtype; ranks 0 to 6; {_ANY_PLAN}")
def _(draw: Draw) -> bool:
    tensor = draw(arrays(draw(shapes()), draw(DTYPES)), "tensor")
    with engine(draw):
        split = cf.bands.split(tensor, draw(plans(tensor.shape), "plan"))
    gathered = cf.bands.gather(split), cf.bands.gather(split, out=np.ones_like(tensor))
    return all(spec.split_then_gather_is_identity(tensor, it) for it in gathered)


@property_test(
    spec.banding_never_shows,
    f"layout, elementwise and reduction calls; every number dtype; ranks 0 to 6; {_ANY_PLAN}",
    (30, 200, 3000),
)
def _(draw: Draw) -> bool:
    call = draw(calls.calls(calls.EVERY, calls.Care.VALID), "call")
    operands = draw_operands(draw, call, NUMBERS)
    defined(call, operands)
    with cf.context(engine="inline", workers=1):
        dense = call.run(cf, *operands)
    held = [banded(draw, operand) for operand in operands]
    with engine(draw):
        return spec.banding_never_shows(dense.numpy(), call.run(cf, *held).numpy())


@property_test(spec.bands_are_kept, f"ranks 3 and 4; {_ANY_PLAN}")
def _(draw: Draw) -> bool:
    shape = draw(shapes(range(3, 5)).filter(lambda it: all(it) and it[-2] > 1), "shape")
    plan = draw(plans(shape).filter(lambda it: it != cf.bands.plan_of(counting(shape))), "plan")
    tensor, zeros = cf.bands.split(counting(shape), plan), (0,) * len(shape)
    scale = draw(st.integers(1, 3), "scale")
    with engine(draw):
        kept = [
            *(cf.copy(tensor), cf.flip(tensor, -1), cf.pad(tensor, zeros, zeros)),
            *(-tensor, counting(shape) - tensor, cf.concat([tensor, tensor], -3)),
        ]
        results = [(cf.upsample_nearest(tensor, scale), scale), *((it, 1) for it in kept)]
    return all(
        spec.bands_are_kept(_tree(plan), n, _tree(cf.bands.plan_of(it))) for it, n in results
    )
