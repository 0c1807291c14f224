"""Obligations for `cellfold_spec.windows`."""

from cellfold.plan import index_maps
from cellfold_laws.generators import program_calls
from cellfold_laws.generators.operands import DTYPES, NUMBERS, shapes
from cellfold_laws.obligations import z3_proof
from cellfold_laws.obligations.common.call_tests import (
    sample_bits_on,
)
from cellfold_laws.obligations.common.outcomes import (
    result_of,
)
from cellfold_laws.provers.claims import Given
from cellfold_spec import windows as spec
from cellfold_spec.shapes import Shape

_ANY = "all extents, strides and paddings; ranks 2 to 5"


def _pair(given: Given, name: str, minimum: int | None = None) -> spec.Pair:
    down, across = given.shape(name, 2, minimum)
    return down, across


def _image(given: Given) -> Shape:
    return given.shape("image", given.choose("rank", range(2, 6)))


@z3_proof(spec.conv2d_shape, f"{_ANY}; all dilations and groups")
def _(given: Given) -> bool:
    weight = given.shape("weight", given.choose("weight's rank", range(3, 6)))
    arguments = _image(given), weight, _pair(given, "stride"), _pair(given, "padding")
    more = _pair(given, "dilation"), given.shape("groups", 1, None)[0]
    got = result_of(lambda: index_maps.conv2d_shape(*arguments, *more))
    return spec.conv2d_shape(*arguments, got, *more)


@z3_proof(spec.max_pool2d_shape, _ANY)
def _(given: Given) -> bool:
    arguments = _image(given), _pair(given, "size"), _pair(given, "stride"), _pair(given, "padding")
    return spec.max_pool2d_shape(
        *arguments, result_of(lambda: index_maps.max_pool2d_shape(*arguments))
    )


@z3_proof(spec.window_cell, "all strides, dilations, places and kernel sizes")
def _(given: Given) -> bool:
    stride, place, within = (_pair(given, name, 0) for name in ("stride", "place", "within"))
    gap = _pair(given, "dilation", 0)
    read = index_maps.in_window(stride, (*place, *within), gap)
    return spec.window_cell(stride, place, within, tuple(read), gap)


_IMAGES = shapes(range(3, 5), 100)
sample_bits_on(
    spec.conv2d_is_the_fold, [program_calls.conv2d], _IMAGES, NUMBERS, "every number dtype"
)
sample_bits_on(
    spec.max_pool2d_is_the_maximum, [program_calls.max_pool2d], _IMAGES, DTYPES, "every dtype"
)
