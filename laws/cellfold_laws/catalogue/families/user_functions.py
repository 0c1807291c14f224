"""The operations that apply a user's own function to each element."""

from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators import element_calls
from cellfold_laws.generators.calls import Call, Pick, positional
from cellfold_spec.shapes import Shape


def _apply(pick: Pick, shape: Shape) -> Call:
    if pick.dtype == dtypes.BOOL:
        return positional("apply", shape, fn=lambda x: ~x)
    return element_calls.apply(pick, shape)


def _apply_indexed(pick: Pick, shape: Shape) -> Call:
    if pick.dtype == dtypes.BOOL:
        return positional("apply_indexed", shape, fn=lambda i, x: x ^ (i % 3 == 0))
    return element_calls.apply_indexed(pick, shape)


def _combine(pick: Pick, shape: Shape) -> Call:
    call = element_calls.combine(pick, shape)
    if pick.dtype == dtypes.BOOL:
        call.run = lambda on, a, b: on.combine(a, b, lambda x, y: x & ~y)
    return call


ROWS = [
    Row(
        "apply",
        _apply,
        dtypes.ALL,
        "`fn(x)` for each element",
        laws=["elementwise_bits"],
        command=False,
    ),
    Row(
        "apply_indexed",
        _apply_indexed,
        dtypes.ALL,
        "`fn(index, x)` for each element",
        laws=["elementwise_bits", "indexed_map_sees_position", "rewrite_apply_indexed"],
        command=False,
    ),
    Row(
        "combine",
        _combine,
        dtypes.ALL,
        "`fn(x, y)` for each pair of elements",
        laws=["elementwise_*"],
        command=False,
    ),
]
