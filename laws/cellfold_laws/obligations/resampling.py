"""Obligations for `cellfold_spec.resampling`."""

import itertools
from typing import Any

import numpy as np
from hypothesis import strategies as st

from cellfold.ops import resampling
from cellfold_laws.generators.operands import arrays, engine, shapes
from cellfold_laws.obligations import obligation, property_test
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import resampling as spec


@property_test(
    spec.resampling_folds_its_taps,
    "float32 and float64; special values; to 12 taps, and their transposes; every engine",
    (10, 25, 400),
)
def _(draw: Draw) -> bool:
    shape = draw(shapes(range(1, 4), 60).filter(all), "shape")
    x = draw(arrays(shape, np.dtype(draw(st.sampled_from(["float32", "float64"])))), "operand")
    axis, extent = draw(st.integers(0, x.ndim - 1), "axis"), draw(st.integers(1, 3), "extent")
    random = np.random.default_rng(draw(st.integers(0, 99), "seed"))
    listed: list[Any] = [
        (random.integers(extent), random.integers(shape[axis]), random.normal())
        for _ in range(draw(st.sampled_from([12, 5, 0]), "taps"))
    ]
    turned = resampling.Taps.of((source, cell, weight) for cell, source, weight in listed)
    with engine(draw):
        result = resampling.resampled(x, axis, turned.transposed(), extent).numpy()
    return result.shape[axis] == extent and spec.resampling_folds_its_taps(x, axis, listed, result)


@obligation(
    spec.interpolation_weights_are_exact,
    "sweep",
    "all extents to {most}; every kernel and option; with and without a factor",
    most=(4, 6, 24),
)
def _(seed: int, most: int) -> Result:
    extents, flags = [range(1, most + 1)] * 2, [(False, True)] * 4
    cases = list(itertools.product(*extents, *flags))
    for before, after, scaled, *options in cases:
        arguments = before, after, (after + 0.3) / before if scaled else None, *options
        taps = zip(*(it.tolist() for it in resampling.interpolation(*arguments)), strict=True)
        if not spec.interpolation_weights_are_exact(arguments, list(taps)):
            return Result("refuted", f"interpolation{arguments}")
    return Result("tested", f"{len(cases)} cases")
