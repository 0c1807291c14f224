"""Mutants for the laws that hold of every operation."""

from cellfold_laws.mutants import Mutant

MUTANTS = [
    Mutant(
        "where_chooses_the_other",
        "cellfold/ops/elementwise.py",
        "choose, condition, a, b",
        "choose, condition, b, a",
        ("operation_gives_its_bits",),
    ),
    Mutant(
        "gelu_takes_any_approximation",
        "cellfold/ops/transcendental.py",
        'if approximate not in ("none", "tanh"):',
        "if not approximate:",
        ("operation_refuses_as_defined",),
    ),
    Mutant(
        "one_failure_stands_for_several_results",
        "cellfold/ops/operation.py",
        "return (failed,) * count if count else failed",
        "return failed",
        ("operation_passes_on_status",),
    ),
    Mutant(
        "alike_operands_are_recorded_backwards",
        "cellfold/ops/bind.py",
        "x.recorder.record(name, operation, operands)",
        "x.recorder.record(name, operation, "
        "operands[:: -1 if len({(y.shape, y.dtype) for y in operands}) == 1 else 1])",
        ("operation_compiles_to_itself",),
    ),
]
