"""Mutants of set_slice, concat and pad."""

from cellfold_laws.mutants import Mutant

_PLAN = "cellfold/plan/layout.py"
_PADDING = "cellfold/plan/assembly.py"

MUTANTS = [
    Mutant(
        "part_cannot_reach_the_end",
        _PLAN,
        "start < 0 or end > shape[axis]",
        "start < 0 or end >= shape[axis]",
        ("set_slice_shape",),
    ),
    Mutant(
        "empty_part_is_not_checked",
        _PLAN,
        "or replaced(part, axis, shape[axis])",
        "or part[axis] > 0 and replaced(part, axis, shape[axis])",
        ("set_slice_error",),
    ),
    Mutant(
        "cells_after_the_part_shift",
        _PLAN,
        "plan_slice(shape, axis, end,",
        "plan_slice(shape, axis, start,",
        ("set_slice_cell",),
    ),
    Mutant(
        "concat_takes_parts_to_be_alike",
        "cellfold/plan/assembly.py",
        "total = sum(part.shape[axis] for part in parts)",
        "total = len(parts) * first[axis]",
        ("concat_shape",),
    ),
    Mutant(
        "concat_overflow_goes_unseen",
        "cellfold/plan/assembly.py",
        "if total >= 2**63:",
        "if total >= 2**64:",
        ("concat_error",),
    ),
    Mutant(
        "concat_forgets_earlier_parts",
        "cellfold/plan/assembly.py",
        "start += part.shape[axis]",
        "start = part.shape[axis]",
        ("concat_cell",),
    ),
    Mutant(
        "edge_padding_refuses_any_empty_axis",
        _PADDING,
        "old == 0 and new > 0",
        "old == 0 and new >= 0",
        ("pad_shape",),
    ),
    Mutant(
        "negative_counts_after_are_taken",
        _PADDING,
        "for count in before + after",
        "for count in before",
        ("pad_error",),
    ),
    Mutant(
        "padding_moves_by_the_count_after",
        _PADDING,
        "narrowed(inside, axis, before[axis], extent)",
        "narrowed(inside, axis, after[axis], extent)",
        ("pad_cell",),
    ),
    Mutant(
        "pad_corners_are_written_twice",
        _PADDING,
        "slab = narrowed(inside, axis, start, count)",
        "slab = narrowed(whole(shape), axis, start, count)",
        ("pad_cell",),
    ),
    Mutant(
        "far_edge_repeats_the_first_cell",
        _PADDING,
        "after[axis], extent - 1, 0)",
        "after[axis], 0, 0)",
        ("pad_edge_cell",),
    ),
]
