"""Try each operation on both sides of every number that its own code compares an element with."""

import functools
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

import cellfold as cf
import cellfold_spec
from cellfold.base import dtypes
from cellfold.ir.expression import Expression
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.primitives import COMPARISONS
from cellfold_laws.catalogue.forms import each_option, traced
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators.calls import lowest_rank
from cellfold_laws.generators.sizes import operands_of
from cellfold_laws.obligations.common.comparisons import Comparison, sweep
from cellfold_laws.provers.claims import Result
from cellfold_spec.cells import Array
from cellfold_spec.operations import operation_gives_its_bits
from cellfold_spec.primitives import number_of

_DECISIONS = (*COMPARISONS, "maximum", "minimum")
_STEPS = np.array([-3, -1, 0, 1, 3])


def _compared(expression: Expression) -> Iterator[float]:
    """A 32-bit integer may be a float's bits."""
    for node in expression.nodes:
        for other in (expression.nodes[place] for place in node.operands):
            if node.primitive in _DECISIONS and other.primitive == "constant":
                yield number_of(other.word, other.dtype)
                if other.dtype.endswith("int32"):
                    yield number_of(other.word, "float32")


def _beside(numbers: Sequence[float], dtype: np.dtype) -> Array:
    with np.errstate(all="ignore"):
        words = (
            np.array([*numbers, *(-x for x in numbers)]).astype(dtype).view(f"i{dtype.itemsize}")
        )
    return np.unique(words[:, None] + _STEPS.astype(words.dtype)).view(dtype)


def _comparisons(row: Row, dtype: np.dtype, seed: int) -> Iterator[Comparison]:
    """The seams fill each operand in turn, among ordinary values in the others."""
    rank, seen = max(lowest_rank(row.sized_drawer), 1), set()
    last = f"extent {rank - 1}"
    for form in each_option(row, dtype, seed, rank):
        program = traced(form.call({last: 2}), dtype)
        folds = (
            it.operation.fold for it in program.definitions if isinstance(it.operation, MapReduce)
        )
        steps = tuple(step for fold in folds for step in (*fold.steps, fold.finish))
        numbers = [x for step in steps for x in _compared(step) if x == x]
        if numbers and steps not in seen:
            seen.add(steps)
            call = form.call({last: len(seams := _beside(numbers, dtype))})
            usual = operands_of(call, dtype, seed, "unit")
            for place in (n for n in range(len(usual)) if n not in call.fixed):
                operands = [
                    *usual[:place],
                    np.resize(seams, usual[place].shape),
                    *usual[place + 1 :],
                ]
                runs = (functools.partial(call.run, on, *operands) for on in (cellfold_spec, cf))
                yield Comparison((call, operands), *runs)


def sweep_each(rows: Sequence[Row], seed: int) -> Result:
    pairs = itertools.product(rows, (it for it in dtypes.NUMBERS if it not in dtypes.HALVES))
    each = (
        it for row, dtype in pairs if dtype in row.dtypes for it in _comparisons(row, dtype, seed)
    )
    return sweep(operation_gives_its_bits, each)
