"""Obligations for `cellfold_spec.scans`. The catalogue's row tests the values."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from cellfold.base.errors import CellfoldError
from cellfold.ops.scans import running_product
from cellfold.plan.along_axis import plan_cumulative_sum
from cellfold_laws.generators import along_axis_calls
from cellfold_laws.generators.operands import arrays, shapes
from cellfold_laws.obligations import any_rank_proof, property_test, z3_proof
from cellfold_laws.obligations.common.call_tests import FEW, sample_outcomes
from cellfold_laws.obligations.common.plan_proofs import (
    EVERY_RANK,
    SCOPE,
    Facts,
    any_shape,
    prove_outcomes,
)
from cellfold_laws.provers.claims import Given
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import scans as spec
from cellfold_spec.shapes import Shape


def _any_axis(given: Given, rank: int) -> Facts:
    axis = given.integer("axis", None) if given.choose("named", (True, False)) else None
    return {"shape": any_shape(given, "shape", rank), "axis": axis}


def _planned(shape: Shape, axis: int | None) -> Shape:
    plan_cumulative_sum(shape, axis)
    return shape


prove_outcomes([spec.cumulative_sum_error], _any_axis, _planned, ranks=(3, 3, 8), every_rank=True)
sample_outcomes(
    spec.cumulative_sum_shape, spec.cumulative_sum_error, along_axis_calls.cumulative_sum
)


@any_rank_proof(spec.cumulative_sum_axis, EVERY_RANK)
@z3_proof(spec.cumulative_sum_axis, SCOPE, rank=(3, 3, 8))
def _(given: Given, rank: int) -> Any:
    facts = _any_axis(given, rank)
    try:
        scanned = plan_cumulative_sum(**facts)
    except CellfoldError:
        scanned = None
    return spec.cumulative_sum_axis(**facts, scanned=scanned)


@property_test(spec.running_product_is_each_product, "float32 and float64; special values", FEW)
def _(draw: Draw) -> bool:
    shape, dtype = draw(shapes(range(1, 4), 60)), np.dtype(draw(st.sampled_from(["f8", "f4"])))
    x, axis = draw(arrays(shape, dtype), "operand"), draw(st.integers(0, len(shape) - 1), "axis")
    return spec.running_product_is_each_product(x, axis, running_product(x, axis).numpy())
