"""Obligations for `cellfold_spec.rewrites`."""

import functools
import math
from itertools import permutations
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold.plan import index_maps
from cellfold_laws.generators import calls, element_calls, layout_calls
from cellfold_laws.generators.calls import Call, Care, Drawer, Pick
from cellfold_laws.generators.operands import DTYPES, NUMBERS
from cellfold_laws.obligations import Law, any_rank_proof, property_test, z3_proof
from cellfold_laws.obligations.common.call_tests import counting, defined, draw_operands
from cellfold_laws.obligations.common.outcomes import result_of
from cellfold_laws.provers.claims import Given
from cellfold_laws.provers.sampling import Draw
from cellfold_laws.validation.concrete import spec_results
from cellfold_spec import rewrites as spec
from cellfold_spec.cells import changed, without
from cellfold_spec.law import assume
from cellfold_spec.matmul import batches_agree, geometry, inner_extents_agree
from cellfold_spec.shapes import Shape, broadcast_shape, compatible

_ALL = "the index map; all extents, ranks to {rank}"
_EVERY_RANK = "the index map, by an arbitrary axis; all extents; every rank"


def _shape(given: Given, lowest: int, rank: int, name: str = "shape") -> Shape:
    return given.shape(name, given.choose(f"rank of {name}", range(lowest, rank + 1)), 1)


def _axis(given: Given, shape: Shape) -> int:
    return given.choose("axis", range(len(shape)))


@z3_proof(spec.rewrite_transpose, _ALL, rank=(3, 4, 5))
def _(given: Given, rank: int) -> bool:
    shape = _shape(given, 0, rank)
    order = given.choose("order", list(permutations(range(len(shape)))))
    index = given.index("index", [shape[axis] for axis in order])
    return spec.rewrite_transpose(shape, order, index, tuple(index_maps.transposed(order, index)))


@any_rank_proof(spec.rewrite_flip, _EVERY_RANK)
@z3_proof(spec.rewrite_flip, _ALL, rank=(3, 3, 8))
def _(given: Given, rank: int) -> bool:
    axis = _axis(given, shape := _shape(given, 1, rank))
    index = given.index("index", shape)
    return spec.rewrite_flip(shape, axis, index, tuple(index_maps.flipped(shape, axis, index)))


@any_rank_proof(spec.rewrite_slice, _EVERY_RANK)
@z3_proof(spec.rewrite_slice, _ALL, rank=(3, 3, 8))
def _(given: Given, rank: int) -> bool:
    axis = _axis(given, shape := _shape(given, 1, rank))
    start, count, step = given.integer("start"), given.integer("count"), given.integer("step", 1)
    assume(start + (count - 1) * step < shape[axis])
    index = given.index("index", changed(shape, axis, count))
    read = tuple(index_maps.sliced(axis, start, step, index))
    return spec.rewrite_slice(shape, axis, start, step, index, read)


@any_rank_proof(spec.rewrite_upsample, _EVERY_RANK)
@z3_proof(spec.rewrite_upsample, _ALL, rank=(3, 3, 8))
def _(given: Given, rank: int) -> bool:
    shape, scale = _shape(given, 2, rank), given.integer("scale", 1)
    *lead, row, column = given.index("source", shape)
    down, across = given.index("repeat", (scale, scale))
    given.hint(row, down)
    given.hint(column, across)
    index = (*lead, row * scale + down, column * scale + across)
    return spec.rewrite_upsample(shape, scale, index, tuple(index_maps.upsampled(scale, index)))


@z3_proof(spec.rewrite_reshape, _ALL, rank=(3, 6, 8))
def _(given: Given, rank: int) -> bool:
    """Every position is that of some index, so this ranges over them all."""
    shape, place = _shape(given, 0, rank), 0
    for extent, at in zip(shape, given.index("index", shape), strict=True):
        given.hint(place, at)
        place = place * extent + at
    return spec.rewrite_reshape(shape, place, tuple(index_maps.unravelled(shape, place)))


@any_rank_proof(spec.rewrite_elementwise, _EVERY_RANK)
@z3_proof(spec.rewrite_elementwise, _ALL, rank=(2, 2, 4))
def _(given: Given, rank: int) -> bool:
    shape, other = _shape(given, 0, rank), _shape(given, 0, rank, "other")
    assume(compatible(shape, other))
    index = given.index("index", broadcast_shape(shape, other))
    return spec.rewrite_elementwise(shape, index, tuple(index_maps.stretched(shape, index)))


@z3_proof(spec.rewrite_reduction, _ALL, rank=(3, 6, 8))
def _(given: Given, rank: int) -> bool:
    axis = _axis(given, shape := _shape(given, 1, rank))
    index, term = given.index("index", without(shape, axis)), given.integer("term")
    read = tuple(index_maps.reduced(len(shape), (axis,), (*index, term)))
    return spec.rewrite_reduction(axis, index, term, read)


@z3_proof(spec.rewrite_matmul, _ALL, rank=(3, 4, 5))
def _(given: Given, rank: int) -> bool:
    left, right = _shape(given, 1, rank, "left"), _shape(given, 1, rank, "right")
    assume(inner_extents_agree(left, right) and batches_agree(left, right))
    index, (k,) = given.index("index", geometry(left, right).output), given.index("k", left[-1:])
    reads = [tuple(read) for read in index_maps.factors(left, right, (*index, k))]
    return spec.rewrite_matmul(left, right, index, k, reads)


def _subscript(pick: Pick, shape: Shape) -> Call:
    def part(extent: int) -> list[Any]:
        options = [slice(None, None, -1), slice(1, None, 2), slice(None), slice(-2, 0, -2)]
        chosen = pick.among(options + [-1, extent // 2] * (extent > 0))
        return [chosen, *[None] * pick.among([0, 0, 1])]

    named = shape[: len(shape) - pick.among([0, 0, 1, pick.integer(0, len(shape))])]
    key = (*(it for extent in named for it in part(extent)), ...)
    return Call("subscript", [shape], lambda _, x: x[key], key=key)


def _gradient(pick: Pick, shape: Shape) -> Call:
    left = shape[-4:] or (2,)
    batch = [pick.among([1, extent if extent != 1 else 2]) for extent in left[:-2]]
    right = pick.among([(*batch, left[-1], 2), (left[-1], 3), left[-1:]])
    side, fused = pick.among([0, 1]), pick.among([False, True])

    def run(on: Any, *operands: Any) -> Any:
        return on.matmul_grads(*operands, fused=fused)[side]

    return Call(
        "gradient", [left, right, geometry(left, right).output], run, side=side, fused=fused
    )


def _sample(law: Law, drawer: Drawer, dtypes: Any) -> None:
    @property_test(law, "the traced program's meaning; every dtype, ranks 0 to 6", (40, 60, 300))
    def _(draw: Draw) -> bool:
        call = draw(calls.calls([drawer], Care.VALID), "call")
        assume(max(map(math.prod, call.operands)) <= 120)
        operands = draw_operands(draw, call, dtypes)
        expected = defined(call, operands)
        program = cf.trace(functools.partial(call.run, cf), *operands)
        return law(expected, *spec_results(program, operands))


_sample(spec.rewrite_broadcast_to, layout_calls.broadcast_to, DTYPES)
_sample(spec.rewrite_set_slice, layout_calls.set_slice, DTYPES)
_sample(spec.rewrite_gather, layout_calls.gather, DTYPES)
_sample(spec.rewrite_subscript, _subscript, DTYPES)
_sample(spec.rewrite_apply_indexed, element_calls.apply_indexed, NUMBERS)
_sample(spec.rewrite_matmul_grads, _gradient, NUMBERS)


def _keeps_refusals(draw: Draw, drawer: Drawer) -> bool:
    call = draw(calls.calls([drawer], draw(st.sampled_from([Care.NEAR, Care.HUGE]))), "call")
    operands, run = [counting(it).astype(np.float32) for it in call.operands], call.run
    with cf.context(engine="inline"):
        eager = result_of(lambda: run(cf, *operands).shape)
    traced = result_of(lambda: cf.trace(functools.partial(run, cf), *operands).results[0].shape)
    return spec.rewrites_keep_refusals(eager, traced)


@property_test(
    spec.rewrites_keep_refusals,
    "each layout operation, map and fold; arguments on and past each limit",
    (12, 20, 300),
)
def _(draw: Draw) -> bool:
    return all(_keeps_refusals(draw, drawer) for drawer in element_calls.EVERY)
