"""Pooling in one to three dimensions: a pad, then one map_reduce over each window."""

from collections.abc import Callable, Sequence
from typing import Any

from cellfold.base.arguments import integers
from cellfold.base.errors import InvalidArgument
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.scalar import Fold
from cellfold.ops.assembly import pad
from cellfold.ops.bind import Operand, bind, operand
from cellfold.ops.elementwise import divide
from cellfold.ops.operation import composite
from cellfold.ops.precision import floats, narrowed, widened
from cellfold.ops.reductions import fold_of, initial_of
from cellfold.plan.affine import as_map, counters
from cellfold.plan.index_maps import Point, in_window, pool_shape
from cellfold.plan.shapes import Shape, count_of
from cellfold.tensor import Tensor

__all__ = ["avg_pool1d", "avg_pool2d", "avg_pool3d", "max_pool1d", "max_pool2d", "max_pool3d"]

Steps = int | Sequence[int]
"""One number for all the axes that a window slides along, or one for each."""


def named(name: str, function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The public operation for one number of dimensions."""
    function.__name__ = function.__qualname__ = name
    return composite(function)


def _max_pool(rank: int) -> Callable[..., Tensor]:
    name = f"max_pool{rank}d"

    def pool(t: Any, size: Steps, *, stride: Steps | None = None, padding: Steps = 0) -> Tensor:
        """The `max` of each window of the last axes. The stride is the size unless given."""
        image = operand(name, t)
        return pooled("max", image, *_window(name, rank, image.shape, size, stride, padding))

    return named(name, pool)


def _avg_pool(rank: int) -> Callable[..., Tensor]:
    name = f"avg_pool{rank}d"

    def pool(t: Any, size: Steps, *, stride: Steps | None = None, padding: Steps = 0) -> Tensor:
        """The `mean` of each window of the last axes, in which the padding's zeros count."""
        image = floats(name, t)
        window, step, border = _window(name, rank, image.shape, size, stride, padding)
        totals = pooled("sum", widened(image), window, step, border)
        return narrowed(divide(totals, count_of(window)), image)

    return named(name, pool)


max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, (1, 2, 3))


def pooled(fold: str, image: Operand, size: Shape, stride: Shape, padding: Shape) -> Tensor:
    """The `sum` or the `max` of each window, in row-major order."""
    shape = pool_shape(image.shape, size, stride, padding)
    point, slides = counters(len(shape) + len(size)), len(shape) - len(size)
    padded = framed(image, padding, initial_of(fold, image.dtype))
    read = (*point[:slides], *in_window(stride, point[slides:], (1,) * len(size)))
    return fold_at(fold_of(fold, image.dtype), shape, size, (padded, read))


def fold_at(fold: Fold, shape: Shape, terms: Shape, *reads: tuple[Operand, Point]) -> Tensor:
    """`map_reduce` with nothing left to trace. Each operand comes with the index that is read."""
    operands, maps = zip(*((x, as_map(index)) for x, index in reads), strict=True)
    whole = MapReduce(shape, shape, terms, maps, counters(len(shape)), fold)
    return bind("map_reduce", whole, *operands)


def framed(image: Operand, border: Shape, value: float = 0) -> Any:
    counts = (0,) * (image.ndim - len(border)) + border
    return pad(image, counts, counts, value=value) if any(border) else image


def for_each_axis(name: str, rank: int, shape: Shape, **given: Any) -> list[Shape]:
    found = []
    for what, steps in given.items():
        numbers = integers(name, shape, what, steps)
        if len(numbers) not in (1, rank):
            choice = ("", " or two", " or three")[rank - 1]
            raise InvalidArgument(name, shape, f"{what} must be one integer{choice}")
        found.append(numbers * (rank // len(numbers)))
    return found


def _window(name: str, rank: int, shape: Shape, size: Any, stride: Any, padding: Any) -> Any:
    stride = size if stride is None else stride
    window, border, step = for_each_axis(
        name, rank, shape, size=size, padding=padding, stride=stride
    )
    return window, step, border
