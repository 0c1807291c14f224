"""Steps: what the executor owes a core operation, between its index maps and the kernels' loops."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from cellfold_spec.law import law
from cellfold_spec.shapes import Index


class Loop(NamedTuple):
    """How many turns it makes, and how far each moves the output and then each input."""

    turns: int
    strides: Index


class Work(NamedTuple):
    """What is done at each turn, where each operand starts, and the loops, outermost first."""

    what: Any
    starts: Index
    cells: Sequence[Loop]
    terms: Sequence[Loop] = ()


def _turning(loops: Sequence[Loop]) -> list[Loop]:
    return [loop for loop in loops if loop.turns != 1]


def _alike(meant: Work, run: Work) -> bool:
    left = _turning(run.cells)
    for loop in _turning(meant.cells):
        if loop not in left:
            return False
        left.remove(loop)
    return not left and meant[:2] == run[:2] and _turning(meant.terms) == _turning(run.terms)


@law
def step_does_the_operations_work(meant: Sequence[Work], run: Sequence[Work]) -> bool:
    """The executor hands its kernels the operation's own function, operands and loops.

    Loops over cells may come in any order, and a loop of one turn may come or go. Loops over terms
    keep their order.
    """
    return len(meant) == len(run) and all(map(_alike, meant, run))


@law
def tasks_share_out_the_cells(cells: int, shares: Sequence[int], holders: Sequence[bool]) -> bool:
    """However work is cut into calls, each cell is in one call, beside its own inputs.

    `shares` counts each call's cells. `holders` has an entry for each call that holds some one
    cell: whether that call's views give the cell its own addresses.
    """
    return sum(shares) == cells and list(holders) == [True]
