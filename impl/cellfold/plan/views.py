"""Strided views: which element of a buffer each index names. All distances are in elements."""

from typing import NamedTuple

from cellfold.plan.shapes import Shape, count_of, padded


class View(NamedTuple):
    offset: int
    shape: Shape
    strides: Shape


def whole(shape: Shape) -> View:
    """All of a row-major buffer."""
    return View(0, shape, tuple(count_of(shape[axis + 1 :]) for axis in range(len(shape))))


def offset_at(view: View, index: Shape) -> int:
    """What a view means. The loop kernels walk these offsets."""
    return view.offset + sum(at * stride for at, stride in zip(index, view.strides, strict=True))


def replaced(values: Shape, axis: int, value: int) -> Shape:
    return (*values[:axis], value, *values[axis + 1 :])


def narrowed(view: View, axis: int, start: int, count: int, step: int = 1) -> View:
    """Along one axis, index i is the view's `start + i * step`. The step may be 0 or negative."""
    stride = view.strides[axis]
    return View(
        view.offset + start * stride,
        replaced(view.shape, axis, count),
        replaced(view.strides, axis, step * stride),
    )


def reversed_along(view: View, axis: int) -> View:
    return narrowed(view, axis, view.shape[axis] - 1, view.shape[axis], -1)


def stretched(view: View, shape: Shape) -> View:
    """The view broadcast to a shape: new axes and axes of extent 1 are read at index 0."""
    axes = zip(padded(view.shape, len(shape)), padded(view.strides, len(shape)), strict=True)
    return View(view.offset, shape, tuple(0 if extent == 1 else step for extent, step in axes))


def last_of(view: View, axis: int) -> View:
    """The view with one axis moved to the end."""
    shape, strides = ((*it[:axis], *it[axis + 1 :], it[axis]) for it in (view.shape, view.strides))
    return View(view.offset, shape, strides)


def taken_from(view: View, axis: int, shape: Shape) -> View:
    """For each index of a shape that differs from the view's along one axis, that whole line."""
    strides = (*replaced(view.strides, axis, 0), view.strides[axis])
    return View(view.offset, (*shape, view.shape[axis]), strides)


def in_bytes(view: View, item: int) -> View:
    """The view as NumPy takes it. An axis of extent 1 gets a stride of 0."""
    axes = zip(view.shape, view.strides, strict=True)
    strides = tuple(step * item if n > 1 else 0 for n, step in axes)
    return View(view.offset * item, view.shape, strides)


def reach(view: View) -> tuple[int, int]:
    """The lowest and the highest offset of a view that is not empty."""
    low = high = view.offset
    for extent, stride in zip(view.shape, view.strides, strict=True):
        if stride < 0:
            low += (extent - 1) * stride
        else:
            high += (extent - 1) * stride
    return low, high


def lies_within(view: View, count: int) -> bool:
    """Whether every offset of the view is in a buffer of `count` elements."""
    if any(extent == 0 for extent in view.shape):
        return True
    low, high = reach(view)
    return low >= 0 and high < count
