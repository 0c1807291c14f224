"""Convolution and pooling of images."""

from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators import program_calls, sized_calls
from cellfold_laws.generators.operands import shapes

_IMAGES = shapes(range(3, 5), 100)

ROWS = [
    Row(
        "conv2d",
        program_calls.conv2d,
        dtypes.NUMBERS,
        "Folds over input channel, then kernel row, then kernel column, in matmul's arithmetic; "
        "then the bias. `weight` is `[out, in / groups, rows, columns]`. "
        "Padded zeros are terms too",
        shapes=_IMAGES,
        sized=sized_calls.conv2d,
        laws=["conv2d_*", "window_cell"],
    ),
    Row(
        "max_pool2d",
        program_calls.max_pool2d,
        dtypes.ALL,
        "The `max` of each window. The stride is the size unless given, "
        "and the padding at most half the size",
        shapes=_IMAGES,
        sized=sized_calls.max_pool2d,
        laws=["max_pool2d_*", "window_cell"],
    ),
]
