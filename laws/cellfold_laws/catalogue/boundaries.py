"""Each operation on each boundary value of each dtype that it takes, on every run."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

import cellfold as cf
import cellfold_spec
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators.calls import Call
from cellfold_laws.generators.values import edges
from cellfold_laws.obligations.common.comparisons import Comparison, sweep
from cellfold_laws.provers import sampling
from cellfold_laws.provers.claims import Result
from cellfold_laws.provers.sampling import Draw
from cellfold_spec.cells import Array
from cellfold_spec.operations import operation_gives_its_bits


def _simplest_case(row: Row, dtype: np.dtype) -> tuple[Call, list[Array]]:
    found = []

    def keep(draw: Draw) -> bool:
        found.append(row.case(draw, dtype=dtype))
        return True

    sampling.sample(keep, 1, 0)
    return found[0]


def _comparisons(row: Row, dtype: np.dtype) -> Iterator[Comparison]:
    """Each boundary value fills the operands, and then stands first among others."""
    (call, drawn), pool = _simplest_case(row, dtype), edges(dtype)
    for first, step in itertools.product(range(len(pool)), (0, 3)):
        places = (place % len(pool) for place in itertools.count(first, step))
        operands = [
            call.fixed.get(n, pool[np.fromiter(places, int, math.prod(x.shape))].reshape(x.shape))
            for n, x in enumerate(drawn)
        ]
        runs = (functools.partial(call.run, on, *operands) for on in (cellfold_spec, cf))
        yield Comparison((call, operands), *runs)


def sweep_each(rows: Sequence[Row], seed: int) -> Result:
    each = (it for row in rows for dtype in row.dtypes for it in _comparisons(row, dtype))
    return sweep(operation_gives_its_bits, each)
