"""Generated operands of products: pairs of shapes, and the values and layouts that suit them."""

from typing import Any

import numpy as np
from hypothesis import strategies as st

from cellfold_laws.generators.layouts import laid_out
from cellfold_laws.generators.operands import sometimes
from cellfold_laws.generators.values import values
from cellfold_laws.provers.sampling import Draw
from cellfold_spec.arithmetic import FORMATS
from cellfold_spec.shapes import Shape

DTYPES = st.sampled_from(["float32", *FORMATS]).map(np.dtype)
FLOATS = DTYPES.filter(lambda dtype: dtype.kind != "i")
MIXES = ("unit", "zeros", "tiny", "huge", "a few special")
LAYOUTS = ("contiguous", "transposed", "stepped_columns", "reversed_all", "broadcast_batch")

_EXTENTS = st.sampled_from([1, 2, 3, 2, 3, 1, 5, 0])


def operand(draw: Draw, name: str, shape: Shape, dtype: np.dtype, mix: str) -> np.ndarray:
    recipe = st.tuples(st.just(shape), st.sampled_from(LAYOUTS), st.integers(0, 2**16))
    _, layout, seed = draw(recipe, f"{name}: shape, layout and seed")
    return laid_out(values(seed, shape, dtype, mix), layout)


def operands(
    draw: Draw, shapes: tuple[Shape, Shape], dtypes: Any = DTYPES, mixes: tuple[str, ...] = MIXES
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Two operands, and whether to fuse."""
    recipe = st.tuples(dtypes, st.sampled_from(mixes), st.booleans())
    dtype, mix, fused = draw(recipe, "dtype, values and fused")
    return (
        operand(draw, "a", shapes[0], dtype, mix),
        operand(draw, "b", shapes[1], dtype, mix),
        fused,
    )


@st.composite
def valid_shapes(draw: Draw, batch_axes: int = 3, least_rank: int = 1) -> tuple[Shape, Shape]:
    """Small pairs, with vectors, empty axes, and batches stretched on either side."""
    batch = draw(st.lists(_EXTENTS.filter(lambda extent: extent < 5), max_size=batch_axes))
    if batch_axes and sometimes(draw, 8):
        batch = draw(st.permutations([*batch, 2, *[1] * 7]))
    m, k, n = draw(st.tuples(_EXTENTS, _EXTENTS, _EXTENTS))

    def side(matrix: Shape, vector: Shape) -> Shape:
        if least_rank == 1 and draw(st.integers(0, 4)) == 4:
            return vector
        kept = batch[draw(st.integers(0, len(batch))) :]
        return (*(1 if draw(st.integers(0, 2)) == 2 else extent for extent in kept), *matrix)

    return side((m, k), (k,)), side((k, n), (k,))


def any_shapes(rank: int) -> st.SearchStrategy[Shape]:
    return st.lists(_EXTENTS, max_size=rank).map(tuple)
