"""One step of a graph, described so that it fits an operand of any shape.

A move holds knobs, not arguments. `resolve` wraps and clips them to the shape that the move meets,
so a graph stays valid however its input or its earlier moves are shrunk.
"""

import math
from dataclasses import dataclass, field
from itertools import permutations
from typing import Any

import numpy as np

from cellfold_laws.check.formats import Shape
from cellfold_laws.check.operations_and_laws import ALONG_AN_AXIS, ARITHMETIC, REDUCTIONS
from cellfold_laws.check.options import HIGHEST_RANK, Options


@dataclass(frozen=True)
class Move:
    op: str
    axis: int = 0
    a: int = 0
    b: int = 0
    c: int = 0


@dataclass
class Resolved:
    """`others` are the shapes of further operands; the running value goes in at `place`."""

    shape: Shape
    arguments: dict[str, Any] = field(default_factory=dict)
    others: list[Shape] = field(default_factory=list)
    place: int = 0
    terms: int = 1
    #: The products in all, where that is not `terms` for each cell.
    work: int = 0


def roles(move: Move, rank: int) -> list[str]:
    """For each axis of the first operand, the letters of `--multiple-of` that it obeys.

    Outside products, K is the axis worked along, or else the last. M is any other, and N is all.
    """
    if move.op in ("matmul", "matmul_grads"):
        return [*[""] * (rank - 2), *("k" if rank == 1 else "kn" if move.c % 2 else "mk")][:rank]
    along = move.axis % max(rank, 1) if move.op in ALONG_AN_AXIS else rank - 1
    return ["kn" if axis == along else "mn" for axis in range(rank)]


def takes_rank(options: Options, rank: int) -> bool:
    """A scalar is one element, which is no multiple of anything."""
    return rank in options.ranks if options.ranks else rank > 0 or options.fit(1, "mkn") == 1


def resolve(move: Move, shape: Shape, options: Options) -> Resolved | None:
    """None if the operation does not take an operand of this rank.

    Any further operands are ones that `options` allow.
    """
    if move.op == "copy":
        return Resolved(shape)
    if move.op in ARITHMETIC:
        return _elementwise(move, shape, options)
    if move.op == "broadcast_to":
        wider = (move.a,) * (move.c % 3) + tuple(move.b if e == 1 else e for e in shape)
        return Resolved(wider, {"shape": list(wider)})
    if move.op == "reshape":
        return _reshape(move, shape)
    if len(shape) < (2 if move.op == "upsample_nearest" else 1):
        return None
    if move.op in ("matmul", "matmul_grads"):
        return _product(move, shape, options)
    if move.op == "transpose":
        orders = list(permutations(range(len(shape))))
        order = orders[(move.a + 1) % len(orders)]
        return Resolved(tuple(shape[axis] for axis in order), {"order": list(order)})
    if move.op == "upsample_nearest":
        scale = max(move.a, 1)
        return Resolved((*shape[:-2], shape[-2] * scale, shape[-1] * scale), {"scale": scale})
    return _along_an_axis(move, shape, options)


def _with(shape: Shape, axis: int, *extents: int) -> Shape:
    return (*shape[:axis], *extents, *shape[axis + 1 :])


def _along_an_axis(move: Move, shape: Shape, options: Options) -> Resolved | None:
    axis = move.axis % len(shape)
    given = {"axis": axis - len(shape) if move.axis < 0 else axis}
    extent = shape[axis]
    start = min(move.a, max(extent - 1, 0))
    if move.op == "flip":
        return Resolved(shape, given)
    if move.op in REDUCTIONS:
        defined = extent or move.op == "sum"
        return Resolved(_with(shape, axis), given, terms=extent) if defined else None
    if move.op == "slice":
        step = 1 + move.c
        count = min(move.b, -(-(extent - start) // step))
        where = {"axis": axis, "start": start, "count": count, "step": step}
        return Resolved(_with(shape, axis, count), where)
    if move.op == "set_slice":
        count = options.fit(min(move.b, extent - start), "kn")
        where = {"axis": axis, "start": min(start, extent - count)}
        return Resolved(shape, where, [_with(shape, axis, count)])
    if move.op == "concat":
        extents = [options.fit(e, "kn") for e in (move.a, move.b, move.a)[: (move.c + 1) % 4]]
        parts = [_with(shape, axis, e) for e in extents]
        return Resolved(
            _with(shape, axis, extent + sum(extents)), given, parts, move.b % 2 * len(parts)
        )
    before = [move.a if i == axis else move.c // 2 % 2 for i in range(len(shape))]
    after = [move.b if i == axis else move.c // 4 % 2 for i in range(len(shape))]
    padded = tuple(map(sum, zip(before, shape, after, strict=True)))
    mode = "edge" if move.c % 2 and all(shape) else "constant"
    value = 0 if mode == "edge" else move.a % 3
    return Resolved(padded, {"before": before, "after": after, "mode": mode, "value": value})


def _reshape(move: Move, shape: Shape) -> Resolved:
    axis, cells = move.axis % max(len(shape), 1), math.prod(shape)
    factor = next((f for f in (2, 3, 5, 7) if cells % f == 0), 1)
    choices = (
        (cells,),
        shape[::-1],
        (factor, cells // factor),
        (*shape[:axis], math.prod(shape[axis : axis + 2]), *shape[axis + 2 :]),
        (*shape[:axis], 1, *shape[axis:]),
    )
    chosen = choices[move.a % len(choices)]
    return Resolved(chosen, {"shape": list(chosen)})


def _elementwise(move: Move, shape: Shape, options: Options) -> Resolved:
    axis = move.axis % max(len(shape), 1)
    choices = (
        shape,
        shape[axis:][-1:] if axis == len(shape) - 1 else shape[axis + 1 :],
        _with(shape, axis, 1),
        (),
        (2, *shape),
        tuple(move.b if extent == 1 else 1 for extent in shape),
    )
    wished = shape if options.no_broadcast else choices[move.a % len(choices)]
    rank = len(wished) if takes_rank(options, len(wished)) else len(shape)
    wished, beside = (((1,) * HIGHEST_RANK + each)[::-1][:rank][::-1] for each in (wished, shape))
    other = tuple(
        options.fit(e, role) if own == 1 or options.fit(e, role) == e else own
        for e, own, role in zip(wished, beside, roles(move, rank), strict=True)
    )
    return Resolved(
        np.broadcast_shapes(shape, other), {}, [other], move.c % 2 * (move.op != "divide")
    )


def _product(move: Move, shape: Shape, options: Options) -> Resolved:
    """`a` chooses the other operand's rank and batch, `b` its free extent, and `c` its side."""
    right = move.c % 2 == 1
    k = shape[-2] if right and len(shape) > 1 else shape[-1]
    free, batch = "m" if right else "n", shape[:-2]
    core = (options.fit(move.b, free), k) if right else (k, options.fit(move.b, free))
    stretched = tuple(options.fit_batch(3) if extent == 1 else 1 for extent in batch)
    choices = (
        core,
        (k,),
        (*batch, *core),
        (options.fit_batch(2), *batch, *core),
        (*stretched, *core),
    )
    other = choices[move.a % 5]
    unpaired = options.no_broadcast and other[:-2] != batch
    if unpaired or not takes_rank(options, len(other)) or options.fit(1, free) > len(other) == 1:
        other = choices[2 if takes_rank(options, len(choices[2])) else 1]
    a, b = (other, shape) if right else (shape, other)
    result = (*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ()))
    if move.op == "matmul":
        return Resolved(result, {}, [other], int(right), k)
    work = math.prod(result) * k
    terms = work // max(min(math.prod(a), math.prod(b)), 1)
    return Resolved(result, {}, [other, result], int(right), terms, 2 * work)


def spoil(move: Move, shape: Shape, step: Resolved, way: int, options: Options) -> Resolved | None:
    """The step with a bad axis or shape that every library's contract refuses."""
    if not shape:
        return None
    last = shape[-1]
    unequal = (last * 2, last + 1, last // 2)[way % 3 :]
    another = next((e for e in (options.fit(e, "mkn") for e in unequal) if e not in (last, 1)), 0)
    if move.op in ("flip", *REDUCTIONS) or (move.op == "concat" and way % 2):
        if options.axes:
            return None
        step.arguments["axis"] = len(shape) if way % 4 < 2 else -len(shape) - 1
    elif move.op == "transpose" and len(shape) > 1:
        step.arguments["order"][0] = step.arguments["order"][1] if way % 2 else len(shape)
    elif move.op == "reshape":
        step.arguments["shape"] = [math.prod(shape) + 1]
    elif move.op == "broadcast_to" and shape[-1] > 1:
        step.arguments["shape"] = [*shape[:-1], shape[-1] * 2]
    elif move.op in ARITHMETIC and last > 1 and another:
        step.others = [(*shape[:-1], another)]
    elif move.op == "concat" and len(shape) > 1 and another and not options.axes:
        step.arguments["axis"], step.place = 0, 0
        step.others = [(*shape[:-1], another)]
    else:
        return None
    return step
