"""Mutants of matmul's plan and of the code around its build."""

from cellfold_laws.mutants import Mutant

_PLAN = "cellfold/plan/matmul.py"
_OPERATION = "cellfold/ops/matmul.py"
_SHAPES = "cellfold/plan/shapes.py"

MUTANTS = [
    Mutant(
        "matrices_take_a_stretched_inner_axis",
        _PLAN,
        "if a[-1] != b[-2]:",
        "if a[-1] != b[-2] and not (len(left) == len(right) == 2 and a[-1] == 1):",
        ("batched_matmul_matrices", "batched_matmul_error_order"),
    ),
    Mutant(
        "left_scalar_accepted",
        _PLAN,
        "    if len(left) == 0 or len(right) == 0:",
        "    left = left or (1,)\n    if len(right) == 0:",
        ("batched_matmul_left_scalar",),
    ),
    Mutant(
        "right_scalar_accepted",
        _PLAN,
        "    if len(left) == 0 or len(right) == 0:",
        "    right = right or (1,)\n    if len(left) == 0:",
        ("batched_matmul_right_scalar",),
    ),
    Mutant(
        "inner_check_skipped",
        _PLAN,
        "if a[-1] != b[-2]:",
        "if False:",
        ("batched_matmul_dot_inner_error",),
    ),
    Mutant(
        "batch_checked_before_inner",
        _PLAN,
        "if a[-1] != b[-2]:",
        "if a[-1] != b[-2] and broadcast(a[:-2], b[:-2]) is not None:",
        ("batched_matmul_error_order",),
    ),
    Mutant(
        "empty_inner_refused",
        _PLAN,
        "if a[-1] != b[-2]:",
        "if a[-1] != b[-2] or a[-1] == 0:",
        ("batched_matmul_accepts",),
    ),
    Mutant(
        "broadcast_axis_keeps_extent_one",
        _SHAPES,
        "theirs == 1 else theirs",
        "theirs == 1 else ours",
        ("batched_plan_geometry",),
    ),
    Mutant(
        "promoted_row_kept",
        _PLAN,
        "rows = () if left_vector else (a[-2],)",
        "rows = (a[-2],)",
        ("batched_plan_geometry",),
    ),
    Mutant(
        "matrices_always_fused",
        _OPERATION,
        "(dtype, fused, total)",
        "(dtype, fused or len(left) == len(right) == 2, total)",
        ("batched_matmul_matrices", "batched_matmul_values"),
    ),
    Mutant(
        "single_rows_fused",
        "cellfold/execute/folds.py",
        "processor.instruction_set(), fused)",
        "processor.instruction_set(), fused or len(cells) == 1)",
        ("batched_matmul_row_alone",),
    ),
    Mutant(
        "operand_used_as_scratch",
        "cellfold/ops/bind.py",
        "    return Tensor(Storage(step(arrays, workers, None)), workers)\n",
        "    result = step(arrays, workers, None)\n"
        "    if name == 'matmul' and arrays[0].flags.writeable:\n"
        "        arrays[0][...] = 0\n"
        "    return Tensor(Storage(result), workers)\n",
        ("batched_matmul_reads_only",),
    ),
    Mutant(
        "gradient_takes_one_batch",
        _OPERATION,
        "total = reductions.sum(total, axes)",
        "total = total[tuple(0 if n in axes else slice(None) for n in range(total.ndim))]",
        ("batched_matmul_gradients",),
    ),
]
