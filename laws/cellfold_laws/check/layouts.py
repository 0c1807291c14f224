"""Views of flat buffers, and the layouts that the checker puts its operands in.

A view is kept as the steps that make it from a contiguous parent. A library with strides gets
the strides. One without, such as a graph compiler, is asked to take the steps itself.
"""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from cellfold_laws.check.formats import Array, Shape, is_float

Step = tuple[str, dict[str, Any]]
GUARD_CELLS = 32

#: Each layout, with the families that a target must take to be sent it.
LAYOUTS = {
    "contiguous": (),
    "transposed": ("transposed",),
    "window": ("window",),
    "stepped": ("stepped",),
    "offset": ("offset",),
    "reversed": ("reversed",),
    "broadcast_rows": ("broadcast",),
    "broadcast_columns": ("broadcast",),
    "broadcast_batch": ("broadcast",),
    "column_major": ("transposed", "permuted"),
    "swapped_batch": ("permuted",),
    "padded_rows": ("window",),
    "transposed_window": ("transposed", "window"),
    "stepped_rows": ("stepped",),
    "stepped_columns": ("stepped",),
    "stepped_batch": ("stepped",),
    "transposed_stepped": ("transposed", "stepped"),
    "reversed_rows": ("reversed",),
    "reversed_columns": ("reversed",),
    "reversed_batch": ("reversed",),
    "reversed_all": ("reversed",),
    "channels_last": ("transposed", "permuted"),
}
FAMILIES = (
    "contiguous", "offset", "transposed", "window", "stepped", "reversed", "broadcast", "permuted",
)  # fmt: skip


@dataclass(frozen=True)
class BufferView:
    """The first cells of buffer number `buffer`, shaped as `parent`, seen through `steps`."""

    buffer: int
    parent: Shape
    steps: tuple[Step, ...] = ()

    @cached_property
    def geometry(self) -> tuple[Shape, Shape, int]:
        """Shape, strides and offset, counted in elements."""
        shape, strides, offset = list(self.parent), list(row_major(self.parent)), 0
        for name, given in self.steps:
            if name == "transpose":
                shape = [shape[axis] for axis in given["order"]]
                strides = [strides[axis] for axis in given["order"]]
            elif name == "broadcast_to":
                strides = [
                    s * (e == w) for s, e, w in zip(strides, shape, given["shape"], strict=True)
                ]
                shape = list(given["shape"])
            elif name == "flip":
                offset += (shape[given["axis"]] - 1) * strides[given["axis"]]
                strides[given["axis"]] *= -1
            else:
                offset += given["start"] * strides[given["axis"]]
                strides[given["axis"]] *= given["step"]
                shape[given["axis"]] = given["count"]
        return tuple(shape), tuple(strides), offset if all(shape) else 0

    @property
    def shape(self) -> Shape:
        return self.geometry[0]

    @property
    def strided(self) -> bool:
        """Whether reading the cells one after another would give other values."""
        shape, strides, _ = self.geometry
        pairs = zip(shape, strides, row_major(shape), strict=True)
        return all(shape) and any(extent > 1 and has != plain for extent, has, plain in pairs)

    def of(self, buffer: Array) -> Array:
        shape, strides, offset = self.geometry
        size = buffer.itemsize
        return np.ndarray(shape, buffer.dtype, buffer, offset * size, [s * size for s in strides])


def row_major(shape: Shape) -> Shape:
    return tuple(math.prod(max(e, 1) for e in shape[axis + 1 :]) for axis in range(len(shape)))


def sliced(axis: int, start: int, count: int, step: int = 1) -> Step:
    return "slice", {"axis": axis, "start": start, "count": count, "step": step}


@lru_cache(maxsize=4096)
def view_in(layout: str, shape: Shape, buffer: int = 0) -> BufferView:
    """A view of the given shape in the named layout."""
    if not shape:
        return BufferView(buffer, shape)
    order = _order(layout, len(shape))
    inner = [shape[order.index(axis)] for axis in range(len(shape))]
    parent = list(inner)
    steps: list[Step] = []
    for axis in _axes(layout, len(shape)):
        extent = inner[axis]
        if "window" in layout or layout == "offset":
            parent[axis] += 3
            steps.append(sliced(axis, 1, extent))
        elif layout == "padded_rows":
            parent[axis] = (extent // 16 + 1) * 16
            steps.append(sliced(axis, 0, extent))
        elif "stepped" in layout:
            step = 3 if layout == "stepped_columns" else 2
            parent[axis] = max(extent, 1) * step
            steps.append(sliced(axis, 0, extent, step))
        elif "reversed" in layout:
            steps.append(("flip", {"axis": axis}))
        elif "broadcast" in layout:
            parent[axis] = 1
            steps.append(("broadcast_to", {"shape": list(shape)}))
    if order != sorted(order):
        steps.append(("transpose", {"order": order}))
    return BufferView(buffer, tuple(parent), tuple(steps))


def _order(layout: str, rank: int) -> list[int]:
    order = list(range(rank))
    if layout == "column_major":
        order.reverse()
    elif layout.startswith("transposed") and rank > 1:
        order[-2:] = order[-1], order[-2]
    elif layout == "channels_last" and rank > 2:
        order[1:] = rank - 1, *range(1, rank - 1)
    elif layout == "swapped_batch" and rank > 2:
        order[:2] = 1, 0
    return order


def _axes(layout: str, rank: int) -> list[int]:
    if layout.endswith("columns") or layout == "padded_rows":
        return [rank - 1]
    if layout.endswith("rows"):
        return [max(rank - 2, 0)]
    if layout.endswith("batch") or layout == "offset":
        return [0]
    if layout.endswith("all"):
        return list(range(rank))
    return list(range(rank)[-2:])


def poison(dtype: np.dtype[Any]) -> float:
    """What lies around a view: a value that spoils any cell it reaches."""
    return math.nan if is_float(dtype) else 0x5EADBEEF >> 8 * max(4 - dtype.itemsize, 0)


def lay_out(values: Array, layout: str, buffer: int) -> tuple[Array, BufferView]:
    """A poisoned buffer and a view of it that holds `values`.

    Along an axis of stride 0 the view repeats one of the slices of `values`.
    """
    view = view_in(layout, values.shape, buffer)
    return memory_for(values, view), view


def memory_for(values: Array, view: BufferView) -> Array:
    memory = np.full(math.prod(view.parent) + GUARD_CELLS, poison(values.dtype), values.dtype)
    view.of(memory)[...] = values
    return memory


def lay_out_result(
    shape: Shape, dtype: np.dtype[Any], layout: str, buffer: int, *, poisoned: bool
) -> tuple[Array, BufferView]:
    """A buffer for `out`, full of poison or of a small number: some faults show on only one."""
    view = view_in(layout, shape, buffer)
    fill = poison(dtype) if poisoned else 11
    return np.full(math.prod(view.parent) + GUARD_CELLS, fill, dtype), view
