"""Obligations for `cellfold_spec.gradients`."""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from hypothesis import strategies as st

from cellfold.base.dtypes import FLOAT32
from cellfold.ops import convolution, gradients
from cellfold.ops.attention import Products
from cellfold_laws.generators.operands import arrays, engine, shapes
from cellfold_laws.generators.values import in_no_order, values
from cellfold_laws.obligations import obligation, property_test
from cellfold_laws.obligations.common.comparisons import Comparison, sweep
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import gradients as spec
from cellfold_spec.cells import Array
from cellfold_spec.shapes import Shape

_SCOPE = "float32 and float64; special values; every engine"
_CASES = (12, 40, 500)


def _one_of(draw: Draw, name: str, *options: Any) -> Any:
    return draw(st.sampled_from(options), name)


def _operands(draw: Draw, *each: Shape, dtypes: Any = ("float32", "float64")) -> list[Array]:
    dtype = np.dtype(_one_of(draw, "dtype", *dtypes))
    return [draw(arrays(shape, dtype), "operand") for shape in each]


@property_test(spec.softmax_grad_is_its_formula, _SCOPE, _CASES)
def _(draw: Draw) -> bool:
    shape = draw(shapes(range(1, 4)), "shape")
    (grad, y), axis = _operands(draw, shape, shape), draw(st.integers(-1, len(shape) - 1), "axis")
    accumulator = _one_of(draw, "accumulator", None, "float64")
    with engine(draw):
        result = gradients.softmax_grad(grad, y, axis, accumulator).numpy()
    return spec.softmax_grad_is_its_formula(spec.softmax_grad(grad, y, axis, accumulator), result)


@property_test(
    spec.log_softmax_grad_is_its_formula, "float32; special values; every engine", _CASES
)
def _(draw: Draw) -> bool:
    shape = draw(shapes(range(1, 4)), "shape")
    grad, y = _operands(draw, shape, shape, dtypes=["float32"])
    axis = draw(st.integers(-1, len(shape) - 1), "axis")
    with engine(draw):
        result = gradients.log_softmax_grad(grad, y, axis).numpy()
    return spec.log_softmax_grad_is_its_formula(spec.log_softmax_grad(grad, y, axis), result)


@property_test(spec.layer_norm_grads_are_their_formulas, _SCOPE, _CASES)
def _(draw: Draw) -> bool:
    rows, columns = shape = _one_of(draw, "shape", (5, 19), (17, 3), (1, 67), (0, 2), (2, 0))
    *given, weight = _operands(draw, shape, shape, (rows, 1), (rows, 1), (columns,))
    grad, x, centre, inverse = given
    gain = weight if _one_of(draw, "weighted", True, False) else None
    accumulator = _one_of(draw, "accumulator", "float64", None)
    with engine(draw):
        of_x = gradients.layer_norm_input_grad(grad, x, centre, inverse, gain, accumulator)
        of_weight = gradients.layer_norm_weight_grad(grad, x, centre, inverse, accumulator)
    defined = spec.layer_norm_grads(grad, x, centre, inverse, gain, accumulator)
    return spec.layer_norm_grads_are_their_formulas(defined, [of_x.numpy(), of_weight.numpy()])


@property_test(spec.attention_grads_are_the_chain_rule, "float32; every engine", _CASES)
def _(draw: Draw) -> bool:
    ours, shared = _one_of(draw, "heads", ((4,), (2,)), ((2, 3), (2, 1)), ((2,), (2,)), ((), ()))
    queries, keys = _one_of(draw, "tokens", (3, 4), (4, 2), (1, 5), (2, 0))
    each = (*ours, queries, 2), (*ours, queries, 3), (*shared, keys, 3), (*shared, keys, 2)
    grad, q, k, v, offsets = _operands(draw, *each, (queries, keys), dtypes=["float32"])
    mask = [None, ~np.signbit(offsets), offsets][_one_of(draw, "mask", 0, 1, 2)]
    causal, fused = draw(st.booleans(), "causal"), draw(st.booleans(), "fused")
    scale = _one_of(draw, "scale", -0.001, None)
    how = Products(fused, _one_of(draw, "accumulator", None, "float64"))
    with engine(draw):
        results = gradients.attention_grads(grad, q, k, v, mask, causal, scale, how)
    defined = spec.attention_grads(grad, (q, k, v), mask, causal, scale, *how)
    return spec.attention_grads_are_the_chain_rule(defined, [it.numpy() for it in results])


@st.composite
def _axis(draw: Draw) -> tuple[int, ...]:
    """Pixels, kernel size, places, stride, padding and dilation, along one axis."""
    size, stride, padding, dilation = (
        draw(st.sampled_from(options))
        for options in ((3, 2, 1), (1, 2, 3, 4), (1, 0, 4), (1, 2, 3))
    )
    reach = dilation * (size - 1) + 1
    pixels = max(reach - 2 * padding, 1) + draw(st.sampled_from((3, 0, 1, 4)))
    return pixels, size, (pixels + 2 * padding - reach) // stride + 1, stride, padding, dilation


def _has_few_windows(axes: Any) -> bool:
    return math.prod(axis[2] for axis in axes) <= 150


@property_test(
    spec.conv2d_grads_are_their_folds,
    f"{_SCOPE}; 1 to 3 axes; strides to 4, dilations to 3",
    _CASES,
)
def _(draw: Draw) -> bool:
    rank = _one_of(draw, "axes", 2, 1, 3)
    along = draw(st.tuples(*[_axis()] * rank).filter(_has_few_windows), "each axis")
    axes: Any = zip(*along, strict=True)
    pixels, size, places, stride, padding, dilation = axes
    count, groups, own, outs = _one_of(draw, "channels", (2, 2, 1, 4), (1, 1, 2, 3), (1, 2, 2, 2))
    each = (count, outs, *places), (count, groups * own, *pixels), (outs, own, *size)
    grad, images, weight = _operands(draw, *each)
    how = convolution.Sliding(stride, padding, dilation, groups, draw(st.booleans(), "fused"))
    with engine(draw):
        of_images = convolution.spread(grad, weight, images.shape, how)
        of_weight = convolution.weight_grad(grad, images, weight.shape, how)
    defined = spec.conv_grads(grad, images, weight, **how._asdict())
    return spec.conv2d_grads_are_their_folds(defined, [of_images.numpy(), of_weight.numpy()])


_LONG = 2**13 + 1
_MANY, _DEEP = in_no_order((_LONG,), 2), in_no_order((2,) * 8, 2)
_REPEATS = f"float32; two rows or images, repeated to a batch of {_LONG}"


def _small(seed: int, *each: Shape) -> list[Array]:
    return [values(9 * seed + n, (2, *shape), FLOAT32, "unit") for n, shape in enumerate(each)]


def _last_two(x: Array) -> Array:
    """Rows of zeros before them add nothing to a sum over the batch."""
    return np.concatenate([np.zeros((_LONG - 2, *x.shape[1:]), x.dtype), x])


def _repeated(
    defined: Any, run: Any, operands: Any, sizes: Any = (_MANY, _DEEP)
) -> Iterator[Comparison]:
    for rows in sizes:
        yield Comparison(
            f"a batch of {rows.shape}",
            functools.partial(list, [it[rows] for it in defined]),
            functools.partial(run, *(it[rows] for it in operands)),
        )


@obligation(spec.layer_norm_grads_are_their_formulas, "sweep", f"{_REPEATS}, or to rank 9")
def _(seed: int) -> Result:
    grad, x, centre, inverse, (weight, _) = _small(seed, (5,), (5,), (1,), (1,), (5,))
    of_x, of_weight = spec.layer_norm_grads(grad, x, centre, inverse, weight, None)
    operands: Any = grad, x, centre, inverse
    rows = _repeated(
        [of_x],
        functools.partial(gradients.layer_norm_input_grad, weight=weight, accumulator=None),
        operands,
    )
    long: Any = [*map(_last_two, operands), None]
    summed = functools.partial(gradients.layer_norm_weight_grad, *long)
    every = [*rows, Comparison("the weight's", lambda: of_weight, summed)]
    return sweep(spec.layer_norm_grads_are_their_formulas, every)  # type: ignore[arg-type]


@obligation(spec.attention_grads_are_the_chain_rule, "sweep", f"{_REPEATS}, or to rank 11")
def _(seed: int) -> Result:
    grad, *qkv = operands = _small(seed, (4, 3, 2), (4, 3, 5), (2, 4, 5), (2, 4, 2))
    options = np.tri(3, 4, -1) > 0, False, None
    defined = spec.attention_grads(grad, qkv, *options, *(how := Products(False, None)))
    every = _repeated(defined, lambda *xs: gradients.attention_grads(*xs, *options, how), operands)  # type: ignore[call-arg]
    return sweep(spec.attention_grads_are_the_chain_rule, every)  # type: ignore[arg-type]


@obligation(spec.conv2d_grads_are_their_folds, "sweep", _REPEATS)
def _(seed: int) -> Result:
    grad, images = _small(seed, (6, 2, 3), (4, 4, 5))
    weight = values(seed, (6, 2, 3, 2), FLOAT32, "unit")
    how = convolution.Sliding((2, 2), (1, 1), (1, 2), 2, False)
    of_images, of_weight = spec.conv_grads(grad, images, weight, **how._asdict())

    def each_image(grad: Array, images: Array) -> Any:
        return convolution.spread(grad, weight, images.shape, how)

    long = _last_two(grad), _last_two(images)
    summed = functools.partial(convolution.weight_grad, *long, weight.shape, how)
    rows = _repeated([of_images], each_image, (grad, images), [_MANY])
    none = np.empty((0, 6, 2, _LONG), FLOAT32), np.empty((0, 4, 4, 2 * _LONG), FLOAT32)
    every = [*rows, Comparison("the weight's", lambda: of_weight, summed)]
    every.append(Comparison("no images", lambda: none[1], functools.partial(each_image, *none)))
    return sweep(spec.conv2d_grads_are_their_folds, every)  # type: ignore[arg-type]
