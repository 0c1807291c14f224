"""Mutants of blocks, of the runner, and of the plans that pass through scratch memory."""

from cellfold_laws.mutants import Mutant

_SWEEPS, _PRODUCTS = "cellfold/execute/sweeps.py", "cellfold/plan/products.py"
_TASKS, _TERMS = ("tasks_keep_to_their_own_memory",), ("product_reads_its_own_terms",)

MUTANTS = [
    Mutant(
        "last_block_starts_early",
        "cellfold/plan/blocks.py",
        "(rest, extent - rest, 1)",
        "(rest, max(extent - side, 0), 1)",
        ("blocks_share_out_the_grid",),
    ),
    Mutant("left_over_block_not_moved", _SWEEPS, " + tiling.start", "", _TASKS),
    Mutant(
        "local_operand_has_room_for_one_row",
        _SWEEPS,
        "in_lines(count_of(block) * row)",
        "in_lines(row)",
        _TASKS,
    ),
    Mutant(
        "runner_shifts_scratch_too",
        "cellfold/backend/runner.py",
        "i64 %scratch, i64 %shifted",
        "i64 %shifted, i64 %shifted",
        _TASKS,
    ),
    Mutant(
        "staged_operands_overlap",
        _PRODUCTS,
        "size += in_lines(count_of(own.shape) * item)",
        "size += in_lines(count_of(own.shape))",
        _TERMS,
    ),
    Mutant(
        "terms_of_a_product_reordered",
        _PRODUCTS,
        "list(coalesce(tuple(terms), 3))",
        "list(coalesce(tuple(sorted(terms)), 3))",
        _TERMS,
    ),
    Mutant(
        "few_rows_swapped_without_their_operands",
        _PRODUCTS,
        "columns=[rows]), right, left",
        "columns=[rows]), left, right",
        _TERMS,
    ),
    Mutant(
        "last_columns_start_early",
        _PRODUCTS,
        "(columns - rest, rest)]",
        "(columns - rest - 1, rest)]",
        _TERMS,
    ),
    Mutant(
        "long_row_runs_past_the_image",
        "cellfold/backend/launch_windows.py",
        "(rows - 1) * pitch + columns",
        "rows * pitch",
        ("long_row_holds_the_same_windows",),
    ),
]
