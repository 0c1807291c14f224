"""Fold sliding windows as one long row, so that short rows still fill the vector lanes.

If the next row of windows starts `pitch` elements on, window `row * pitch + column` of a single row
is the same window. The few between the rows are computed too, into scratch memory, and dropped.
"""

import functools

from cellfold.backend.launch import SCRATCH, Launch, fold_launches, map_launches
from cellfold.ir.expression import WIDTHS, Fold, copy_of
from cellfold.plan.shapes import count_of
from cellfold.plan.views import View, in_bytes, whole


def pitch_of(fold: Fold, views: tuple[View, ...]) -> int | None:
    """The pitch, if the last two loops over cells have one that wastes little."""
    out, *inputs = views
    if (rank := len(out.shape)) < 2:
        return None
    sizes = [WIDTHS[dtype] // 8 for dtype in fold.elements]
    steps = [
        (*view.strides[rank - 2 : rank], size) for view, size in zip(inputs, sizes, strict=True)
    ]
    pitch = max((down // size for down, across, size in steps if across == size), default=0)
    slides = all(down == pitch * across and across in (0, size) for down, across, size in steps)
    return pitch if slides and out.shape[-1] < pitch <= 2 * out.shape[-1] else None


@functools.lru_cache(maxsize=1024)
def window_launches(fold: Fold, views: tuple[View, ...]) -> list[Launch]:
    if (pitch := pitch_of(fold, views)) is None:
        return fold_launches(fold, views)
    (out, *inputs), size = views, WIDTHS[fold.finish.dtype] // 8
    *planes, rows, columns = out.shape
    shape = (*planes, (rows - 1) * pitch + columns)
    long = in_bytes(whole(shape), size)
    reads = (
        View(offset, shape + extents[len(shape) + 1 :], (*by[: len(planes)], *by[len(shape) :]))
        for offset, extents, by in inputs
    )
    kept = View(0, out.shape, (*long.strides[:-1], pitch * size, size))
    room = count_of(shape) * size
    operands = range(1, len(views))
    return [
        *(it.on(SCRATCH, *operands, scratch=room) for it in fold_launches(fold, (long, *reads))),
        *(it.on(0, SCRATCH, scratch=room) for it in map_launches(copy_of(size), (out, kept))),
    ]
