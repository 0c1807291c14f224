"""Mutants of the checker: each would make it accuse a right kernel, or excuse a wrong one."""

from cellfold_laws.mutants import Mutant

_RANGES = "cellfold_laws/check/probes/exactness.py"
_TOLERANCE = "cellfold_laws/check/judging/tolerance.py"

MUTANTS = [
    Mutant(
        "ranges_bound_each_term_but_not_the_sum",
        _RANGES,
        "each = room // kept",
        "each = room",
        ("checker_partial_sums_fit", "checker_cases_are_exact"),
    ),
    Mutant(
        "long_sums_get_zeros",
        _RANGES,
        "kept = min(max(terms, 1), room)",
        "kept = max(terms, 1)",
        ("checker_ranges_are_useful",),
    ),
    Mutant(
        "long_half_sums_stay_dense",
        "cellfold_laws/check/probes/graph_values.py",
        "exact_ranges(terms, SMALL, 1, self.room)",
        "exact_ranges(terms, SMALL, 1, self.room * terms)",
        ("checker_cases_are_exact",),
    ),
    Mutant(
        "cancelling_terms_counted_once",
        _RANGES,
        "// (2 * large)",
        "// large",
        ("checker_cancelling_terms_fit",),
    ),
    Mutant(
        "scaled_products_may_be_subnormal",
        _RANGES,
        "max(low, low - left, min(",
        "max(low, min(",
        ("checker_scales_stay_normal",),
    ),
    Mutant(
        "bfloat16_gets_a_ninth_digit",
        "cellfold_laws/check/formats.py",
        'Format("bfloat16", 8,',
        'Format("bfloat16", 9,',
        ("checker_room_is_exact",),
    ),
    Mutant(
        "truncated_results_are_accused",
        _TOLERANCE,
        "np.floor(true / unit)",
        "np.rint(true / unit)",
        ("checker_accepts_neighbours",),
    ),
    Mutant(
        "one_rounding_for_each_term",
        _RANGES,
        "return 2 * terms",
        "return terms",
        ("checker_roundings_are_counted",),
    ),
    Mutant(
        "bound_forgets_the_accumulator",
        _TOLERANCE,
        "(exactness.roundings(terms), precision.accumulator)",
        "(2, precision.accumulator)",
        ("checker_bound_covers_any_order",),
    ),
]
