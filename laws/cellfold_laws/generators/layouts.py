"""The same values at other strides. The layouts are those that the checker sends to kernels."""

import numpy as np
from hypothesis import strategies as st

from cellfold_laws.check import layouts
from cellfold_spec.cells import Array

FAITHFUL = tuple(name for name in layouts.LAYOUTS if "broadcast" not in name)
"""The layouts that can hold any values. The others repeat one slice along an axis."""


def laid_out(array: Array, layout: str) -> Array:
    """A copy in the named layout, in a buffer whose other cells would spoil a result."""
    buffer, view = layouts.lay_out(array, layout, 0)
    return view.of(buffer)


def in_any_layout(array: Array) -> st.SearchStrategy[Array]:
    return st.sampled_from(FAITHFUL).map(lambda layout: laid_out(np.asarray(array), layout))
