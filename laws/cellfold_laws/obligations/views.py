"""Obligations for `cellfold_spec.views`."""

import cellfold as cf
from cellfold.engine import memory
from cellfold.plan.layout import Selection, plan_gather
from cellfold.plan.views import View
from cellfold_laws.generators import layout_calls
from cellfold_laws.generators.operands import shapes
from cellfold_laws.obligations import property_test
from cellfold_laws.obligations.common.call_tests import (
    INT64,
    counting,
    sample_cells,
    sample_outcomes,
)
from cellfold_laws.obligations.common.outcomes import outcome_of
from cellfold_laws.obligations.common.plan_proofs import (
    SCOPE,
    Facts,
    any_shape,
    call_with,
    prove_outcomes,
    prove_selection,
)
from cellfold_laws.provers.claims import Given
from cellfold_laws.provers.sampling import Draw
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


def _tall_view(given: Given, rank: int) -> Facts:
    """Only the first and the last axis have an extent and a stride."""
    (first, last), (down, across) = (given.shape(it, 2, None) for it in ("target", "strides"))
    return {
        "shape": (*(1,) * (rank - 1), given.integer("length")),
        "target": (first, *(1,) * (rank - 2), last),
        "strides": (down, *(0,) * (rank - 2), across),
        "offset": given.integer("offset", None),
        "reverse": (),
    }


def _gather(
    shape: Shape, target: Shape, strides: Shape, offset: int, reverse: Shape, capacity: int
) -> Selection:
    return plan_gather(shape, View(offset, target, strides), reverse, capacity)


_VIEWS = f"{SCOPE} for the view of a vector; at most one axis reversed"

prove_outcomes(
    (spec.gather_shape, spec.gather_error), _any_view, _gather, ranks=(1, 2, 3), scope=_VIEWS
)
prove_outcomes(
    (spec.gather_shape, spec.gather_error),
    _tall_view,
    _gather,
    ranks=(32, 32, 32),
    scope="the shipped plan; rank {rank}; any length, and any extents and strides on two axes",
)
prove_selection(spec.gather_cell, _any_view, _gather, ranks=(1, 2, 3), scope=_VIEWS)
sample_outcomes(spec.gather_shape, spec.gather_error, layout_calls.gather)
sample_cells(spec.gather_cell, layout_calls.gather)


@property_test(
    spec.gather_error, "the operation; a view past the capacity; ranks to 13", (10, 10, 50)
)
def _(draw: Draw) -> bool:
    shape, capacity = draw(shapes().filter(all), "shape"), memory.capacity(INT64)
    facts = {"target": (capacity + 1,), "strides": (0,), "offset": 0, "reverse": ()}
    outcome = outcome_of(lambda: cf.gather(counting(shape), (capacity + 1,), (0,)))
    return bool(
        call_with(spec.gather_error, facts, shape=shape, capacity=capacity, outcome=outcome)
    )
