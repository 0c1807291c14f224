"""Mutants of the layout operations that select from one tensor, and of the general gather."""

from cellfold_laws.mutants import Mutant

_PLAN = "cellfold/plan/layout.py"
_VIEWS = "cellfold/plan/views.py"
_MAPS = "cellfold/plan/index_maps.py"

MUTANTS = [
    Mutant(
        "reshape_compares_only_one_way",
        _PLAN,
        "if count_of(shape) != count_of(source):",
        "if count_of(shape) > count_of(source):",
        ("reshape_error",),
    ),
    Mutant(
        "reshape_refuses_empty_axes",
        _PLAN,
        "if any(extent < 0 for extent in shape):",
        "if any(extent <= 0 for extent in shape):",
        ("reshape_shape",),
    ),
    Mutant(
        "reshape_in_column_major_order",
        "cellfold/ops/bind.py",
        "array.reshape(operation.shape)",
        'array.reshape(operation.shape, order="F").copy()',
        ("reshape_cell",),
    ),
    Mutant(
        "transpose_takes_the_inverse_order",
        _PLAN,
        "    turned = tuple(",
        "    axes = tuple(map(axes.index, range(len(axes))))\n    turned = tuple(",
        ("transpose_shape", "transpose_cell"),
    ),
    Mutant(
        "transpose_takes_an_axis_twice",
        _PLAN,
        "if any(axis in counted[:place] for place, axis in enumerate(counted)):",
        "if False:",
        ("transpose_error",),
    ),
    Mutant(
        "first_axis_cannot_be_negative",
        _PLAN,
        "return -rank <= axis < rank",
        "return -rank < axis < rank",
        ("flip_shape", "reduce_shape"),
    ),
    Mutant(
        "negative_axes_wrap_twice",
        _PLAN,
        "return -rank <= axis < rank",
        "return -2 * rank <= axis < rank",
        ("flip_error",),
    ),
    Mutant(
        "reversal_starts_past_the_end",
        _VIEWS,
        "axis, view.shape[axis] - 1, view",
        "axis, view.shape[axis], view",
        ("gather_cell",),
    ),
    Mutant(
        "slice_needs_a_whole_last_step",
        _PLAN,
        "start + (count - 1) * step + 1",
        "start + count * step",
        ("slice_shape",),
    ),
    Mutant(
        "slice_takes_a_step_of_zero",
        _PLAN,
        "count < 0 or step < 1",
        "count < 0 or step < 0",
        ("slice_error",),
    ),
    Mutant(
        "slice_starts_in_steps",
        _PLAN,
        "index_maps.sliced(axis, start, step",
        "index_maps.sliced(axis, start * step, step",
        ("slice_cell",),
    ),
    Mutant(
        "broadcast_cannot_stretch_to_zero",
        _PLAN,
        "if broadcast(source, shape) != shape:",
        "if broadcast(source, shape) != shape or count_of(shape) < count_of(source):",
        ("broadcast_to_shape",),
    ),
    Mutant(
        "broadcast_takes_a_smaller_target",
        _PLAN,
        "if broadcast(source, shape) != shape:",
        "if broadcast(source, shape) is None:",
        ("broadcast_to_error",),
    ),
    Mutant(
        "stretched_axis_keeps_its_stride",
        _VIEWS,
        "0 if extent == 1 else step for",
        "step for",
        ("broadcast_to_cell",),
    ),
    Mutant(
        "upsample_refuses_a_scale_of_zero",
        _PLAN,
        "< 2 or scale < 0",
        "< 2 or scale <= 0",
        ("upsample_shape",),
    ),
    Mutant(
        "upsample_ignores_the_capacity",
        _PLAN,
        '    require_room("upsample_nearest", source, shape, capacity)\n',
        "    pass\n",
        ("upsample_error",),
    ),
    Mutant(
        "upsample_tiles_its_rows",
        _MAPS,
        "point[-2] // scale",
        "point[-2] % scale",
        ("upsample_cell",),
    ),
    Mutant(
        "gather_refuses_the_first_element",
        _VIEWS,
        "low >= 0 and high < count",
        "low > 0 and high < count",
        ("gather_shape",),
    ),
    Mutant(
        "gather_reads_one_past_the_end",
        _VIEWS,
        "low >= 0 and high < count",
        "low >= 0 and high <= count",
        ("gather_error",),
    ),
    Mutant(
        "copies_lose_the_sign_of_zero",
        "cellfold/ops/bind.py",
        "    step: Any = _step(name, operation, *layouts)\n",
        "    arrays = [np.where(x == 0, np.zeros((), x.dtype), x) for x in arrays]\n"
        "    step = _step(name, operation, *((x.shape, x.strides, x.dtype) for x in arrays))\n",
        ("layout_keeps_bits", "constructors_keep_bits"),
    ),
]
