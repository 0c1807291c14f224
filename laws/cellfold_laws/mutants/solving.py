"""A mutant of forward substitution."""

from cellfold_laws.mutants import Mutant

MUTANTS = [
    Mutant(
        "substitution_multiplies_by_a_reciprocal",
        "cellfold/ops/solving.py",
        "divide(first, pivot)",
        "first * divide(1, pivot)",
        ("solution_is_forward_substitution",),
    )
]
