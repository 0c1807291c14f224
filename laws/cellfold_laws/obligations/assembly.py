"""Obligations for `cellfold_spec.assembly`."""

import functools
import itertools
from collections.abc import Sequence

from cellfold.plan.assembly import Assembly, Move, plan_concat, plan_pad, plan_pad_edge
from cellfold.plan.layout import Selection, plan_set_slice
from cellfold.plan.shapes import MAX_SPAN
from cellfold.plan.views import View, whole
from cellfold_laws.generators import layout_calls
from cellfold_laws.obligations.common.call_tests import sample_cells, sample_outcomes
from cellfold_laws.obligations.common.plan_proofs import (
    SCOPE,
    Facts,
    any_shape,
    in_boxes,
    prove_cells,
    prove_outcomes,
)
from cellfold_laws.provers.claims import Given
from cellfold_spec import assembly as spec
from cellfold_spec.cells import changed
from cellfold_spec.shapes import Shape, position

Cuts = Sequence[Sequence[int]]


def _along(rank: int, axis: int, starts: Sequence[int]) -> Cuts:
    cuts: list[Sequence[int]] = [(0,)] * rank
    cuts[axis] = starts
    return cuts


def _any_part(given: Given, rank: int) -> Facts:
    shapes = {name: any_shape(given, name, rank) for name in ("shape", "part")}
    return shapes | {name: given.integer(name, None) for name in ("axis", "start")}


def _joined_shape(shape: Shape, axis: int, start: int, part: Shape) -> Shape:
    head, tail = (kept.shape for kept in plan_set_slice(shape, axis, start, part))
    return changed(head, axis % len(shape), head[axis] + part[axis] + tail[axis])


def _set_slice(shape: Shape, axis: int, start: int, part: Shape) -> Assembly:
    """The concat of what is kept before the part, the part, and what is kept after it."""
    head, tail = (_view_of(kept, shape) for kept in plan_set_slice(shape, axis, start, part))
    joined = plan_concat([head, whole(part), tail], axis, MAX_SPAN)
    return joined._replace(moves=tuple(Move(n % 2, *views) for n, *views in joined.moves))


def _view_of(selection: Selection, shape: Shape) -> View:
    """A slice is affine, so it is known from its first cell and one step along each axis."""
    rank = len(shape)
    first, *steps = (
        position(shape, tuple(selection.source([int(n == axis) for n in range(rank)])))
        for axis in range(-1, rank)
    )
    return View(first, selection.shape, tuple(step - first for step in steps))


def _around_part(shape: Shape, axis: int, start: int, part: Shape) -> Cuts:
    return _along(len(shape), axis, (0, start, start + part[axis]))


_SET_SLICE = spec.set_slice_shape, spec.set_slice_error
prove_outcomes(
    _SET_SLICE, _any_part, _joined_shape, ranks=(2, 3, 6), crosshair=(1, 2, 3), every_rank=True
)
prove_cells(spec.set_slice_cell, _any_part, _set_slice, in_boxes(_around_part), ranks=(2, 4, 6))


def _any_parts(given: Given, rank: int) -> Facts:
    parts = [any_shape(given, f"part {n}", rank) for n in range(given.choose("parts", range(4)))]
    return {"parts": parts, "axis": given.integer("axis", None)}


def _concat(parts: Sequence[Shape], axis: int, capacity: int) -> Assembly:
    return plan_concat([whole(part) for part in parts], axis, capacity)


def _between_parts(parts: Sequence[Shape], axis: int) -> Cuts:
    starts = itertools.accumulate((part[axis] for part in parts[:-1]), initial=0)
    return _along(len(parts[0]), axis, list(starts))


_PARTS = f"{SCOPE}; 0 to 3 parts"
_CONCAT = spec.concat_shape, spec.concat_error
prove_outcomes(_CONCAT, _any_parts, _concat, ranks=(2, 3, 4), scope=_PARTS)
prove_cells(
    spec.concat_cell, _any_parts, _concat, in_boxes(_between_parts), ranks=(2, 3, 4), scope=_PARTS
)


def _any_padding(modes: Sequence[str], given: Given, rank: int) -> Facts:
    counts = {name: any_shape(given, name, rank, None) for name in ("before", "after")}
    return counts | {"shape": any_shape(given, "shape", rank), "mode": given.choose("mode", modes)}


def _pad(shape: Shape, before: Shape, after: Shape, mode: str, capacity: int) -> Assembly:
    return (plan_pad_edge if mode == "edge" else plan_pad)(whole(shape), before, after, capacity)


def _around_source(shape: Shape, before: Shape) -> Cuts:
    return [(0, low, low + extent) for low, extent in zip(before, shape, strict=True)]


_EITHER_MODE = functools.partial(_any_padding, ("constant", "edge"))
prove_outcomes((spec.pad_shape, spec.pad_error), _EITHER_MODE, _pad, ranks=(1, 2, 3))
for _law, _mode, _ranks in (
    (spec.pad_cell, "constant", (2, 3, 4)),
    (spec.pad_edge_cell, "edge", (1, 2, 3)),
):
    _arguments = functools.partial(_any_padding, (_mode,))
    prove_cells(_law, _arguments, _pad, in_boxes(_around_source), ranks=_ranks)

sample_outcomes(*_SET_SLICE, layout_calls.set_slice)
sample_outcomes(*_CONCAT, layout_calls.concat)
sample_outcomes(spec.pad_shape, spec.pad_error, layout_calls.pad, layout_calls.pad_edge)
sample_cells(spec.set_slice_cell, layout_calls.set_slice)
sample_cells(spec.concat_cell, layout_calls.concat)
sample_cells(spec.pad_cell, layout_calls.pad)
sample_cells(spec.pad_edge_cell, layout_calls.pad_edge)
