"""Obligations for `cellfold_spec.windows`."""

from collections.abc import Callable
from typing import Any

from cellfold.errors import CellfoldError
from cellfold.plan import index_maps
from cellfold_laws.obligations import Law, property_test, z3_proof
from cellfold_laws.obligations.harness import programs
from cellfold_laws.obligations.harness.calls import Care, Drawer, Pick
from cellfold_laws.obligations.harness.operands import DTYPES, NUMBERS, shapes
from cellfold_laws.obligations.harness.runs import defined, draw_operands, run_anyhow
from cellfold_laws.provers.claims import Given
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import windows as spec
from cellfold_spec.law import Refusal
from cellfold_spec.shapes import Shape

_ANY = "all extents, strides and paddings; ranks 2 to 5"


def _outcome(plan: Callable[..., Shape], *arguments: Any) -> spec.Outcome:
    try:
        return plan(*arguments)
    except CellfoldError as error:
        return Refusal(type(error).__name__)


def _pair(given: Given, name: str, minimum: int | None = None) -> spec.Pair:
    down, across = given.shape(name, 2, minimum)
    return down, across


def _image(given: Given) -> Shape:
    return given.shape("image", given.choose("rank", range(2, 6)))


@z3_proof(spec.conv2d_shape, _ANY)
def _(given: Given) -> bool:
    weight = given.shape("weight", given.choose("weight's rank", range(3, 6)))
    arguments = _image(given), weight, _pair(given, "stride"), _pair(given, "padding")
    return spec.conv2d_shape(*arguments, _outcome(index_maps.conv2d_shape, *arguments))


@z3_proof(spec.max_pool2d_shape, _ANY)
def _(given: Given) -> bool:
    arguments = _image(given), _pair(given, "size"), _pair(given, "stride"), _pair(given, "padding")
    return spec.max_pool2d_shape(*arguments, _outcome(index_maps.max_pool2d_shape, *arguments))


@z3_proof(spec.window_cell, "all strides, places and kernel sizes")
def _(given: Given) -> bool:
    stride, place, within = (_pair(given, name, 0) for name in ("stride", "place", "within"))
    read = index_maps.in_window(stride, (*place, *within))
    return spec.window_cell(stride, place, within, tuple(read))


def _sample(law: Law, drawer: Drawer, dtypes: Any) -> None:
    @property_test(law, "every dtype, with special values; every engine", (8, 20, 400))
    def _(draw: Draw) -> bool:
        call = drawer(Pick(draw, Care.VALID), draw(shapes(range(3, 5), 100), "image"))
        operands = draw_operands(draw, call, dtypes)
        return law(defined(call, operands), run_anyhow(draw, call, operands).numpy())


_sample(spec.conv2d_is_the_fold, programs.conv2d, NUMBERS)
_sample(spec.max_pool2d_is_the_maximum, programs.max_pool2d, DTYPES)
