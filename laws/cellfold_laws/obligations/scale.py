"""Obligations for `cellfold_spec.scale`: the public operations just past powers of two."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import cellfold as cf
from cellfold.base import dtypes
from cellfold.engine import schedule
from cellfold_laws.obligations import obligation
from cellfold_laws.provers.claims import Result, describe
from cellfold_spec.cells import Array
from cellfold_spec.scale import size_changes_no_result
from cellfold_spec.shapes import Shape


class Case(NamedTuple):
    """The closed form is in integers, and is rounded once to the dtype that `run` should give."""

    name: str
    run: Callable[[], cf.Tensor]
    closed_form: Callable[[], Any]
    dtype: np.dtype


def _whole(shape: Shape, salt: int = 0) -> Array:
    """Integers from -3 to 4, with no short period. No sum of 2^20 products of them rounds."""
    positions = np.arange(salt, math.prod(shape) + salt, dtype=np.uint32)
    return ((positions * positions * np.uint32(2654435761) >> 29).astype(np.int64) - 3).reshape(
        shape
    )


def _shapes(power: int) -> Iterator[tuple[Shape, int]]:
    """Each with the axis to work along: a long one, a short one beside it, and one of many."""
    long = 2**power + 1
    yield from (((long,), 0), ((2, long), 1), ((long, 2), 0), ((2, long), 0), ((long, 2), 1))
    yield (3, *[1] * (32 - power), *[2] * (power - 1)), 0
    yield (2, 2 ** (power - 6) + 1, 5, 7), 1


def _along(shape: Shape, axis: int, dtype: np.dtype) -> Iterator[Case]:
    whole, other, n = _whole(shape), _whole(shape, 1), shape[axis]
    x, y, int64 = whole.astype(dtype), other.astype(dtype), np.dtype(np.int64)
    peak = whole.copy()
    np.moveaxis(peak, axis, 0)[-1] = 5
    order = np.arange(n) * 7919 % n
    gaps = tuple(int(it == axis) for it in range(len(shape)))
    turned = tuple(reversed(range(len(shape))))
    weights = np.cumprod(np.r_[1, np.full(n - 1, 3)])[::-1]

    def ordered() -> cf.Tensor:
        return cf.reduce_axis(whole, axis, lambda total, term: total * 3 + term, 0)

    def scattered() -> Array:
        total = whole.copy()
        np.add.at(np.moveaxis(total, axis, 0), order // 2, np.moveaxis(other, axis, 0))
        return total

    cases: dict[str, tuple[Callable[[], cf.Tensor], Callable[[], Any]]] = {
        "subtract": (lambda: cf.subtract(x, y), lambda: whole - other),
        "where": (lambda: cf.where(whole > 0, x, 1), lambda: np.where(whole > 0, whole, 1)),
        "astype": (lambda: cf.astype(whole, dtype), lambda: whole),
        "sum": (lambda: cf.sum(x, axis), lambda: whole.sum(axis)),
        "sum of all": (lambda: cf.sum(x.T), whole.sum),
        "max": (lambda: cf.max(peak.astype(dtype), axis), lambda: peak.max(axis)),
        "cumulative_sum": (lambda: cf.cumulative_sum(x, axis), lambda: whole.cumsum(axis)),
        "transpose": (lambda: cf.transpose(x, turned), lambda: whole.T),
        "flip": (lambda: cf.flip(x, axis), lambda: np.flip(whole, axis)),
        "reshape": (lambda: cf.reshape(x.T, shape), lambda: whole.T.reshape(shape)),
        "concat": (lambda: cf.concat([x, y], axis), lambda: np.concatenate([whole, other], axis)),
        "pad": (lambda: cf.pad(x, gaps, gaps), lambda: np.pad(whole, [(it, it) for it in gaps])),
        "take": (lambda: cf.take(x, order, axis), lambda: whole.take(order, axis)),
        "scatter_add": (lambda: cf.scatter_add(x, axis, order // 2, y), scattered),
    }
    yield from (Case(f"{name} of {shape} along {axis}", *it, dtype) for name, it in cases.items())
    where = f"of {shape} along {axis}"
    yield Case(
        f"argmax {where}",
        lambda: cf.argmax(peak.astype(dtype), axis),
        lambda: peak.argmax(axis),
        int64,
    )
    yield Case(f"a fold {where}", ordered, lambda: np.moveaxis(whole, axis, -1) @ weights, int64)


def _product(left: Shape, right: Shape, dtype: np.dtype, fused: bool) -> Case:
    a, b = _whole(left), _whole(right, 1)
    return Case(
        f"matmul of {left} and {right}, fused={fused}",
        lambda: cf.matmul(a.astype(dtype), b.astype(dtype), fused=fused),
        lambda: a @ b,
        dtype,
    )


def _products(power: int, dtype: np.dtype) -> Iterator[Case]:
    """One that rounds tells the profiles apart: (1 + e)(1 - e) - 1 is 0 unless it is fused."""
    long, many = 2**power + 1, (2,) * (power // 2 + 2)
    pairs = [((2, long), (long, 3)), ((long, 2), (2, 3)), ((1, 2), (2, long)), ((long,), (long,))]
    pairs += [((long, 1, 2), (long, 2, 1)), ((*many, 2, 3), (*[2, 1] * (len(many) // 2), 3, 2))]
    for (left, right), fused in itertools.product(pairs, (False, True)):
        yield _product(left, right, dtype, fused)
    if dtype.kind == "f" and dtype.itemsize > 2:
        gap = float(np.finfo(dtype).eps)
        a, b = np.zeros((2, long), dtype), np.zeros((long, 2), dtype)
        a[:, 0], a[:, -1], b[0], b[-1] = -1, 1 + gap, 1, 1 - gap
        for fused in False, True:
            run = functools.partial(cf.matmul, a, b, fused=fused)
            rest = functools.partial(np.full, (2, 2), -gap * gap if fused else 0.0)
            yield Case(f"a rounding after {long} terms, fused={fused}", run, rest, dtype)


def _cases(power: int, kinds: Iterator[np.dtype]) -> Iterator[Case]:
    for shape, axis in _shapes(power):
        yield from _along(shape, axis, next(kinds))
    for dtype in dtypes.FLOAT32, np.dtype(np.float64), next(kinds):
        yield from _products(power, dtype)


def _sweep(seed: int, powers: Sequence[int]) -> Result:
    """The cases take turns on the engines and dtypes, from a start that the seed chooses.

    Work counts as long sooner than it really does, so that it is cut into many tasks.
    """
    engines = itertools.islice(itertools.cycle(("inline", "threads", "processes")), seed % 3, None)
    numbers: Sequence[np.dtype] = dtypes.NUMBERS
    kinds, count = itertools.islice(itertools.cycle(numbers), seed % len(numbers), None), 0
    cases = ((power, case) for power in powers for case in _cases(power, kinds))
    for (power, case), engine in zip(cases, engines, strict=False):
        count += 1
        where = f"{case.name}, {case.dtype}, on the {engine} engine"
        try:
            with (
                cf.context(engine=engine, workers=2, always_split=True),
                mock.patch.object(schedule, "LONGEST_TASK", 2**power * 4e-10),
            ):
                result = case.run().numpy()
        except cf.CellfoldError as error:
            return Result("refuted", f"{where}: {describe(error)}")
        with np.errstate(over="ignore"):
            expected = np.asarray(case.closed_form()).astype(case.dtype)
        if not size_changes_no_result(expected, result):
            return Result("refuted", where)
    return Result("tested", f"{count} cases")


obligation(
    size_changes_no_result,
    "sweep",
    "16 public operations; an extent or a count just past 2^p for p in {powers}; ranks to 32; "
    "the number dtypes and the local engines in turn",
    powers=((12,), (12, 16, 20), (12, 13, 15, 16, 18, 20)),
)(_sweep)
