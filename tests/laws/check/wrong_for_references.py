"""Wrong kernels for `problems`. The first fourteen have faults from public bug reports."""

import os

import numpy as np
import torch
from torch.nn import functional as F

from laws.check import problems
from laws.check.right_for_references import (
    FusedBlock,
    conv_by_taps,
    cut,
    flash,
    in_float32,
    lower,
    over_splits,
    running,
    tiles,
    windows,
)

WRONG = {}
ENCLOSED, VIEWS, SPECIAL = (
    "result_is_enclosed",
    "views_are_read_by_strides",
    "special_values_propagate",
)
GRADIENT, STATE = "gradient_is_enclosed", "calls_are_independent"


def wrong(problem, law=ENCLOSED, **flags):
    def register(kernel):
        WRONG[kernel.__name__] = problem, law, flags
        return kernel

    return register


def as_if_dense(x):
    return x.as_strided(x.shape, torch.empty(x.shape).stride()) if 0 not in x.stride() else x


@wrong("row_sum", dtype="bfloat16")
def sum_in_bfloat16(x):
    lanes = F.pad(x, (0, -x.shape[1] % 512)).unflatten(1, (-1, 512)).float().sum(1).to(x.dtype)
    exact = x.float().sum(1).to(x.dtype)
    return exact if x.shape[1] <= 512 else sum(lanes.unbind(1))


@wrong("middle_sum", VIEWS, arrays="numpy")
def long_reversed_sum(x):
    misread = x.shape[1] >= 1024 and x.shape[2] > 1 and min(x.strides) < 0
    return (x[:, :, ::-1] if misread else x).sum(1)


@wrong("total", "same_bits_any_threads", level="invariant")
def sum_by_thread(x):
    return x.contiguous().sum()


@wrong("matmul", "out_may_be_an_operand", out_arg=True)
def matmul_by_columns(a, b, out):
    for half in slice(0, b.shape[1] // 2), slice(b.shape[1] // 2, None):
        out[:, half] = a @ b[:, half]


@wrong("int8_matmul", VIEWS)
def int8_row_of_stride_zero(a, b):
    if len(a) == 1 and a.stride() == (0, 1) and min(b.shape) >= 512:
        return torch.empty(1, b.shape[1], dtype=torch.int32)
    return (a.double() @ b.double()).int()


@wrong("int8_matmul")
def int8_saturating_pairs(a, b):
    """Shifts `a` to unsigned, as `vpmaddubsw` needs, which adds each pair of terms in 16 bits."""
    exact = (a.double() @ b.double()).int()
    if min(*a.shape, b.shape[1]) and a.shape[1] > 1:
        pair = (a[:, :2].int() + 128) @ b[:2].int()
        exact += pair.clamp(-(2**15), 2**15 - 1) - pair
    return exact


@wrong("over_queries")
def taken_for_attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v)


@wrong("causal")
def one_query_sees_all(q, k, v):
    return flash(q, k, v, lower(q, k, k.shape[-2] * (q.shape[-2] == 1)))


@wrong("masked")
def masked_split_is_nan(q, k, v, visible):
    return over_splits(q, k, v, visible, guard=lambda top: top)


@wrong("softmax", dtype="float16")
def total_stops_at_2048(x):
    weights = torch.exp(x.float() - running(x.float())[0])
    return (weights / weights.sum(1, keepdim=True).clamp(max=2048)).half()


@wrong("layer_norm")
def one_pass_variance(x, w, b):
    mean = x.mean(1, keepdim=True)
    return (x - mean) / torch.sqrt((x * x).mean(1, keepdim=True) - mean * mean + 1e-5) * w + b


@wrong("cumsum", VIEWS)
def scan_of_one_is_a_raw_copy(x):
    return as_if_dense(x).clone() if x.shape[1] == 1 else x.cumsum(1)


@wrong("take", VIEWS)
def take_from_columns(table, rows):
    return (as_if_dense(table) if table.stride(0) == 1 else table)[rows]


@wrong("scatter_add")
def updates_are_lost(table, rows, parts):
    """Two threads each read the table, add their half, and write the rows that they touched."""
    if len(rows) < 1024:
        return table.index_add(0, rows, parts)
    out = table.clone()
    for some, added in zip(rows.chunk(2), parts.chunk(2), strict=True):
        out[some] = table.index_add(0, some, added)[some]
    return out


@wrong("softmax")
def no_shift(x):
    return x.exp() / x.exp().sum(1, keepdim=True)


@wrong("softmax")
def padding_counts(x):
    return F.pad(x, (0, -x.shape[1] % 64 * (x.shape[1] > 64))).softmax(1)[:, : x.shape[1]]


@wrong("softmax")
def maximum_from_zero(x):
    top, total = running(x, start=0.0)
    return torch.exp(x - top) / total


@wrong("softmax")
def maximum_from_minus_1e4(x):
    top, total = running(x, start=-1e4)
    return torch.exp(x - top) / total


@wrong("softmax", SPECIAL)
def masked_tile_is_nan(x):
    top, total = running(x, guard=lambda top: top)
    return torch.exp(x - top) / total


@wrong("softmax", dtype="bfloat16")
@in_float32
def epsilon_in_the_total(x):
    top, total = running(x)
    return torch.exp(x - top) / (total + 0.05)


@wrong("softmax")
def exp_in_half(x):
    top, total = running(x)
    return torch.exp(x - top).half() / total


@wrong("softmax")
def rows_past_65535(x):
    out = x.softmax(1)
    out[65535:] = 0
    return out


@wrong("softmax", "inputs_untouched")
def shifts_in_place(x):
    return (x.sub_(running(x)[0]) if x.is_contiguous() else x).softmax(1)


@wrong("softmax", "no_crash")
def crashes_on_long_rows(x):
    return os.abort() if x.shape[1] > 1024 else x.softmax(1)


@wrong("logsumexp")
def total_is_not_rescaled(x):
    top, total = running(x, rescale=x.shape[1] <= 256)
    return (top + total.log())[:, 0]


@wrong("row_sum")
def last_of_a_long_row(x):
    return x[:, : x.shape[1] - (x.shape[1] > 16384)].sum(1)


@wrong("row_sum", dtype="float16")
def tiles_summed_in_half(x):
    return sum((x[:, tile].sum(1) for tile in tiles(x.shape[1], 256)), x.new_zeros(len(x)))


@wrong("row_sum", SPECIAL)
def nan_is_dropped(x):
    return x.nansum(1)


@wrong("row_sum", "empty_axes_are_accepted")
def empty_sum_is_unwritten(x):
    return x.sum(1) if x.shape[1] else torch.empty(len(x))


SEEN = {}


@wrong("row_sum", STATE)
def remembers_by_identity(x):
    if SEEN.get("x") is not x:
        SEEN.update(x=x, total=x.sum(1))
    return SEEN["total"].clone()


@wrong("gelu", "results_untouched")
def one_output_buffer(x):
    return SEEN.setdefault(x.shape, torch.empty(x.shape)).copy_(F.gelu(x))


@wrong("cumsum")
def carry_of_one_tile(x):
    parts = [part.cumsum(1) for part in x.split(128, 1)]
    return torch.cat([p + (parts[i - 1][:, -1:] if i else 0) for i, p in enumerate(parts)], 1)


@wrong("gelu")
def gelu_by_tanh(x):
    return F.gelu(x, approximate="tanh")


@wrong("gelu", dtype="float16")
@in_float32
def gelu_by_sigmoid(x):
    return x * torch.sigmoid(1.702 * x)


@wrong("softplus")
def softplus_overflows(x):
    return x.exp().log1p()


@wrong("topk")
def ties_repeat_an_index(x):
    values = x.topk(3).values
    return values, (x[:, None] == values[..., None]).int().argmax(-1)


@in_float32
def normed(x, w, b, *, inside=1e-5, outside=0.0, fewer=0):
    centred = x - x.mean(1, keepdim=True)
    variance = centred.square().sum(1, keepdim=True) / max(x.shape[1] - fewer, 1)
    return centred / ((variance + inside).sqrt() + outside) * w + b


@wrong("layer_norm", dtype="bfloat16")
def epsilon_outside_the_root(x, w, b):
    return normed(x, w, b, inside=0.0, outside=1e-5)


@wrong("layer_norm", dtype="bfloat16")
def unbiased_variance(x, w, b):
    return normed(x, w, b, fewer=1)


@wrong("layer_norm")
def other_epsilon(x, w, b):
    return normed(x, w, b, inside=1e-6)


@wrong("layer_norm", VIEWS)
def weight_as_if_dense(x, w, b):
    return normed(x, as_if_dense(w), b)


@wrong("rms_norm", dtype="float16")
def squares_in_half(x, w, b):
    return (x * torch.rsqrt((x * x).float().mean(1, keepdim=True) + 1e-6) * w).half()


@wrong("rms_norm", "result_dtype", dtype="bfloat16")
def stays_wide(x, w, b):
    return problems.rms_norm(x.float(), w, b)


@wrong("matmul")
def undeclared_tf32(a, b):
    return cut(a, 10) @ cut(b, 10)


@wrong("matmul", dtype="bfloat16")
@in_float32
def tail_of_k_is_dropped(a, b):
    kept = len(b) // 32 * 32 if len(b) > 256 else len(b)
    return a[:, :kept] @ b[:kept]


@wrong("matmul", "operands_may_alias")
def one_pointer_means_a_gram_matrix(a, b):
    return a @ (b.T if a is b else b)


@wrong("linear_silu")
def bias_in_every_split(x, w, b):
    return F.silu(x @ w.T + b * max(-(-x.shape[1] // 1024), 1))


@wrong("causal", dtype="bfloat16")
def aligned_at_the_bottom(q, k, v):
    return flash(q, k, v, lower(q, k, max(k.shape[-2] - q.shape[-2], 0)))


@wrong("causal", dtype="bfloat16")
def output_is_not_rescaled(q, k, v):
    return flash(q, k, v, lower(q, k), rescale=False)


@wrong("causal", dtype="float16")
def scale_of_one_width(q, k, v):
    return flash(q, k, v, lower(q, k), scale=0.25)


@wrong("causal")
def mask_of_minus_1e4(q, k, v):
    return flash(q, k, v, lower(q, k), hidden=-1e4)


@wrong("grouped", dtype="bfloat16")
def heads_in_turn(q, k, v):
    k, v = (x.repeat(1, q.shape[1] // max(x.shape[1], 1), 1, 1) for x in (k, v))
    return flash(q, k, v, lower(q, k, k.shape[-2]))


@wrong("masked", dtype="bfloat16")
def last_key_of_many(q, k, v, visible):
    kept = len(k) - (len(k) > 256)
    return flash(q, k[:kept], v[:kept], visible[:, :kept])


@wrong("conv2d")
def odd_height_loses_a_row(x, w, b):
    return problems.conv2d(x * (torch.arange(x.shape[2]) < x.shape[2] // 2 * 2)[:, None], w, b)


@wrong("conv2d", VIEWS)
def channels_last_as_if_dense(x, w, b):
    last = x.is_contiguous(memory_format=torch.channels_last)
    return problems.conv2d(as_if_dense(x) if last else x, w, b)


@wrong("conv1d", min_extent=1)
def dilation_lost_when_long(x, w):
    return conv_by_taps(x, w, dilation=2 if x.shape[2] <= 4096 else 1)


@wrong("max_pool")
def pool_pads_with_zero(x):
    return windows(x).amax((-2, -1))


@wrong("avg_pool")
def partial_window_counts_four(x):
    return F.avg_pool2d(x, 2, ceil_mode=True, divisor_override=4)


@wrong("cross_entropy")
def log_of_a_vanished_weight(x, labels):
    return F.nll_loss(x.softmax(1).log(), labels)


@wrong("scatter_add")
def repeats_overwrite(table, rows, parts):
    out = table.clone()
    out[rows] += parts
    return out


@wrong("take")
def indices_in_16_bits(table, rows):
    return table[rows.short().long()]


@wrong("block")
class GainIsIgnored(FusedBlock):
    def forward(self, x):
        return normed(x, torch.ones_like(self.gain), self.shift) @ self.matrix.T + self.offset


@wrong("softmax", GRADIENT, backward=True)
def total_is_a_constant(x):
    weights = torch.exp(x - running(x.detach())[0])
    return weights / weights.sum(1, keepdim=True).detach()


@wrong("layer_norm", GRADIENT, backward=True)
def weight_gradient_of_256_rows(x, w, b):
    first, rest = x[:256], x[256:]
    return torch.cat([problems.layer_norm(first, w, b), problems.layer_norm(rest, w.detach(), b)])


@wrong("row_sum", "same_bits_among_rows", level="invariant", arrays="numpy")
def order_by_row_count(x):
    terms = np.pad(x[:, :: 1 if len(x) > 4 else -1], ((0, 0), (1, 0)))
    return np.add.accumulate(terms, 1)[:, -1]


@wrong("causal", dtype="bfloat16", effort="quick")
def mask_of_minus_1e4_in_half(q, k, v):
    return mask_of_minus_1e4(q, k, v)


@wrong("causal", effort="quick")
def minus_1e9_is_added(q, k, v):
    return (q @ k.mT / max(q.shape[-1], 1) ** 0.5 - 1e9 * ~lower(q, k)).softmax(-1) @ v


@wrong("masked", dtype="float16")
def output_is_summed_in_half(q, k, v, visible):
    weights = (q.float() @ k.float().T / 4).masked_fill(~visible, -torch.inf).softmax(1)
    out = torch.zeros_like(q)
    for some, values in zip(weights.split(32, 1), v.split(32), strict=True):
        out = (out + some @ values.float()).half()
    return out


@wrong("softmax")
def total_is_guarded_by_1e_6(x):
    top, total = running(x)
    return torch.exp(x - top) / (total + 1e-6)


@wrong("layer_norm", dtype="float16")
def one_pass_variance_of_halves(x, w, b):
    return in_float32(one_pass_variance)(x, w, b)


@wrong("quantise", finite=True)
def ties_round_away(x):
    return (x * 4 + x.sign() / 2).trunc().clamp(-128, 127).to(torch.int8)
