"""Matrix products, convolutions and pooling."""

import functools
import math
from typing import Any

import numpy as np

from cellfold_laws.check.enclosing.calls import Call, rule
from cellfold_laws.check.enclosing.rules.pointwise import times
from cellfold_spec.enclosures import elementwise, integers, products, sums, windows
from cellfold_spec.enclosures.intervals import Array, Enclosure, exactly


def _product(call: Call, left: str, right: str, multiply: products.Multiplier) -> Enclosure:
    if not call.dtype.is_floating_point:
        a, b = call.read(left), call.read(right)
        if a.decided and b.decided:
            return integers.bilinear(a.low, b.low, multiply)
    return products.bilinear(call.real(left), call.real(right), multiply, call.how)


def _plus(call: Call, product: Enclosure, addend: Enclosure) -> Enclosure:
    if product.integral and addend.integral and addend.decided:
        return exactly(product.low + addend.low)
    return elementwise.add(integers.as_reals(product), integers.as_reals(addend), call.how)


@rule("mm bmm mv dot vdot _int_mm")
def _matmul(call: Call) -> Enclosure:
    left, right = list(call.arguments)[:2]
    return _product(call, left, right, np.matmul)


@rule("addmm baddbmm addmv addbmm")
def _matmul_and_add(call: Call) -> Enclosure:
    """With a `beta` of 0 the addend is not read, even if it is NaN."""
    _, left, right = list(call.arguments)[:3]
    multiply = (lambda a, b: (a @ b).sum(0)) if call.name == "addbmm" else np.matmul
    product, addend = _product(call, left, right, multiply), call.copied(call["self"])
    if call["alpha"] != 1:
        product = times(call, integers.as_reals(product), "alpha")
    if call["beta"] == 0:
        return product
    return _plus(
        call, product, addend if call["beta"] == 1 else times(call, call.real("self"), "beta")
    )


def _each_axis(given: Any, rank: int) -> list[int]:
    listed = [given] if isinstance(given, int) else list(given)
    return listed * rank if len(listed) == 1 else listed


def _convolution_of(call: Call, output: Any) -> windows.Convolution:
    shapes = [tuple(it.shape) for it in (call["input"], call["weight"], output)]
    steps = [_each_axis(call[name], output.ndim - 2) for name in ("stride", "padding", "dilation")]
    image, weight, result = shapes[::-1] if call["transposed"] else shapes
    return windows.Convolution(image, weight, result, steps[0], steps[1], steps[2], call["groups"])


def _filtered(call: Call, operand: str, shape: windows.Convolution, to_image: bool) -> Enclosure:
    result = _product(call, operand, "weight", shape.find_image if to_image else shape.find_result)
    if to_image:
        result = windows.tap_by_tap(result, math.prod(shape.weight[2:]), call.how)
    return windows.with_padding(result, call.read("weight"), 1, int(to_image))


@rule("convolution")
def _convolution(call: Call) -> Enclosure:
    result = _filtered(call, "input", _convolution_of(call, call.result), call["transposed"])
    if call["bias"] is None:
        return result
    bias = call.copied(call["bias"])
    return _plus(call, result, bias.moved(lambda it: it.reshape(-1, *[1] * (call.result.ndim - 2))))


@rule("convolution_backward")
def _convolution_gradients(call: Call) -> list[Enclosure | None]:
    shape, transposed = _convolution_of(call, call["grad_output"]), call["transposed"]
    found: list[Enclosure | None] = [None] * 3
    if call["output_mask"][0]:
        found[0] = _filtered(call, "grad_output", shape, not transposed)
    if call["output_mask"][1]:
        image, result_name = ("grad_output", "input") if transposed else ("input", "grad_output")
        result = _product(call, image, result_name, shape.find_weight)
        found[1] = windows.with_padding(result, call.read(result_name), 0, 1)
    if call["output_mask"][2]:
        found[2] = sums.total(call.real("grad_output"), (0, *range(2, len(shape.image))), call.how)
    return found


def _windows(call: Call) -> tuple[list[Array], Array]:
    """Each pooled axis's table, and the divisors of an average."""
    rank = 3 if "3d" in call.name else 2
    extents = call["self"].shape[-rank:]
    places = call.get("grad_output", call.first).shape[-rank:]
    if "adaptive" in call.name:
        tables = counted = list(map(windows.adaptive, extents, places))
    else:
        taps = _each_axis(call["kernel_size"], rank)
        stride = _each_axis(call["stride"] or taps, rank)
        padding, dilation = (_each_axis(call.get(it, 1), rank) for it in ("padding", "dilation"))
        tables = counted = list(
            map(windows.sliding, extents, places, taps, stride, padding, dilation)
        )
        if call.get("count_include_pad"):
            padded = [extent + 2 * each for extent, each in zip(extents, padding, strict=True)]
            counted = list(map(windows.sliding, padded, places, taps, stride, [0] * rank, dilation))
    sizes = functools.reduce(np.multiply.outer, [(table >= 0).sum(1) for table in counted])
    return tables, np.asarray(call.get("divisor_override", sizes), np.float64)


@rule("avg_pool2d avg_pool3d _adaptive_avg_pool2d _adaptive_avg_pool3d")
def _average_pool(call: Call) -> Any:
    if not call.dtype.is_floating_point:
        return NotImplemented
    return windows.average_pool(call.real("self"), *_windows(call), call.how)


@rule("avg_pool2d_backward avg_pool3d_backward")
@rule("_adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward")
def _average_pool_gradient(call: Call) -> Enclosure:
    tables, divisors = _windows(call)
    extents = tuple(call["self"].shape[-len(tables) :])
    return windows.average_pool_gradient(
        call.real("grad_output"), tables, divisors, extents, call.how
    )


@rule("max_pool2d_with_indices max_pool3d_with_indices adaptive_max_pool2d adaptive_max_pool3d")
def _max_pool(call: Call) -> tuple[Enclosure, Enclosure]:
    x, tables = call.read("self"), _windows(call)[0]
    return windows.max_pool(x, tables), windows.max_pool_indices(x, tables)


@rule("max_pool2d_with_indices_backward max_pool3d_with_indices_backward")
@rule("adaptive_max_pool2d_backward adaptive_max_pool3d_backward")
def _max_pool_gradient(call: Call) -> Enclosure:
    return windows.max_pool_gradient(
        call.real("grad_output"), call.read("self"), _windows(call)[0], call.how
    )
