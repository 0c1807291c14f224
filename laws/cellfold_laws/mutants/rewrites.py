"""Mutants of how the operations are written in the core ones."""

from cellfold_laws.mutants import Mutant

_MAPS = "cellfold/plan/index_maps.py"
_LAYOUT = "cellfold/ops/layout.py"

MUTANTS = [
    Mutant(
        "rewrite_permutes_by_the_inverse",
        _MAPS,
        "point[order.index(axis)]",
        "point[order[axis]]",
        ("rewrite_transpose", "rewrite_reduction"),
    ),
    Mutant(
        "rewrite_flips_from_the_extent",
        _MAPS,
        "shape[axis] - 1, -1",
        "shape[axis], -1",
        ("rewrite_flip", "flip_cell"),
    ),
    Mutant(
        "rewrite_scales_the_start",
        _MAPS,
        "point[axis] * step + start",
        "(point[axis] + start) * step",
        ("rewrite_slice",),
    ),
    Mutant(
        "rewrite_tiles_for_upsampling",
        _MAPS,
        "point[-1] // scale",
        "point[-1] % scale",
        ("rewrite_upsample",),
    ),
    Mutant(
        "rewrite_unravels_backwards",
        _MAPS,
        "(position, *reversed(index))",
        "(position, *index)",
        ("rewrite_reshape",),
    ),
    Mutant(
        "rewrite_follows_a_stretched_axis",
        _MAPS,
        "at * 0 if extent == 1 else at",
        "at",
        ("rewrite_elementwise", "rewrite_matmul", "elementwise_cell"),
    ),
    Mutant(
        "rewrite_broadcasts_backwards",
        _LAYOUT,
        "reshaped(name, x, padded(",
        "reshaped(name, x[::-1] if x.shape else x, padded(",
        ("rewrite_broadcast_to",),
    ),
    Mutant(
        "rewrite_sets_the_slice_first",
        "cellfold/ops/assembly.py",
        "head, y, tail)",
        "y, tail, head)",
        ("rewrite_set_slice",),
    ),
    Mutant(
        "rewrite_gathers_in_column_major_order",
        "cellfold/plan/layout.py",
        "unravelled(shape, position)",
        "unravelled(shape[::-1], position)[::-1]",
        ("rewrite_gather",),
    ),
    Mutant(
        "rewrite_subscripts_in_single_steps",
        "cellfold/plan/indexing.py",
        "next(moving) * it.step + it.start",
        "next(moving) + min(it)",
        ("rewrite_subscript",),
    ),
    Mutant(
        "rewrite_counts_positions_from_one",
        "cellfold/ops/user_functions.py",
        "sum(rest, first)",
        "sum(rest, first + 1)",
        ("rewrite_apply_indexed",),
    ),
    Mutant(
        "rewrite_takes_the_largest_contribution",
        "cellfold/ops/matmul.py",
        "reductions.sum(total, axes)",
        "reductions.max(total, axes)",
        ("rewrite_matmul_grads",),
    ),
    Mutant(
        "trace_ignores_a_bad_axis",
        _LAYOUT,
        'integer("flip", x.shape, "axis", axis)',
        "0 if isinstance(x, Traced) else axis",
        ("rewrites_keep_refusals",),
    ),
]
