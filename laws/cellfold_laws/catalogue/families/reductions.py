"""The folds along axes."""

from collections.abc import Sequence

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators import element_calls, sized_calls
from cellfold_laws.generators.calls import Call, Pick, from_rank, plain, positional
from cellfold_laws.mutants import Mutant
from cellfold_laws.obligations import property_test
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import reductions as spec
from cellfold_spec.shapes import Shape

_LAWS = ["reduce_*", "reduction_is_a_left_fold", "rewrite_reduction"]


@from_rank(1)
def _reduce_axis(pick: Pick, shape: Shape) -> Call:
    if pick.dtype == dtypes.BOOL:
        return positional(
            "reduce_axis",
            shape,
            axis=pick.axis(shape),
            op=lambda total, x: x & ~total,
            initial=True,
        )
    return element_calls.reduce_axis(pick, shape)


@from_rank(1)
def _sum(pick: Pick, shape: Shape) -> Call:
    wide = pick.accumulator() if pick.dtype in dtypes.FLOATS or pick.strays() else None
    return plain("sum", shape, axis=pick.axis(shape), accumulator=wide)


@property_test(spec.wide_sum_rounds_once, "float32; to 100,000 terms")
def _(draw: Draw) -> bool:
    random = np.random.default_rng(draw(st.integers(0, 2**16), "seed"))
    count, centre = draw(st.sampled_from([100_000, 67, 1])), draw(st.sampled_from([1, 0]))
    row = np.asarray(random.normal(centre, 1, count), np.float32)
    return spec.wide_sum_rounds_once(row, cf.sum(row, accumulator="float64").numpy())


def _fold(name: str, takes: Sequence[np.dtype], summary: str) -> Row:
    drawer = from_rank(1)(lambda pick, shape: plain(name, shape, axis=pick.axis(shape)))
    return Row(name, drawer, takes, summary, sized=sized_calls.fold(name), laws=_LAWS)


ROWS = [
    Row(
        "reduce_axis",
        _reduce_axis,
        dtypes.ALL,
        "The fold of `op` from `initial`. Problems carry `name`",
        laws=_LAWS,
        command=False,
    ),
    Row(
        "sum",
        _sum,
        dtypes.NUMBERS,
        'The fold of `+` from +0.0. With `accumulator="float64"`, in float64 and rounded once',
        sized=sized_calls.fold("sum", accumulator=[None, "float64", None]),
        laws=[*_LAWS, "wide_sum_rounds_once"],
        mutants=[
            Mutant(
                "wide_total_rounds_at_each_step",
                "cellfold/ops/reductions.py",
                "so_far + x.astype(total)",
                "(so_far + x.astype(total)).astype('float32').astype(total)",
                ("wide_sum_rounds_once",),
            )
        ],
    ),
    _fold("max", dtypes.ALL, "The fold of `maximum` from the dtype's lowest value, such as -inf"),
    _fold("min", dtypes.ALL, "The fold of `minimum` from the dtype's highest value"),
]
