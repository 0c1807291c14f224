"""The operations that only move elements."""

from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators import layout_calls, sized_calls
from cellfold_laws.generators.calls import Call, Drawer, Pick
from cellfold_laws.generators.operands import sometimes
from cellfold_spec.shapes import Shape


def _pad(pick: Pick, shape: Shape) -> Call:
    return (layout_calls.pad_edge if sometimes(pick.draw, 2) else layout_calls.pad)(pick, shape)


def _row(name: str, drawer: Drawer, summary: str, *laws: str) -> Row:
    sized = getattr(sized_calls, name, None)
    return Row(name, drawer, dtypes.ALL, summary, sized=sized, laws=["layout_keeps_bits", *laws])


ROWS = [
    _row("copy", layout_calls.copy, "Copies, keeping the bands"),
    _row(
        "reshape",
        layout_calls.reshape,
        "Keeps the row-major order. No extent is inferred",
        "*reshape*",
    ),
    _row(
        "transpose",
        layout_calls.transpose,
        "Axis i of the result is axis `order[i]`. Also `t.T` and `t.mT`",
        "*transpose*",
    ),
    _row("flip", layout_calls.flip, "Reverses an axis", "*flip*"),
    _row(
        "slice",
        layout_calls.slice,
        "Takes a count, not an end. It never clamps, and refuses negative numbers",
        "slice_*",
        "rewrite_slice",
    ),
    _row(
        "set_slice",
        layout_calls.set_slice,
        "Gives `t` with `part` in place. The part does not broadcast",
        "*set_slice*",
    ),
    _row("concat", layout_calls.concat, "Joins one or more parts", "concat_*"),
    _row("broadcast_to", layout_calls.broadcast_to, "Follows NumPy", "*broadcast_to*"),
    _row(
        "upsample_nearest",
        layout_calls.upsample,
        "Repeats each element along the last two axes",
        "*upsample*",
    ),
    _row(
        "pad",
        _pad,
        'Takes one count for each axis. `mode="edge"` repeats the nearest element',
        "pad_*",
    ),
    _row(
        "gather",
        layout_calls.gather,
        "Copies any strided view of the row-major elements",
        "gather_*",
        "rewrite_gather",
    ),
]
