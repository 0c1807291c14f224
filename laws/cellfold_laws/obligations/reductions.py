"""Obligations for `cellfold_spec.reductions`."""

import itertools
import operator
from typing import Any

from cellfold.ir.scalar import trace_fold
from cellfold.ops.reductions import folding
from cellfold.plan.elements import Reduction, plan_reduce
from cellfold_laws.generators import element_calls
from cellfold_laws.generators.operands import NUMBERS
from cellfold_laws.obligations import z3_proof
from cellfold_laws.obligations.common.call_tests import sample_bits, sample_outcomes
from cellfold_laws.obligations.common.plan_proofs import (
    SCOPE,
    Facts,
    accepted,
    any_shape,
    call_with,
    prove_outcomes,
)
from cellfold_laws.provers.claims import Given
from cellfold_spec import reductions as spec
from cellfold_spec.shapes import Shape, position


def _any_axis(given: Given, rank: int) -> Facts:
    return {"shape": any_shape(given, "shape", rank), "axis": given.integer("axis", None)}


def _reduce(shape: Shape, axis: int, capacity: int) -> Reduction:
    return plan_reduce("reduce_axis", shape, (axis,), capacity)


_ONE_AXIS = f"{SCOPE}; one axis"
_OUTCOMES = spec.reduce_shape, spec.reduce_error
prove_outcomes(_OUTCOMES, _any_axis, _reduce, ranks=(3, 4, 6), crosshair=(1, 2, 2), scope=_ONE_AXIS)
sample_outcomes(*_OUTCOMES, element_calls.reduce_axis)
sample_bits(spec.reduction_is_a_left_fold, element_calls.FOLDS, NUMBERS, (20, 120, 2000))


@z3_proof(spec.reduce_cell, _ONE_AXIS, rank=(3, 4, 6))
def _(given: Given, rank: int) -> Any:
    facts: Facts = _any_axis(given, rank) | {"capacity": given.integer("capacity")}
    shape, (terms,), _, source = accepted(_reduce, facts)
    index, term = given.index("index", shape), given.integer("term", 0, terms - 1)
    read = position(facts["shape"], tuple(source((*index, term))))
    return call_with(spec.reduce_cell, facts, index=index, term=term, terms=terms, read=read)


@z3_proof(
    spec.several_axes_fold_as_one,
    "the core operation that a reduction binds; all extents; axes in any order; ranks to {rank}",
    rank=(3, 4, 5),
)
def _(given: Given, rank: int) -> Any:
    shape = any_shape(given, "shape", rank, minimum=1)
    every = range(len(shape))
    lists = [it for count in range(len(shape) + 1) for it in itertools.permutations(every, count)]
    axes, keepdims = given.choose("axes", lists), given.choose("keepdims", (False, True))
    facts: Facts = {"operation": "sum", "source": shape, "axes": axes}
    plan = accepted(plan_reduce, facts | {"capacity": given.integer("capacity")})
    bound = folding(plan, trace_fold("sum", operator.add, "float32", 0), keepdims)
    point = given.index("point", bound.extents)
    read, cell = (tuple(at.at(point) for at in index) for index in (*bound.maps, bound.out_map))
    term = position(bound.reduction, point[len(bound.loops) :])
    return spec.several_axes_fold_as_one(shape, axes, read, term, cell, bound.shape)
