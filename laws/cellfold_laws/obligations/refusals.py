"""More obligations for `operation_refuses_as_defined`: index maps, and options of a wrong type."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
import cellfold_spec
from cellfold_laws.generators import program_calls
from cellfold_laws.generators.calls import Care, Pick
from cellfold_laws.generators.operands import (
    among,
    shapes,
)
from cellfold_laws.obligations import obligation, property_test
from cellfold_laws.obligations.common.comparisons import Comparison, same_refusal, sweep
from cellfold_laws.obligations.common.outcomes import (
    answer_of,
)
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_spec import programs as spec
from cellfold_spec.cells import indices, require
from cellfold_spec.law import Refusal
from cellfold_spec.operations import operation_refuses_as_defined

_LOOPS = shapes(range(1, 4), 24).filter(all)
_INVALID = functools.partial(require, False, Refusal.INVALID_ARGUMENT)


@property_test(
    operation_refuses_as_defined,
    "map_reduce; maps that reach each end of an axis, and one past it",
    (30, 100, 2000),
)
def _(draw: Draw) -> bool:
    loops, period = draw(_LOOPS, "loops"), among(draw, (3, 4, 6))
    (wrapped,) = program_calls.affine_map(Pick(draw, Care.VALID), len(loops), (period,))
    weights = [among(draw, (0, 1, -1, 2)) for _ in range(len(loops) + 1)]
    draw(st.just((wrapped, weights)), "an inner map, and weights for it and each counter")

    def read(*point: Any) -> Any:
        return sum(w * at for w, at in zip(weights, (wrapped(*point), *point), strict=True))

    reached = [read(*point) for point in indices(loops)]
    low, high = min(reached), max(reached)

    def refusals(first: int, end: int) -> Iterator[Refusal | None]:
        part, maps = np.zeros(end - first), [lambda *point: (read(*point) - first,)]
        options: Any = {"combiner": operator.add, "initial": 0, "shape": loops, "maps": maps}
        for attempt in (
            lambda: spec.map_reduce([part], **options),
            lambda: cf.trace(lambda x: cf.map_reduce([x], **options), part).results[0].shape,
        ):
            yield found if isinstance(found := answer_of(attempt), Refusal) else None

    ends = (low, high + 1), (low + 1, high + 1), (low, high)
    return all(operation_refuses_as_defined(*refusals(*it)) for it in ends)


def _far_maps() -> Iterator[Comparison]:
    """A small map that divides is decided point by point, and these need many points."""
    for count, last in itertools.product((2**16 + 1, 2**17 + 3), (0, 1)):
        part = np.zeros(count - 1 + last, np.float32)

        def traced(x: Any, count: int = count) -> Any:
            maps = [lambda i: i - i // 2 + (i - (i + 1) // 2)]
            turn = {"out_map": lambda i: (i + 1) % count}
            return cf.map_reduce([x], operator.add, 0, shape=[count], maps=maps, **turn)  # type: ignore[arg-type]

        yield Comparison(
            f"{count} reads of {part.size} cells",
            functools.partial(require, last == 1, Refusal.INVALID_ARGUMENT),
            lambda f=traced, x=part: cf.trace(f, x).results[0].shape,  # type: ignore[misc]
        )
    options: Any = {"shape": (), "maps": [lambda: ()], "dtype": "bool"}
    yield Comparison(
        "a bool total that becomes an integer",
        functools.partial(require, False, Refusal.DTYPE_MISMATCH),
        functools.partial(cf.map_reduce, [np.zeros(())], lambda *_: 1, False, **options),
    )
    for huge, count in itertools.product((2**60, 2**62, 2**64), (3, 2**13 + 1)):
        for read in (
            lambda i, n=huge: (i * n + i) // n,
            lambda i, n=huge: (i + n) // (n - 1),
            lambda i, n=huge: i // n,
            lambda i, n=huge, m=count: i // (m + 2) * n,
            lambda i, n=huge, m=count: i // (m - 1) * (n + 1) % 3,
            lambda i, n=huge: (i - n) % 3,
            lambda i, n=huge: i * -n % 3,
        ):
            options = {"shape": (count,), "maps": [read]}
            yield Comparison(
                f"a map with {huge} in it",
                _INVALID,
                functools.partial(cf.map_reduce, [np.zeros(count)], operator.add, 0, **options),
            )


@obligation(
    operation_refuses_as_defined,
    "sweep",
    "map_reduce; maps past 2^16 points, and the limit of 2^59 on their numbers",
)
def _(seed: int) -> Result:
    return sweep(same_refusal(operation_refuses_as_defined), _far_maps())


_WITH_AN_INTEGER: dict[str, Callable[[Any, Any], Any]] = {
    "concat": lambda x, n: cf.concat([x, x], n),
    "conv2d's groups": lambda x, n: cf.conv2d(x, x, groups=n),
    "conv2d's stride": lambda x, n: cf.conv2d(x, x, stride=n),
    "cumulative_sum": cf.cumulative_sum,
    "flip": cf.flip,
    "gather": lambda x, n: cf.gather(x, (), (), offset=n),
    "group_norm": cf.group_norm,
    "scatter_add": lambda x, n: cf.scatter_add(x, n, [0], x),
    "set_slice's axis": lambda x, n: cf.set_slice(x, n, 0, x),
    "slice": lambda x, n: cf.slice(x, 0, 0, n),
    "sum": cf.sum,
    "take": lambda x, n: cf.take(x, [0], n),
    "upsample_nearest": cf.upsample_nearest,
}


def _options() -> Iterator[Comparison]:
    """The definitions take integers. Each call is valid with 1, however it is written."""
    for shape in (1, 1, 1, 2), (1, 1, 1, 2**13 + 1), (*[1] * 9, 2):
        x = cf.full(shape, 0.5)
        for name, call in _WITH_AN_INTEGER.items():
            if len(shape) > 4 and name.startswith("conv2d"):
                continue
            for option in 1, np.int8(1), np.array(1), 1.0, "1":
                defined = _INVALID if isinstance(option, float | str) else list
                yield Comparison(
                    f"{name} with {option!r}", defined, functools.partial(call, x, option)
                )


@obligation(
    operation_refuses_as_defined,
    "sweep",
    "integer options, given as NumPy's, as floats and as text",
)
def _(seed: int) -> Result:
    return sweep(same_refusal(operation_refuses_as_defined), _options())


def _listed_integers() -> Iterator[Comparison]:
    for count, extreme in itertools.product((2, 2**13 + 1), (2**31, -(2**31))):
        for last in extreme - 1, extreme:
            fits = -(2**31) <= last < 2**31
            yield Comparison(
                f"{count} integers, the last {last}, as int32",
                functools.partial(require, fits, Refusal.DTYPE_MISMATCH),
                functools.partial(cf.tensor, [*[0] * (count - 1), last], dtype="int32"),
            )


@obligation(operation_refuses_as_defined, "sweep", "lists of integers at the limits of int32")
def _(seed: int) -> Result:
    return sweep(same_refusal(operation_refuses_as_defined), _listed_integers())


def _last(x: Any, count: int) -> tuple[int, ...]:
    return (0,) * (len(x.shape) - 1) + (count,)


_JUST_INVALID: dict[str, Callable[[Any, Any], Any]] = {
    "add": lambda on, x: on.add(x, x[..., 1:]),
    "argmax": lambda on, x: on.argmax(x, (0, -x.ndim)),
    "argmax of nothing": lambda on, x: on.argmax(x[:0], (0, -1)),
    "broadcast_to": lambda on, x: on.broadcast_to(x, (-1, *x.shape)),
    "broadcast_to less": lambda on, x: on.broadcast_to(x, x.shape[1:]),
    "concat": lambda on, x: on.concat([x, x[..., 1:]], 0),
    "cumulative_sum": lambda on, x: on.cumulative_sum(x),
    "flip": lambda on, x: on.flip(x, -x.ndim - 1),
    "gather's extent": lambda on, x: on.gather(x, (-1,), (0,)),
    "gather's end": lambda on, x: on.gather(x, (2,), (1,), offset=x.size - 1),
    "gather's start": lambda on, x: on.gather(x, (2,), (-1,)),
    "gather's reverse": lambda on, x: on.gather(x, (2,), (1,), reverse=(0, 1)),
    "get": lambda on, x: on.get(x, _last(x, x.shape[-1])),
    "matmul": lambda on, x: on.matmul(x, x[..., 1:].mT),
    "pad": lambda on, x: on.pad(x, _last(x, -1), _last(x, 1)),
    "pad_edge": lambda on, x: on.pad(x[..., :0], _last(x, 1), _last(x, 0), mode="edge"),
    "reshape": lambda on, x: on.reshape(x, (x.size + 1,)),
    "scatter_add": lambda on, x: on.scatter_add(x, -1, np.zeros(2, np.int64), x),
    "set_slice": lambda on, x: on.set_slice(x, -1, 1, x),
    "slice": lambda on, x: on.slice(x, -1, 1, x.shape[-1]),
    "sum": lambda on, x: on.sum(x, x.ndim),
    "take": lambda on, x: on.take(x, np.zeros(1, np.int64), x.ndim),
    "transpose": lambda on, x: on.transpose(x, (*range(1, x.ndim), -1)),
    "upsample_nearest": lambda on, x: on.upsample_nearest(x, -1),
}


@obligation(
    operation_refuses_as_defined,
    "sweep",
    "calls just past a limit, with 8,193 columns or at rank 10",
)
def _(seed: int) -> Result:
    comparisons = (
        Comparison(
            f"{name} on {shape}",
            *(functools.partial(call, on, np.zeros(shape)) for on in (cellfold_spec, cf)),
        )
        for shape in ((2, 2**13 + 1), (2, *[1] * 7, 2, 3))
        for name, call in _JUST_INVALID.items()
    )
    return sweep(same_refusal(operation_refuses_as_defined), comparisons)


def _short_remainders() -> Iterator[Comparison]:
    """Within one period a remainder has bounds of its own. Each map is moved, and given 3 cells."""
    for shift, back in itertools.product(range(-12, 25), range(5)):
        options = {"shape": (3,), "maps": [lambda i, n=shift, m=back: ((i + n) % 6 - m,)]}

        def traced(x: Any, options: Any = options) -> Any:
            return cf.map_reduce([x], operator.add, 0, **options)

        yield Comparison(
            f"(i + {shift}) % 6 - {back}",
            functools.partial(spec.map_reduce, [np.zeros(3)], operator.add, 0, **options),  # type: ignore[arg-type]
            lambda f=traced: cf.trace(f, np.zeros(3)).results[0].shape,  # type: ignore[misc]
        )


@obligation(operation_refuses_as_defined, "sweep", "map_reduce; remainders within one period")
def _(seed: int) -> Result:
    return sweep(same_refusal(operation_refuses_as_defined), _short_remainders())
