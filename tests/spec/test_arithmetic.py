"""The spec's rounding, against the processor's."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cellfold_spec.arithmetic import FORMATS


def same(ours, theirs):
    return (math.isnan(ours) and np.isnan(theirs)) or ours.hex() == float(theirs).hex()


@pytest.mark.parametrize("width", [16, 32, 64])
@settings(max_examples=400, deadline=None, derandomize=True)
@given(data=st.data())
def test_add_multiply_and_narrow_are_ieee(width, data):
    numbers, kind = FORMATS[f"float{width}"], np.dtype(f"float{width}").type
    a, b, wide = data.draw(st.tuples(st.floats(width=width), st.floats(width=width), st.floats()))
    with np.errstate(all="ignore"):
        assert same(numbers.add(a, b), kind(a) + kind(b))
        assert same(numbers.multiply(a, b), kind(a) * kind(b))
        assert same(numbers.narrow(wide), kind(wide))


def test_a_fused_product_does_not_overflow_on_the_way():
    huge = 1.5 * 2.0**1023
    assert FORMATS["float64"].multiply_add(huge, 2.0, -huge) == huge
    assert FORMATS["float64"].multiply_add(huge, huge, -math.inf) == -math.inf
