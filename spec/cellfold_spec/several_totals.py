"""`map_reduce` with several totals, such as a best value and its place, or a sum and a count."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array, indices, require, tabulate
from cellfold_spec.constructors import full
from cellfold_spec.elementwise import Element, settled
from cellfold_spec.law import Refusal, law
from cellfold_spec.primitives import HALVES
from cellfold_spec.shapes import Index, Shape, is_inside


def _wide(dtype: np.dtype[Any]) -> Any:
    return np.float32 if dtype.name in HALVES else dtype.type


def map_reduce(
    parts: Sequence[Array],
    combiner: Callable[..., Sequence[Element]],
    initial: tuple[float, ...],
    *,
    shape: Shape,
    maps: Sequence[Callable[..., Index]],
    reduction: Shape = (),
    loops: Shape | None = None,
    out_map: Callable[..., Index] = lambda *point: point,
    dtype: Any = None,
) -> tuple[Array, ...]:
    """A tensor for each total, for a combiner that does arithmetic.

    The combiner takes the totals and then an element of each part, and gives all the next totals.
    `dtype` is one for each total, or one for all, or else the first part's. A total of half
    precision is held in float32 and rounded once; beside one, half elements are widened too.
    """
    named = dtype if isinstance(dtype, tuple) else (dtype,) * len(initial)
    require(0 < len(initial) == len(named), Refusal.INVALID_ARGUMENT)
    dtypes = [parts[0].dtype if it is None else np.dtype(it) for it in named]
    widens = any(it.name in HALVES for it in dtypes)
    outers = list(indices(shape if loops is None else loops))
    require(sorted(out_map(*it) for it in outers) == list(indices(shape)), Refusal.INVALID_ARGUMENT)

    def element(part: Array, index: Index) -> Element:
        require(is_inside(part.shape, index), Refusal.INVALID_ARGUMENT)
        return _wide(part.dtype)(part[index]) if widens else part[index]

    def fold(outer: Index) -> Sequence[Element]:
        starts = zip(initial, dtypes, strict=True)
        totals: Sequence[Element] = [full((), x, dtype=_wide(it))[()] for x, it in starts]
        for inner in indices(reduction):
            reads = zip(parts, maps, strict=True)
            totals = combiner(*totals, *(element(it, at(*outer, *inner)) for it, at in reads))
        return totals

    def tensor(number: int) -> Array:
        return tabulate(shape, dtypes[number], lambda index: settled(cells[index][number]))

    with np.errstate(all="ignore"):
        cells = {out_map(*outer): fold(outer) for outer in outers}
        return tuple(map(tensor, range(len(dtypes))))


@law
def totals_advance_together(defined: Sequence[Array], results: Sequence[Array]) -> bool:
    """Each total of a fold has its own dtype and start, and each step sees only the old totals."""
    return len(results) == len(defined) and all(map(same_bits, results, defined))
