"""Mutants of the split, the frame, the kernel and the instructions under it."""

from cellfold_laws.mutants import Mutant

_BUILD = "cellfold/plan/build.py"
_FRAME = "cellfold/plan/gemm_call.py"
_INSTRUCTIONS = "cellfold/backend/matmul/instructions.py"
_KERNEL = "cellfold/backend/matmul/gemm.py"
_PACKING = "cellfold/backend/matmul/packing.py"

MUTANTS = [
    Mutant(
        "fold_starts_at_negative_zero",
        _INSTRUCTIONS,
        "        return ir.Constant(self.vector, None)",
        "        return ir.Constant(self.vector, -0.0 if self.floating else 0)",
        ("batched_matmul_values", "plain_fold_never_negative_zero"),
    ),
    Mutant(
        "fold_starts_from_old_output",
        _KERNEL,
        "columns) if done > 0 else zero()",
        "columns)",
        ("batched_build_cells",),
    ),
    Mutant(
        "k_taken_backwards",
        _KERNEL,
        "for u in range(at_once):",
        "for u in range(at_once - 1, -1, -1):",
        ("batched_build_cells",),
    ),
    Mutant(
        "block_of_terms_starts_afresh",
        _KERNEL,
        "if done > 0 else zero()",
        "if 0 < done < 1000 else zero()",
        ("batched_build_cells",),
    ),
    Mutant(
        "empty_inner_not_written",
        _KERNEL,
        "max(depth, 1)",
        "depth",
        ("batched_build_cells",),
    ),
    Mutant(
        "plain_step_fused",
        _KERNEL,
        "if PROFILE.fused:",
        "if True:",
        ("batched_build_cells", "plain_fold_never_negative_zero"),
    ),
    Mutant(
        "padding_rows_stored",
        _KERNEL,
        "if r < rows:",
        "if r <= rows:",
        ("batched_build_cells",),
    ),
    Mutant(
        "panel_padding_taken_as_terms",
        _KERNEL,
        "taken = depth // UNROLL * UNROLL",
        "taken = (depth + 1) // UNROLL * UNROLL",
        ("batched_build_cells",),
    ),
    Mutant(
        "panel_padding_over_last_column",
        _PACKING,
        "min(TILE.lanes, columns - j))\n        store",
        "min(TILE.lanes, columns - j - 1))\n        store",
        ("batched_build_cells",),
    ),
    Mutant(
        "nan_payload_kept",
        _KERNEL,
        "canonical(sums[r])",
        "sums[r]",
        ("one_nan",),
    ),
    Mutant(
        "callers_mode_used",
        "cellfold/backend/native.py",
        "  call void @body(ptr %words) noinline\n  call i64 @swap_mode(i64 %callers)",
        "  call i64 @swap_mode(i64 %callers)\n  call void @body(ptr %words) noinline",
        ("results_ignore_float_mode",),
    ),
    Mutant(
        "stretched_axis_read_at_own_index",
        _FRAME,
        "0 if extent == 1 else stride",
        "stride",
        ("batched_build_logical_cells",),
    ),
    Mutant(
        "batches_joined_across_a_gap",
        _FRAME,
        " and axis.left == rows.extent * rows.left",
        "",
        ("batched_build_logical_cells",),
    ),
    Mutant(
        "unbalanced_tree",
        _BUILD,
        "build(depth - 1, first, half)",
        "build(0, first, half)",
        ("batched_build_balanced",),
    ),
    Mutant(
        "uneven_halves",
        _BUILD,
        "half = count // 2",
        "half = count // 3",
        ("batched_build_balanced",),
    ),
    Mutant(
        "split_drops_a_tile",
        _BUILD,
        "first + half, count - half",
        "first + half, half",
        ("batched_build_covers",),
    ),
    Mutant(
        "split_repeats_a_cell",
        _BUILD,
        "min(start + side, extent)",
        "min(start + side + 1, extent)",
        ("batched_build_covers",),
    ),
    Mutant(
        "span_of_empty_shape_unbounded",
        "cellfold/plan/shapes.py",
        "span <= MAX_SPAN and ",
        "",
        ("batched_build_fits_words",),
    ),
    Mutant(
        "fast_math_flags",
        _INSTRUCTIONS,
        "str(module)",
        "str(module).replace(' fmul ', ' fmul fast ').replace(' fadd ', ' fadd fast ')",
        ("batched_build_cells",),
    ),
    Mutant(
        "fused_kernel_drops_terms_past_5000",
        "cellfold/backend/matmul/gemm.py",
        "terms = min(TILE.block_depth, depth - k)",
        "terms = min(TILE.block_depth, depth - k) - (PROFILE.fused and k > 5000)",
        ("batched_build_cells",),
    ),
    Mutant(
        "float64_kernel_stops_at_8192",
        "cellfold/backend/matmul/gemm.py",
        "        fold_matrix(out, left, right, scratch, rows, columns, depth)",
        "        terms = min(depth, 8192) if TILE.item == 8 else depth\n"
        "        fold_matrix(out, left, right, scratch, rows, columns, terms)",
        ("batched_build_logical_cells",),
    ),
    Mutant(
        "fused_kernel_launched_past_5000",
        "cellfold/backend/matmul/product.py",
        "fused and floating",
        "(fused or frame.terms.extent > 5000) and floating",
        ("batched_build_logical_cells",),
    ),
]
