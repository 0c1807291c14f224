"""Obligations for `cellfold_spec.layout`."""

from typing import Any

from cellfold.plan import layout as plans
from cellfold.plan.assembly import Assembly, plan_stretch
from cellfold.plan.views import whole
from cellfold_laws.generators import layout_calls
from cellfold_laws.generators.operands import DTYPES
from cellfold_laws.obligations.common.call_tests import sample_bits, sample_cells, sample_outcomes
from cellfold_laws.obligations.common.plan_proofs import (
    Facts,
    any_shape,
    prove_cells,
    prove_outcomes,
    prove_selection,
)
from cellfold_laws.provers.claims import Given
from cellfold_spec import layout as spec
from cellfold_spec.shapes import Shape


def _and_target(given: Given, rank: int) -> Facts:
    return {
        "shape": any_shape(given, "shape", rank),
        "target": any_shape(given, "target", rank, None),
    }


def _and_order(given: Given, rank: int) -> Facts:
    return {
        "shape": any_shape(given, "shape", rank),
        "order": any_shape(given, "order", rank, None),
    }


def _and_integers(*names: str) -> Any:
    return lambda given, rank: (
        {"shape": any_shape(given, "shape", rank)} | {n: given.integer(n, None) for n in names}
    )


def _reshape(shape: Shape, target: Shape, capacity: int) -> Shape:
    return plans.plan_reshape(shape, target, capacity)


def _broadcast(shape: Shape, target: Shape, capacity: int) -> Assembly:
    return plan_stretch(whole(shape), plans.plan_broadcast(shape, target, capacity))


def _upsample(shape: Shape, scale: int, capacity: int) -> plans.Selection:
    return plans.plan_upsample(shape, scale, capacity)


def _among_repeats(given: Given, facts: Facts) -> Shape:
    """Any coordinate of an upsampled axis is some repeat of some coordinate of the source's."""
    *lead, y, x = given.index("source", facts["shape"])
    scale = facts["scale"]
    down, across = given.index("repeat", (scale, scale))
    given.hint(y, down)
    given.hint(x, across)
    return (*lead, y * scale + down, x * scale + across)


_transpose, _flip, _slice = plans.plan_transpose, plans.plan_flip, plans.plan_slice
_AXIS, _SCALE = _and_integers("axis"), _and_integers("scale")
_SLICE = _and_integers("axis", "start", "count", "step")

for _laws, _arguments, _plan, _ranks, _crosshair in (
    ((spec.reshape_shape, spec.reshape_error), _and_target, _reshape, (2, 3, 4), None),
    ((spec.transpose_shape, spec.transpose_error), _and_order, _transpose, (2, 3, 4), (1, 2, 3)),
    ((spec.flip_shape, spec.flip_error), _AXIS, _flip, (3, 3, 8), (2, 3, 6)),
    ((spec.slice_shape, spec.slice_error), _SLICE, _slice, (3, 3, 8), (1, 2, 3)),
    ((spec.broadcast_to_shape, spec.broadcast_to_error), _and_target, _broadcast, (2, 2, 4), None),
    ((spec.upsample_shape, spec.upsample_error), _SCALE, _upsample, (3, 3, 6), None),
):
    prove_outcomes(
        _laws,
        _arguments,
        _plan,
        ranks=_ranks,
        crosshair=_crosshair,
        every_rank=_plan is not _transpose,
    )

prove_selection(spec.transpose_cell, _and_order, _transpose, ranks=(2, 3, 4))
prove_selection(spec.flip_cell, _AXIS, _flip, ranks=(3, 3, 8), every_rank=True)
prove_selection(spec.slice_cell, _SLICE, _slice, ranks=(3, 3, 8), every_rank=True)
prove_cells(spec.broadcast_to_cell, _and_target, _broadcast, ranks=(2, 3, 4))
prove_selection(
    spec.upsample_cell, _SCALE, _upsample, ranks=(3, 3, 6), anywhere=_among_repeats, every_rank=True
)

for _drawer, _shape_law, _error_law, _cell_law in (
    (layout_calls.reshape, spec.reshape_shape, spec.reshape_error, spec.reshape_cell),
    (layout_calls.transpose, spec.transpose_shape, spec.transpose_error, spec.transpose_cell),
    (layout_calls.flip, spec.flip_shape, spec.flip_error, spec.flip_cell),
    (layout_calls.slice, spec.slice_shape, spec.slice_error, spec.slice_cell),
    (
        layout_calls.broadcast_to,
        spec.broadcast_to_shape,
        spec.broadcast_to_error,
        spec.broadcast_to_cell,
    ),
    (layout_calls.upsample, spec.upsample_shape, spec.upsample_error, spec.upsample_cell),
):
    sample_outcomes(_shape_law, _error_law, _drawer)
    sample_cells(_cell_law, _drawer)

sample_bits(spec.layout_keeps_bits, layout_calls.LAYOUT, DTYPES, (30, 200, 3000))
