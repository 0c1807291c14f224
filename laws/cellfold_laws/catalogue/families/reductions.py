"""The folds along axes."""

from collections.abc import Sequence

import numpy as np

from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators import element_calls
from cellfold_laws.generators.calls import Call, Pick, from_rank, plain, positional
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


def _fold(name: str, takes: Sequence[np.dtype], summary: str) -> Row:
    drawer = from_rank(1)(lambda pick, shape: plain(name, shape, axis=pick.axis(shape)))
    return Row(name, drawer, takes, summary, laws=_LAWS)


ROWS = [
    Row(
        "reduce_axis",
        _reduce_axis,
        dtypes.ALL,
        "The fold of `op` from `initial`. Problems carry `name`",
        laws=_LAWS,
        command=False,
    ),
    _fold("sum", dtypes.NUMBERS, "The fold of `+` from +0.0"),
    _fold("max", dtypes.ALL, "The fold of `maximum` from the dtype's lowest value, such as -inf"),
    _fold("min", dtypes.ALL, "The fold of `minimum` from the dtype's highest value"),
]
