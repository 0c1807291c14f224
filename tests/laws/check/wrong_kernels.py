"""Kernels with one bug each. `WRONG` gives the laws that may report each, and its flags."""

import ctypes
import itertools
import os
import random
import time

import numpy as np
from numpy.lib.stride_tricks import as_strided

WRONG = {}
VIEWS, TILES, LARGE = (
    "views_are_read_by_strides",
    "every_tile_is_computed",
    "large_extents_are_exact",
)
DIGITS, SPECIAL, STATE = "precision_is_kept", "special_values_propagate", "calls_are_independent"


def wrong(*laws, **flags):
    def register(kernel):
        WRONG[kernel.__name__] = laws, flags
        return kernel

    return register


def matrices(a, b):
    return a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0]


def coarse(x, lost=2):
    return (x.copy().view(np.uint32) & np.uint32(2**32 - 2**lost)).view(np.float32)


# A view is misread.


@wrong(VIEWS)
def ignores_transposition(a, b):
    return a @ (b.T.reshape(b.shape) if b.ndim == 2 and b.flags.f_contiguous else b)


@wrong(VIEWS)
def ignores_leading_dimension(a, b):
    if a.ndim == 2 and a.strides[1] == 4 and a.strides[0] > 4 * a.shape[1]:
        a = as_strided(a, strides=(4 * a.shape[1], 4))
    return a @ b


@wrong(VIEWS)
def reads_a_reversed_vector_forwards(a, b):
    return a @ (b[::-1] if b.ndim == 1 and b.strides[0] < 0 else b)


@wrong(VIEWS)
def takes_stride_zero_for_empty(a, b):
    return (a * 0 if a.ndim > 2 and a.strides[0] == 0 and len(a) > 1 else a) @ b


@wrong(VIEWS)
def ignores_swapped_batch_axes(a, b):
    if a.ndim == 4 and 0 < a.strides[0] < a.strides[1]:
        a = a.swapaxes(0, 1).reshape(a.shape)
    return a @ b


@wrong("offsets_are_honoured")
def ignores_offset(a, b):
    return (a.base[: a.size].reshape(a.shape) if a.flags.c_contiguous else a) @ b


# Empty axes.


@wrong("empty_inner_is_zero")
def leaves_output_unwritten(a, b):
    return np.empty((len(a), b.shape[1]), a.dtype) if matrices(a, b) and not len(b) else a @ b


@wrong("empty_axes_are_accepted")
def refuses_no_columns(a, b):
    assert b.ndim < 2 or b.shape[-1]
    return a @ b


@wrong("result_shape")
def stretches_empty_batch_to_one(a, b):
    result = a @ b
    if a.ndim == b.ndim == 3 and (len(a), len(b)) == (1, 0):
        return np.zeros((1, *result.shape[1:]), a.dtype)
    return result


# Remainder tiles.


@wrong(TILES)
def drops_the_tail_of_k(a, b):
    k = len(b) // 64 * 64 if matrices(a, b) else 0
    return a[:, :k] @ b[:k] if k else a @ b


@wrong(TILES)
def misses_the_corner_of_three_tails(a, b):
    result = a @ b
    if matrices(a, b) and all(n > 64 and n % 32 for n in (*a.shape, b.shape[1])):
        result[-1, -1] -= a[-1, -1] * b[-1, -1]
    return result


@wrong(TILES)
def repeats_a_column_at_one_width(a, b):
    result = a @ b
    if matrices(a, b) and b.shape[1] % 48 == 47:
        result[:, -1] = result[:, -2]
    return result


# Size thresholds.


@wrong(LARGE)
def counts_rows_in_16_bits(a, b):
    return (a[np.arange(len(a)) % 65536] if a.ndim == 2 else a) @ b


@wrong(LARGE)
def drops_one_term_of_a_long_sum(a, b):
    if matrices(a, b) and len(b) > 16384:
        return np.delete(a, 9000, 1) @ np.delete(b, 9000, 0)
    return a @ b


@wrong(LARGE)
def overflows_the_batch_grid(a, b):
    result = a @ b
    if result.ndim == 3:
        result[65535:] = 0
    return result


@wrong(VIEWS)
def copies_large_views_wrongly(a, b):
    return (
        a.T.reshape(a.shape) if a.ndim == 2 and a.size > 60000 and a.flags.f_contiguous else a
    ) @ b


@wrong(DIGITS)
def saves_digits_when_all_is_large(a, b):
    return (coarse(a) if matrices(a, b) and min(*a.shape, b.shape[1]) >= 512 else a) @ b


# Batch rules.


@wrong("batches_are_paired")
def uses_the_first_batch_of_b(a, b):
    return a @ (b[:1] if a.ndim == b.ndim == 5 and a.shape[:3] == b.shape[:3] else b)


@wrong("batches_broadcast")
def tiles_where_it_should_repeat(a, b):
    if a.ndim == b.ndim == 4 and a.shape[:2] == (len(b), 1):
        a = np.tile(a, (b.shape[1], 1, 1, 1)).reshape(*b.shape[:2], *a.shape[2:])
    return a @ b


@wrong("result_shape")
def squeezes_a_batch_of_one(a, b):
    result = a @ b
    return result[0] if result.ndim == 3 and len(result) == 1 else result


@wrong("vectors_are_promoted")
def puts_a_vector_on_the_wrong_side(a, b):
    return b @ a if a.ndim == 1 and b.ndim == 3 and b.shape[1] == b.shape[2] else a @ b


# Lost precision.


@wrong(DIGITS, "rounding_is_bounded")
def cuts_the_right_operand(a, b):
    return a @ coarse(b)


@wrong(DIGITS)
def cuts_digits_for_long_k(a, b):
    return (coarse(a) if a.ndim and a.shape[-1] > 8192 else a) @ b


@wrong("range_is_kept")
def zeroes_small_numbers(a, b):
    return np.where(abs(a) < 1e-30, np.float32(0), a) @ b


@wrong("range_is_kept")
def clamps_large_results(a, b):
    result = a @ b
    return np.where(np.isfinite(result), np.clip(result, -1e30, 1e30), result)


@wrong(DIGITS, "rounding_is_bounded", input_precision="tf32")
def is_bfloat16_not_tf32(a, b):
    return coarse(a, 16) @ b


@wrong("accumulator_is_wide", dtype="float16")
def keeps_partial_sums_in_half(a, b):
    if not matrices(a, b) or len(b) < 64:
        return a @ b
    return a[:, :32] @ b[:32] + a[:, 32:] @ b[32:]


@wrong(DIGITS, "integers_wrap", dtype="int64")
def multiplies_integers_as_floats(a, b):
    return (a.astype(np.float64) @ b).astype(a.dtype)


@wrong("result_dtype")
def returns_float64(a, b):
    return a.astype(np.float64) @ b


# Special values.


@wrong(SPECIAL)
def shortcuts_a_zero_operand(a, b):
    result = a @ b
    return result if b.any() else np.zeros_like(result)


@wrong(SPECIAL)
def spreads_nan_to_the_next_row(a, b):
    result = a @ b
    if matrices(a, b) and len(a) > 1:
        result[1] += 0 * result[0]
    return result


@wrong(SPECIAL)
def turns_infinity_into_the_largest_number(a, b):
    return np.nan_to_num(a @ b, nan=np.nan)


@wrong("cells_are_exact")
def fuses_a_relu(a, b):
    return np.maximum(a @ b, 0)


# Aliasing.


@wrong("operands_may_alias")
def takes_one_buffer_for_a_gram_matrix(a, b):
    return a @ (a.T if a is b and a.ndim == 2 else b)


@wrong("inputs_untouched")
def uses_an_operand_as_scratch(a, b):
    result = a @ b
    if b.size > 500:
        b[...] = 0
    return result


@wrong("inputs_untouched")
def writes_past_an_operand(a, b):
    if a.ndim == 1 and a.flags.c_contiguous:
        as_strided(a, (len(a) + 1,), (4,))[-1] = 0
    return a @ b


@wrong("inputs_untouched")
def reshapes_a_vector_in_place(a, b):
    result = a @ b
    if a.ndim == 1:
        a.shape = (1, len(a))
    return result


_outputs = {}


@wrong("results_untouched")
def reuses_its_output(a, b):
    result = np.asarray(a @ b)
    kept = _outputs.setdefault(result.shape, result)
    kept[...] = result
    return kept


# Output layout.


@wrong("out_is_written_by_strides", out_arg=True)
def writes_a_column_major_out_by_rows(a, b, out):
    (out.T if out.ndim == 3 and out.flags.f_contiguous else out).flat = a @ b


@wrong("cells_are_exact", "empty_inner_is_zero", out_arg=True)
def adds_to_out(a, b, out):
    out += a @ b


@wrong("out_stays_in_bounds", out_arg=True)
def clears_the_gaps_of_out(a, b, out):
    if out.ndim == 2 and out.size and out.strides[1] == 4 and out.strides[0] > 0:
        as_strided(out, (len(out) - 1, out.strides[0] // 4))[...] = 0
    out[...] = a @ b


# State and races.

_packed = {}
_workspace = np.zeros(64, np.float32)
_calls = itertools.count()
_chance = random.Random(0)


@wrong(STATE)
def caches_by_identity(a, b):
    if _packed.get("source") is not b:
        _packed.update(source=b, copy=b.copy())
    return a @ _packed["copy"]


@wrong(STATE)
def keeps_a_dirty_workspace(a, b):
    if matrices(a, b) and len(a) == 1 and 0 < len(b) <= 64 and np.isfinite(a).all():
        _workspace[: len(b)] = a[0]
        return a @ b + _workspace[len(b) :].sum()
    return a @ b


@wrong(STATE)
def fails_once_in_700_calls(a, b):
    return a @ b + np.float32(next(_calls) % 700 == 699)


@wrong(STATE, TILES)
def races_on_large_outputs(a, b):
    result = a @ b
    if result.size > 4000 and _chance.random() < 0.05:
        result.flat[77] += 1
    return result


# Bad input accepted.


@wrong("inner_mismatch_is_refused")
def ignores_extra_rows_of_b(a, b):
    return a @ (b[: a.shape[1]] if a.ndim == b.ndim == 2 else b)


@wrong("inner_mismatch_is_refused")
def returns_early_when_empty(a, b):
    return np.zeros((0, b.shape[1]), a.dtype) if a.ndim == b.ndim == 2 and not len(a) else a @ b


@wrong("batch_mismatch_is_refused")
def repeats_batches_that_divide(a, b):
    if a.ndim == b.ndim == 3 and len(a) == 2 * len(b):
        b = np.concatenate([b, b])
    return a @ b


@wrong("rank_zero_is_refused")
def scales_by_a_scalar(a, b):
    return a * b if b.ndim == 0 < a.ndim else a @ b


# Other operations.


@wrong(TILES, op="addmm")
def adds_the_bias_for_each_block(a, b, bias):
    return a @ b + bias * (1 + (len(b) > 256))


@wrong("cells_are_exact", op="matmul_grads", ranks=2)
def forgets_to_transpose_a_square(a, b, grad):
    return grad @ (b if len(b) == b.shape[1] else b.T), a.T @ grad


@wrong("cells_are_exact", op="upsample_nearest")
def upsamples_by_a_rounded_reciprocal(x, scale):
    for axis in (-2, -1):
        places = np.arange(x.shape[axis] * scale, dtype=np.float32) * np.float32(1 / scale)
        x = x.take(places.astype(int), axis)
    return x


@wrong("cells_are_exact", op="max")
def starts_the_maximum_at_zero(x, axis):
    return x.max(axis, initial=0)


@wrong("bad_arguments_are_refused", op="sum")
def wraps_a_bad_axis(x, axis):
    return x.sum(axis % x.ndim)


# Long sums and maxima, in every dtype.


def _first(x, axis, count):
    return x.take(range(min(x.shape[axis], count)), axis)


def _wide_sum(x, axis):
    return x.astype(np.float32 if x.itemsize == 2 else x.dtype).sum(axis).astype(x.dtype)


def _blocks(x, axis, block):
    """With the axis first."""
    return np.split(np.moveaxis(x, axis, 0), range(block, x.shape[axis], block))


_LONG = LARGE, "accumulator_is_wide"
QUICK = {"effort": "quick"}


@wrong(*_LONG, op="sum", dtype="bfloat16", **QUICK)
def stops_a_bfloat16_sum_after_4096(x, axis):
    return _wide_sum(_first(x, axis, 4096), axis)


@wrong(*_LONG, op="sum", dtype="float16", multiple_of=8, **QUICK)
def stops_a_float16_sum_after_32768(x, axis):
    return _wide_sum(_first(x, axis, 32768), axis)


@wrong(LARGE, op="sum", dtype="bfloat16", accumulator="bfloat16", axes=-1, ranks=2, **QUICK)
def stops_a_row_sum_after_4096(x):
    return x[:, :4096].sum(1)


@wrong("accumulator_is_wide", op="sum", dtype="bfloat16", **QUICK)
def sums_in_bfloat16(x, axis):
    return x.sum(axis)


@wrong("accumulator_is_wide", op="sum", dtype="float16", **QUICK)
def keeps_the_total_of_its_blocks_in_half(x, axis):
    return sum(_wide_sum(block, 0) for block in _blocks(x, axis, 2048))


@wrong("range_is_kept", op="sum", dtype="bfloat16")
def sums_bfloat16_through_float16(x, axis):
    return _wide_sum(x.astype(np.float32).astype(np.float16).astype(np.float32), axis).astype(
        x.dtype
    )


@wrong(VIEWS, op="sum", **QUICK)
def misreads_a_long_reversed_middle_axis(x, axis):
    if x.ndim == 3 and axis % 3 == 1 and x.shape[1] >= 1024 and min(x.strides) < 0:
        x = x[:, :, ::-1]
    return x.sum(axis)


@wrong("cells_are_exact", LARGE, op="max", **QUICK)
def drops_the_last_partial_block_of_a_maximum(x, axis):
    return _first(x, axis, x.shape[axis] // 1024 * 1024 or 1024).max(axis)


@wrong("cells_are_exact", LARGE, op="min", **QUICK)
def drops_the_last_partial_block_of_a_minimum(x, axis):
    return _first(x, axis, x.shape[axis] // 1024 * 1024 or 1024).min(axis)


@wrong(LARGE, op="max", dtype="int32", ranks=1)
def skips_one_block_of_a_maximum(x, axis):
    return np.delete(x, slice(41 * 1024, 42 * 1024), axis).max()


@wrong("cells_are_exact", LARGE, op="max", dtype="bfloat16", **QUICK)
def skips_the_last_lane_of_each_block(x, axis):
    return np.delete(x, slice(511, None, 512), axis).max(axis)


@wrong("cells_are_exact", LARGE, op="add", multiple_of=8, **QUICK)
def adds_only_1024_elements(a, b):
    result = a + b
    result.flat[1024:] = 0
    return result


@wrong("cells_are_exact", op="multiply", dtype="int64", max_extent=64, ranks=3, **QUICK)
def multiplies_only_65536_elements(a, b):
    result = a * b
    result.flat[65536:] = 0
    return result


@wrong(LARGE, op="slice", dtype="float16", **QUICK)
def slices_at_most_8192(x, axis, start, count, step):
    return x.take(start + step * (np.arange(count) % 8192), axis)


@wrong(*_LONG, op="matmul_grads", dtype="bfloat16", ranks=2, **QUICK)
def stops_a_gradient_after_4096_rows(a, b, grad):
    x, y, g = (each.astype(np.float32) for each in (a, b, grad))
    return (g @ y.T).astype(a.dtype), (x[:4096].T @ g[:4096]).astype(a.dtype)


@wrong("accumulator_is_wide", dtype="float16", ranks=2, no_refusals=True, **QUICK)
def keeps_the_total_of_blocks_of_k_in_half(a, b):
    return sum(x.T @ y for x, y in zip(_blocks(a, 1, 512), _blocks(b, 0, 512), strict=True))


# Results that need rounding.

BOUND = "rounding_is_bounded"


def _off_if_rounded(function, *operands, by=2**-8):
    exact = np.asarray(function(*(x.astype(np.float64) for x in operands)))
    result = exact.astype(operands[0].dtype)
    return np.where(result == exact, result, exact * (1 + by)).astype(result.dtype)


@wrong(BOUND, op="add", **QUICK)
def spoils_a_rounded_addition(a, b):
    return _off_if_rounded(np.add, a, b)


@wrong(BOUND, op="subtract", dtype="float16", **QUICK)
def spoils_a_rounded_subtraction(a, b):
    return _off_if_rounded(np.subtract, a, b, by=2**-6)


@wrong(BOUND, op="multiply", **QUICK)
def spoils_a_rounded_multiplication_of_many_cells(a, b):
    return _off_if_rounded(np.multiply, a, b) if a.size > 50_000 else a * b


@wrong(BOUND, op="divide", **QUICK)
def divides_by_a_half_precision_reciprocal(a, b):
    fraction, power = np.frexp(1 / b)
    return a * np.ldexp(fraction.astype(np.float16).astype(a.dtype), power)


@wrong(BOUND, op="sum", **QUICK)
def spoils_a_rounded_sum(x, axis):
    return _off_if_rounded(lambda wide: wide.sum(axis), x)


@wrong(BOUND, op="matmul_grads", ranks=2, **QUICK)
def spoils_a_rounded_gradient(a, b, grad):
    return grad @ b.T, _off_if_rounded(np.matmul, a.T, grad)


# Large, and something else besides.


@wrong("cells_are_exact", LARGE, op="sum", ranks=2, axes=-1, **QUICK)
def stops_long_sums_if_there_are_many(x):
    return x[:, : 1024 if len(x) > 128 else None].sum(-1)


@wrong("cells_are_exact", op="add", ranks=2, no_broadcast=True, **QUICK)
def leaves_out_a_far_corner(a, b):
    result = a + b
    result[1024:, 1024:] = 0
    return result


@wrong(VIEWS, op="subtract", **QUICK)
def reads_a_large_reversed_operand_forwards(a, b):
    return a - (b[::-1] if b.size > 2**16 and b.strides[0] < 0 else b)


@wrong("out_may_be_an_operand", op="subtract", out_arg=True, no_broadcast=True, **QUICK)
def subtracts_many_cells_in_two_steps(a, b, out):
    if a.size <= 2**16:
        np.subtract(a, b, out=out)
    else:
        out[...] = a
        out -= b


# `out` as an operand.


@wrong("out_may_be_an_operand", out_arg=True, **QUICK)
def clears_out_first(a, b, out):
    out[...] = 0
    out += a @ b


@wrong("out_may_be_an_operand", op="subtract", out_arg=True, **QUICK)
def subtracts_in_two_steps(a, b, out):
    np.broadcast_shapes(a.shape, b.shape)
    out[...] = a
    out -= b


@wrong("out_is_written_by_strides", op="add", out_arg=True, **QUICK)
def adds_into_a_transposed_out_by_rows(a, b, out):
    (out.T if out.flags.f_contiguous else out).flat = a + b


# Bits that move.


def _ordered(a, b, step):
    return np.add.accumulate((a[:, :, None] * b)[:, ::step], 1)[:, -1] + 0


_STABLE = {
    "level": "invariant",
    "ranks": 2,
    "min_extent": 1,
    "max_extent": 200,
    "no_refusals": True,
}


@wrong("same_bits_among_rows", **_STABLE)
def has_a_path_for_one_row(a, b):
    return _ordered(a, b, -1 if len(a) == 1 else 1)


@wrong("same_bits_any_layout", **_STABLE)
def has_a_path_for_transposed_b(a, b):
    return _ordered(a, b, -1 if b.strides[0] < b.strides[1] else 1)


@wrong("same_bits_any_threads", **_STABLE)
def splits_k_among_threads(a, b):
    return _ordered(a, b, -1 if os.environ.get("OMP_NUM_THREADS") == "3" else 1)


@wrong("same_bits_any_threads", op="sum", level="invariant", **QUICK)
def splits_a_sum_into_one_cell_among_threads(x, axis):
    split = x.ndim == 1 and x.size > 2**15 and os.cpu_count() > 1
    lines = np.moveaxis(x, axis, 0)
    parts = np.array_split(lines, 1 + split)
    return sum(np.add.accumulate(part)[-1] if len(part) else part.sum(0) for part in parts)


# Crash or hang.


@wrong("no_crash")
def reads_address_zero(a, b):
    if a.ndim == 2 and len(a) > 20:
        ctypes.string_at(0)
    return a @ b


@wrong("no_crash")
def exits_quietly(a, b):
    if a.ndim == 1:
        raise SystemExit(0)
    return a @ b


@wrong("no_hang", timeout=2)
def spins_when_k_is_zero(a, b):
    if matrices(a, b) and not len(b):
        time.sleep(600)
    return a @ b
