"""Triangular systems, by forward substitution. Each arithmetic operation rounds once."""

import numpy as np

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, indices
from cellfold_spec.law import law
from cellfold_spec.reductions import rounded


@law
def solution_is_forward_substitution(lower: Array, right: Array, unit: bool, x: Array) -> bool:
    """Unknown i is b[i], less a[i, j] * x[j] for each j < i in turn, over a[i, i] or over 1."""
    defined = np.empty_like(right)
    with np.errstate(all="ignore"):
        for *batch, i, column in indices(right.shape):
            rest = right[(*batch, i, column)]
            for j in range(i):
                rest = rest - lower[(*batch, i, j)] * defined[(*batch, j, column)]
            defined[(*batch, i, column)] = rest if unit else rest / lower[(*batch, i, i)]
    return same_bits(rounded(x, x.dtype), rounded(defined, defined.dtype))
