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
]
