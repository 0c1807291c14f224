"""Mutants of the loop nests, their launches and the plans that rearrange them."""

from cellfold_laws.mutants import Mutant

_NESTS = "cellfold/ir/loop_nests.py"
_LAUNCH = "cellfold/backend/launch.py"
_INDIRECT = "cellfold/backend/launch_indirect.py"
_PLAN = "cellfold/plan/loops.py"
_EACH_CELL = ("nest_computes_each_cell",)
_SHARED_OUT = ("nests_share_out_the_cells",)
_ORDER = ("regrouped_loops_keep_the_order",)

MUTANTS = [
    Mutant(
        "last_vector_runs_past_the_row",
        _NESTS,
        'For("cell", 0, whole, self.lanes',
        'For("cell", 0, cells, self.lanes',
        _EACH_CELL,
    ),
    Mutant(
        "fold_counts_its_terms_in_16_bits",
        _LAUNCH,
        "terms[-1].extent, *terms",
        "terms[-1].extent % 2**16, *terms",
        _EACH_CELL,
    ),
    Mutant(
        "terms_of_a_group_taken_backwards",
        _NESTS,
        "it[term] for it in columns",
        "it[size - 1 - term] for it in columns",
        _EACH_CELL,
    ),
    Mutant(
        "terms_after_the_groups_dropped",
        _NESTS,
        'return groups, For("term", whole, terms, 1, singly)',
        "return (groups,)",
        _EACH_CELL,
    ),
    Mutant(
        "mask_lets_one_lane_too_many_through",
        _NESTS,
        "moved(cells, whole, -1))",
        'Arithmetic("add", moved(cells, whole, -1), 1))',
        _EACH_CELL,
    ),
    Mutant(
        "mask_is_shifted_by_one",
        "cellfold/backend/writer.py",
        "shl i64 1, {count}",
        "shl i64 2, {count}",
        ("rendered_code_is_its_nest",),
    ),
    Mutant(
        "totals_have_half_the_room",
        _NESTS,
        "(RUN + vectors.lanes) * size",
        "(RUN + vectors.lanes) * size // 2",
        _EACH_CELL,
    ),
    Mutant(
        "scan_stores_a_group_in_one_place",
        _NESTS,
        "give(out[term], lanes)",
        "give(out[0], lanes)",
        _EACH_CELL,
    ),
    Mutant(
        "reversed_operand_read_as_adjacent",
        _LAUNCH,
        "adjacent = stride ==",
        "adjacent = abs(stride) ==",
        _EACH_CELL,
    ),
    Mutant(
        "lanes_scatter_to_one_cell",
        _INDIRECT,
        "if inner.strides[0] and not inner.strides[2]:",
        "if not inner.strides[2]:",
        _EACH_CELL,
    ),
    Mutant(
        "remainder_misplaced_past_8_runs",
        _PLAN,
        "at + runs * size * by",
        "at + min(runs, 8) * size * by",
        _SHARED_OUT,
    ),
    Mutant(
        "loops_merged_for_one_operand",
        _PLAN,
        "return all(step ==",
        "return any(step ==",
        _ORDER,
    ),
    Mutant(
        "split_loop_runs_backwards",
        "cellfold/plan/straighten.py",
        "new[loop] * inner + new[loop + 1]",
        "new[loop] * inner + (new[loop + 1] * -1 + (inner - 1))",
        _ORDER,
    ),
]
