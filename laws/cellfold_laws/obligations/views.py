"""Obligations for `cellfold_spec.views`."""

from cellfold.plan.layout import Selection, plan_gather
from cellfold.plan.views import View
from cellfold_laws.generators import layout_calls
from cellfold_laws.obligations.common.call_tests import sample_cells, sample_outcomes
from cellfold_laws.obligations.common.plan_proofs import (
    SCOPE,
    Facts,
    any_shape,
    prove_outcomes,
    prove_selection,
)
from cellfold_laws.provers.claims import Given
from cellfold_spec import views as spec
from cellfold_spec.shapes import Shape


def _any_view(given: Given, rank: int) -> Facts:
    return {
        "shape": given.shape("shape", 1),
        "target": any_shape(given, "target", rank, None),
        "strides": any_shape(given, "strides", rank, None),
        "offset": given.integer("offset", None),
        "reverse": any_shape(given, "reverse", 1, None),
    }


def _gather(
    shape: Shape, target: Shape, strides: Shape, offset: int, reverse: Shape, capacity: int
) -> Selection:
    return plan_gather(shape, View(offset, target, strides), reverse, capacity)


_VIEWS = f"{SCOPE} for the view of a vector; at most one axis reversed"

prove_outcomes(
    (spec.gather_shape, spec.gather_error), _any_view, _gather, ranks=(1, 2, 3), scope=_VIEWS
)
prove_selection(spec.gather_cell, _any_view, _gather, ranks=(1, 2, 3), scope=_VIEWS)
sample_outcomes(spec.gather_shape, spec.gather_error, layout_calls.gather)
sample_cells(spec.gather_cell, layout_calls.gather)
