"""The ways to write a call that no row draws, each beside its definition.

Those are defaults, operators, methods, and arguments in another form than the definition's.
"""

import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import cellfold as cf
import cellfold_spec
from cellfold.base import dtypes
from cellfold_laws.generators.values import values
from cellfold_spec.cells import Array

spec: Any = cellfold_spec
untyped: Any = cf
Spelling = tuple[Callable[..., Any], Callable[..., Any]]
"""Two functions of `x` and `y`: one of tensors, and one that defines it on arrays."""

_WEIGHT, _FILTERS = (
    values(1, (4,), dtypes.FLOAT32, "unit"),
    values(2, (4, 2, 2, 2), dtypes.FLOAT32, "unit"),
)
_BINARY = {
    **{"add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "eq": "equal"},
    **{"ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal"},
}


def _alike(call: Callable[..., Any]) -> Spelling:
    return functools.partial(call, cf), functools.partial(call, spec)


def _flat(x: Array, axes: int) -> Array:
    return x.reshape(*x.shape[: x.ndim - axes], -1)


def _edges(x: Any, *counts: int) -> tuple[int, ...]:
    return (0,) * (len(x.shape) - len(counts)) + counts


def _operators() -> Iterator[tuple[str, Spelling]]:
    for short, name in _BINARY.items():
        ours, theirs = getattr(operator, short), getattr(spec, name)
        yield f"x {short} y", (ours, theirs)
        yield f"0.5 {short} x", (lambda x, y, f=ours: f(0.5, x), lambda x, y, f=theirs: f(0.5, x))
    for short, name in ("and_", "bitwise_and"), ("or_", "bitwise_or"), ("xor", "bitwise_xor"):
        ours, theirs = getattr(operator, short), getattr(spec, name)
        yield (
            f"bools {short}",
            (
                lambda x, y, f=ours: f(x < y, f(True, x > 0)),
                lambda x, y, f=theirs: f(x < y, f(True, x > 0)),
            ),
        )


def _folds() -> Iterator[tuple[str, Spelling]]:
    for name in "sum", "max", "min", "mean", "var", "argmax", "argmin":
        ours, theirs = getattr(cf, name), getattr(spec, name)
        yield (
            f"{name} of two axes",
            (
                lambda x, y, f=ours: f(x, (-1, -2)),
                lambda x, y, f=theirs: f(_flat(x, 2), -1),
            ),
        )
        yield (
            f"{name} with keepdims",
            (
                lambda x, y, f=ours: f(x, -2, keepdims=True),
                lambda x, y, f=theirs: f(x, -2)[..., None, :],
            ),
        )


def difference(total: Any, term: Any) -> Any:
    return term - total * 2


def _steps(x: Any, y: Any) -> list[Any]:
    """Each way to write the step of a product: four plain, and two fused."""
    steps = (
        *(lambda total, a, b: total + a * b, lambda total, a, b: total + b * a),
        *(lambda total, a, b: a * b + total, lambda total, a, b: b * a + total),
        *(lambda total, a, b: cf.fma(a, b, total), lambda total, a, b: cf.fma(b, a, total)),
    )
    maps = [lambda *at: (*at[:-2], at[-1]), lambda *at: (*at[:-3], *at[-2:])]
    options: Any = {"shape": (*x.shape[:-1], 3), "reduction": (4,), "maps": maps}
    return [cf.map_reduce([x, y], step, 0, **options) for step in steps]


def _products(on: Any, x: Any, y: Any, backwards: bool = False) -> Any:
    """Over two axes that make no one stride, as in a convolution."""
    maps = [lambda *at: (*at[:-3], at[-1], at[-2] + at[-3]), lambda *at: (*at[:-3], *at[-2:])]
    options: Any = {"shape": (*x.shape[:-2], 3), "reduction": (2, 3), "maps": maps}
    if backwards:
        options["out_map"] = lambda *at: (*at[:-1], 2 - at[-1])
    return on.map_reduce([x, y], lambda total, a, b: total + a * b, 0, **options)


def _wrapped(on: Any, x: Any, y: Any) -> Any:
    def turned(*at: Any) -> tuple[Any, ...]:
        return (*at[:-1], (at[-1] + 1) % 3)

    maps = [lambda *at: (*at[:-1], (at[-2] + at[-1]) % 4)]
    options = {"shape": x.shape[:-1], "reduction": (5,), "maps": maps, "out_map": turned}
    return on.map_reduce([x], difference, 1, **options)


BY_ROWS: dict[str, Spelling] = {
    **dict(_operators()),
    **dict(_folds()),
    "signs": (
        lambda x, y: (-x, +x, abs(x), ~(x < y)),
        lambda x, y: (spec.negative(x), x, spec.abs(x), ~(x < y)),
    ),
    "x ** 2": (lambda x, y: x**2, lambda x, y: spec.multiply(x, x)),
    "x.astype": (lambda x, y: x.astype("int32"), lambda x, y: spec.astype(x, "int32")),
    "x @ y.mT": (lambda x, y: x @ y.mT, lambda x, y: spec.matmul(x, y.mT)),
    "array @ x": (lambda x, y: _WEIGHT[:3] @ x, lambda x, y: spec.matmul(_WEIGHT[:3], x)),
    "x.T": (lambda x, y: x.T[::-1].T, lambda x, y: x[..., ::-1]),
    "subscripts": (
        lambda x, y: (x[..., 0, :], x[..., None, 1:, -1], x[..., None, 3:0:-2], x[..., 5:]),
        lambda x, y: (x[..., 0, :], x[..., None, 1:, -1], x[..., None, 3:0:-2], x[..., 5:]),
    ),
    "where of numbers": (
        lambda x, y: (cf.where(x < y, 1, 0.5), cf.where(x < y, 2, 3), cf.where(x < y, 7, y)),
        lambda x, y: (
            np.where(x < y, np.float32(1), np.float32(0.5)),
            np.where(x < y, 2, 3),
            spec.where(x < y, 7, y),
        ),
    ),
    "fma": _alike(lambda on, x, y: on.fma(x, y, 0.1)),
    "slice": _alike(lambda on, x, y: (on.slice(x, -1, 1, 2), on.flip(x, -2))),
    "set_slice": _alike(lambda on, x, y: on.set_slice(x, -1, 1, y[..., :2])),
    "concat": _alike(lambda on, x, y: on.concat([x, y[..., :1, :], x], -2)),
    "pad": _alike(lambda on, x, y: on.pad(x, _edges(x, 1, 0), _edges(x, 0, 2))),
    "pad_edge": _alike(lambda on, x, y: on.pad(x, _edges(x, 1, 0), _edges(x, 1, 2), mode="edge")),
    "pad by nothing": _alike(lambda on, x, y: on.pad(x, _edges(x), _edges(x))),
    "pad by a computed value": (
        lambda x, y: cf.compile(lambda t, v: cf.pad(t, _edges(t, 1, 0), _edges(t, 0, 2), value=v))(
            x, _WEIGHT[0, ...]
        ),
        lambda x, y: spec.pad(x, _edges(x, 1, 0), _edges(x, 0, 2), value=_WEIGHT[0]),
    ),
    "upsample_nearest": _alike(lambda on, x, y: on.upsample_nearest(x, 2)),
    "broadcast_to": _alike(lambda on, x, y: on.broadcast_to(x[..., :1, :], x.shape)),
    "cumulative_sum": _alike(lambda on, x, y: on.cumulative_sum(x, -1)),
    "include_initial": _alike(lambda on, x, y: on.cumulative_sum(x, -2, include_initial=True)),
    "take by a list": (
        lambda x, y: (cf.take(x, [3, -4, 0, -1], -1), cf.take(x, [], -2)),
        lambda x, y: (x[..., [3, 0, 0, 3]], x[..., :0, :]),
    ),
    "scatter_add": _alike(lambda on, x, y: on.scatter_add(x, -2, np.array([2, 0, 2]), y)),
    "softmax": (lambda x, y: cf.softmax(x), lambda x, y: spec.softmax(x, -1)),
    "log_softmax": (lambda x, y: cf.log_softmax(x), lambda x, y: spec.log_softmax(x, -1)),
    "pow of numbers": (
        lambda x, y: (cf.pow(x, 3), cf.pow(0.1, x)),
        lambda x, y: (spec.pow(x, np.array(3, "f4")), spec.pow(np.array(0.1, "f4"), x)),
    ),
    "layer_norm": _alike(lambda on, x, y: on.layer_norm(x, _WEIGHT, -_WEIGHT)),
    "rms_norm": _alike(lambda on, x, y: on.rms_norm(x, _WEIGHT)),
    "gelu": _alike(lambda on, x, y: on.gelu(x)),
    "attention": _alike(lambda on, x, y: on.attention(x, y, x)),
    "causal attention": _alike(lambda on, x, y: on.attention(x, y, x, _WEIGHT[:3], causal=True)),
    "matmul_grads": _alike(lambda on, x, y: on.matmul_grads(x, y.mT, x[..., :3])),
    "NumPy's numbers as options": (
        lambda x, y: (
            untyped.var(x, np.int32(-1), correction=np.float64(1)),
            untyped.attention(x, y, x, scale=np.float32(0.5)),
            untyped.slice(x, np.int8(-1), np.int8(1), np.int8(2), np.int8(2)),
            untyped.cumulative_sum(x, np.array(-1)),
        ),
        lambda x, y: (
            *(spec.var(x, -1, correction=1), spec.attention(x, y, x, scale=0.5)),
            *(spec.slice(x, -1, 1, 2, 2), spec.cumulative_sum(x, -1)),
        ),
    ),
    "masked attention": _alike(lambda on, x, y: on.attention(y, y, y, np.tri(3, k=-1) > 0)),
    "a wide total": _alike(lambda on, x, y: on.mean(x, -1, accumulator="float64")),
    "half precision": _alike(
        lambda on, x, y: (
            on.matmul(h := on.astype(x, "float16"), h.mT),
            *(on.softmax(h, -1), on.layer_norm(h), on.scatter_add(h, -1, np.arange(4) // 2, h)),
        )
    ),
    "constants": _alike(
        lambda on, x, y: (
            on.add(x, np.full(x.shape, 2, x.dtype)),
            on.add(x, np.zeros(x.shape, x.dtype) + np.eye(3, 4, 2, x.dtype)),
            on.multiply(on.full(x.shape, 0.5), on.subtract(on.negative(x), y)),
        )
    ),
    "the steps of a product": (
        _steps,
        lambda x, y: [spec.matmul(x, y.mT, fused=n > 3) for n in range(6)],
    ),
    "products, written backwards": _alike(functools.partial(_products, backwards=True)),
    "sums of products": _alike(_products),
    "a map that wraps": _alike(_wrapped),
    "combine": _alike(lambda on, x, y: on.combine(x, y[..., :1], difference)),
    "reduce_axis": _alike(lambda on, x, y: on.reduce_axis(x, -1, difference, 1)),
    "reduce_axis from an element": (
        lambda x, y: cf.reduce_axis(x, -2, difference, _WEIGHT[1]),
        lambda x, y: spec.reduce_axis(x, -2, difference, _WEIGHT[1]),
    ),
    "tensor with a dtype": (
        lambda x, y: (cf.tensor(x, dtype="float16"), cf.tensor(y, dtype="int64")),
        lambda x, y: (spec.astype(x, "float16"), spec.astype(y, "int64")),
    ),
}
"""Row i of each result depends on row i of `x` and of `y` alone."""

ON_IMAGES: dict[str, Spelling] = {
    "group_norm": _alike(lambda on, x, y: on.group_norm(x, 2, _WEIGHT[:2], _WEIGHT[2:])),
    "conv2d": _alike(lambda on, x, y: on.conv2d(x, _FILTERS)),
    "conv2d, dilated and fused": _alike(
        lambda on, x, y: on.conv2d(x, _FILTERS, dilation=(2, 1), stride=(1, 2), fused=True)
    ),
    "conv2d with single numbers": (
        lambda x, y: cf.conv2d(x, _FILTERS[:, :1], _WEIGHT, stride=2, padding=1, groups=2),
        lambda x, y: spec.conv2d(
            x, _FILTERS[:, :1], _WEIGHT, stride=(2, 2), padding=(1, 1), groups=2
        ),
    ),
    "conv_transpose2d": _alike(lambda on, x, y: on.conv_transpose2d(x, _FILTERS[:2])),
    "avg_pool2d": (
        lambda x, y: cf.avg_pool2d(x, 2),
        lambda x, y: spec.avg_pool2d(x, (2, 2), (2, 2)),
    ),
    "max_pool2d": (
        lambda x, y: (cf.max_pool2d(x, 2), cf.max_pool2d(x, (3, 2), stride=1, padding=1)),
        lambda x, y: (
            spec.max_pool2d(x, (2, 2), (2, 2)),
            spec.max_pool2d(x, (3, 2), (1, 1), (1, 1)),
        ),
    ),
}

WHOLE: dict[str, Spelling] = {
    **{
        f"{name} of all": (
            lambda x, y, name=name: getattr(cf, name)(x),
            lambda x, y, name=name: getattr(spec, name)(x.ravel(), 0),
        )
        for name in ("sum", "max", "min", "mean", "var", "argmax", "argmin")
    },
    "subscripts from the left": (lambda x, y: x[1, None, :, -2], lambda x, y: x[1, None, :, -2]),
    "a computed index": (
        lambda x, y: cf.compile(lambda t, i: cf.set(-t, (1, i, 2, i), cf.get(t, (i, 0, i, 3))))(
            x, np.array(1)
        ),
        lambda x, y: spec.set(-x, (1, 1, 2, 1), spec.get(x, (1, 0, 1, 3))),
    ),
    "nested lists as operands": _alike(
        lambda on, x, y: (
            *(on.layer_norm(t := x.tolist() if on is cf else x), on.rms_norm(t)),
            *(on.group_norm(t, 2), on.mean(t, 1), on.var(t, 1), on.softmax(t, 1)),
        )
    ),
    "steps that are nearly a product's": _alike(
        lambda on, x, y: [
            on.map_reduce(
                [x, y], step, 0, shape=(), reduction=(4,), maps=[lambda k: (0, 0, 0, k)] * 2
            )
            for step in (
                *(lambda total, a, b: total - a * b, lambda total, a, b: total - b * a),
                *(lambda total, a, b: a * b - total, lambda total, a, b: b * a - total),
                *(lambda total, a, b: total + (a + b), lambda total, a, b: total + (b + a)),
                *(lambda total, a, b: a + b + total, lambda total, a, b: b + a + total),
            )
        ]
    ),
    "a matrix product, written backwards": _alike(
        lambda on, x, y: on.map_reduce(
            [x, y],
            lambda total, a, b: total + a * b,
            0,
            shape=(3, 4),
            reduction=(2,),
            maps=[lambda i, j, k: (0, k, i, 0), lambda i, j, k: (0, k, 0, j)],
            out_map=lambda i, j: (i, 3 - j),
        )
    ),
    "a fold into short rows that do not merge": _alike(
        lambda on, x, y: on.sum(np.asfortranarray(np.resize(y, (2, 9, 3, 5))), -1)
    ),
    "iteration": (lambda x, y: list(x), lambda x, y: list(x)),
    "gather": _alike(lambda on, x, y: on.gather(x, (2, 3), (1, 2))),
}
