"""Generated operands, and the many ways to hand the same values to an operation."""

import contextlib
import functools
import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold.base import dtypes
from cellfold_laws.generators.layouts import FAITHFUL, laid_out
from cellfold_laws.generators.values import values
from cellfold_laws.provers.sampling import Draw
from cellfold_spec.cells import Array
from cellfold_spec.shapes import Shape

T = TypeVar("T")

ANYHOW = "ranks 0 to 6, 9 and 13; any strides, and banded tensors; inline, threads and processes"
_HIGH_RANKS = (9, 13)

DTYPES: st.SearchStrategy[Any] = st.sampled_from(dtypes.ALL)
NUMBERS: st.SearchStrategy[Any] = st.sampled_from(dtypes.NUMBERS)

_ENGINES = st.tuples(
    st.sampled_from(["threads", "processes", "processes", "unsplit", "inline"]),
    st.sampled_from([2, 1, 2, 3]),
)
_WAYS = st.sampled_from(["bands", "tensor", "strided", "strided", "swapped"])
_STRIDED = st.sampled_from(FAITHFUL[1:])


@functools.cache
def _below(count: int) -> st.SearchStrategy[int]:
    return st.integers(0, count - 1)


def among(draw: Draw, options: Sequence[T]) -> T:
    """As `sampled_from`, without the cost of making a strategy. The first is the simplest."""
    return options[draw(_below(len(options)))]


def sometimes(draw: Draw, once_in: int) -> bool:
    return among(draw, range(once_in)) == once_in - 1


@functools.cache
@st.composite
def shapes(draw: Draw, ranks: range = range(7), cells: int = 200) -> Shape:
    """Mostly short axes. Now and then one is empty, or long enough to fill vectors and tiles.

    Ranks that run to 6 stand for any rank, so some high ones come up too.
    """
    extents: list[int] = []
    rank = among(draw, (*ranks, *_HIGH_RANKS) if 6 in ranks else ranks)
    for _ in range(rank):
        extent = among(draw, (2, 1, 3, 2, 3, 4, 5, 7, 17, 67) if rank <= 6 else (2, 1, 3))
        extents.append(min(extent, max(cells // math.prod(extents), 1)))
    if extents and sometimes(draw, 5):
        extents[0] = 0
    return tuple(draw(st.permutations(extents)))


@st.composite
def arrays(draw: Draw, shape: Shape, dtype: np.dtype) -> Array:
    """Ordinary numbers, with none, some or only special ones among them."""
    mix = among(draw, ("ordinary", "many special", "only special", "ordinary"))
    return values(draw(_below(2**16)), shape, dtype, mix)


@st.composite
def band_plans(draw: Draw, shape: Shape) -> cf.bands.Plan:
    """Any cuts at all, not only halves."""
    batch, _, height, _ = cf.bands.geometry_of(shape)
    if batch * height == 0:
        return cf.bands.image_plan(batch, height, 0)
    cuts = {*range(0, batch * height + 1, height)}
    cuts.update(draw(st.lists(st.integers(0, batch * height), min_size=1, max_size=4)))
    ends = sorted(cuts)
    return cf.bands.fork(*map(cf.bands.leaf, ends, ends[1:]))


def engine(draw: Draw) -> contextlib.AbstractContextManager[None]:
    """Mostly a context that hands out even the smallest work. Else it runs as a user's would."""
    name, workers = draw(_ENGINES, "engine and workers")
    if name == "unsplit":
        return cf.context(workers=workers, always_split=False)
    return cf.context(engine=name, workers=workers, always_split=True)


def banded(draw: Draw, array: Array) -> cf.Tensor:
    """A tensor under any plan, with a fill that would show in a cell left unwritten."""
    with cf.context(engine="inline"):
        tensor = cf.bands.split(array, draw(band_plans(array.shape), "plan"))
    return tensor.with_fill(True if array.dtype == dtypes.BOOL else 77)


def disguised(draw: Draw, array: Array) -> Any:
    """The same values, held in some other way."""
    way = draw(_WAYS, "held as")
    if way == "bands":
        return banded(draw, array)
    if way == "tensor":
        return cf.tensor(array)
    if way == "strided":
        return laid_out(array, draw(_STRIDED, "layout"))
    if way == "swapped" and array.dtype != dtypes.BFLOAT16:
        return array.byteswap().view(array.dtype.newbyteorder())
    return array
