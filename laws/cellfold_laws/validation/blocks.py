"""The indices of a block instruction's grid are independent, so its lines may run in turn.

The simulation takes each line whole, one after another. That is the instruction's meaning, for any
order of the indices, if no index touches a cell that another one writes.
"""

import functools
import math

from cellfold_laws.validation.points import any_point
from cellfold_laws.validation.result import Failure
from cellfold_laws.validation.symbolic import Claim, Prover, every, position
from cellfold_spec.buffer_programs import Blocks
from cellfold_spec.shapes import Shape
from cellfold_spec.tensor_programs import IndexMap, MapReduce, Operand, offset


def prove_independent(prover: Prover, blocks: Blocks) -> None:
    """Index n touches only row n of a buffer that one line writes and another touches.

    A line that reads what it writes has been shown to read only its own cell.
    """
    grid, written = blocks.grid, [line.out.name for line in blocks.body]
    folds = [line.operation for line in blocks.body if isinstance(line.operation, MapReduce)]
    if len(folds) < len(written) or any(it.loops[: len(grid)] != grid for it in folds):
        raise Failure("a line does not start with the grid's loops", certain=True)
    shared = {*written[:-1], *{it.name for fold in folds[:-1] for it in fold.inputs} & {*written}}
    for line, fold in zip(blocks.body, folds, strict=True):
        touches = [(line.out, fold.out_map, fold.loops)]
        loops = fold.loops + fold.reduction
        touches += [(it, at, loops) for it, at in zip(fold.inputs, fold.maps, strict=True)]
        for operand, at, own in touches:
            if operand.name in shared:
                proof = functools.partial(_prove_kept, prover, grid, operand, at, own)
                prover.once((Blocks, grid, operand.shape, at, own), proof)


def _prove_kept(prover: Prover, grid: Shape, operand: Operand, at: IndexMap, loops: Shape) -> None:
    point = any_point("i", loops)
    row, place = offset(grid, point.at[: len(grid)]), position(operand, at(point.at))
    size = math.prod(operand.shape) // max(math.prod(grid), 1)
    within = every([row * size <= place, place < (row + 1) * size])
    why = f"a block touches another's cells of {operand.name}"
    prover.prove(point, [Claim(within, lambda _: why)])
