"""Fusion: values are computed where they are read, or a block at a time, and no bit changes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from cellfold_spec.arithmetic import same_bits
from cellfold_spec.cells import Array
from cellfold_spec.law import law
from cellfold_spec.shapes import Shape

Results = Sequence[Array]
Walk = Sequence[Shape]
"""For each turn of some loops, in order, the offset of each operand."""


@law
def inlined_loops_read_what_the_producer_read(
    reader: Walk, operand: int, producer: Walk, joined: Walk
) -> bool:
    """Where a reader took a producer's cell, the joined loops read that cell's own inputs.

    All else is as it was. A producer's operand 0 is its output.
    """
    inputs_of = {out: tuple(inputs) for out, *inputs in producer}
    return list(joined) == [turn + inputs_of[turn[operand]] for turn in reader]


@law
def turns_keep_to_their_rows(count: int, rows: int, turns: int, turn: int, offset: int) -> Any:
    """If a tensor is said to lie in rows, turn n of the first loops touches only row n.

    The tensor has `count` elements, and those loops make `turns` turns.
    """
    return rows == 1 or (turns == rows and turn * count <= offset * rows < (turn + 1) * count)


@law
def nests_start_with_their_grid(
    rows: int, grid: Shape, extents: Shape, before: Walk, after: Walk
) -> bool:
    """Loops that are parted to share a grid start with it, and make the same turns in order.

    Each index of the grid stands for a whole number of rows.
    """
    return rows % math.prod(grid) == 0 and extents[: len(grid)] == grid and before == after


def _all_same(ours: Results, theirs: Results) -> bool:
    return len(ours) == len(theirs) and all(map(same_bits, ours, theirs))


@law
def fusion_keeps_bits(source: Results, fused: Results) -> bool:
    """A fused program means what its source does, and has no memory fault."""
    return _all_same(source, fused)


@law
def fusion_avoids_known_hazards(verdicts: Sequence[str]) -> bool:
    """Programs chosen to invite wrong fusion are equal to their fused lowerings."""
    return len(verdicts) > 0 and all(verdict == "proved" for verdict in verdicts)


@law
def fused_programs_run_as_defined(meaning: Results, results: Results) -> bool:
    """Running a fused program gives its meaning, on every engine and in any blocks."""
    return _all_same(meaning, results)


@law
def large_composite_is_its_operations(one_by_one: Results, together: Results) -> bool:
    """A call that is large enough to run as one fused program has the bits of its operations."""
    return _all_same(one_by_one, together)


@law
def attention_by_stretches_is_the_whole(whole: Results, stretches: Results) -> bool:
    """Taking queries a stretch at a time, and leaving out masked keys, changes no bit."""
    return _all_same(whole, stretches)


@law
def wide_product_is_its_fold(left: Array, right: Array, result: Array) -> bool:
    """A product with a wider total converts each factor, and adds its terms in order from +0.0.

    The factors' products are exact in the total's dtype, so both profiles give these bits.
    """
    a, b, total = left.astype(result.dtype), right.astype(result.dtype), result.dtype.type(0)
    for term in range(left.shape[-1]):
        total = total + a[..., :, term, None] * b[..., None, term, :]
    return same_bits(result, np.asarray(total))
