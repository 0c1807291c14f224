"""More obligations for `operation_refuses_as_defined`: index maps, and options of a wrong type."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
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
