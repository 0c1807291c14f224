"""Convolution and pooling, in one to three dimensions."""

import functools
from collections.abc import Callable
from typing import Any

from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators import program_calls, sized_calls, window_calls

_CONV = (
    "Folds over input channel, then the kernel in row-major order, in matmul's arithmetic; "
    "then the bias. `weight` is `[out, in / groups, rows, columns]`. Padded zeros are terms too"
)
_TRANSPOSE = (
    "Adds, in the kernel's row-major order, a product over the input channels for each window on "
    "the cell; then the bias. `weight` is `[in, out / groups, rows, columns]`"
)
_MAX = (
    "The `max` of each window. The stride is the size unless given, "
    "and the padding at most half the size"
)
_AVERAGE = "The `mean` of each window, in row-major order. Padded zeros count"


def _in_each_rank(
    stem: str, drawer: Callable[..., Any], takes: Any, summary: str, *laws: str
) -> list[Row]:
    own = {"conv2d": program_calls.conv2d, "max_pool2d": program_calls.max_pool2d}
    return [
        Row(
            name,
            own.get(name, functools.partial(drawer, name, rank)),
            takes,
            summary if rank == 2 else f"`{stem}2d` along {axes}",
            shapes=window_calls.images(rank),
            sized=getattr(sized_calls, name) if name in own else window_calls.sized(name, rank),
            laws=[*laws, "window_cell"],
        )
        for rank, axes in {2: "", 1: "one axis", 3: "three axes"}.items()
        for name in [f"{stem}{rank}d"]
    ]


ROWS = [
    *_in_each_rank("conv", window_calls.conv, dtypes.NUMBERS, _CONV, "conv2d_*"),
    *_in_each_rank(
        "conv_transpose", window_calls.conv_transpose, dtypes.FLOATS, _TRANSPOSE, "conv_transpose_*"
    ),
    *_in_each_rank("max_pool", window_calls.pool, dtypes.ALL, _MAX, "max_pool2d_*"),
    *_in_each_rank("avg_pool", window_calls.pool, dtypes.FLOATS, _AVERAGE, "avg_pool_*"),
]
