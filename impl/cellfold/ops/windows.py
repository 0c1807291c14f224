"""Convolution and pooling: a pad, then one map_reduce."""

from typing import Any

from cellfold.base import dtypes
from cellfold.base.arguments import integer, integers, one_dtype
from cellfold.base.errors import DTypeMismatch, InvalidArgument, ShapeMismatch
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.products import sum_of_products
from cellfold.ir.scalar import Fold, maximum
from cellfold.ops.assembly import pad
from cellfold.ops.bind import Operand, bind, operand
from cellfold.ops.elementwise import add
from cellfold.ops.layout import reshaped
from cellfold.ops.map_reduce import map_reduce
from cellfold.ops.operation import composite
from cellfold.ops.precision import narrowed, widened
from cellfold.ops.reductions import initial_of
from cellfold.plan.affine import as_map, counters
from cellfold.plan.index_maps import (
    Pair,
    Point,
    conv2d_shape,
    in_group,
    in_window,
    max_pool2d_shape,
)
from cellfold.plan.shapes import Shape
from cellfold.tensor import Tensor

__all__ = ["conv2d", "max_pool2d"]


@composite
def conv2d(
    t: Any,
    weight: Any,
    bias: Any = None,
    *,
    stride: int | Pair = 1,
    padding: int | Pair = 0,
    fused: bool = False,
    dilation: int | Pair = 1,
    groups: int = 1,
) -> Tensor:
    """Correlate `[batch,] channels, rows, columns` by `out, channels / groups, rows, columns`.

    A cell starts at +0.0 and takes its terms by input channel, then kernel row, then kernel column,
    in `matmul`'s arithmetic. The zeros of the padding are terms too. The bias is added last.
    """
    name = "conv2d"
    image, filters, *biases = (
        operand(name, it) for it in (t, weight, bias)[: 2 + (bias is not None)]
    )
    given = {"stride": stride, "padding": padding, "dilation": dilation}
    step, border, gap = (_pair(name, image.shape, *argument) for argument in given.items())
    groups = integer(name, image.shape, "groups", groups)
    shape = conv2d_shape(image.shape, filters.shape, step, border, gap, groups)
    dtype = one_dtype(name, [it.dtype for it in (image, filters, *biases)])
    if dtype not in dtypes.NUMBERS:
        raise DTypeMismatch(name, [dtype])
    if biases and biases[0].shape != filters.shape[:1]:
        raise ShapeMismatch(
            name, filters.shape, biases[0].shape, "it takes one bias for each filter"
        )
    # The fold rounds to half precision by itself, which would be too soon for a bias.
    x, w, *biases = map(widened, (image, filters, *biases)) if biases else (image, filters)
    *batch, out, row, column, channel, down, across = counters(len(shape) + 3)
    pixel = in_window(step, (row, column, down, across), gap)
    total = fold_at(
        sum_of_products(x.dtype, bool(fused)),
        shape,
        w.shape[1:],
        (framed(x, border), (*batch, in_group(w.shape, groups, out, channel), *pixel)),
        (w, (out, channel, down, across)),
    )
    if biases:
        total = add(total, reshaped(name, biases[0], (shape[-3], 1, 1)))
    return narrowed(total, image)


@composite
def max_pool2d(
    t: Any, size: int | Pair, *, stride: int | Pair | None = None, padding: int | Pair = 0
) -> Tensor:
    """The `max` of each window of the last two axes. The stride is the size unless given."""
    name, image = "max_pool2d", operand("max_pool2d", t)
    window, border = (
        _pair(name, image.shape, "size", size),
        _pair(name, image.shape, "padding", padding),
    )
    step = window if stride is None else _pair(name, image.shape, "stride", stride)
    shape, lowest = (
        max_pool2d_shape(image.shape, window, step, border),
        initial_of("max", image.dtype),
    )
    pooled: Tensor = map_reduce(
        [framed(image, border, lowest)],
        maximum,
        lowest,
        shape=shape,
        reduction=window,
        maps=[lambda *point: (*point[:-4], *in_window(step, point[-4:]))],
    )
    return pooled


def fold_at(fold: Fold, shape: Shape, terms: Shape, *reads: tuple[Operand, Point]) -> Tensor:
    """`map_reduce` with nothing left to trace. Each operand comes with the index that is read."""
    operands, maps = zip(*((x, as_map(index)) for x, index in reads), strict=True)
    whole = MapReduce(shape, shape, terms, maps, counters(len(shape)), fold)
    return bind("map_reduce", whole, *operands)


def framed(image: Operand, border: Pair, value: float = 0) -> Any:
    counts = (0,) * (image.ndim - 2) + border
    return pad(image, counts, counts, value=value) if any(border) else image


def _pair(name: str, shape: Shape, what: str, given: Any) -> Pair:
    numbers = integers(name, shape, what, given)
    if len(numbers) not in (1, 2):
        raise InvalidArgument(name, shape, f"{what} must be one integer or two")
    return numbers[0], numbers[-1]
