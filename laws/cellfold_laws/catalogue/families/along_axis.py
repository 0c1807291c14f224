"""The operations that scan, search or index along an axis."""

import functools

from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators import along_axis_calls, sized_calls
from cellfold_spec import indexed, scans, searching


def _search(name: str, which: str) -> Row:
    return Row(
        name,
        functools.partial(along_axis_calls.search, name),
        dtypes.ALL,
        f"The index of the first NaN, or else of the first {which} element",
        sized=sized_calls.fold(name),
        bits_law=searching.search_finds_the_first,
        laws=["search_*"],
    )


ROWS = [
    Row(
        "cumulative_sum",
        along_axis_calls.cumulative_sum,
        dtypes.NUMBERS,
        "Element i along the axis is the `sum` of the first i + 1",
        sized=sized_calls.cumulative_sum,
        bits_law=scans.cumulative_sum_is_each_sum,
        laws=["cumulative_sum_*"],
    ),
    _search("argmax", "largest"),
    _search("argmin", "smallest"),
    Row(
        "take",
        along_axis_calls.take,
        dtypes.ALL,
        "The elements at these indices of an axis, or of the flattened tensor, as `numpy.take`",
        sized=sized_calls.take,
        bits_law=indexed.take_keeps_bits,
        laws=["take_*", "stray_index_is_refused"],
    ),
    Row(
        "scatter_add",
        along_axis_calls.scatter_add,
        dtypes.NUMBERS,
        "`t`, with each element of `source` added where `index` says along the axis",
        sized=sized_calls.scatter_add,
        bits_law=indexed.scatter_add_is_a_left_fold,
        laws=["scatter_add_*", "stray_index_is_refused"],
    ),
]
