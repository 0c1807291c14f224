"""Scale: what holds of small tensors holds past the sizes at which code changes its method."""

import numpy as np

from cellfold_spec.cells import Array
from cellfold_spec.law import law


@law
def size_changes_no_result(closed_form: Array, result: Array) -> bool:
    """On long axes, many cells and high ranks, an operation still gives its definition's bits.

    The definitions are too slow there. So the operands are small integers, on which no step rounds
    and the result has a closed form.
    """
    alike = (closed_form.shape, closed_form.dtype) == (result.shape, result.dtype)
    return alike and np.asarray(closed_form).tobytes() == np.asarray(result).tobytes()
