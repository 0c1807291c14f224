"""Elementwise operations, reductions and products on traced tensors: each is one map_reduce."""

import functools
import importlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold import dtypes
from cellfold.engine import memory
from cellfold.ops import reductions
from cellfold.ops.elementwise import trace_indexed
from cellfold.ops.mapping import gather_operands
from cellfold.ops.matmul import plan_for, plan_for_grads
from cellfold.ops.operands import first_total, require_function, tracing_for
from cellfold.plan import index_maps
from cellfold.plan.affine import Index, counters
from cellfold.plan.elements import plan_reduce
from cellfold.plan.layout import distinct_axes
from cellfold.plan.matmul import summed_axes
from cellfold.plan.shapes import Shape
from cellfold.plan.views import whole
from cellfold.program.forms.nest import Nest, mapping
from cellfold.program.running.products import sum_of_products
from cellfold.program.tracing.rewrite_layout import reshape, run_nest
from cellfold.program.tracing.traced import Recorder, Traced, outline
from cellfold.scalar import Expression, Scalar, inline, trace, trace_fold
from cellfold.words import bits

ELEMENTWISE = {
    **dict.fromkeys(("negative", "abs", "sqrt", "invert", "astype"), 1),
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "maximum", "minimum"), 2),
    **dict.fromkeys(("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"), 2),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor"), 2),
    **{"where": 3, "fma": 3},
}
"""The operations that also take single elements, and how many operands each has."""


def elementwise(name: str, record: Recorder, /, *args: Any, **kwargs: Any) -> Traced:
    """The combiner is the operation itself, called on single elements."""
    public = getattr(importlib.import_module("cellfold"), name)
    given = _signature(public).bind(*args, **kwargs)
    operands, rest = given.args[: ELEMENTWISE[name]], given.args[ELEMENTWISE[name] :]
    tests = int(name == "where")
    return _map(record, name, lambda *xs: public(*xs, *rest, **given.kwargs), operands, tests)


_signature = functools.cache(inspect.signature)


def apply(record: Recorder, t: Any, fn: Any, *, opaque: bool = False) -> Traced:
    return _map(record, "apply", fn, (t,))


def combine(record: Recorder, a: Any, b: Any, fn: Any, *, opaque: bool = False) -> Traced:
    return _map(record, "combine", fn, (a, b))


def apply_indexed(record: Recorder, t: Traced, fn: Any, *, opaque: bool = False) -> Traced:
    """The index is the sum of one short literal for each axis."""
    name, strides = "apply_indexed", whole(t.shape).strides
    require_function(name, t.shape, fn)
    if t.size == 0:
        return t
    cell = trace_indexed(fn, t.dtype)
    ramps = [np.arange(n, dtype=np.int64) * step for n, step in zip(t.shape, strides, strict=True)]
    expression = trace(
        lambda x, *parts: inline(cell, x, sum(parts, Scalar("constant", "int64"))),
        (t.dtype, *["int64"] * len(ramps)),
    )
    point = counters(len(t.shape))
    nest = mapping(t.shape, [point, *((at,) for at in point)], expression)
    return run_nest(record, [t, *ramps], nest, t.shape)


def _map(record: Recorder, name: str, fn: Any, operands: Sequence[Any], tests: int = 0) -> Traced:
    """Constants of rank 0 go into the combiner, and need no buffer."""
    outlines = [outline(name, it) if isinstance(it, Traced) else it for it in operands]
    stored, shape = gather_operands(name, outlines, tests)
    require_function(name, shape, fn)
    blocks = [it.block for it in stored]
    with tracing_for(name):
        whole_cell = trace(fn, [block.dtype for block in blocks])
    dtypes.resolve(name, whole_cell.dtype)
    read = [n for n, it in enumerate(operands) if isinstance(it, Traced) or blocks[n].ndim]
    words = tuple(None if n in read else int(bits(block)) for n, block in enumerate(blocks))
    maps = [tuple(index_maps.stretched(blocks[n].shape, counters(len(shape)))) for n in read]
    nest = mapping(shape, maps, _with_constants(whole_cell, words))
    return run_nest(record, [operands[n] for n in read], nest, shape)


@functools.lru_cache(maxsize=1024)
def _with_constants(expression: Expression, words: tuple[int | None, ...]) -> Expression:
    """Fix the inputs that have a word."""
    inputs = list(zip(expression.inputs, words, strict=True))

    def cell(*elements: Scalar) -> Scalar:
        free = iter(elements)
        filled = (next(free) if w is None else Scalar("constant", it, word=w) for it, w in inputs)
        return inline(expression, *filled)

    return trace(cell, [dtype for dtype, word in inputs if word is None])


def reduce_axis(
    record: Recorder,
    t: Traced,
    axis: Any,
    op: Any,
    initial: Any,
    *,
    name: str = "reduce_axis",
    opaque: bool = False,
    keepdims: bool = False,
) -> Traced:
    rank = len(t.shape)
    given = reductions.axes_of(name, t.shape, axis)
    shape, read = plan_reduce(name, whole(t.shape), given, memory.capacity(t.dtype))
    require_function(name, t.shape, op)
    axes = distinct_axes(name, t.shape, given)
    start = int(bits(first_total(name, outline(name, t), initial)))
    with tracing_for(name):
        fold = trace_fold(name, op, t.dtype)
    source = tuple(index_maps.reduced(rank, axes, counters(rank)))
    out_map, result = counters(len(shape)), shape
    if keepdims:
        out_map = tuple(Index() if n in axes else at for n, at in enumerate(source))
        result = tuple(1 if n in axes else extent for n, extent in enumerate(t.shape))
    nest = Nest(shape, read.shape[len(shape) :], (source,), out_map, fold, start)
    return run_nest(record, [t], nest, result)


def reduction(
    name: str, record: Recorder, /, t: Traced, axis: Any = None, *, keepdims: bool = False
) -> Traced:
    step, initial = reductions.STEPS[name], reductions.initial_of(name, t.dtype)
    return reduce_axis(record, t, axis, step, initial, name=name, keepdims=keepdims)


def matmul(record: Recorder, a: Any, b: Any, *, fused: bool = False) -> Traced:
    x, y = (Traced(record, record.value("matmul", it)) for it in (a, b))
    plan = plan_for("matmul", x.shape, y.shape, x.dtype, y.dtype)
    return _product(record, x, y, plan.output, fused)


def matmul_grads(
    record: Recorder, a: Any, b: Any, grad: Any, *, fused: bool = False
) -> tuple[Traced, Traced]:
    name = "matmul_grads"
    x, y, incoming = (Traced(record, record.value(name, it)) for it in (a, b, grad))
    plan = plan_for_grads(*(outline(name, it) for it in (x, y, incoming)))
    half = x.dtype in dtypes.HALVES
    left, right, incoming = (
        reshape(record, it.astype(dtypes.FLOAT32) if half else it, shape)
        for it, shape in ((x, plan.left), (y, plan.right), (incoming, plan.product))
    )

    def gradient(p: Traced, q: Traced, turned: int, operand: Shape, like: Traced) -> Traced:
        each = _product(record, p, q, plan.product[:-2] + operand[-2:], fused, turned)
        axes = summed_axes(each.shape, operand)
        total = reshape(record, reduction("sum", record, each, axes) if axes else each, like.shape)
        return total.astype(like.dtype) if half else total

    return gradient(incoming, right, 1, plan.left, x), gradient(left, incoming, 0, plan.right, y)


def _product(
    record: Recorder, x: Traced, y: Traced, shape: Shape, fused: bool, turned: int | None = None
) -> Traced:
    """Operand number `turned` is read with its last two axes exchanged."""

    def seen(number: int, axes: Sequence[Any]) -> tuple[Any, ...]:
        return (*axes[:-2], axes[-1], axes[-2]) if number == turned else tuple(axes)

    left, right = seen(0, x.shape), seen(1, y.shape)
    ours, theirs = index_maps.factors(left, right, counters(len(shape) + 1))
    fold, maps = sum_of_products(x.dtype, bool(fused)), (seen(0, ours), seen(1, theirs))
    return run_nest(
        record, [x, y], Nest(shape, left[-1:], maps, counters(len(shape)), fold, 0), shape
    )


_NAMED: tuple[Callable[..., Any], ...] = (
    *(apply, combine, apply_indexed, reduce_axis, matmul, matmul_grads),
)
REWRITES: dict[str, Callable[..., Any]] = {
    **{function.__name__: function for function in _NAMED},
    **{name: functools.partial(elementwise, name) for name in ELEMENTWISE},
    **{name: functools.partial(reduction, name) for name in reductions.STEPS},
}
