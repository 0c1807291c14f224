"""Mutants of the constructors, files, elementwise operations and reductions."""

from cellfold_laws.mutants import Mutant

_PLAN = "cellfold/plan/elements.py"
_SHAPES = "cellfold/plan/shapes.py"
_VIEWS = "cellfold/plan/views.py"
_FILES = "cellfold/files/__init__.py"
_FUNCTIONS = "cellfold/ir/scalar/functions.py"
_REDUCTIONS = "cellfold/ops/reductions.py"

MUTANTS = [
    Mutant(
        "storage_is_column_major",
        _VIEWS,
        "count_of(shape[axis + 1 :])",
        "count_of(shape[:axis])",
        ("storage_is_row_major",),
    ),
    Mutant(
        "a_full_machine_is_too_small",
        _SHAPES,
        "count_of(shape) <= capacity",
        "count_of(shape) < capacity",
        ("full_shape", "elementwise_shape"),
    ),
    Mutant(
        "from_list_takes_a_long_list",
        _PLAN,
        "if length != count_of(shape):\n        raise InvalidArgument",
        "if length < count_of(shape):\n        raise InvalidArgument",
        ("from_list_shape",),
    ),
    Mutant(
        "from_storage_blames_the_argument",
        _PLAN,
        'raise InvalidShape("from_storage"',
        'raise InvalidArgument("from_storage"',
        ("from_storage_shape",),
    ),
    Mutant(
        "item_of_nothing",
        _PLAN,
        "if count_of(shape) != 1:",
        "if count_of(shape) > 1:",
        ("item_needs_one_cell",),
    ),
    Mutant(
        "save_keeps_the_strides",
        _FILES,
        'borrow("save", data), order="C")',
        'borrow("save", data), order="F")',
        ("save_then_load_is_identity",),
    ),
    Mutant(
        "mismatch_names_the_right_shape_first",
        _PLAN,
        "ShapeMismatch(operation, common, shape)",
        "ShapeMismatch(operation, shape, common)",
        ("elementwise_error",),
    ),
    Mutant(
        "combine_swaps_its_operands",
        "cellfold/ops/user_functions.py",
        '_map("combine", fn, (a, b), opaque)',
        '_map("combine", fn, (b, a), opaque)',
        ("elementwise_bits",),
    ),
    Mutant(
        "maximum_is_a_comparison",
        _FUNCTIONS,
        'maximum = _primitive("maximum")',
        'maximum = _function("maximum", "anything", lambda x, y: where(x > y, x, y))',
        ("elementwise_bits", "reduction_is_a_left_fold"),
    ),
    Mutant(
        "bools_are_numbers",
        "cellfold/ir/primitives.py",
        '"numbers": lambda dtype: dtype != "bool"',
        '"numbers": lambda dtype: True',
        ("elementwise_never_casts",),
    ),
    Mutant(
        "indices_restart_in_each_band",
        "cellfold/tensor/by_bands.py",
        "[rows_of(stretched, rows) for rows in plan.ranges]",
        "[rows_of(stretched, rows._make((0, rows.size))) for rows in plan.ranges]",
        ("indexed_map_sees_position",),
    ),
    Mutant(
        "reduction_ignores_the_capacity",
        _PLAN,
        "    require_fit(operation, shape, capacity)\n",
        "    pass\n",
        ("reduce_error",),
    ),
    Mutant(
        "terms_are_taken_backwards",
        _PLAN,
        "reduced(len(source), folded, point)",
        "reduced(len(source), folded, (*point[:-1], point[-1] * -1 + terms[-1] - 1))",
        ("reduce_cell", "reduction_is_a_left_fold"),
    ),
    Mutant(
        "total_is_on_the_right",
        _REDUCTIONS,
        "trace_fold(name, op, x.dtype",
        "trace_fold(name, lambda total, x: op(x, total), x.dtype",
        ("reduction_is_a_left_fold",),
    ),
    Mutant(
        "axes_fold_in_the_order_listed",
        _PLAN,
        "tuple(sorted(distinct_axes(operation, source, axes)))",
        "distinct_axes(operation, source, axes)",
        ("several_axes_fold_as_one",),
    ),
]
