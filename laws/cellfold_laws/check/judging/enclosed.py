"""Holds results to their enclosures, and says how fine those are."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from cellfold_laws.check.cases import Case, Expected
from cellfold_laws.check.enclosing import Enclosed
from cellfold_laws.check.formats import FORMATS, Array, limits_of, widen
from cellfold_laws.check.judging.faults import Cells, Fault, index
from cellfold_laws.check.probes.probe import DIGITS, PLAIN, Kind

#: The kinds of fault that only a narrow enclosure shows. The others give NaN, junk or a refusal.
_GROSS = ("remainder tiles", "size thresholds", "views", "gradients")
#: As a share of the largest result: for every cell of a plain case, and for half of another's.
_FINE, _FINE_ENOUGH = 1 / 64, 1 / 8


def faults(law: str, expected: Expected, results: Sequence[Array], arrays: str) -> Iterator[Fault]:
    if strange := [result for result in results if result.dtype.kind in "USMmc"]:
        kind = str(strange[0].flat[0])[:60] if strange[0].size else "text"
        yield Fault("result_shape", "shape", f"the result is a {kind}, not an array of numbers")
        return
    shapes, wanted = ([tuple(each.shape) for each in side] for side in (results, expected.results))
    if shapes != wanted:
        got, right = (" and ".join(map(str, side)) for side in (shapes, wanted))
        yield Fault("result_shape", "shape", f"the result has shape {got}, expected {right}")
        return
    for name, result, enclosed in zip(expected.names, results, expected.results, strict=True):
        cut_by_jax = arrays == "jax" and (result.dtype.name, enclosed.dtype) == ("int32", "int64")
        if result.dtype.name != enclosed.dtype and not cut_by_jax:
            text = f"{name} has dtype {result.dtype.name}, expected {enclosed.dtype}"
            yield Fault("result_dtype", "dtype", text)
        elif (wrong := np.asarray(enclosed.outside(result))).any():
            cells = Cells(result, _middle(enclosed), wrong)
            yield Fault(law, "value", _describe(name, result, enclosed, wrong), cells=cells)


def _middle(enclosed: Enclosed) -> Array:
    return np.asarray(enclosed.low / 2 + enclosed.high / 2)


def _describe(name: str, result: Array, enclosed: Enclosed, wrong: Array) -> str:
    at = np.unravel_index(int(wrong.argmax()), wrong.shape)
    digits = 17 if enclosed.dtype == "float64" else 9
    got, low, high = (
        f"{side[at]:.{digits}g}" if side.dtype.kind == "f" else str(side[at])
        for side in map(np.asarray, (widen(result), enclosed.low, enclosed.high))
    )
    right = low if low == high else f"{low} to {high}"
    if enclosed.low[at] <= widen(result)[at] <= enclosed.high[at]:
        right = f"one of the tied indices from {right}"
    return (
        f"{name}{index(at) * bool(at)} is {got}, and every right kernel gives {right}; "
        f"{wrong.sum()} of {wrong.size} cells are wrong"
    )


def _widths(expected: Expected) -> list[Array]:
    """Of each cell's enclosure, as a share of the largest cell of its result.

    A result that may be all zeros, as some gradients are, goes by the largest of the others.
    An index that is chosen by rank goes by the value that it picks.
    """
    ends = [
        (each.low, each.high) if each.picks is None else (each.picks[0], each.picks[1])
        for each in expected.results
        if math.prod(each.shape)
    ]
    sure = (np.maximum(low, -high) for low, high in ends)
    scales = [float(np.max(least, initial=0, where=np.isfinite(least))) for least in sure]
    shares = []
    for (low, high), scale in zip(ends, scales, strict=True):
        width = np.where(np.isnan(low) | (low == high), 0.0, high - low)
        shares.append(np.where(width < 1e-36, 0, width / (scale or max(scales))))
    return shares


def _epsilon(expected: Expected) -> float:
    """The spacing of the coarsest result's dtype, or 0 if all are integers."""
    floats = (enclosed.dtype for enclosed in expected.results if "float" in enclosed.dtype)
    return max((limits_of(name)[0] for name in floats), default=0.0)


@np.errstate(all="ignore")
def resolution(case: Case) -> float:
    """The least error that would show in whichever cell it was, as a share of the largest."""
    expected = case.expected[case.calls[0]]
    return max([_epsilon(expected) / 2, *(float(width.max()) for width in _widths(expected))])


@np.errstate(all="ignore")
def too_coarse(case: Case, tells: frozenset[Kind], *declared: str | None) -> frozenset[Kind]:
    """The kinds of fault that could hide in a case's enclosures. `declared` are narrow formats."""
    gross = {kind for kind in tells if kind.name in _GROSS or kind == DIGITS}
    if not gross and PLAIN not in tells:
        return frozenset()
    expected = case.expected[case.calls[0]]
    narrow = (32 * FORMATS[name].epsilon for name in declared if name)
    widths, fine = _widths(expected), max(_FINE, 12 * _epsilon(expected), *narrow)
    if all(width.max() <= fine for width in widths):
        return frozenset()
    will_do = all(np.mean(width <= max(2 * fine, _FINE_ENOUGH)) >= 0.5 for width in widths)
    return frozenset(tells & {PLAIN} | (set() if will_do else gross))
