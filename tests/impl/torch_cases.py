"""A case for every operation that `reproducible(strict=True)` accepts.

A case is a function of two operands of shape (rows, 4, 35). Each row of its results depends on that
row of the operands alone. 35 is odd, so a row meets vector lanes and their remainder differently
alone and in a batch.
"""

import math

import numpy as np
import torch
from torch.nn import functional as F

aten = torch.ops.aten
DTYPES = torch.float32, torch.float16, torch.bfloat16


def random(*shape, seed=0):
    """PyTorch's own generators give other floats under another instruction set."""
    whole = np.random.default_rng(seed).integers(-(2**22), 2**22, shape)
    return torch.from_numpy(whole.astype(np.float32) / 2**21)


def w(x, *shape):
    """A weight, which every row shares."""
    return (random(*shape, seed=sum(shape)) / 4).to(x.dtype)


def places(x, count, bound):
    """Repeated and unsorted indices into the last axis."""
    return (torch.arange(count) * 7 % bound).expand(*x.shape[:-1], count)


def image(x):
    return x.unflatten(2, (5, 7))


def large_image(x):
    """PyTorch changes kernel with the size. The memory format is that of `x`."""
    large = image(x).repeat(1, 1, 7, 5)
    return large.contiguous(memory_format=torch.channels_last) if x.stride(1) == 1 else large


def volume(x):
    return x.unflatten(2, (5, 1, 7))


def heads(x):
    return x.unflatten(1, (2, 2))


def each_row(function):
    """For an operation that takes in a whole tensor."""
    return lambda x, y: torch.stack([function(*pair) for pair in zip(x, y, strict=True)])


def of_first(function, *args, **options):
    function = getattr(torch, function) if isinstance(function, str) else function
    return lambda x, y: function(x, *args, **options)


def tell(question):
    return each_row(lambda x, y: torch.tensor(question(x, y)))


def made(name, *args):
    """A factory's result, once for each row. What `empty` leaves is overwritten."""

    def case(x, y):
        if name.startswith("new_") or name.endswith("_like"):
            result = getattr(aten, name)(x[0], *args)
        else:
            result = getattr(torch, name)(*args, dtype=x.dtype)
        return (result.fill_(0.1) if "empty" in name else result).expand(len(x), *result.shape)

    return case


def changed(change):
    def case(x, y):
        x = x.detach().clone()
        change(x, y.detach())
        return x

    return case


def put_repeatedly(x, y):
    """Both axes of the index repeat, so which value is last depends on the order of the visit."""
    index = (torch.arange(4)[:, None] + torch.arange(35)) % 3
    x, y = x.detach().flatten(1), y.detach()
    forms = aten.index_put, aten._index_put_impl, aten._unsafe_index_put
    return [put(x, [None, index], y) for put in forms]


def recurrent(name, gates):
    def case(x, y):
        weights = w(x, gates * 6, 35), w(x, gates * 6, 6), w(x, gates * 6), w(x, gates * 6)
        state = x.new_zeros(1, len(x), 6)
        return getattr(torch, name)(x, state, weights, True, 1, 0.0, False, False, True)[0]

    return case


def self_attention(x, y):
    x = x.transpose(0, 1)
    weights = w(x, 105, 35), w(x, 105), None, None, False, 0.0, w(x, 35, 35), w(x, 35)
    result, _ = F.multi_head_attention_forward(x, x, x, 35, 5, *weights, need_weights=False)
    return result.transpose(0, 1)


def flash_backward(x, y):
    q, k = heads(x), heads(y)
    out, totals = aten._scaled_dot_product_flash_attention_for_cpu(q, k, k)
    backward = aten._scaled_dot_product_flash_attention_for_cpu_backward
    return backward(k, q, k, k, out, totals, 0.0, False)


def layer_norm_backward(x, y):
    _, mean, inverse = torch.native_layer_norm(x, [35], w(x, 35), None, 1e-5)
    wanted = [True, False, False]
    return aten.native_layer_norm_backward(y, x, [35], mean, inverse, w(x, 35), None, wanted)[0]


def convolution_backward(x, y):
    window = [1], [1], [1], False, [0], 1
    return aten.convolution_backward(y, x, w(x, 4, 4, 3), None, *window, [True, False, False])[0]


def whole(x):
    return x.detach().nan_to_num(0, 3, -3).clamp(-3, 3).mul(2).long()


BINARY = """
    add sub rsub mul div copysign maximum minimum max min clamp_min clamp_max eq ne lt le gt ge
    logical_and logical_or logical_xor
"""
MIXING = {
    **{name: getattr(torch, name) for name in BINARY.split()},
    "turned": lambda x, y: [y * x, y / x],
    "mul_in_place": changed(torch.Tensor.mul_),
    "div_out": lambda x, y: torch.div(x.detach(), y.detach(), out=torch.empty(0)),
    "scaled": lambda x, y: [f(x, y, alpha=0.3) for f in (torch.add, torch.sub, torch.rsub)],
    "addcmul": lambda x, y: torch.addcmul(x, x, y, value=0.3),
    "addcdiv": lambda x, y: torch.addcdiv(x, y, x, value=0.3),
    "clamp_between": lambda x, y: (x.clamp(y, -y), x.clamp(y, None), x.clamp(None, y)),
    "where": lambda x, y: torch.where(x > 0, x, y),
    "copy": changed(torch.Tensor.copy_),
    "cat": lambda x, y: torch.cat([x, y.expand_as(x)], 2),
}
"""The second operand may have another dtype, and be a column or a scalar."""

UNARY = """
    abs ceil floor trunc round neg reciprocal sign sgn signbit relu nan_to_num isnan isinf isposinf
    isneginf logical_not clone detach tril triu diag_embed exp tanh erf sigmoid sqrt rsqrt
"""
ALONG_A_ROW = """
    all any amax amin argmax argmin count_nonzero max min sort argsort sum mean var std var_mean
    softmax
"""
SHARING = {
    **{name: of_first(name) for name in UNARY.split()},
    **{f"{name}_last": of_first(name, -1) for name in ALONG_A_ROW.split()},
    **{f"{name}_middle": of_first(name, 1) for name in ALONG_A_ROW.split()},
    **{f"{name}_number": of_first(name, 0.1) for name in BINARY.split()[:6]},
    **{f"{name}_number": of_first(name, 0.1) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    # Moving
    "views": lambda x, y: [aten.alias(x), aten._neg_view(x), aten.lift_fresh(x)],
    "lift_fresh_copy": lambda x, y: aten.lift_fresh_copy(x.detach()),
    "reshape": lambda x, y: [x.reshape(-1, 140), x.flatten(1), x.contiguous().view(-1, 2, 70)],
    "unsafe_view": lambda x, y: aten._unsafe_view(x.contiguous(), [-1, 140]),
    "reshape_alias": lambda x, y: aten._reshape_alias(x.contiguous(), [len(x), 140], [140, 1]),
    "as_strided": lambda x, y: x.contiguous().as_strided((len(x), 9), (140, 3)),
    "as_strided_scatter": lambda x, y: (
        x.contiguous().clone().as_strided_scatter(y[:, 0], (len(x), 35), (140, 3))
    ),
    "axes": lambda x, y: [x.permute(0, 2, 1), x.transpose(1, 2), x[:, 0].t().t()],
    "unit_axes": lambda x, y: x.unsqueeze(1).expand(-1, 2, -1, -1)[:, :1].squeeze(1),
    "parts": lambda x, y: [x.narrow(2, 1, 9), x.split(9, 2), x.split([1, 3], 1), x.unbind(1)],
    "unsafe_parts": lambda x, y: [x.unsafe_split(9, 2), x.unsafe_split_with_sizes([1, 3], 1)],
    "turns": lambda x, y: [x.flip(2), x.roll(3, 2), x.rot90(1, (1, 2)), x.repeat(1, 2, 1)],
    "windows": lambda x, y: [x.unfold(2, 5, 3), F.unfold(image(x), 2, padding=1)],
    "stack": lambda x, y: torch.stack([x, y], 1),
    "conversions": lambda x, y: [x.to(dtype) for dtype in (*DTYPES, torch.float64, torch.bool)],
    "to_integers": lambda x, y: [x.to(t) for t in (torch.uint8, torch.int16, torch.int32, int)],
    "item": tell(lambda x, y: x[0, 1].item()),
    "diagonal": lambda x, y: x.diagonal_scatter(y.diagonal(0, 1, 2), 0, 1, 2),
    "diagonal_backward": lambda x, y: aten.diagonal_backward(x[..., 0], x.shape, 0, 1, 2),
    "select": lambda x, y: x.select_scatter(y[:, 0], 1, 2),
    "select_backward": lambda x, y: aten.select_backward(x[:, 0], x.shape, 1, 2),
    "slice": lambda x, y: x.slice_scatter(y[:, :2], 1, 1, 3),
    "slice_backward": lambda x, y: aten.slice_backward(x[:, :2], x.shape, 1, 1, 3, 1),
    "shuffles": lambda x, y: [
        F.channel_shuffle(image(x), 2),
        F.pixel_unshuffle(F.pixel_shuffle(image(x), 2), 2),
    ],
    "pad": lambda x, y: F.pad(x, (2, -1), value=0.1),
    "pad_edges": lambda x, y: [
        F.pad(z, [2, 1, 0, 0, 1, 1][: 2 * z.ndim - 4], mode)
        for z in (x, image(x), volume(x))
        for mode in ("reflect", "replicate")
    ],
    "upsample": lambda x, y: [
        F.interpolate(z, scale_factor=factor)
        for z in (x, image(x), volume(x), large_image(x))
        for factor in (1.01, 2.01, 2.5)
    ],
    "resize": changed(lambda x, y: x.resize_(x.shape).resize_as_(y)),
    "set": changed(lambda x, y: x.set_(y)),
    # Indexing
    "index": lambda x, y: [x[:, [3, 0, 3]], aten._unsafe_index(x, [None, torch.tensor([3, 3])])],
    "index_select": lambda x, y: x.index_select(2, torch.tensor([3, 0, 3])),
    "gather": lambda x, y: x.gather(2, places(x, 50, 35)),
    "take": each_row(lambda x, y: x.take(places(x, 50, 140))),
    "embedding": each_row(lambda x, y: F.embedding(places(x, 9, 4), x)),
    "scatter": lambda x, y: [x.scatter(2, places(x, 35, 5), v) for v in (y, 0.1)],
    "index_copy": lambda x, y: x.index_copy(2, torch.arange(35) % 3, y),
    "index_fill": lambda x, y: x.index_fill(2, torch.tensor([3, 0, 3]), 0.1),
    "index_put": put_repeatedly,
    "masked_fill": lambda x, y: x.masked_fill(y > 0, 0.1),
    "masked_scatter": each_row(lambda x, y: x.masked_scatter(y > 0, y)),
    "masked_select": each_row(lambda x, y: x.masked_select(places(x, 35, 5) > 1)),
    "nonzero": each_row(lambda x, y: F.pad(x.nonzero(), (0, 0, 0, 140))[:140]),
    # Filling
    **{name: made(name, [5, 7]) for name in ("empty", "zeros", "ones")},
    **{name: made(name, [5, 7]) for name in ("new_empty", "new_zeros", "new_ones")},
    **{name: made(name) for name in ("empty_like", "zeros_like", "ones_like")},
    **{name: made(name, [5, 7], [1, 5]) for name in ("empty_strided", "new_empty_strided")},
    **{name: made(name, [5, 7], 0.1) for name in ("full", "new_full")},
    **{name: made(name, 0.1) for name in ("full_like", "scalar_tensor")},
    "empty_permuted": made("empty_permuted", [5, 7], [1, 0]),
    "eye": made("eye", 5),
    "arange": made("arange", -7, 3000, 3),
    "zero": changed(lambda x, y: x.zero_()),
    # Selecting
    "assertions": lambda x, y: [
        torch._assert_async(x.new_ones(())) or aten._assert_tensor_metadata(x, x.shape) or x
    ],
    "questions": tell(lambda x, y: [x.equal(y), x.is_same_size(y), x[0, 0].is_nonzero()]),
    "left_aligned": tell(
        lambda x, y: aten._nested_tensor_from_mask_left_aligned(x[..., None], y > 0)
    ),
    "extremes": each_row(lambda x, y: torch.stack([x[0].max(), x[1].min(), *x[:1].aminmax()])),
    "aminmax": lambda x, y: [x.aminmax(dim=1), x.aminmax(dim=2)],
    "whole_argmax": each_row(lambda x, y: torch.stack([x.argmax(), x.argmin()])),
    "topk": lambda x, y: [x.topk(k, largest=k > 5) for k in (1, 3, 7, 35)],
    "topk_unsorted": lambda x, y: x.topk(20, sorted=False),
    "clamp": lambda x, y: [x.clamp(0, 0.1), x.clamp(-1, -0.0), x.clamp_min(0), x.clamp_max(0)],
    "hardtanh": lambda x, y: [F.hardtanh(x, 0, 0.1), aten.hardtanh_backward(y, x, -1, 0.1)],
    "threshold": lambda x, y: [F.threshold(x, 0.1, 0.3), aten.threshold_backward(y, x, 0.1)],
    "leaky_relu": lambda x, y: [F.leaky_relu(x, 0.1), aten.leaky_relu_backward(y, x, 0.1, False)],
    "bucketize": lambda x, y: torch.bucketize(x.contiguous(), torch.tensor([-1, 0, 0, 0.1])),
    "searchsorted": lambda x, y: torch.searchsorted(x.sort()[0].contiguous(), y.contiguous()),
    "isin": lambda x, y: [
        torch.isin(x, torch.arange(22) / 10, assume_unique=unique) for unique in (False, True)
    ],
    "max_pool": lambda x, y: [
        F.max_pool1d(x, 3, 2),
        F.max_pool2d(image(x), 2, 1, 1, return_indices=True),
        F.max_pool3d(volume(x), (2, 1, 2), return_indices=True),
        F.adaptive_max_pool2d(image(x), (4, 5), return_indices=True),
    ],
    "max_pool_of_many_channels": lambda x, y: [
        F.max_pool2d(x.mT.unflatten(2, (2, 2)), 2, 1, 1, return_indices=True),
        F.max_pool3d(x.mT.unflatten(2, (2, 1, 2)), (2, 1, 1), return_indices=True),
        F.adaptive_max_pool2d(x.mT.unflatten(2, (2, 2)), (1, 2), return_indices=True),
    ],
    # Integers
    "integer_ties": lambda x, y: [
        *(whole(x).topk(7), whole(x).sort(), whole(x).kthvalue(9), whole(x).mode()),
        *(whole(x).median(2), whole(x).cummax(2)),
    ],
    "integer_put": each_row(lambda x, y: whole(x).put(places(x, 35, 3) + whole(x) % 2, whole(y))),
    "int_mm": lambda x, y: torch._int_mm((whole(x[:, 0]) * 21).char(), (w(x, 35, 32) * 250).char()),
    "linspace": lambda x, y: torch.linspace(-7, 1000, 9064, dtype=int).expand(len(x), -1),
    "logspace": lambda x, y: torch.logspace(0, 9, 40, dtype=int).expand(len(x), -1),
    "resize_bytes": lambda x, y: [
        F.interpolate(image(whole(x) * 20 + 128).byte(), scale_factor=2.01, mode=mode)
        for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")
    ],
    # Products
    "matmul": lambda x, y: [x @ y.mT, x @ w(x, 35, 6), x @ w(x, 35), w(x, 6, 4) @ x],
    "mm": lambda x, y: [x[:, 0].mm(w(x, 35, 6)), x[:, 0].mv(w(x, 35)), x.bmm(y.mT)],
    "dot": each_row(lambda x, y: torch.stack([x[0].dot(y[0]), x[1].vdot(y[1])])),
    "addmm": lambda x, y: [
        torch.addmm(w(x, 6), x[:, 0], w(x, 35, 6), beta=0.3, alpha=0.7),
        torch.addmv(y[:, 0, 0], x[:, 0], w(x, 35)),
        torch.baddbmm(y[..., :4], x, y.mT),
    ],
    "linear": lambda x, y: [
        F.linear(z, w(x, 6, 35), bias)
        for z in (x, x[:, :-1], heads(x), x[:, 0])
        for bias in (None, w(x, 6), w(x, 12)[::2], w(x, 1)[0])
    ],
    "linear_of_a_vector": each_row(lambda x, y: F.linear(x[0], w(x, 6, 35), w(x, 6))),
    "linear_with_a_table": lambda x, y: F.linear(x, w(x, 6, 35), w(x, 4, 6)),
    "einsum": lambda x, y: torch.einsum("bik,bjk->bij", x, y),
    "einsum_of_three": lambda x, y: torch.einsum("bi,ij,jk->bk", x[:, 0], w(x, 35, 9), w(x, 9, 2)),
    "multi_dot": lambda x, y: torch.linalg.multi_dot([x[:, 0], w(x, 35, 9), w(x, 9, 2)]),
    "multi_dot_of_two": lambda x, y: torch.linalg.multi_dot([x[:, 0], w(x, 35, 9)]),
    "tensordot": lambda x, y: torch.tensordot(x, w(x, 35, 4), ([2, 1], [0, 1])),
    "inner": lambda x, y: torch.inner(x[:, 0], w(x, 35)),
    "vecdot": lambda x, y: torch.linalg.vecdot(x.squeeze(0)[..., 0, :], w(x, 35)).view(-1),
    "gru": recurrent("gru", 3),
    "rnn": recurrent("rnn_tanh", 1),
    "attention": lambda x, y: [
        F.scaled_dot_product_attention(heads(x), heads(y), heads(y), is_causal=True),
        F.scaled_dot_product_attention(heads(x), heads(y), heads(y), w(x, 2, 2)),
        F.scaled_dot_product_attention(x, y, y, scale=0.3),
    ],
    "self_attention": self_attention,
    "flash_backward": flash_backward,
    "convolution": lambda x, y: [
        F.conv1d(x, w(x, 6, 4, 3), w(x, 6), 2, 1),
        F.conv2d(image(x), w(x, 6, 2, 3, 2), w(x, 6), groups=2),
    ],
    "convolution_backward": convolution_backward,
    # Functions and norms
    "activations": lambda x, y: [F.silu(x), F.gelu(x), F.gelu(x, approximate="tanh")],
    **{
        f"{name}_backward": getattr(aten, f"{name}_backward")
        for name in ("tanh", "sigmoid", "silu", "gelu")
    },
    "softmax_backward": lambda x, y: aten._softmax_backward_data(x, y, 2, x.dtype),
    "pow": lambda x, y: [x**power for power in (0, 2, 3, -2, 0.5, -0.5)],
    "lerp": lambda x, y: [x.lerp(y, 0.1), x.lerp(y, 0.9), x.lerp(y, y)],
    "mse_loss": lambda x, y: [
        each_row(F.mse_loss)(x, y),
        F.mse_loss(x, y, reduction="none"),
        aten.mse_loss_backward(y, x, y, 0),
    ],
    "norm": lambda x, y: [aten.norm(x, 2, [2]), *(x.norm(p, 2) for p in (0, 1, 2, math.inf))],
    "layer_norm": lambda x, y: F.layer_norm(x, [35], w(x, 35), w(x, 35)),
    "layer_norm_backward": layer_norm_backward,
    "rms_norm": lambda x, y: F.rms_norm(x, [35], w(x, 35)),
    "group_norm": lambda x, y: F.group_norm(image(x), 2, w(x, 4), w(x, 4)),
    "batch_norm": lambda x, y: F.batch_norm(image(x), w(x, 4), w(x, 4).abs(), w(x, 4), w(x, 4)),
}
"""Both operands have one dtype and one shape."""
