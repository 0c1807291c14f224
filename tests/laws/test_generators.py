"""The generators behind the tensor laws reach the cases that their scopes name."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import Phase, find, settings

import cellfold as cf
import cellfold_spec as spec
from cellfold_laws.generators import calls, element_calls, layout_calls
from cellfold_laws.generators.calls import Care
from cellfold_laws.generators.operands import arrays, band_plans, shapes
from cellfold_laws.obligations.common.call_tests import counting

SEARCH = settings(max_examples=1000, database=None, derandomize=True, phases=[Phase.generate])


def reaches(strategy, wanted):
    return wanted(find(strategy, wanted, settings=SEARCH))


def cells_of(call):
    """How many cells the definition gives, or None if it refuses."""
    try:
        return call.run(spec, *map(counting, call.operands)).size
    except spec.Refused:
        return None


@pytest.mark.parametrize("rank", range(7))
def test_shapes_reach_every_rank_empty_or_not(rank):
    assert reaches(shapes(), lambda shape: len(shape) == rank and all(shape))
    assert rank == 0 or reaches(shapes(), lambda shape: len(shape) == rank and 0 in shape)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_values_reach_the_special_ones(dtype):
    info = ml_dtypes.finfo(dtype)
    special = np.array([-0.0, info.smallest_subnormal, info.max, -np.inf], dtype)
    words = special.view(f"u{special.itemsize}")
    wanted = {*words.tolist(), int(words[-1]) + 1}  # The last is a negative signalling NaN.
    assert reaches(
        arrays((200,), special.dtype), lambda x: wanted <= {*x.view(words.dtype).tolist()}
    )


def test_plans_reach_cuts_that_no_halving_makes():
    halvings = [cf.bands.image_plan(1, 9, depth).ranges for depth in range(5)]
    assert reaches(band_plans((2, 9, 3)), lambda plan: plan.ranges not in halvings)


@pytest.mark.parametrize("drawer", element_calls.EVERY)
def test_calls_reach_results_and_refusals(drawer):
    assert reaches(calls.calls([drawer], Care.VALID), lambda call: (cells_of(call) or 0) > 8)
    if drawer not in (layout_calls.copy, element_calls.apply, element_calls.apply_indexed):
        assert reaches(calls.calls([drawer], Care.NEAR), lambda call: cells_of(call) is None)
