"""Obligations for `cellfold_spec.indexed`. The catalogue's rows test the values."""

import itertools

import numpy as np

import cellfold as cf
from cellfold.plan.along_axis import plan_scatter, plan_take
from cellfold_laws.obligations import obligation
from cellfold_laws.obligations.common.outcomes import error_of, refusal_of
from cellfold_laws.obligations.common.plan_proofs import Facts, any_shape, prove_outcomes
from cellfold_laws.provers.claims import Given, Result
from cellfold_spec import indexed as spec
from cellfold_spec.cells import Array
from cellfold_spec.law import Refusal
from cellfold_spec.shapes import Shape


def _any_take(given: Given, rank: int) -> Facts:
    shapes = {name: any_shape(given, name, rank) for name in ("shape", "positions")}
    return {**shapes, "axis": given.integer("axis", None)}


def _taken(shape: Shape, positions: Shape, axis: int, capacity: int) -> Shape:
    return plan_take(shape, positions, axis, capacity)[1]


prove_outcomes(
    (spec.take_shape, spec.take_error), _any_take, _taken, ranks=(2, 3, 4), every_rank=True
)


def _any_scatter(given: Given, rank: int) -> Facts:
    shapes = {name: any_shape(given, name, rank) for name in ("shape", "index", "source")}
    return {**shapes, "axis": given.integer("axis", None)}


def _terms(shape: Shape, axis: int, index: Shape, source: Shape) -> Shape:
    return plan_scatter(shape, axis, index, source)[2]


_OUTCOMES = spec.scatter_add_terms, spec.scatter_add_error
prove_outcomes(_OUTCOMES, _any_scatter, _terms, ranks=(2, 2, 5), every_rank=True)


def _refusal(operation: str, x: Array, positions: Array) -> Refusal | None:
    if operation == "take":
        error = error_of(lambda: cf.take(x, positions, 1))
    else:
        error = error_of(lambda: cf.scatter_add(x, 1, positions, np.ones((len(x), len(positions)))))
    return None if error is None else refusal_of(error)


@obligation(
    spec.stray_index_is_refused,
    "sweep",
    "both sides of each end, and indices that a cast or a sum would wrap; empty results too",
)
def _(seed: int) -> Result:
    total = 0
    for operation, rows, extent, dtype in itertools.product(
        ("take", "scatter_add"), (2, 0), (5, 1, 0), ("int32", "int64")
    ):
        limits = np.iinfo(dtype)
        ends = (0, extent, -extent, 2**32, -(2**32), limits.min, limits.max)
        for at in {end + step for end in ends for step in (-1, 0, 1)}:
            if not limits.min <= at <= limits.max:
                continue
            for positions in np.array([at], dtype), np.array([0, at, 0], dtype):
                refused = _refusal(operation, np.zeros((rows, extent)), positions)
                if not spec.stray_index_is_refused(operation, extent, positions, refused):
                    case = f"{operation} on shape {rows, extent} at {positions!r} along axis 1"
                    return Result("refuted", f"{case}: {refused or 'accepted'}")
                total += 1
    return Result("tested", f"{total} cases")
