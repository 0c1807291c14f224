"""The indices of a block instruction's grid are independent, so its lines may run in turn.

The simulation takes each line whole, one after another. That is the instruction's meaning, for any
order of the indices, if no index touches a cell that another one writes.
"""

import math

from cellfold_laws.validation.points import any_point
from cellfold_laws.validation.result import Failure
from cellfold_laws.validation.symbolic import Claim, Prover, every, position
from cellfold_spec.buffer_programs import Blocks
from cellfold_spec.tensor_programs import MapReduce, offset


def prove_independent(prover: Prover, blocks: Blocks) -> None:
    """Index n touches only row n of a buffer that one line writes and another touches.

    A line that reads what it writes has been shown to read only its own cell.
    """
    grid, rows = blocks.grid, math.prod(blocks.grid)
    written = [line.out.name for line in blocks.body]
    folds = [line.operation for line in blocks.body if isinstance(line.operation, MapReduce)]
    if len(folds) < len(written) or any(it.loops[: len(grid)] != grid for it in folds):
        raise Failure("a line does not start with the grid's loops", certain=True)
    shared = {*written[:-1], *{it.name for fold in folds[:-1] for it in fold.inputs} & {*written}}
    for line, fold in zip(blocks.body, folds, strict=True):
        point = any_point("i", fold.loops + fold.reduction)
        row, claims = offset(grid, point.at[: len(grid)]), []
        touched = [(line.out, fold.out_map(point.at[: len(fold.loops)]))]
        touched += [(it, at(point.at)) for it, at in zip(fold.inputs, fold.maps, strict=True)]
        for operand, index in touched:
            if operand.name in shared:
                at, size = position(operand, index), math.prod(operand.shape) // max(rows, 1)
                within = every([row * size <= at, at < (row + 1) * size])
                why = f"a block touches another's cells of {operand.name}"
                claims.append(Claim(within, lambda _, why=why: why))  # type: ignore[misc]
        prover.prove(point, claims)
