"""Brings the first operand of a graph within what the target takes, keeping what it was for.

A flag changes a case and does not drop it: a long axis stays long, on an axis that is allowed, and
cells that one axis may not hold go to another.
"""

import math
from dataclasses import replace

from cellfold_laws.check.formats import Shape
from cellfold_laws.check.operations_and_laws import ALONG_AN_AXIS
from cellfold_laws.check.options import HIGHEST_RANK, Options
from cellfold_laws.check.probes.graph_steps import Move, roles, takes_rank

MOST_CELLS = 2**21


def ranks_for(op: str, options: Options) -> list[int]:
    """The ranks above 0 that the operation and the flags both allow."""
    return [
        rank
        for rank in range(1 + (op == "upsample_nearest"), HIGHEST_RANK + 1)
        if takes_rank(options, rank) and (op not in ALONG_AN_AXIS or _axes(options, rank))
    ]


def fitted(shape: Shape, move: Move, options: Options) -> tuple[Shape, Move]:
    ranks = ranks_for(move.op, options)
    if not ranks or (not shape and takes_rank(options, 0)):
        return shape, move
    extents = list(shape or (1,))
    axis = move.axis % len(extents)
    rank = min(ranks, key=lambda rank: (abs(rank - len(extents)), -rank))
    while len(extents) > rank:  # Merges two axes, and spares the one worked along if it can.
        first = max(range(len(extents) - 1), key=lambda i: axis not in (i, i + 1))
        extents[first : first + 2] = [extents[first] * extents[first + 1]]
        axis -= axis > first
    cells, longest = math.prod(extents), options.max_extent or MOST_CELLS
    if cells > 2**12:
        rank = next((r for r in ranks if r >= rank and longest**r >= cells), ranks[-1])
    axis += rank - len(extents)
    extents[:0] = (1, 1, 1, 2)[4 - rank + len(extents) :]
    if move.op in ALONG_AN_AXIS:
        given = axis - rank * (move.axis < 0)
        allowed = _axes(options, rank)
        if given not in allowed:
            given = next((a for a in allowed if a % rank == axis), allowed[axis % len(allowed)])
            extents[axis], extents[given] = extents[given], extents[axis]
        if len(shape) != rank or options.axes:
            move = replace(move, axis=given)
    return _within_limits(extents, roles(move, rank), options), move


def _axes(options: Options, rank: int) -> list[int]:
    return [axis for axis in options.axes or range(-rank, rank) if -rank <= axis < rank]


def _within_limits(wished: list[int], letters: list[str], options: Options) -> Shape:
    def fit(extent: int, axis: int) -> int:
        return options.fit(extent, letters[axis]) if letters[axis] else options.fit_batch(extent)

    cells = math.prod(wished)
    extents = [fit(extent, axis) for axis, extent in enumerate(wished)]
    for axis in reversed(range(len(extents))):
        if 2**12 < cells > math.prod(extents):
            extents[axis] = fit(-(-extents[axis] * cells // math.prod(extents)), axis)
    while math.prod(extents) > MOST_CELLS:
        axis = extents.index(max(extents))
        # One past a power of two, as the sweep's long extents are.
        shorter = fit(2 ** ((extents[axis] - 1).bit_length() - 2) + 3, axis)
        if shorter >= extents[axis]:
            break
        extents[axis] = shorter
    return tuple(extents)
