"""Turns the description of a product into calls."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from cellfold_laws.check.cases import THREAD_COUNTS, KernelCall, Node, Rule
from cellfold_laws.check.formats import Array, narrow
from cellfold_laws.check.layouts import BufferView, lay_out, lay_out_result, sliced, view_in
from cellfold_laws.check.probes import exactness, values
from cellfold_laws.check.probes.product_features import Features

ALIASES = ("same", "gram", "gram_left", "corner", "gram_corner", "shifted")
BIASES = ("row", "full", "column", "one_row", "scalar")
#: Each sequence, and the number of its calls.
SEQUENCES = {"twice": 2, "refill": 5, "grow": 5, "reshape": 4, "several": 40, "many": 300}
_VARIED = {"every_call": 6, "among_rows": 6, "among_batches": 4, "any_layout": 2, "any_threads": 3}


def count(p: Features) -> int:
    return SEQUENCES.get(p.sequence) or _VARIED.get(p.vary, 1)


def possible(p: Features) -> bool:
    if p.alias:
        fits = {"same": p.m == p.k == p.n, "gram": p.m == p.n, "gram_left": p.m == p.n}
        needs = {"transposed"} if "gram" in p.alias else set()
        needs |= set() if p.alias in fits else {"window"}
        plain = not (p.vectors or p.special or p.flaw) and p.left_batch == p.right_batch
        return plain and fits.get(p.alias, True) and needs <= set(p.scope.layouts)
    if p.vary == "among_rows":
        return not p.batch and "a" not in p.vectors and p.m > p.scope.options.fit(1, "m")
    if p.vary == "among_batches":
        return math.prod(p.left_batch) > 1 and p.right_batch in (p.left_batch, ())
    if p.vary == "any_layout":
        layouts = zip((p.left, p.right, p.out), (*p.shapes, p.result_shape), strict=True)
        return any(view_in(*pair).steps for pair in layouts)
    return True


def calls(p: Features) -> Iterator[KernelCall]:
    random = p.scope.random(p.seed)
    if p.vary:
        yield from _varied(p, _operands(p, random))
    elif p.sequence == "many":
        yield from [_single(p, random) for _ in range(3)] * (SEQUENCES["many"] // 3)
    elif p.sequence == "refill":
        yield from _refilled(p, random)
    else:
        yield from (_single(step, random) for step in shapes_in_turn(p) or [p] * count(p))


def shapes_in_turn(p: Features) -> list[Features]:
    """The calls of a sequence whose extents change."""
    if p.sequence == "grow":
        small = p.but(m=p.m // 3 + 1, k=p.k // 3 + 1, n=p.n // 3 + 1) or p
        return [small, p, small, p, small]
    if p.sequence == "reshape":
        return [p, p.but(m=p.n, n=p.m) or p, p.but(m=p.k, k=p.m) or p, p.but(k=p.k + 1) or p]
    return []


def _single(p: Features, random: Generator) -> KernelCall:
    return _aliased(p, random) if p.alias else _call(p, _operands(p, random))


def _operands(p: Features, random: Generator) -> list[Array]:
    precision = p.scope.precision
    if p.flaw:
        drawn = [values.nonzero_integers(random, shape, 3) for shape in p.shapes]
        bias = np.ones(p.n + (p.flaw == "bias"))
        return [narrow(x, p.scope.dtype) for x in (*drawn, bias)[: 2 + _has_bias(p)]]
    shapes = (*p.left_batch, p.m, p.k), (*p.right_batch, p.k, p.n)
    spare = p.k + 2 if p.scaling else int(_has_bias(p))
    operands = values.draw(random, p.values, p.scale, shapes, precision, spare)
    a, b = operands.left, operands.right
    if p.special:
        kind, side, where = p.special.split()
        a, b = a.astype(np.float64), b.astype(np.float64)
        if side == "a":
            values.place_special(random, kind, a, b, where)
        elif side == "b":
            values.place_special(random, kind, b.swapaxes(-1, -2), a.swapaxes(-1, -2), where)
    if p.values == "full_bias":
        a = a * 0
    drawn = [a.reshape(p.shapes[0]), b.reshape(p.shapes[1])]
    if _has_bias(p):
        drawn.append(_bias(p, random, operands))
    return [narrow(operand, p.scope.dtype) for operand in drawn]


def _has_bias(p: Features) -> bool:
    return p.scope.op == "addmm" or p.scaling is not None


def _bias(p: Features, random: Generator, operands: values.Operands) -> Array:
    full = p.result_shape
    shape = {
        "row": full[-1:],
        "column": (*full[-2:-1], 1)[: len(full)],
        "one_row": (1, *full[-1:])[-len(full) :] if full else (),
        "scalar": (),
    }.get("full" if p.scaling else p.bias, full)
    widest = 2**p.scope.precision.operands.digits - 1
    if p.values == "full_bias":
        return values.full_integers(random, shape, widest)
    if p.values in ("rough", "noisy", "bits"):
        return values.rough(random, shape)
    limit = min(operands.bias_limit, widest)
    bias = values.nonzero_integers(random, shape, limit) if limit else np.zeros(shape, np.int64)
    if not p.scope.precision.integral:
        bias = np.array(bias * operands.bias_scale)
    if " bias " in p.special:
        bias.flat[-1:] = np.nan if "nan" in p.special else -np.inf
    return bias


def _rule(p: Features) -> Rule:
    if p.flaw:
        return "refused"
    if p.values in values.FOR_BITS:
        return "bits"
    if p.values in ("rough", "noisy"):
        return "bounded"
    optional = p.values == "wrapping" or p.bias != "row" or p.in_place
    return "exact_or_refused" if optional else "exact"


def _call(p: Features, operands: list[Array]) -> KernelCall:
    layouts = p.left, p.right, p.bias_layout
    laid = [lay_out(operand, layouts[i], i) for i, operand in enumerate(operands)]
    return assemble(p, [buffer for buffer, _ in laid], [view for _, view in laid])


def assemble(p: Features, buffers: list[Array], views: list[BufferView]) -> KernelCall:
    out = None
    if p.in_place == "view of a":  # Another object, which `out is a` does not notice.
        out = replace(views[0], steps=(*views[0].steps, sliced(0, 0, views[0].shape[0])))
    elif p.in_place:
        out = views[("a", "b", "bias").index(p.in_place)]
    elif p.scope.options.out_arg:
        place = p.result_shape, buffers[0].dtype, p.out, len(buffers)
        buffer, out = lay_out_result(*place, poisoned=p.seed % 2 == 1)
        buffers = [*buffers, buffer]
    arguments = dict(zip(("alpha", "beta"), p.scaling or (), strict=False))
    node = Node("addmm" if len(views) == 3 else "matmul", tuple(range(len(views))), arguments)
    return KernelCall(
        tuple(buffers), tuple(views), (node,), _rule(p), math.prod(p.result_shape), out
    )


def _aliased(p: Features, random: Generator) -> KernelCall:
    """Both operands as views of one buffer."""
    rank = len(p.batch)
    swap = ("transpose", {"order": [*range(rank), rank + 1, rank]})
    side = max(p.m, p.k, p.n) + 1

    def corner(rows: int, columns: int, start: int = 0) -> tuple[object, ...]:
        return sliced(rank, start, rows), sliced(rank + 1, start, columns)

    parent, left, right = {
        "same": ((p.m, p.k), (), ()),
        "gram": ((p.m, p.k), (), (swap,)),
        "gram_left": ((p.k, p.m), (swap,), ()),
        "corner": ((side, side), corner(p.m, p.k), corner(p.k, p.n)),
        "gram_corner": ((side, p.k), corner(p.m, p.k), (*corner(p.n, p.k), swap)),
        "shifted": ((side, side), corner(p.m, p.k), corner(p.k, p.n, 1)),
    }[p.alias]
    _, *limits = exactness.exact_ranges(p.k + 1, 9, 3, 2**p.scope.precision.sums.digits - 1)
    data = values.nonzero_integers(random, (*p.batch, *parent), min(limits))
    buffers = [lay_out(narrow(data, p.scope.dtype), "contiguous", 0)[0]]
    views = [BufferView(0, data.shape, steps) for steps in (left, right)]  # type: ignore[arg-type]
    if _has_bias(p):
        bias = _bias(p, random, values.Operands(data, data, 1))
        buffer, view = lay_out(narrow(bias, p.scope.dtype), "contiguous", 1)
        buffers.append(buffer)
        views.append(view)
    return assemble(p, buffers, views)


def _refilled(p: Features, random: Generator) -> Iterator[KernelCall]:
    """New data in the same arrays: in the right one, in the left one, in one cell, in both."""
    plain = replace(p, values="integers", scale="") if p.values != "identity" else p
    first, second, third = (_operands(plain, random) for _ in range(3))
    touched = [operand.copy() for operand in second]
    for operand in touched[:2]:
        operand.flat[operand.size * 2 // 3 : operand.size * 2 // 3 + 1] *= -1
    yield _call(plain, first)
    for operands in ([first[0], *second[1:]], second, touched, third):
        yield replace(_call(plain, operands), refill=True)


def _varied(p: Features, operands: list[Array]) -> Iterator[KernelCall]:
    """Calls whose results overlap in `span`."""
    whole = _call(p, operands)
    everything = (0, whole.cells)
    if p.vary == "every_call":
        yield from [replace(whole, span=everything)] * count(p)
    elif p.vary == "any_threads":
        yield from (replace(whole, span=everything, threads=n) for n in THREAD_COUNTS)
    elif p.vary == "any_layout":
        plain = replace(p, left="contiguous", right="contiguous", out="contiguous")
        yield from (replace(call, span=everything) for call in (_call(plain, operands), whole))
    elif p.vary == "among_rows":
        yield from _among_rows(p, whole, operands)
    else:
        yield from _among_batches(p, whole, operands)


def _among_rows(p: Features, whole: KernelCall, operands: list[Array]) -> Iterator[KernelCall]:
    a, *others = operands
    fit = p.scope.options.fit
    few = fit(1, "m")
    start = (0, p.m - few, (p.m - few) // 2)[p.seed % 3]
    yield replace(whole, span=(start * p.n, (start + few) * p.n))
    rolled = np.roll(a, -start, axis=0)
    for rows in sorted({few, fit(2, "m"), fit(p.m // 2, "m"), p.m}):
        call = _call(replace(p, m=rows), [rolled[:rows], *others])
        yield replace(call, span=(0, few * p.n))
    if p.scope.op == "matmul" and (vector := p.but(vectors=p.vectors + "a")):
        yield replace(_call(vector, [rolled[0], *others]), span=(0, p.n))


def _among_batches(p: Features, whole: KernelCall, operands: list[Array]) -> Iterator[KernelCall]:
    a, b, *bias = operands
    each = p.m * p.n
    yield replace(whole, span=(whole.cells - each, whole.cells))
    last_a, last_b = a.reshape(-1, p.m, p.k)[-1], b.reshape(-1, p.k, p.n)[-1]
    ones = (1,) * len(p.left_batch)
    for left, right in (((), ()), (ones, ones), (p.left_batch, p.left_batch)):
        if alone := p.but(left_batch=left, right_batch=right, vectors=""):
            stacks = map(np.broadcast_to, (last_a, last_b), alone.shapes)
            yield replace(_call(alone, [*stacks, *bias]), span=(0, each))
