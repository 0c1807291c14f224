"""Obligations for `cellfold_spec.constructors`."""

import functools
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold.base import dtypes
from cellfold.engine import memory
from cellfold.plan import elements
from cellfold.plan.shapes import require_fit
from cellfold.plan.views import offset_at, whole
from cellfold_laws.generators.calls import Care, Pick
from cellfold_laws.generators.operands import (
    ANYHOW,
    DTYPES,
    arrays,
    disguised,
    engine,
    shapes,
)
from cellfold_laws.generators.values import edges
from cellfold_laws.obligations import Law, property_test, z3_proof
from cellfold_laws.obligations.common.call_tests import INT64, counting
from cellfold_laws.obligations.common.outcomes import outcome_of
from cellfold_laws.obligations.common.plan_proofs import (
    SCOPE,
    Facts,
    any_shape,
    call_with,
    prove_outcomes,
)
from cellfold_laws.provers.claims import Given
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import constructors as spec
from cellfold_spec.shapes import Shape


@z3_proof(spec.storage_is_row_major, SCOPE, rank=(3, 6, 6))
def _(given: Given, rank: int) -> bool:
    index = given.index("index", shape := any_shape(given, "shape", rank))
    return spec.storage_is_row_major(shape, index, offset_at(whole(shape), index))


def _any_request(given: Given, rank: int) -> Facts:
    return {"shape": any_shape(given, "shape", rank, None), "length": given.integer("length")}


def _checked_by(check: Callable[[Shape, int, int], None]) -> Callable[..., Shape]:
    def plan(shape: Shape, length: int, capacity: int) -> Shape:
        check(shape, length, capacity)
        return shape

    return plan


def _constructed(law: Law, make: Callable[[Shape, int], cf.Tensor], draw: Draw) -> Any:
    pick, near = Pick(draw, Care.HUGE), draw(shapes())
    shape, length = pick.numbers(near), max(math.prod(near) + pick.among([0, 0, 1, -1]), 0)
    facts = draw(st.just({"shape": shape, "length": length}), "arguments")
    with engine(draw):
        outcome = outcome_of(lambda: make(shape, length))
    return call_with(law, facts, capacity=memory.capacity(INT64), outcome=outcome)


_CONSTRUCTORS: list[tuple[Law, Callable[[Shape, int, int], None], Any]] = [
    (
        spec.full_shape,
        lambda shape, _, capacity: require_fit("full", shape, capacity),
        lambda shape, _: cf.full(shape, 7),
    ),
    (
        spec.from_list_shape,
        elements.check_from_list,
        lambda shape, length: cf.from_list(shape, [7] * length, dtype=INT64),
    ),
    (
        spec.from_storage_shape,
        elements.check_from_storage,
        lambda shape, length: cf.from_storage(shape, counting((length,))),
    ),
]
for _law, _check, _make in _CONSTRUCTORS:
    prove_outcomes(
        [_law],
        _any_request,
        _checked_by(_check),
        ranks=(3, 3, 8),
        crosshair=(1, 1, 1),
        every_rank=True,
    )
    property_test(_law, "the operation; ranks 0 to 7; every engine", (20, 60, 600))(
        functools.partial(_constructed, _law, _make)
    )


def _item(shape: Shape) -> Shape:
    elements.check_item(shape)
    return ()


prove_outcomes(
    [spec.item_needs_one_cell],
    lambda given, rank: {"shape": any_shape(given, "shape", rank)},
    _item,
    ranks=(3, 4, 6),
)


@property_test(spec.item_needs_one_cell, "the method; ranks 0 to 6")
def _(draw: Draw) -> bool:
    shape = draw(shapes(cells=draw(st.integers(1, 4))), "shape")
    return spec.item_needs_one_cell(shape, outcome_of(lambda: np.shape(cf.full(shape, 7).item())))


@property_test(spec.constructors_keep_bits, f"every dtype; {ANYHOW}")
def _(draw: Draw) -> bool:
    shape, dtype = draw(shapes(), "shape"), draw(DTYPES, "dtype")
    array, one = draw(arrays(shape, dtype), "values"), draw(arrays((), dtype), "value")[()]
    number = draw(st.floats(), "number")
    with engine(draw):
        pairs = [
            (array, cf.tensor(disguised(draw, array))),
            (spec.full(shape, one), cf.full(shape, one)),
            (
                spec.from_list(shape, list(array.flat), dtype=dtype),
                cf.from_list(shape, array.ravel()),
            ),
            (spec.from_storage(shape, array), cf.from_storage(shape, array.flatten())),
            *(
                (spec.full((), number, dtype=to), cf.full((), number, dtype=to))
                for to in dtypes.FLOATS
            ),
        ]
    pairs += [(edges(it), cf.tensor(edges(it))) for it in dtypes.NUMBERS]
    return all(spec.constructors_keep_bits(defined, made.numpy()) for defined, made in pairs)


@property_test(spec.save_then_load_is_identity, "every dtype and format; ranks 0 to 6; any strides")
def _(draw: Draw) -> bool:
    array = draw(arrays(draw(shapes()), dtype := draw(DTYPES)), "values")
    suffixes = [".safetensors"] if dtype == dtypes.BFLOAT16 else [".safetensors", ".npy", ".npz"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "saved").with_suffix(draw(st.sampled_from(suffixes), "format"))
        cf.save(path, disguised(draw, array))
        return spec.save_then_load_is_identity(array, cf.load(path).numpy())
