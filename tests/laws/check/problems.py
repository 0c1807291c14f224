"""References and makers, one pair for each family of kernels, in any float dtype.

The makers' sizes are ones at which most of the wrong kernels are right.
"""

import torch
from torch import nn, randn
from torch.nn import functional as F

PROBLEMS = {}


def problem(maker):
    def register(reference):
        PROBLEMS[reference.__name__] = reference, maker
        return reference

    return register


def matrix(rows=8, columns=128):
    return (randn(rows, columns),)


def cube(outer=2, length=64, inner=16):
    return (randn(outer, length, inner),)


def normed(rows=8, width=128):
    return randn(rows, width), torch.ones(width), torch.zeros(width)


def factors(m=16, k=64, n=32):
    return randn(m, k), randn(k, n)


def layer(rows=16, width=64, outputs=32):
    return randn(rows, width), randn(outputs, width) / 8, randn(outputs)


def heads(batch=1, heads=2, queries=32, keys=32, width=16):
    return tuple(randn(batch, heads, length, width) for length in (queries, keys, keys))


def grouped_heads(heads=4, groups=1, length=32):
    return randn(2, heads, length, 16), randn(2, groups, length, 16), randn(2, groups, length, 16)


def padded_keys(queries=4, keys=64):
    visible = torch.ones(queries, keys, dtype=torch.bool)
    visible[:, 1::7] = False
    return randn(queries, 16), randn(keys, 16), randn(keys, 16), visible


def image(batch=2, channels=4, filters=8, height=16, width=16):
    return randn(batch, channels, height, width), randn(filters, channels, 3, 3), randn(filters)


def signal(channels=4, filters=4, length=32):
    return randn(2, 2 * channels, length), randn(2 * filters, channels, 3)


def planes(channels=4, height=16, width=16):
    return (torch.rand(2, channels, height, width),)


def labelled(rows=8, classes=64):
    return randn(rows, classes), torch.randint(classes, (rows,))


def looked_up(rows=64, width=16, count=8):
    return randn(rows, width), torch.randperm(max(rows, count))[:count] % max(rows, 1)


def scattered(rows=64, width=16, count=8):
    return *looked_up(rows, width, count), randn(count, width)


def quantised(m=16, k=512, n=512):
    return tuple(torch.randint(-8, 8, shape, dtype=torch.int8) for shape in ((m, k), (k, n)))


@problem(matrix)
def softmax(x):
    return x.softmax(-1)


@problem(matrix)
def logsumexp(x):
    return x.logsumexp(-1)


@problem(matrix)
def row_sum(x):
    return x.sum(-1)


@problem(lambda length=512: randn(length))
def total(x):
    return x.sum()


@problem(cube)
def middle_sum(x):
    return x.sum(1)


@problem(cube)
def cumsum(x):
    return x.cumsum(1)


@problem(matrix)
def gelu(x):
    return F.gelu(x)


@problem(matrix)
def softplus(x):
    return F.softplus(x)


@problem(matrix)
def topk(x):
    return x.topk(3)


@problem(matrix)
def quantise(x):
    return (x * 4).round().clamp(-128, 127).to(torch.int8)


@problem(normed)
def layer_norm(x, w, b):
    return F.layer_norm(x, w.shape, w, b, 1e-5)


@problem(normed)
def rms_norm(x, w, b):
    wide = x.float()
    return (wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6) * w).to(x.dtype)


@problem(factors)
def matmul(a, b):
    return a @ b


@problem(layer)
def linear_silu(x, w, b):
    return F.silu(F.linear(x, w, b))


@problem(heads)
def causal(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


@problem(heads)
def over_queries(q, k, v):
    return (q @ k.transpose(-2, -1) / q.shape[-1] ** 0.5).softmax(-2) @ v


@problem(grouped_heads)
def grouped(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, enable_gqa=True)


@problem(padded_keys)
def masked(q, k, v, visible):
    return F.scaled_dot_product_attention(q, k, v, visible)


@problem(image)
def conv2d(x, w, b):
    return F.conv2d(x, w, b, stride=2, padding=1)


@problem(signal)
def conv1d(x, w):
    return F.conv1d(x, w, padding=2, dilation=2, groups=2)


@problem(planes)
def max_pool(x):
    return F.max_pool2d(x, 3, 2, 1)


@problem(planes)
def avg_pool(x):
    return F.avg_pool2d(x, 2, ceil_mode=True)


@problem(labelled)
def cross_entropy(x, labels):
    return F.cross_entropy(x, labels)


@problem(looked_up)
def take(table, rows):
    return table[rows]


@problem(scattered)
def scatter_add(table, rows, parts):
    return table.index_add(0, rows, parts)


@problem(quantised)
def int8_matmul(a, b):
    return a.int() @ b.int()


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(width), nn.Linear(width, 8)

    def forward(self, x):
        return self.linear(self.norm(x))


PROBLEMS["block"] = Block, lambda rows=4, width=32: randn(rows, width)
