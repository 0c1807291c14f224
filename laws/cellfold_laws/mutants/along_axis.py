"""Mutants of scans, searches, take, scatter, and folds with several totals."""

from cellfold_laws.mutants import Mutant

_PLAN = "cellfold/plan/along_axis.py"
_SCANS = "cellfold/ops/scans.py"
_SEARCHING = "cellfold/ops/searching.py"
_INDEXED = "cellfold/ops/indexed.py"
_STEPS = "cellfold/execute/along_axis.py"

MUTANTS = [
    Mutant(
        "any_tensor_may_leave_out_the_scanned_axis",
        _PLAN,
        "if axis is None and len(shape) != 1:",
        "if axis is None and len(shape) < 1:",
        ("cumulative_sum_error",),
    ),
    Mutant(
        "scans_run_along_the_first_axis",
        _PLAN,
        "0 if axis is None else axis)",
        "0 if axis is None else axis) * 0",
        ("cumulative_sum_axis", "cumulative_sum_is_each_sum"),
    ),
    Mutant(
        "the_initial_zero_is_left_out",
        _SCANS,
        "replaced(none, axis, 1), none)",
        "none, none)",
        ("cumulative_sum_shape",),
    ),
    Mutant(
        "a_running_half_sum_is_rounded_at_each_step",
        _SCANS,
        "functions.add, dtype, 0)",
        "lambda total, x: (total + x).astype(dtype).astype(x.dtype), dtype, 0)",
        ("cumulative_sum_is_each_sum",),
    ),
    Mutant(
        "a_search_of_nothing_gives_zero",
        _PLAN,
        "any(extent == 0 for extent in plan.terms)",
        "False",
        ("search_error",),
    ),
    Mutant(
        "a_search_takes_only_its_first_axis",
        _PLAN,
        "plan_reduce(operation, shape, axes, capacity)",
        "plan_reduce(operation, shape, axes[:1], capacity)",
        ("search_shape", "search_cell"),
    ),
    Mutant(
        "the_last_of_equal_maxima_wins",
        _SEARCHING,
        "~(x <= best if",
        "~(x < best if",
        ("search_finds_the_first",),
    ),
    Mutant(
        "a_later_element_replaces_a_nan",
        _SEARCHING,
        "& (best == best)",
        "& (count == count)",
        ("search_finds_the_first",),
    ),
    Mutant(
        "take_puts_the_indices_first",
        _PLAN,
        "(*shape[:axis], *indices,",
        "(*indices, *shape[:axis],",
        ("take_shape",),
    ),
    Mutant(
        "take_ignores_the_capacity",
        _PLAN,
        'require_fit("take", result, capacity)',
        "pass",
        ("take_error",),
    ),
    Mutant(
        "a_negative_index_is_mirrored",
        _INDEXED,
        "position + extent, position)",
        "-1 - position, position)",
        ("take_keeps_bits",),
    ),
    Mutant(
        "an_index_may_equal_the_extent",
        _STEPS,
        "int(given.max()) < extent:",
        "int(given.max()) <= extent:",
        ("stray_index_is_refused",),
    ),
    Mutant(
        "a_long_index_is_cut_to_32_bits",
        _INDEXED,
        "position.astype(extent.dtype)",
        'position.astype("int32").astype(extent.dtype)',
        ("stray_index_is_refused",),
    ),
    Mutant(
        "a_scatter_has_no_more_terms_than_cells",
        _PLAN,
        "for n in range(rank) if n != axis)",
        "for n in range(rank))",
        ("scatter_add_terms",),
    ),
    Mutant(
        "a_scatter_reads_past_its_source",
        _PLAN,
        "index[n] > source[n]",
        "index[n] > source[n] + 1",
        ("scatter_add_error",),
    ),
    Mutant(
        "a_scatter_takes_its_terms_backwards",
        _INDEXED,
        "_addition(x.dtype)), x, at, terms)",
        "_addition(x.dtype)), x, layout.flip(at, axis), layout.flip(terms, axis))",
        ("scatter_add_is_a_left_fold",),
    ),
    Mutant(
        "a_scatter_of_halves_rounds_at_each_term",
        _INDEXED,
        "_scattered(widened(x), axis, layout.reshaped(name, at, positions), widened(terms))",
        "_scattered(x, axis, layout.reshaped(name, at, positions), terms)",
        ("scatter_add_is_a_left_fold",),
    ),
    Mutant(
        "a_total_sees_the_next_value_of_the_first",
        "cellfold/ops/map_reduce.py",
        "following = combiner(*given)\n",
        "following = combiner(*((combiner(*given)[0], *given[1:]) if several else given))\n",
        ("totals_advance_together",),
    ),
]
