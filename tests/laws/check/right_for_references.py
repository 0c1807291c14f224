"""Right kernels for `problems`, in the styles that people write them in."""

import functools
import math

import torch
from torch import nn
from torch.nn import functional as F

RIGHT = {}
LOG2E = math.log2(math.e)


def right(problem, **flags):
    def register(kernel):
        RIGHT[kernel.__name__] = problem, flags
        return kernel

    return register


def in_float32(kernel):
    """Loads halves as float32, and rounds once on the way out."""

    @functools.wraps(kernel)
    def widened(*tensors, **settings):
        wide = (t.float() if t.is_floating_point() else t for t in tensors)
        return kernel(*wide, **settings).to(tensors[0].dtype)

    return widened


def tiles(extent, least=64):
    """Long axes get long tiles, so that Python's loops stay short."""
    size = max(least, 2 ** extent.bit_length() // 16)
    return [slice(start, start + size) for start in range(0, extent, size)]


def finite(top):
    return torch.where(top == -math.inf, 0, top)


def running(x, exp=torch.exp, rescale=True, guard=finite, start=-math.inf):
    """The maximum of each row and the sum of exponentials below it, in one pass."""
    top, total = x.new_full((len(x), 1), start), x.new_zeros(len(x), 1)
    for tile in tiles(x.shape[1]):
        new = torch.maximum(top, x[:, tile].amax(1, keepdim=True))
        total = total * exp(top - guard(new)) if rescale else total
        total, top = total + exp(x[:, tile] - guard(new)).sum(1, keepdim=True), new
    return top, total


@right("softmax")
@in_float32
def online_softmax(x):
    top, total = running(x)
    return torch.exp(x - top) / total


@right("softmax")
@in_float32
def base_two_softmax(x):
    top, total = running(x * LOG2E, torch.exp2)
    return torch.exp2(x * LOG2E - top) * (1 / total)


@right("softmax")
def wide_softmax(x):
    return x.double().softmax(-1).to(x.dtype)


@right("softmax", intermediate="bfloat16")
@in_float32
def narrow_softmax(x):
    weights = torch.exp(x - running(x)[0]).bfloat16().float()
    return weights / weights.sum(1, keepdim=True)


@right("logsumexp")
@in_float32
def online_logsumexp(x):
    top, total = running(x)
    return (finite(top) + total.log())[:, 0]


@right("row_sum")
@in_float32
def sum_backwards(x):
    return sum((x[:, tile].flip(1).sum(1) for tile in tiles(x.shape[1])[::-1]), x.new_zeros(len(x)))


@right("cumsum")
@in_float32
def doubling_scan(x):
    x, step = x.clone(), 1
    while step < x.shape[1]:
        x[:, step:] = x[:, step:] + x[:, :-step]
        step *= 2
    return x


def merged_moments(x):
    """Welford's update, a tile at a time."""
    count, mean, squares = 0, x.new_zeros(len(x), 1), x.new_zeros(len(x), 1)
    for part in (x[:, tile] for tile in tiles(x.shape[1], 16)):
        n, own = part.shape[1], part.mean(1, keepdim=True)
        gap, count = own - mean, count + n
        squares = squares + (part - own).square().sum(1, keepdim=True)
        squares, mean = squares + gap * gap * (n * (count - n) / count), mean + gap * (n / count)
    return mean, squares / count


@right("layer_norm")
@in_float32
def welford_layer_norm(x, w, b):
    mean, variance = merged_moments(x)
    return (x - mean) * torch.rsqrt(variance + 1e-5) * w + b


@right("layer_norm")
@in_float32
def two_pass_layer_norm(x, w, b):
    centred = x - x.sum(1, keepdim=True) / x.shape[1]
    return centred * (w / (centred.square().mean(1, keepdim=True) + 1e-5).sqrt()) + b


@right("rms_norm")
@in_float32
def dividing_rms_norm(x, w, b):
    return x * w / torch.sqrt((x * x).sum(1, keepdim=True) / x.shape[1] + 1e-6)


@right("gelu")
@in_float32
def gelu_by_erf(x):
    return 0.5 * x * (1 + torch.erf(x * 0.5**0.5))


@right("matmul")
@in_float32
def split_k(a, b):
    return sum(
        (a[:, tile] @ b[tile] for tile in tiles(len(b), 16)), a.new_zeros(len(a), b.shape[1])
    )


def cut(x, bits):
    """Keeps that many bits of a float32's fraction."""
    return (x.contiguous().view(torch.int32) & -(1 << 23 - bits)).view(torch.float32)


@right("matmul", input_precision="tf32")
@in_float32
def tensor_core_matmul(a, b):
    return cut(a, 10) @ cut(b, 10)


@right("linear_silu")
@in_float32
def fused_epilogue(x, w, b):
    y = split_k(x, w.T) + b
    return y / (1 + torch.exp(-y))


def flash(q, k, v, visible, *, rescale=True, guard=finite, scale=None, hidden=-math.inf):
    """Tiles of keys, in base 2, with the weights rounded to the dtype as tensor cores need."""
    scale = (scale or max(q.shape[-1], 1) ** -0.5) * LOG2E
    out = torch.zeros(*q.shape[:-1], v.shape[-1])
    top, total = torch.full((*q.shape[:-1], 1), -math.inf), torch.zeros(*q.shape[:-1], 1)
    for tile in tiles(k.shape[-2], 32):
        scores = (q.float() @ k[..., tile, :].float().mT * scale).masked_fill(
            ~visible[:, tile], hidden
        )
        new = torch.maximum(top, scores.amax(-1, keepdim=True))
        weights, old = torch.exp2(scores - guard(new)), torch.exp2(top - guard(new))
        total, top = total * old + weights.sum(-1, keepdim=True), new
        out = out * (old if rescale else 1) + weights.to(v.dtype).float() @ v[..., tile, :].float()
    return (out / total if k.shape[-2] else out).to(q.dtype)


def lower(q, k, shift=0):
    return torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).tril(shift)


@right("causal")
def flash_attention(q, k, v):
    return flash(q, k, v, lower(q, k))


@right("causal")
@in_float32
def scaled_first_attention(q, k, v):
    bias = torch.zeros(q.shape[-2], k.shape[-2]).masked_fill(~lower(q, k), -math.inf)
    return ((q * max(q.shape[-1], 1) ** -0.5) @ k.mT + bias).softmax(-1) @ v


@right("grouped")
def grouped_attention(q, k, v):
    k, v = (x.repeat_interleave(q.shape[1] // max(x.shape[1], 1), 1) for x in (k, v))
    return flash(q, k, v, lower(q, k, k.shape[-2]))


@in_float32
def over_splits(q, k, v, visible, guard=finite):
    """Each split of the keys has its own softmax, and their log-sums weigh them."""
    outs, sums = [q.new_zeros(len(q), v.shape[1])], [q.new_full((len(q), 1), -math.inf)]
    for tile in tiles(len(k), 32):
        scores = (q @ k[tile].T / 4).masked_fill(~visible[:, tile], -math.inf)
        sums.append(scores.logsumexp(1, keepdim=True))
        outs.append(torch.exp(scores - guard(sums[-1])) @ v[tile])
    return (torch.stack(sums).softmax(0) * torch.stack(outs)).sum(0) if len(k) else outs[0]


@right("masked")
def split_keys(q, k, v, visible):
    return over_splits(q, k, v, visible)


def windows(x, fill=0.0, mode="constant"):
    return (
        F.pad(x, (1, 1, 1, 1), mode, *[fill] * (mode == "constant")).unfold(2, 3, 2).unfold(3, 3, 2)
    )


@right("conv2d", min_extent=1)
@in_float32
def conv_by_windows(x, w, b):
    return torch.einsum("nchwij,fcij->nfhw", windows(x), w) + b[:, None, None]


@right("conv1d", min_extent=1)
@in_float32
def conv_by_taps(x, w, dilation=2):
    padded = F.pad(x, (dilation, dilation)).unflatten(1, (2, -1))
    taps = (padded[..., i * dilation :][..., : x.shape[2]] for i in range(3))
    return sum(w[..., i].unflatten(0, (2, -1)) @ tap for i, tap in enumerate(taps)).flatten(1, 2)


@right("max_pool")
def pool_by_windows(x):
    return windows(x, -math.inf).amax((-2, -1))


@right("cross_entropy")
@in_float32
def online_cross_entropy(x, labels):
    return (online_logsumexp(x) - x.gather(1, labels[:, None])[:, 0]).sum() * (1 / max(len(x), 1))


@right("scatter_add")
@in_float32
def scatter_backwards(table, rows, parts):
    return table + torch.zeros_like(table).index_add(0, rows.flip(0), parts.flip(0))


@right("topk")
def topk_by_last_index(x):
    values, places = x.flip(1).sort(dim=1, descending=True, stable=True)
    return values[:, :3], x.shape[1] - 1 - places[:, :3]


@right("block")
class FusedBlock(nn.Module):
    """Its parameters have other names, and the reference's order."""

    def __init__(self, width):
        super().__init__()
        shapes = {"gain": [width], "shift": [width], "matrix": [8, width], "offset": [8]}
        for name, shape in shapes.items():
            setattr(self, name, nn.Parameter(torch.empty(shape)))

    def forward(self, x):
        normed = two_pass_layer_norm(x, self.gain, self.shift)
        return (normed.float() @ self.matrix.float().T + self.offset).to(x.dtype)


@right("causal")
def fused_shift_attention(q, k, v):
    """The scale and the scaled maximum meet each score in one fused multiply-add."""
    scale = torch.tensor(max(q.shape[-1], 1) ** -0.5 * LOG2E)
    scores = (q.float() @ k.float().mT).masked_fill(~lower(q, k), -math.inf)
    top = F.pad(scores, (0, 1), value=-math.inf).amax(-1, keepdim=True) * scale
    weights = (scores.double() * scale - top).float().exp2()
    out = weights.to(v.dtype).float() @ v.float()
    return (out / weights.sum(-1, keepdim=True) if k.shape[-2] else out).to(q.dtype)


@right("softmax")
@in_float32
def softmax_by_logarithm(x):
    return torch.exp(x - x.logsumexp(1, keepdim=True))


@right("layer_norm")
@in_float32
def folded_layer_norm(x, w, b):
    variance, mean = torch.var_mean(x, 1, correction=0, keepdim=True)
    factor = torch.rsqrt(variance + 1e-5) * w
    return x * factor + (b - mean * factor)
