"""Mutants of fusion, and of the eager calls that use it."""

from cellfold_laws.mutants import Mutant

_PLANS, _LOWERING = "cellfold/plan/fusing.py", "cellfold/program/bufferize.py"
_INLINING, _STRETCHES = "cellfold/program/fusion/inlining.py", "cellfold/ops/long_attention.py"
_HAZARDS, _ATTENTION = ("fusion_avoids_known_hazards",), ("attention_by_stretches_is_the_whole",)

MUTANTS = [
    Mutant(
        "inlined_digit_carries",
        _PLANS,
        "high >= it.extent",
        "high > it.extent",
        ("inlined_loops_read_what_the_producer_read",),
    ),
    Mutant(
        "row_reaches_into_the_next",
        _PLANS,
        "high >= stride",
        "high > stride",
        ("turns_keep_to_their_rows",),
    ),
    Mutant(
        "grid_ignores_a_later_loop",
        _PLANS,
        "all(cut % end == 0 for cut in cuts if cut > end)",
        "True",
        ("nests_start_with_their_grid",),
    ),
    Mutant(
        "inlined_producer_takes_the_last_place",
        _INLINING,
        "(*given[:place], inline(cell, *given[kept:]), *given[place:kept])",
        "(*given[:kept], inline(cell, *given[kept:]))",
        (*_HAZARDS, "fusion_keeps_bits"),
    ),
    Mutant(
        "two_views_of_a_value_read_as_one",
        _INLINING,
        "(value, nest.loops.view(1 + n))",
        "(value, n * 0)",
        _HAZARDS,
    ),
    Mutant(
        "group_ignores_how_it_is_read",
        "cellfold/program/fusion/grouping.py",
        "math.gcd(producer.rows(0), *(reader.rows(operand) for reader, operand in uses))",
        "producer.rows(0)",
        _HAZARDS,
    ),
    Mutant(
        "root_overwrites_what_other_blocks_read",
        _LOWERING,
        "member.keeps_to(1 + number, fused.grid) and last",
        "last",
        _HAZARDS,
    ),
    Mutant(
        "scratch_overwritten_while_it_is_needed",
        _LOWERING,
        " and it not in later",
        "",
        _HAZARDS,
    ),
    Mutant(
        "local_operands_share_their_scratch",
        "cellfold/execute/sweeps.py",
        "else numbers[number] - operands]",
        "else 0]",
        ("fused_programs_run_as_defined",),
    ),
    Mutant(
        "eager_program_reads_a_reversed_array_forwards",
        "cellfold/program/eager.py",
        "at = offset_of(counters(len(shape)), strides) - span.offset // size",
        "at = offset_of(counters(len(shape)), list(map(abs, strides)))",
        ("large_composite_is_its_operations",),
    ),
    Mutant("masked_value_may_be_infinite", _STRETCHES, " and value < np.inf", "", _ATTENTION),
    Mutant("masked_score_may_overflow", _STRETCHES, "2.0**100", "2.0**1000", _ATTENTION),
    Mutant(
        "total_of_negative_zero_goes_unseen",
        _STRETCHES,
        "if skips and _has_negative_zero(np.asarray(result)):",
        "if False:",
        _ATTENTION,
    ),
    Mutant(
        "wide_product_sums_in_single_precision",
        "cellfold/ir/products.py",
        "else (total, total)",
        "else (total, dtypes.wide(dtype))",
        ("wide_product_is_its_fold",),
    ),
]
