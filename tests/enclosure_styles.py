"""Right kernels in many styles, each with its reference and the shapes of its arguments."""

import math

import torch
import torch.nn.functional as F

from enclosure_cases import attention_by_hand, layer_norm_by_hand, softmax_by_hand

LOG2_E = math.log2(math.e)


def wide(kernel):
    """Computes in float32 at least, and rounds once at the end."""

    def widened(*args):
        inner = torch.promote_types(args[0].dtype, torch.float32)
        return kernel(*(it.to(inner) for it in args)).to(args[0].dtype)

    return widened


def _weights(scores, top, base_two):
    top = top.masked_fill(top == -math.inf, 0)
    return (scores * LOG2_E - top * LOG2_E).exp2() if base_two else (scores - top).exp()


def online_softmax(x, block, base_two=False):
    top, total = torch.full_like(x[:, :1], -math.inf), 0
    for part in x.split(block, -1):
        before, top = top, top.maximum(part.amax(-1, keepdim=True))
        total = total * _weights(before, top, False) + _weights(part, top, base_two).sum(-1, True)
    return _weights(x, top, base_two) * (1 / total)


def flash_attention(q, k, v, block=4, splits=1):
    """Causal, in base 2, with the scale rounded into `q`, and the weights rounded too."""
    dtype, inner = q.dtype, torch.promote_types(q.dtype, torch.float32)
    scaled = (q.to(inner) * (LOG2_E / math.sqrt(q.shape[-1]))).to(dtype).to(inner)
    parts, logarithms = [], []
    for keys in torch.arange(k.shape[-2]).chunk(splits):
        top = torch.full_like(scaled[..., :1], -math.inf)
        total, result = torch.zeros_like(top), 0
        for some in keys.split(block):
            scores = scaled @ k[..., some, :].to(inner).mT
            scores = scores.masked_fill(some > torch.arange(q.shape[-2])[:, None], -math.inf)
            before, top = top, top.maximum(scores.amax(-1, keepdim=True))
            safe = top.masked_fill(top == -math.inf, 0)
            weights, rescale = (scores - safe).exp2(), (before - safe).exp2()
            total = total * rescale + weights.sum(-1, True)
            result = result * rescale + weights.to(dtype).to(inner) @ v[..., some, :].to(inner)
        parts.append(result / total.masked_fill(total == 0, 1))
        logarithms.append(top + total.log2())
    shares = (torch.stack(logarithms) / LOG2_E).softmax(0)
    return (shares * torch.stack(parts)).sum(0).to(dtype)


class FlashWithGradients(torch.autograd.Function):
    """Finds the weights again from their logarithm, and their inner sum from the result."""

    @staticmethod
    def forward(context, q, k, v):
        context.save_for_backward(q, k, v, result := flash_attention(q, k, v))
        return result

    @staticmethod
    def backward(context, gradient):
        dtype, inner = gradient.dtype, torch.promote_types(gradient.dtype, torch.float32)
        q, k, v, result, gradient = (it.to(inner) for it in (*context.saved_tensors, gradient))
        scale = q.shape[-1] ** -0.5
        future = torch.ones(q.shape[-2], k.shape[-2], dtype=torch.bool).triu(1)
        scores = (q @ k.mT * scale).masked_fill(future, -math.inf)
        weights = (scores - scores.logsumexp(-1, True)).exp()
        pulls = weights * (gradient @ v.mT - (gradient * result).sum(-1, True))
        weights, pulls = weights.to(dtype).to(inner), pulls.to(dtype).to(inner)
        found = pulls @ k * scale, pulls.mT @ q * scale, weights.mT @ gradient
        return tuple(it.to(dtype) for it in found)


def welford_layer_norm(x, weight, bias):
    mean = squares = 0
    for count, column in enumerate(x.split(1, -1), 1):
        gap = column - mean
        mean = mean + gap / count
        squares = squares + gap * (column - mean)
    factor = (squares / x.shape[-1] + 1e-5).rsqrt() * weight
    return x * factor + (bias - mean * factor)


def layer_norm_by_sums(x, weight, bias):
    gap = x - x.sum(-1, True) / x.shape[-1]
    return gap * ((gap * gap).sum(-1, True) / x.shape[-1] + 1e-5).rsqrt() * weight + bias


def term_by_term(x, w, total=0):
    for index in reversed(range(len(w))):
        total = total + x[:, index, None] * w[index]
    return total


def compensated_sum(x):
    total = lost = 0
    for column in x.unbind(1):
        term = column - lost
        before, total = total, total + term
        lost = (total - before) - term
    return total


def _softmax(x):
    return x.softmax(-1)


def _causal(*args):
    return F.scaled_dot_product_attention(*args, is_causal=True)


def _in_float32(*args):
    return wide(attention_by_hand)(*args)


def _layer_norm(x, weight, bias):
    return F.layer_norm(x, x.shape[-1:], weight, bias)


SOFTMAXES = {
    "by_hand": softmax_by_hand,
    "one_by_one": wide(lambda x: online_softmax(x, 1)),
    "base_two": wide(lambda x: online_softmax(x, 16, base_two=True)),
    "by_logarithm": wide(lambda x: (x - x.logsumexp(-1, True)).exp()),
    "pytorch": _softmax,
}
ATTENTIONS = {
    "flash": FlashWithGradients.apply,
    "split_keys": lambda *x: flash_attention(*x, block=2, splits=3),
    "by_hand": attention_by_hand,
    "pytorch": _causal,
}
LAYER_NORMS = {
    "welford": wide(welford_layer_norm),
    "two_passes": wide(layer_norm_by_sums),
    "pytorch": _layer_norm,
}
ROWS, HEADS, NORM = [(3, 64)], [(2, 12, 8)] * 3, [(3, 32), (32,), (32,)]
PRODUCT = [(3, 24), (24, 5), (5,)]

#: Each reference, with the kernels that are right for it.
STYLES = {
    "softmax": (_softmax, SOFTMAXES, ROWS),
    "softmax_by_hand": (softmax_by_hand, SOFTMAXES, ROWS),
    "attention": (_causal, ATTENTIONS, HEADS),
    "attention_by_hand": (attention_by_hand, ATTENTIONS, HEADS),
    "attention_in_float32": (_in_float32, {"flash": FlashWithGradients.apply}, HEADS),
    "layer_norm": (_layer_norm, LAYER_NORMS, NORM),
    "layer_norm_by_hand": (layer_norm_by_hand, LAYER_NORMS, NORM),
    "layer_norm_by_sums": (layer_norm_by_sums, LAYER_NORMS, NORM),
    "linear": (lambda x, w, b: x @ w + b, {"bias_first": wide(term_by_term)}, PRODUCT),
    "scaled_product": (
        lambda x, w, s: (x @ w) * s,
        {"scale_first": wide(lambda x, w, s: term_by_term(x, w * s))},
        PRODUCT,
    ),
    "scaled_operand": (
        lambda x, w, s: x @ (w * s),
        {"scale_last": wide(lambda x, w, s: term_by_term(x, w) * s)},
        PRODUCT,
    ),
    "tanh": (torch.tanh, {"by_sigmoid": wide(lambda x: 2 * (2 * x).sigmoid() - 1)}, ROWS),
    "sigmoid": (torch.sigmoid, {"by_tanh": wide(lambda x: (1 + (x / 2).tanh()) / 2)}, ROWS),
    "sum": (lambda x: x.sum(1), {"compensated": wide(compensated_sum)}, ROWS),
    "modulation": (
        lambda x, y: x * (1 + y),
        {"distributed": wide(lambda x, y: x + x * y)},
        ROWS * 2,
    ),
    "silu": (F.silu, {"by_division": lambda x: x / (1 + (-x).exp())}, ROWS),
    "gelu": (F.gelu, {"narrow": lambda x: 0.5 * x * (1 + (x * 0.5**0.5).erf())}, ROWS),
    "elu": (F.elu, {"by_exp": lambda x: torch.where(x > 0, x, x.clamp(max=0).exp() - 1)}, ROWS),
    "softplus": (F.softplus, {"stable": lambda x: x.relu() + (1 + (-x.abs()).exp()).log()}, ROWS),
    "log_softmax": (
        lambda x: x.log_softmax(1),
        {"narrow": lambda x: x - x.logsumexp(1, True)},
        ROWS,
    ),
}
