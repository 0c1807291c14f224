"""Convolution and pooling: a pad, then one map_reduce."""

from typing import Any

from cellfold.base import dtypes
from cellfold.base.arguments import integers, one_dtype
from cellfold.base.errors import DTypeMismatch, InvalidArgument, ShapeMismatch
from cellfold.ir.scalar import fma, maximum
from cellfold.ops.assembly import pad
from cellfold.ops.bind import Operand, operand
from cellfold.ops.elementwise import add, astype
from cellfold.ops.layout import reshaped
from cellfold.ops.map_reduce import map_reduce
from cellfold.ops.operation import composite
from cellfold.ops.reductions import initial_of
from cellfold.plan.index_maps import Pair, conv2d_shape, in_window, max_pool2d_shape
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
) -> Tensor:
    """Correlate `[batch,] channels, rows, columns` by `out, channels, rows, columns`.

    A cell starts at +0.0 and takes its terms by input channel, then kernel row, then kernel column,
    in `matmul`'s arithmetic. The zeros of the padding are terms too. The bias is added last.
    """
    name = "conv2d"
    image, filters, *biases = (
        operand(name, it) for it in (t, weight, bias)[: 2 + (bias is not None)]
    )
    step, border = (
        _pair(name, image.shape, "stride", stride),
        _pair(name, image.shape, "padding", padding),
    )
    shape = conv2d_shape(image.shape, filters.shape, step, border)
    dtype = one_dtype(name, [it.dtype for it in (image, filters, *biases)])
    if dtype not in dtypes.NUMBERS:
        raise DTypeMismatch(name, [dtype])
    if biases and biases[0].shape != filters.shape[:1]:
        raise ShapeMismatch(
            name, filters.shape, biases[0].shape, "it takes one bias for each filter"
        )
    if biases and dtype in dtypes.HALVES:
        wide = (astype(it, dtypes.FLOAT32) for it in (t, weight, bias))
        return astype(conv2d(*wide, stride=step, padding=border, fused=fused), dtype)

    def pixel(*point: Any) -> Any:
        *batch, _, row, column, channel, down, across = point
        return (*batch, channel, *in_window(step, (row, column, down, across)))

    total = map_reduce(
        [_framed(image, border, 0), weight],
        _fused_step if fused and dtype in dtypes.FLOATS else _plain_step,
        0,
        shape=shape,
        reduction=filters.shape[1:],
        maps=[pixel, lambda *point: (point[-6], *point[-3:])],
    )
    return add(total, reshaped(name, biases[0], (shape[-3], 1, 1))) if biases else total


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
        [_framed(image, border, lowest)],
        maximum,
        lowest,
        shape=shape,
        reduction=window,
        maps=[lambda *point: (*point[:-4], *in_window(step, point[-4:]))],
    )
    return pooled


def _plain_step(total: Any, x: Any, w: Any) -> Any:
    return total + x * w


def _fused_step(total: Any, x: Any, w: Any) -> Any:
    return fma(x, w, total)


def _framed(image: Operand, border: Pair, value: float) -> Any:
    counts = (0,) * (image.ndim - 2) + border
    return pad(image, counts, counts, value=value) if any(border) else image


def _pair(name: str, shape: Shape, what: str, given: Any) -> Pair:
    numbers = integers(name, shape, what, given)
    if len(numbers) not in (1, 2):
        raise InvalidArgument(name, shape, f"{what} must be one integer or two")
    return numbers[0], numbers[-1]
