"""Mutants of band plans and banded storage."""

from cellfold_laws.mutants import Mutant

_PLAN = "cellfold/plan/bands.py"
_BANDING = "cellfold/plan/banding.py"
_STORAGE = "cellfold/tensor/storage.py"

MUTANTS = [
    Mutant(
        "band_rows_are_taken_as_global",
        _PLAN,
        "rows.first - image * height) * width",
        "rows.first) * width",
        ("global_index_ignores_partition",),
    ),
    Mutant(
        "an_odd_row_is_dropped",
        _PLAN,
        "count - half, depth - 1)",
        "half, depth - 1)",
        ("row_plan_covers_each_row_once",),
    ),
    Mutant(
        "first_half_is_the_larger",
        _PLAN,
        "half = count // 2",
        "half = (count + 1) // 2",
        ("row_plan_halves",),
    ),
    Mutant(
        "one_row_plan_for_all_images",
        _PLAN,
        "fork(*(row_plan(image * height, height, depth) for image in range(batch)))",
        "row_plan(0, batch * height, depth)",
        ("image_plan_crosses_no_image",),
    ),
    Mutant(
        "plans_nest_to_the_left",
        _PLAN,
        "min(place + 1, len(plans) - 1)",
        "min(len(plans) - place, len(plans) - 1)",
        ("image_plan_nests_right",),
    ),
    Mutant(
        "bands_may_leave_a_gap",
        _PLAN,
        ".end == ranges[place].first",
        ".end <= ranges[place].first",
        ("inspection_is_exact",),
    ),
    Mutant(
        "a_band_may_cross_by_one_row",
        _PLAN,
        "+ 1) * height",
        "+ 1) * height + 1",
        ("inspection_is_exact",),
    ),
    Mutant(
        "range_read_runs_to_the_band_end",
        _PLAN,
        "min(ours.end, theirs.end)",
        "ours.end",
        ("range_read_takes_the_overlap",),
    ),
    Mutant(
        "range_read_starts_at_the_band_start",
        _STORAGE,
        "[:, rows.first - band.rows.first : rows.end - band.rows.first]",
        "[:, : rows.size]",
        ("bands_hold_their_rows",),
    ),
    Mutant(
        "bands_pass_for_row_major",
        _PLAN,
        "return geometry.channels == 1 or",
        "return geometry.channels >= 1 or",
        ("split_then_gather_is_identity", "banding_never_shows"),
    ),
    Mutant(
        "band_buffers_overlap",
        _PLAN,
        "local_count(geometry, Rows(0, rows.first))",
        "rows.first * geometry.width",
        ("bands_own_their_buffers",),
    ),
    Mutant(
        "band_planes_are_as_large_as_images",
        _BANDING,
        "view.offset // plane * own_plane + view.offset % plane",
        "view.offset",
        ("banded_gather_reads_the_same_cell",),
    ),
    Mutant(
        "columns_may_run_into_the_next_row",
        _BANDING,
        "lies_within(across_columns, width)",
        "lies_within(across_columns, plane)",
        ("banded_gather_reads_the_same_cell",),
    ),
    Mutant(
        "maps_forget_their_bands",
        _BANDING,
        "    return best\n",
        "    return None\n",
        ("bands_are_kept",),
    ),
]
