"""Run take and scatter, whose loops read an address's last part from memory. See `launch.py`."""

import functools
from collections.abc import Sequence

import numpy as np

from cellfold.backend import launch
from cellfold.backend.launch import Launch
from cellfold.ir.expression import Expression, copy_of, hoist
from cellfold.ir.loop_nests import Vectors, indirect_loops
from cellfold.plan.loops import coalesce
from cellfold.plan.views import View


def take_into(out: np.ndarray, source: np.ndarray, at: np.ndarray, what: tuple[int, str]) -> None:
    """`out[i] = source[i][at[i]]`. `what` is the size of an element and the dtype of an index."""
    moved = copy_of(what[0]).dtype
    launch.run(take_launches, what, (moved, moved, what[1]), (out, source, at))


def scatter_into(
    out: np.ndarray, first: np.ndarray, at: np.ndarray, source: np.ndarray, step: Expression
) -> None:
    """Copy `first`, then for each j in order fold `source[i][j]` into `out[i][at[i][j]]`."""
    launch.copy_into(out, first)
    dtypes = (*step.inputs, at.dtype.name)
    launch.run(scatter_launches, (step, at.dtype.name), dtypes, (out, source, at))


@functools.lru_cache(maxsize=1024)
def take_launches(what: tuple[int, str], views: tuple[View, ...]) -> list[Launch]:
    out, source, indices = views
    line = View(source.offset, source.shape[:-1], source.strides[:-1])
    return _launches(copy_of(what[0]), what[1], (out, line, indices), source, scatters=False)


@functools.lru_cache(maxsize=1024)
def scatter_launches(what: tuple[Expression, str], views: tuple[View, ...]) -> list[Launch]:
    out, source, indices = views
    line = View(out.offset, source.shape, (*out.strides[:-1], 0))
    return _launches(*what, (line, source, indices), out, scatters=True)


def _launches(
    expression: Expression, index: str, views: Sequence[View], indexed: View, scatters: bool
) -> list[Launch]:
    """The loops follow the operand that is walked, in any order: each still runs forward.

    Cells fill a vector only if they share an index and lie on different lines.
    """
    axes = sorted(launch.axes_of(views), key=lambda axis: -abs(axis.strides[scatters]))
    *outer, inner = coalesce(tuple(axes), len(views))
    vectors = Vectors.strided(len(views), 1)
    if inner.strides[0] and not inner.strides[2]:
        dtypes = expression.dtype, expression.inputs[-1], index
        vectors = launch.vectors_for([expression], dtypes, inner)
    general, constants = hoist(expression)
    words = [inner.extent, *inner.strides, indexed.strides[-1], indexed.shape[-1] - 1, *constants]
    variant = general, index, vectors, scatters
    return [launch.launch(indirect_loops, variant, views, (0, 0, 0), words, outer)]
