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
        "flip_skips_tall_tensors",
        "cellfold/plan/layout.py",
        "index_maps.flipped(shape, axis, point))",
        "index_maps.flipped(shape, axis, point) if len(shape) < 30 else point)",
        ("operation_gives_its_bits",),
    ),
]
