"""Obligations for `step_does_the_operations_work`, one for each kind of core operation."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold.backend import launch, launch_indirect
from cellfold.base import dtypes
from cellfold.ir import operations as core
from cellfold.ir.along_axis import Scan, Scatter, Take
from cellfold.ir.expression import constant_of, copy_of
from cellfold.ir.map_reduce import MapReduce, mapping
from cellfold.ir.products import TURNS, product, seen, sum_of_products
from cellfold.ir.scalar import maximum, trace, trace_fold
from cellfold.plan import assembly
from cellfold.plan.affine import as_map, counters
from cellfold.plan.shapes import MAX_SPAN, fits
from cellfold.plan.views import View
from cellfold_laws.obligations import z3_proof
from cellfold_laws.obligations.joints.arrays import Array
from cellfold_laws.obligations.joints.executor import APART, work_of, works_of
from cellfold_laws.obligations.joints.stand_ins import replaced
from cellfold_laws.provers.claims import Given
from cellfold_spec.cells import changed
from cellfold_spec.law import assume
from cellfold_spec.shapes import Shape
from cellfold_spec.steps import Loop, Work, step_does_the_operations_work

_SAMPLED = "other index maps, products in half precision, and the tasks for maps with no strides"
_ROUTES = ("slight", "whole", "shared out")


def _cases(given: Given, kinds: Sequence[np.dtype], turns: int) -> tuple[np.dtype, str]:
    """Each dtype, on the next routes in turn."""
    place, turn = given.choose("dtype", range(len(kinds))), given.choose("turn", range(turns))
    return kinds[place], _ROUTES[(place + turn) % len(_ROUTES)]


def _operand(given: Given, number: int, shape: Shape, dtype: np.dtype) -> Array:
    strides = given.shape(f"strides {number}", len(shape), 1)
    return Array(number * APART, shape, strides, dtype)


def _meant(it: MapReduce, what: Any, inputs: Sequence[Array]) -> Work:
    """The loops, read off the index maps one counter at a time."""
    rank = len(it.extents)
    arrays = Array.dense(0, it.shape, np.dtype(it.fold.finish.dtype)), *inputs

    def addresses(loop: int) -> Shape:
        point = [int(n == loop) for n in range(rank)]
        pairs = zip(arrays, (it.out_map, *it.maps), strict=True)
        return tuple(x.address(tuple(at.at(point) for at in index)) for x, index in pairs)

    starts = addresses(-1)
    moves = (tuple(a - b for a, b in zip(addresses(n), starts, strict=True)) for n in range(rank))
    loops = list(map(Loop, it.extents, moves))
    return Work(what, starts, loops[: len(it.loops)], loops[len(it.loops) :])


def _holds(it: MapReduce, what: Any, inputs: Sequence[Array], route: str) -> bool:
    result = core.Type(it.shape, np.dtype(it.fold.finish.dtype))
    run = works_of(it, result, inputs, route)
    return step_does_the_operations_work([_meant(it, what, inputs)], run)


@functools.cache
def _larger(dtype: np.dtype) -> tuple[Any, Any]:
    return trace(maximum, [dtype] * 2), trace_fold("max", maximum, dtype, 0)


def _step(what: str) -> Callable[..., Any]:
    scope = (
        f"{what}; all extents from 2 and positive strides; every dtype, on {{turns}} of 3 routes"
    )
    return z3_proof(step_does_the_operations_work, scope, leaves=_SAMPLED, turns=(1, 3, 3))


@_step("`step_for` a map and a fold, whose maps step, slide, reverse and transpose")
def _(given: Given, turns: int) -> bool:
    (dtype, route), (i, j, k, m) = _cases(given, dtypes.ALL, turns), counters(4)
    (expression, fold), start = _larger(dtype), given.integer("start")
    extents, x = given.shape("extents", 4, 2), _operand(given, 1, given.shape("shape", 3, 2), dtype)
    if given.choose("kind", ("map", "fold")) == "map":
        it = mapping(extents[:2], [as_map((j * 2 + start, i * -1 + start, 1)), (j,)], expression)
        inputs = [x, _operand(given, 2, extents[1:2], dtype)]
        return _holds(it, ("map_into", it.cell), inputs, route)
    read = as_map((i + start, k + j * 2, m * -1 + start))
    it = MapReduce(extents[1::-1], extents[:2], extents[2:], (read,), (j, i), fold)
    return _holds(it, ("fold_into", fold), [x], route)


def _profile(given: Given, turns: int) -> tuple[np.dtype, str, bool]:
    dtype, route = _cases(given, [it for it in dtypes.NUMBERS if it not in dtypes.HALVES], turns)
    return dtype, route, given.choose("fused", (False, True)[: 1 + (dtype.kind == "f")])


@_step("`step_for` a matrix product: vectors, a shared batch, and either operand turned; no halves")
def _(given: Given, turns: int) -> bool:
    (dtype, route, fused), (b, m, n, k) = _profile(given, turns), given.shape("extents", 4, 2)
    forms: list[tuple[Shape, Shape, Shape, Any]] = [
        ((b, m, n), (b, m, k), (k, n), it) for it in TURNS
    ]
    forms += [((m,), (m, k), (k,), None), ((b, n), (k,), (b, k, n), None)]
    shape, left, right, turn = given.choose("form", forms)
    left, right = seen(left, turn == 0), seen(right, turn == 1)
    inputs = [_operand(given, 1, left, dtype), _operand(given, 2, right, dtype)]
    it = product(shape, left, right, sum_of_products(dtype, fused), turn)
    return _holds(it, ("multiply", fused), inputs, route)


@_step("`step_for` the sum of products in a convolution, up to its staging; no halves")
def _(given: Given, turns: int) -> bool:
    (dtype, route, fused), extents = _profile(given, turns), given.shape("extents", 6, 2)
    image, out, row, column, channel, down = counters(6)
    maps = (image, channel, row * 2 + down, column), (out, channel, down)
    shapes = given.shape("image", 4, 2), (extents[1], *extents[4:])
    assume(all(ours != theirs for ours in shapes[0][2:] for theirs in extents[4:]))  # No matmul's.
    inputs = [_operand(given, n, shape, dtype) for n, shape in enumerate(shapes, 1)]
    fold = sum_of_products(dtype, fused)
    it = MapReduce(extents[:4], extents[:4], extents[4:], maps, counters(4), fold)
    return _holds(it, ("multiply", fused), inputs, route)


@_step("`step_for` a scan, a take and a scatter, along each axis of 3")
def _(given: Given, turns: int) -> bool:
    (dtype, route), shape = _cases(given, dtypes.ALL, turns), given.shape("shape", 3, 2)
    kind, axis = given.choose("kind", ("scan", "take", "scatter")), given.choose("axis", range(3))
    x, (step, fold), count = (
        _operand(given, 1, shape, dtype),
        _larger(dtype),
        given.integer("count", 2),
    )
    lines = changed(shape, axis, count)
    at = _operand(given, 2, changed(lines, axis - 1, 1), np.dtype(np.int32))
    out = Array.dense(0, lines if kind == "take" else shape, dtype)
    operation: core.Operation
    if kind == "scan":
        operation, inputs = Scan(axis, fold), [x]
        meant = work_of(launch.scan_into, fold, *(it.moveaxis(axis, -1) for it in (out, x)))
    elif kind == "take":
        operation, inputs = Take(axis), [x, at]
        source = Array(
            x.start, (*lines, shape[axis]), (*changed(x.strides, axis, 0), x.strides[axis]), dtype
        )
        sizes = dtype.itemsize, "int32"
        meant = work_of(launch_indirect.take_into, sizes, out, source, at.broadcast_to(lines))
    else:
        operation, inputs = Scatter(axis, step), [x, at, terms := _operand(given, 3, lines, dtype)]
        moved = (it.moveaxis(axis, -1) for it in (out, x, at.broadcast_to(lines), terms))
        meant = work_of(launch_indirect.scatter_into, step, *moved)
    run = works_of(operation, core.Type(out.shape, dtype), inputs, route)
    return step_does_the_operations_work([meant], run)


@_step("`step_for` a splat, a broadcast, a concat and both pads makes its plan's moves; rank 2")
def _(given: Given, turns: int) -> bool:
    (dtype, route), (a, b, c, d) = _cases(given, dtypes.ALL, turns), given.shape("extents", 4, 2)
    assume(b + c < 2**63)
    x, y, row = (_operand(given, n, it, dtype) for n, it in ((1, (a, b)), (2, (a, c)), (3, (1, b))))
    row = Array(APART, row.shape, row.strides, dtype)
    first, second, thin = (View(0, it.shape, it.strides) for it in (x, y, row))
    forms: dict[str, Callable[[], tuple[Any, list[Array], assembly.Assembly]]] = {
        "splat": lambda: (
            core.Splat((a, b), dtype, 1),
            [],
            assembly.plan_stretch(View(0, (), ()), (a, b)),
        ),
        "broadcast": lambda: (core.Broadcast((a, b)), [row], assembly.plan_stretch(thin, (a, b))),
        "concat": lambda: (
            core.Concat(1),
            [x, y],
            assembly.plan_concat([first, second], 1, MAX_SPAN),
        ),
        "pad": lambda: (
            core.Pad((c, 0), (0, d), 1),
            [x],
            assembly.plan_pad(first, (c, 0), (0, d), MAX_SPAN),
        ),
        "edge": lambda: (
            core.Pad((c, 0), (0, d), None),
            [x],
            assembly.plan_pad_edge(first, (c, 0), (0, d), MAX_SPAN),
        ),
    }
    with replaced((fits, lambda *_: True)):
        operation, inputs, plan = forms[given.choose("kind", list(forms))]()
    size, meant = dtype.itemsize, []
    for source, read, write in (move for move in plan.moves if 0 not in move.write.shape):
        out = Array(
            write.offset * size, write.shape, tuple(by * size for by in write.strides), dtype
        )
        if source < len(inputs):
            seen_as = Array(inputs[source].start + read.offset, *read[1:], dtype)
            meant.append(work_of(launch.map_into, copy_of(size), out, seen_as))
        else:
            meant.append(work_of(launch.map_into, constant_of(1, f"uint{8 * size}"), out))
    run = works_of(operation, core.Type(plan.shape, dtype), inputs, route)
    return step_does_the_operations_work(meant, run)
