"""Obligations for `cellfold_spec.windows`."""

import functools
from typing import Any

from hypothesis import strategies as st

from cellfold.base import dtypes
from cellfold.plan import index_maps
from cellfold_laws.generators import program_calls, window_calls
from cellfold_laws.generators.operands import DTYPES, NUMBERS
from cellfold_laws.obligations import z3_proof
from cellfold_laws.obligations.common.call_tests import sample_bits_on
from cellfold_laws.obligations.common.outcomes import result_of
from cellfold_laws.provers.claims import Given
from cellfold_spec import windows as spec
from cellfold_spec.shapes import Shape

_ANY = "all extents, strides and paddings; windows of 1 to {most} axes; right and wrong ranks"
_MOST = (2, 3, 3)


def _sliding(given: Given, most: int, *names: str) -> tuple[Shape, list[Shape]]:
    """An image, and a number for each axis under each name."""
    axes = given.choose("axes", range(1, most + 1))
    image = given.shape("image", given.choose("rank", range(axes, axes + 4)))
    return image, [given.shape(name, axes, None) for name in names]


def _weight(given: Given, axes: int) -> tuple[Shape, int]:
    rank = given.choose("weight's rank", range(axes + 1, axes + 4))
    return given.shape("weight", rank), given.shape("groups", 1, None)[0]


@z3_proof(spec.conv2d_shape, f"{_ANY}; all dilations and groups", most=_MOST)
def _(given: Given, most: int) -> bool:
    image, (stride, padding, dilation) = _sliding(given, most, "stride", "padding", "dilation")
    weight, groups = _weight(given, len(stride))
    got = result_of(lambda: index_maps.conv_shape(image, weight, stride, padding, dilation, groups))
    return spec.conv2d_shape(image, weight, stride, padding, got, dilation, groups)


@z3_proof(spec.conv_transpose_shape, f"{_ANY}; all dilations and groups", most=(1, 1, 2))
def _(given: Given, most: int) -> bool:
    image, (*steps, extra) = _sliding(given, most, "stride", "padding", "dilation", "extra")
    weight, groups = _weight(given, len(extra))
    how: tuple[Any, ...] = *steps, groups, extra
    got = result_of(lambda: index_maps.conv_transpose_shape(image, weight, *how))
    return spec.conv_transpose_shape(image, weight, how, got)


@z3_proof(spec.max_pool2d_shape, _ANY, most=_MOST)
def _(given: Given, most: int) -> bool:
    image, (size, stride, padding) = _sliding(given, most, "size", "stride", "padding")
    got = result_of(lambda: index_maps.pool_shape(image, size, stride, padding))
    return spec.max_pool2d_shape(image, size, stride, padding, got)


@z3_proof(spec.window_cell, "all strides, dilations, places and kernel sizes; 1 to 3 axes")
def _(given: Given) -> bool:
    axes, names = given.choose("axes", range(1, 4)), ("stride", "place", "within", "dilation")
    stride, place, within, gap = (given.shape(name, axes, 0) for name in names)
    read = index_maps.in_window(stride, (*place, *within), gap)
    return spec.window_cell(stride, place, within, tuple(read), gap)


_IMAGES, _FLOATS = window_calls.images(2), st.sampled_from(dtypes.FLOATS)
_TRANSPOSE = functools.partial(window_calls.conv_transpose, "conv_transpose2d", 2)
_AVERAGE = functools.partial(window_calls.pool, "avg_pool2d", 2)
sample_bits_on(
    spec.conv2d_is_the_fold, [program_calls.conv2d], _IMAGES, NUMBERS, "every number dtype"
)
sample_bits_on(
    spec.max_pool2d_is_the_maximum, [program_calls.max_pool2d], _IMAGES, DTYPES, "every dtype"
)
sample_bits_on(spec.conv_transpose_sums_its_windows, [_TRANSPOSE], _IMAGES, _FLOATS, "every float")
sample_bits_on(spec.avg_pool_is_the_mean, [_AVERAGE], _IMAGES, _FLOATS, "every float")
