"""Blocks: how work on a grid of independent cells may be cut up, and pass through scratch memory.

No law here says which block is chosen, or which operand is copied. Any choice must keep them.
"""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cellfold_spec.cells import indices
from cellfold_spec.law import law
from cellfold_spec.loops import Operand
from cellfold_spec.shapes import Index, Shape, is_inside


class Placed(NamedTuple):
    """A cell of a grid, and a name for the place in a block at which it is met."""

    place: Index
    cell: Index


@law
def blocks_share_out_the_grid(grid: Shape, places: int, one: Placed, other: Placed) -> Any:
    """Whatever the block, each cell of a grid lies at just one place of just one block.

    There are as many places as cells, each holds a cell, and no two hold the same.
    """
    apart = one.cell != other.cell or one.place == other.place
    return apart and is_inside(grid, one.cell) and places == math.prod(grid)


class Task(NamedTuple):
    """What one block did. Each stage has a list, in which each cell has its operands' addresses.

    `local` has the addresses of each cell's rows in scratch memory, each time that they were used.
    `regions` has the bytes that are in use together: those rows, and one plan's own scratch.
    """

    stages: Sequence[Sequence[Shape]]
    local: Sequence[Sequence[Shape]]
    regions: Sequence[Sequence[range]]


@law
def tasks_keep_to_their_own_memory(
    grid: Shape, stages: Sequence[Sequence[Operand]], tasks: Sequence[Task], room: range
) -> bool:
    """Each cell goes through every stage in exactly one task, at its own addresses.

    A stage finds a cell's rows of scratch where the last one left them. They overlap neither one
    another nor a plan's own scratch, and all of it lies within the worker's room.
    """
    wanted = [
        tuple(tuple(operand.address(cell) for operand in stage) for stage in stages)
        for cell in indices(grid)
    ]
    done = [cell for task in tasks for cell in zip(*task.stages, strict=True)]
    kept = all(use == task.local[0] for task in tasks for use in task.local)
    laid = all(_lie_apart(regions, room) for task in tasks for regions in task.regions)
    return sorted(done) == sorted(wanted) and kept and laid


def _lie_apart(regions: Sequence[range], room: range) -> bool:
    ends = sorted((it.start, it.stop) for it in regions if it)
    line = [room.start, *itertools.chain(*ends), room.stop]
    return line == sorted(line)


Factors = Sequence[frozenset[tuple[int, int]]]
"""For each term in turn, its two factors: an operand's number and an address in it."""


@law
def product_reads_its_own_terms(
    cells: Shape, terms: Shape, operands: Sequence[Operand], written: Sequence[tuple[int, Factors]]
) -> bool:
    """Through any copies, each cell of a sum of products is written once, from its terms in order.

    Operand 0 is the output. Multiplication commutes, so a term's factors may change places.
    """
    out, *inputs = operands
    wanted: Mapping[int, Factors] = {
        out.address(cell): [
            frozenset((n, it.address(cell + term)) for n, it in enumerate(inputs, 1))
            for term in indices(terms)
        ]
        for cell in indices(cells)
    }
    return len(written) == math.prod(cells) and dict(written) == wanted


@law
def long_row_holds_the_same_windows(
    own: Shape, along: Shape, extra: Shape, spans: Sequence[tuple[int, int]]
) -> Any:
    """A window that is folded as part of one long row reads the elements that it names.

    `own` has each input's address for a term of a cell, and `along` those that its result came
    from. `extra` has them for any window of the long row, which must lie in the input's span.
    """
    within = all(low <= at <= high for at, (low, high) in zip(extra, spans, strict=True))
    return within and own == along
