"""The kinds of fault that a target could have, and so must have been sent a telling case for.

These come from the flags alone. If the generators have no case for one, the run is inconclusive.
"""

from collections.abc import Iterator

from cellfold_laws.check.operations_and_laws import ARITHMETIC, PRODUCTS, REDUCTIONS
from cellfold_laws.check.probes.graph_fitting import ranks_for
from cellfold_laws.check.probes.probe import (
    ACCUMULATOR,
    DIGITS,
    LARGE,
    LARGE_BITS,
    PLAIN,
    ROUNDED,
    THREADS,
    Kind,
    Scope,
)


def required(scope: Scope) -> Iterator[Kind]:
    precision, options = scope.precision, scope.options
    yield PLAIN
    if scope.op == "chain":
        yield from [Kind("size thresholds", "extent")] * (options.longest("mkn") > 2**16)
        return
    yield from (DIGITS, THREADS)
    if not precision.integral:
        yield from (Kind("special values"), LARGE_BITS)
        yield from [ROUNDED] * (scope.op in (*ARITHMETIC, "sum"))
    sums = scope.op in (*PRODUCTS, "sum") or (scope.op == "matmul_grads" and scope.ranks != (1,))
    if sums and precision.accumulator.digits > precision.stored.digits:
        yield ACCUMULATOR
    if scope.op in PRODUCTS:
        axes = "k" if scope.ranks == (1,) else "mkn"
        yield from (Kind("size thresholds", a.upper()) for a in axes if options.longest(a) > LARGE)
        return
    if scope.op in REDUCTIONS and options.longest("kn") > LARGE:
        yield Kind("size thresholds", "terms")
    rank = max(ranks_for(scope.op, options), default=0) - (scope.op in REDUCTIONS)
    if scope.op != "matmul_grads" and options.longest("mkn") ** max(rank, 0) > 2 * LARGE:
        yield Kind("size thresholds", "result")
