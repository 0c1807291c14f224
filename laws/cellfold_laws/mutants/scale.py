"""Mutants that are right on small tensors."""

from cellfold_laws.mutants import Mutant

_LAWS = ("size_changes_no_result",)

MUTANTS = [
    Mutant(
        "rendered_counter_has_12_bits",
        "cellfold/backend/writer.py",
        "icmp slt i64 {turn}, {stop}",
        "icmp slt i64 {turn}, {self.let(f'and i64 {stop}, 4095')}",
        _LAWS,
    ),
    Mutant(
        "inline_engine_drops_tasks_of_long_work",
        "cellfold/engine/schedule.py",
        "for task in tasks:",
        "for task in tasks[:1]:",
        _LAWS,
    ),
    Mutant(
        "long_products_always_fused",
        "cellfold/backend/matmul/product.py",
        "fused and floating",
        "(fused or frame.terms.extent > 4000) and floating",
        _LAWS,
    ),
    Mutant(
        "matmul_splits_long_sums",
        "cellfold/ops/matmul.py",
        '    x, y = operand("matmul", a), operand("matmul", b)\n',
        '    x, y = operand("matmul", a), operand("matmul", b)\n'
        "    if x.ndim == y.ndim == 2 and x.shape[1] == y.shape[0] > 5000:\n"
        "        from cellfold.ops.layout import slice as cut\n"
        "        runs = (0, 2500), (2500, x.shape[1] - 2500)\n"
        "        p, q = (matmul(cut(x, 1, *it), cut(y, 0, *it), fused=fused) for it in runs)\n"
        "        return p + q\n",
        ("no_size_is_special",),
    ),
    Mutant(
        "mean_counts_in_12_bits",
        "cellfold/ops/normalize.py",
        "return divide(total, terms)",
        "return divide(total, terms & 4095)",
        ("no_size_is_special",),
    ),
    Mutant(
        "causal_mask_has_a_window",
        "cellfold/ops/attention.py",
        "np.zeros((first + queries,), dtypes.FLOAT32)",
        "np.where(np.arange(first + queries) < queries - 2048, -np.inf, 0).astype('f4')",
        ("no_number_is_a_threshold",),
    ),
    Mutant(
        "search_counts_in_40_bits",
        "cellfold/ops/searching.py",
        "count + 1",
        "(count + 1) & (2**40 - 1)",
        ("positions_are_exact",),
    ),
    Mutant(
        "digest_drops_a_long_tail",
        "cellfold/tensor/tensor.py",
        "_words(self._values()).data",
        "_words(self._values())[: 2**20].data",
        ("digest_names_the_bits",),
    ),
    Mutant(
        "literals_are_matched_by_a_sample",
        "cellfold/program/recorder.py",
        "if np.array_equal(bits(known), bits(array)):",
        "if known.shape == array.shape:",
        ("constants_are_told_apart",),
    ),
    Mutant(
        "ninth_axis_never_broadcasts",
        "cellfold/plan/shapes.py",
        "theirs == 1 else theirs for ours, theirs in pairs)",
        "theirs == 1 else theirs for ours, theirs in pairs[:8])"
        " + tuple(ours for ours, _ in pairs[8:])",
        ("elementwise_shape",),
    ),
    Mutant(
        "exp_underflows_early",
        "cellfold/ir/scalar/transcendental.py",
        "x <= -104",
        "x <= -103.97",
        ("operation_gives_its_bits",),
    ),
    Mutant(
        "kernel_skips_a_sixth_batch_axis",
        "cellfold/backend/matmul/gemm.py",
        "range(words[AXES] - 1, 0, -1)",
        "range(min(words[AXES], 5) - 1, 0, -1)",
        ("batched_build_logical_cells",),
    ),
    Mutant(
        "flip_skips_tall_tensors",
        "cellfold/plan/layout.py",
        "index_maps.flipped(shape, axis, point))",
        "index_maps.flipped(shape, axis, point) if len(shape) < 30 else point)",
        ("operation_gives_its_bits", "flip_cell"),
    ),
]
