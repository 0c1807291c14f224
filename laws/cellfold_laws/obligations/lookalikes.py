"""Obligations about near twins, which a cache, a plan or a digest must tell apart."""

import functools
import itertools
import math
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

import cellfold as cf
from cellfold.base import dtypes
from cellfold_laws.generators.values import values
from cellfold_laws.obligations import obligation
from cellfold_laws.obligations.common.comparisons import Comparison, each, sweep
from cellfold_laws.provers.claims import Result
from cellfold_spec.bands import banding_never_shows
from cellfold_spec.constructors import digest_names_the_bits
from cellfold_spec.programs import constants_are_told_apart

_WRAPS = (2**8, 2**16, 2**24, 2**32, 2**53, sys.hash_info.modulus)
_NUMBERS: dict[str, list[Any]] = {
    "int64": [1, True, 0, False, -1, -2, *(1 + it for it in _WRAPS), *_WRAPS],
    "float64": [
        0.0,
        -0.0,
        0,
        1,
        1.0,
        -1.0,
        -2.0,
        0.5,
        2.0**60,
        1 + 2**-52,
        2**-1074,
        math.inf,
        314159,
    ],
}
"""Some are equal, some have one hash, and some are one number in a narrower type."""


def _numbers() -> Iterator[Comparison]:
    for dtype, numbers in _NUMBERS.items():
        x, compiled = np.array([1, -3], dtype), cf.compile(cf.multiply)
        together = cf.compile(lambda x, numbers=numbers: [x * it for it in numbers])
        products = [x * np.array(it, dtype) for it in numbers]
        yield Comparison(
            f"all of {numbers} in one program", products.copy, functools.partial(together, x)
        )
        for (number, product), function in itertools.product(
            zip(numbers, products, strict=True), (cf.multiply, compiled)
        ):
            yield Comparison(
                f"{number!r}, after the others",
                product.copy,
                functools.partial(function, x, number),
            )


def _arrays(seed: int, length: int) -> Iterator[Comparison]:
    """Each differs from the first in one place, and that of the last two only in its sign."""
    for first in values(seed, (length,), dtypes.FLOAT32, "unit"), np.zeros(length, np.float32):
        twins = [first]
        for place in sorted({0, 1, 2, 3, length // 2, length - 2, length - 1}):
            twins.append(first.copy())
            twins[-1][place] *= -1
        compiled = cf.compile(lambda x, twins=twins: [x * twin for twin in twins])
        yield Comparison(
            f"constants of {length} cells",
            twins.copy,
            functools.partial(compiled, np.ones_like(first)),
        )


@obligation(
    constants_are_told_apart,
    "sweep",
    "numbers that are equal or hash alike; arrays of lengths {lengths} that differ in one cell",
    lengths=((7, 201), (7, 201, 2**17 + 1), (7, 201, 2**20 + 1)),
)
def _(seed: int, lengths: tuple[int, ...]) -> Result:
    arrays = (it for length in lengths for it in _arrays(seed, length))
    with np.errstate(all="ignore"):
        return sweep(each(constants_are_told_apart), itertools.chain(_numbers(), arrays))


@obligation(
    digest_names_the_bits,
    "sweep",
    "every dtype; ranks 0 to 3 and 32; bands; to {most} cells",
    most=(67, 2**20 + 1, 2**24 + 1),
)
def _(seed: int, most: int) -> Result:
    shapes = (), (0, 3), (7,), (3, 5, 3), (3, *[1] * 30, 5)
    cases: list[Any] = [
        *itertools.product(shapes, dtypes.ALL),
        ((most,), dtypes.ALL[seed % len(dtypes.ALL)]),
    ]
    for shape, dtype in cases:
        x = values(seed, shape, dtype, "many special")
        with cf.context(engine="inline"):
            digests = cf.tensor(x).digest(), cf.bands.split(x, 1).digest()
        if not all(digest_names_the_bits(x, it) for it in digests):
            return Result("refuted", f"the digest of {dtype} values of shape {shape}")
    return Result("tested", f"{len(cases)} cases")


def _plans(seed: int, count: int) -> Iterator[Comparison]:
    """Bands of two rows, but for one cut that has moved: the first, the last or one between."""
    x, y = (values(seed + n, (2, 2 * count, 3), dtypes.FLOAT32, "unit") for n in range(2))

    def banded(array: np.ndarray, moved: int) -> cf.Tensor:
        ends = [2 * place + (place == moved) for place in range(count + 1)]
        return cf.bands.split(array, cf.bands.fork(*map(cf.bands.leaf, ends, ends[1:])))

    for moved in 1, count // 2, count - 1:
        ours, theirs, what = banded(x, -1), banded(y, moved), f"{count} bands, but for cut {moved}"
        yield Comparison(what, (x - y).copy, functools.partial(cf.subtract, ours, theirs))
        yield Comparison(
            what, np.concatenate([x, y]).copy, functools.partial(cf.concat, [ours, theirs], 0)
        )
        yield Comparison(
            what, y.copy, functools.partial(cf.bands.align, theirs, cf.bands.plan_of(ours))
        )


@obligation(
    banding_never_shows,
    "sweep",
    "two tensors whose plans differ in one cut; numbers of bands: {counts}",
    counts=((4, 12), (4, 12, 300), (4, 12, 300, 3000)),
)
def _(seed: int, counts: tuple[int, ...]) -> Result:
    return sweep(each(banding_never_shows), (it for n in counts for it in _plans(seed, n)))
