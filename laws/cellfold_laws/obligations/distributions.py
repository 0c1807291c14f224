"""Obligations for `cellfold_spec.distributions`."""

import numpy as np
from hypothesis import strategies as st

from cellfold.ops import distributions
from cellfold_laws.obligations import property_test
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import distributions as spec
from cellfold_spec.cells import Array

_SCOPE = "compiled; numbers of 53 and of 24 bits; both ends, and both sides of one half"
_CASES = (4, 10, 300)


def _uniform(draw: Draw) -> Array:
    random = np.random.default_rng(draw(st.integers(0, 2**32), "seed"))
    ends = [0, 2**-53, 0.5 - 2**-53, 0.5, 1 - 2**-53]
    return random.permutation(np.concatenate([ends, random.random(200), random.random(99, "f4")]))


@property_test(spec.exponential_sample_is_its_formula, _SCOPE, _CASES)
def _(draw: Draw) -> bool:
    u = _uniform(draw)
    return spec.exponential_sample_is_its_formula(u, distributions.exponential(u).numpy())


@property_test(spec.normal_samples_are_box_and_mullers, _SCOPE, _CASES)
def _(draw: Draw) -> bool:
    u, v = _uniform(draw), _uniform(draw)
    results = [it.numpy() for it in distributions.normal(u, v)]
    return spec.normal_samples_are_box_and_mullers(u, v, results)
