"""Obligations for `cellfold_spec.elementwise`."""

import functools
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
import cellfold_spec
from cellfold.base import dtypes
from cellfold.engine import memory
from cellfold.plan.elements import common_shape
from cellfold.plan.index_maps import stretched
from cellfold_laws.generators import calls, element_calls
from cellfold_laws.generators.calls import Call, Care, Pick
from cellfold_laws.generators.operands import ANYHOW, DTYPES, NUMBERS, shapes
from cellfold_laws.generators.values import edges
from cellfold_laws.obligations import (
    any_rank_proof,
    crosshair_proof,
    obligation,
    property_test,
    z3_proof,
)
from cellfold_laws.obligations.common.call_tests import (
    FEW,
    counting,
    run_anyhow,
    sample_bits,
    sample_outcomes,
)
from cellfold_laws.obligations.common.comparisons import Comparison, each, sweep
from cellfold_laws.obligations.common.outcomes import error_of, outcome_of, refusal_of
from cellfold_laws.obligations.common.plan_proofs import (
    EVERY_RANK,
    SCOPE,
    Facts,
    accepted,
    any_shape,
    call_with,
    prove_outcomes,
)
from cellfold_laws.provers.claims import Given, Result
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import elementwise as spec
from cellfold_spec.cells import indices
from cellfold_spec.law import Refused, assume
from cellfold_spec.shapes import Shape, position

_UNARY = ("negative", "abs", "sqrt")
_BINARY = (
    *("add", "subtract", "multiply", "divide", "maximum", "minimum"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
)


def _any_pair(given: Given, rank: int) -> Facts:
    return {side: any_shape(given, side, rank) for side in ("left", "right")}


def _common(left: Shape, right: Shape, capacity: int) -> Shape:
    return common_shape("combine", (left, right), capacity)


_OUTCOMES = spec.elementwise_shape, spec.elementwise_error
prove_outcomes(_OUTCOMES, _any_pair, _common, ranks=(2, 3, 4), crosshair=(1, 1, 1), every_rank=True)
sample_outcomes(*_OUTCOMES, element_calls.combine)


@property_test(
    spec.elementwise_error, "the operation; one cell past the dtype's capacity", (2, 7, 7)
)
def _(draw: Draw) -> bool:
    capacity = memory.capacity(dtype := draw(NUMBERS, "dtype"))
    x = np.broadcast_to(np.zeros((), dtype), capacity + 1)
    with cf.context(engine="inline"):  # Shared memory would escape a mutant's limit on memory.
        outcome = outcome_of(lambda: cf.combine(x, 1, cf.add))
    return spec.elementwise_error(x.shape, (), capacity, outcome)


@any_rank_proof(spec.elementwise_cell, EVERY_RANK)
@z3_proof(spec.elementwise_cell, SCOPE, rank=(2, 3, 4))
@crosshair_proof(spec.elementwise_cell, SCOPE, rank=(1, 1, 1))
def _(given: Given, rank: int) -> Any:
    pair = _any_pair(given, rank)
    shape = accepted(_common, pair | {"capacity": given.integer("capacity")})
    index = given.index("index", shape)
    reads = [position(side, tuple(stretched(side, index))) for side in pair.values()]
    return call_with(spec.elementwise_cell, pair, index=index, reads=reads)


@property_test(spec.elementwise_cell, f"every cell of the operation's result; {ANYHOW}", FEW)
def _(draw: Draw) -> bool:
    call = draw(calls.calls([element_calls.combine], Care.VALID), "call")
    call.run = lambda on, a, b: on.combine(a, b, lambda x, y: x * 2**32 + y)
    result = run_anyhow(draw, call, [counting(shape) for shape in call.operands]).numpy()
    assume(result.size > 0)
    return all(
        call_with(spec.elementwise_cell, call.facts, index=at, reads=divmod(int(result[at]), 2**32))
        for at in indices(result.shape)
    )


@property_test(spec.indexed_map_sees_position, f"every cell; {ANYHOW}")
def _(draw: Draw) -> bool:
    shape = draw(shapes().filter(all), "shape")
    call = Call("apply_indexed", [shape], lambda on, a: on.apply_indexed(a, lambda at, x: at + x))
    given = run_anyhow(draw, call, [np.zeros(shape, np.int64)]).numpy()
    return all(spec.indexed_map_sees_position(shape, at, given[at]) for at in indices(shape))


def _unary(pick: Pick, shape: Shape) -> Call:
    name = pick.among(_UNARY)
    return Call(name, [shape], lambda on, a: getattr(on, name)(a))


def _binary(pick: Pick, shape: Shape) -> Call:
    name = pick.among(_BINARY)
    return Call(
        name, [shape, element_calls.partner(pick, shape)], lambda on, *xs: getattr(on, name)(*xs)
    )


def _with_number(pick: Pick, shape: Shape) -> Call:
    name, number = pick.among(_BINARY), pick.among([1, -3, 0.1, -0.0, float("nan")])
    order = pick.among([1, -1])

    def run(on: Any, a: Any) -> Any:
        return getattr(on, name)(*(a, number)[::order])

    return Call(name, [shape], run, number=number, on_the_left=order < 0)


def _where(pick: Pick, shape: Shape) -> Call:
    operands = [shape, element_calls.partner(pick, shape)]
    return Call("where", operands, lambda on, a, b: on.where(on.less(a, b), a, b))


_OPERATORS = (_binary, _binary, _binary, _unary, _with_number, _where)
sample_bits(spec.elementwise_bits, _OPERATORS, DTYPES, (30, 200, 3000))
sample_bits(spec.elementwise_bits, element_calls.MAPS, NUMBERS, (10, 50, 1000))


@obligation(
    spec.elementwise_bits,
    "sweep",
    "every operator on every pair of special values; {kinds} number dtypes",
    kinds=(2, 6, 6),
)
def _(seed: int, kinds: int) -> Result:
    comparisons = (
        Comparison(
            f"{name} on {dtype}",
            *(functools.partial(getattr(on, name), *xs) for on in (cellfold_spec, cf)),
        )
        for dtype in dtypes.NUMBERS[:kinds]
        for names, xs in (
            (_UNARY, [edges(dtype)]),
            (_BINARY, [edges(dtype), edges(dtype)[:, None]]),
        )
        for name in names
    )
    return sweep(each(spec.elementwise_bits), comparisons)


@property_test(spec.elementwise_never_casts, "every operator and pair of dtypes", (30, 200, 2000))
def _(draw: Draw) -> bool:
    name, first = draw(st.sampled_from(_BINARY + _UNARY), "operation"), draw(DTYPES, "dtype")
    operands: list[Any] = [np.empty(0, first)]
    if name in _BINARY:
        others = DTYPES.map(lambda dtype: np.empty(0, dtype))
        operands.append(draw(st.sampled_from([operands[0], 1, 0.5, 2**40]) | others, "right"))
    defined, raised = None, error_of(lambda: getattr(cf, name)(*operands))
    try:
        getattr(cellfold_spec, name)(*operands)
    except Refused as error:
        defined = error.refusal
    return spec.elementwise_never_casts(defined, None if raised is None else refusal_of(raised))
