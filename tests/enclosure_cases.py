"""References for the tests of enclosures, each with the shapes of its float arguments."""

import math

import torch
import torch.nn.functional as F

ROW, IMAGE, VOLUME = (3, 37), (2, 4, 7, 6), (2, 4, 4, 5, 4)
HEADS = [(2, 4, 5, 8), (2, 4, 9, 8), (2, 4, 9, 8)]
LABELS, PLACES = torch.tensor([36, 0, 5]), torch.tensor([2, 0, 2, 2, 1])
COLUMNS = torch.tensor([[0, 36, 5, 5], [1, 1, 1, 1], [7, 3, 9, 2]])


def softmax_by_hand(x):
    weights = (x - x.amax(-1, keepdim=True)).exp()
    return weights / weights.sum(-1, keepdim=True)


def layer_norm_by_hand(x, weight, bias):
    gap = x - x.mean(-1, keepdim=True)
    return gap / (gap.square().mean(-1, keepdim=True) + 1e-5).sqrt() * weight + bias


def attention_by_hand(q, k, v):
    scores = q @ k.mT / math.sqrt(q.shape[-1])
    future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
    return scores.masked_fill(future, -math.inf).softmax(-1) @ v


def rotary(x):
    angles = torch.arange(3.0)[:, None] * 1e4 ** (-torch.arange(0, 36, 2) / 36)
    a, b = x[:, :36].float().chunk(2, -1)
    turned = [a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()]
    return torch.cat(turned, -1).to(x.dtype)


def written_in_place(x):
    y = torch.zeros_like(x)
    y[:, 1:] = x[:, :-1] * 3
    y.T[::2].add_(x.T[::2]).neg_()
    y[0] += 1
    return y


def recurrence(x, decay):
    state, states = torch.zeros_like(x[:, 0]), []
    for step in range(6):
        states.append(state := state * decay[:, step].sigmoid() + x[:, step])
    return torch.stack(states, 1)


def masked_in_place(x):
    y = x * 0.3
    y[y < 0.1] = 0
    return y


def routed(x):
    weights, experts = x.softmax(-1).topk(2)
    return torch.zeros_like(x).scatter(1, experts, weights)


ONE_ROW = {
    **{
        name: getattr(F, name)
        for name in """relu relu6 gelu silu mish elu selu celu softplus softsign leaky_relu hardtanh
        hardswish hardsigmoid logsigmoid tanhshrink softshrink hardshrink normalize""".split()  # noqa: SIM905
    },
    **{
        name: getattr(torch, name)
        for name in """exp exp2 expm1 tanh sigmoid erf erfc sin cos atan sinh cosh asinh abs neg
        sign floor round reciprocal square frac nan_to_num tril sum mean var std norm max
        median""".split()  # noqa: SIM905
    },
    **{
        name: lambda x, name=name: getattr(torch, name)(x.abs())
        for name in ("log", "log2", "log1p", "sqrt", "rsqrt")
    },
    **{
        name: lambda x, name=name: getattr(torch, name)(x, 1)
        for name in """softmax log_softmax logsumexp cumsum cumprod prod amax amin min argmax argmin
        sort cummax logcumsumexp var_mean nansum""".split()  # noqa: SIM905
    },
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "glu": lambda x: F.glu(x[:, 1:]),
    "cube": lambda x: x**3,
    "power": lambda x: x.abs() ** 1.7,
    "clamp": lambda x: x.clamp(-0.3, 0.7),
    "where": lambda x: torch.where(x * 0.1 > 0.05, x, -2 * x),
    "topk": lambda x: x.topk(4),
    "l1_norm": lambda x: x.norm(1, 1),
    "cross_entropy": lambda x: F.cross_entropy(x, LABELS),
    "smoothed_labels": lambda x: F.cross_entropy(x, LABELS, label_smoothing=0.1, ignore_index=0),
    "gather": lambda x: x.gather(1, COLUMNS),
    "index": lambda x: x[PLACES, 3:9],
    "embedding": lambda x: F.embedding(PLACES, x),
    "bags": lambda x: F.embedding_bag(PLACES, x, torch.tensor([0, 2, 2])),
    "pad": lambda x: F.pad(x, (2, 1), value=0.1) + F.pad(x, (1, 2), "reflect"),
    "flip_and_roll": lambda x: x.flip(0).roll(3, 1).repeat(2, 1),
    "unfold": lambda x: x.unfold(1, 4, 2).sum(-1),
    "to_half": lambda x: x.half(),
    "in_float64": lambda x: x.double().softmax(-1).to(x.dtype),
    "in_float32": lambda x: softmax_by_hand(x.float()).to(x.dtype),
    "quantised": lambda x: (x * 20).round().clamp(-128, 127).to(torch.int8),
    **{
        it.__name__: it
        for it in (softmax_by_hand, rotary, written_in_place, masked_in_place, routed)
    },
}

TWO_ROWS = {
    **{
        name: getattr(F, name)
        for name in """mse_loss l1_loss smooth_l1_loss huber_loss cosine_similarity
        pairwise_distance""".split()  # noqa: SIM905
    },
    **{name: getattr(torch, name) for name in ("add", "sub", "mul", "div", "maximum", "logaddexp")},
    "less": torch.lt,
    "lerp": lambda x, y: x.lerp(y, 0.3),
    "addcmul": lambda x, y: x.addcmul(x, y, value=0.5),
    "kl_div": lambda x, y: F.kl_div(x.log_softmax(1), y.softmax(1), reduction="batchmean"),
    "logistic_loss": lambda x, y: F.binary_cross_entropy_with_logits(x, y.sigmoid()),
    "scatter_add": lambda x, y: x.scatter_add(1, COLUMNS, y[:, :4]),
    "scatter_max": lambda x, y: x.scatter_reduce(1, COLUMNS, y[:, :4], "amax", include_self=False),
    "scatter_mean": lambda x, y: x.scatter_reduce(1, COLUMNS, y[:, :4], "mean"),
    "index_add": lambda x, y: x.index_add(0, PLACES[:3], y),
    "index_put": lambda x, y: x.index_put((PLACES[:3],), y, accumulate=True),
    "dot": lambda x, y: x[0] @ y[0],
    "matvec": lambda x, y: x @ y[0],
    "recurrence": recurrence,
}

IMAGES = {
    "max_pool": lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    "max_pool1d": lambda x: F.max_pool1d(x[0], 2, 1, dilation=2),
    "avg_pool": lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
    "avg_pool_unpadded": lambda x: F.avg_pool2d(x, (3, 2), 1, 1, count_include_pad=False),
    "adaptive_avg_pool": lambda x: F.adaptive_avg_pool2d(x, (3, 4)),
    "adaptive_max_pool": lambda x: F.adaptive_max_pool2d(x, (3, 4)),
    "max_pool3d": lambda x: F.max_pool3d(x, 2),
    "instance_norm": F.instance_norm,
    "nearest": lambda x: F.interpolate(x, scale_factor=2),
    "im2col": lambda x: F.unfold(x, 2),
}

CASES = {
    **{name: (it, [ROW]) for name, it in ONE_ROW.items()},
    **{name: (it, [ROW, ROW]) for name, it in TWO_ROWS.items()},
    **{name: (it, [IMAGE]) for name, it in IMAGES.items()},
    "matmul": (torch.matmul, [(2, 3, 37), (37, 5)]),
    "linear": (F.linear, [ROW, (5, 37), (5,)]),
    "baddbmm": (lambda *x: torch.baddbmm(*x, alpha=0.3, beta=2), [(5,), (2, 3, 9), (2, 9, 5)]),
    "linear_gelu": (lambda x, w, b: F.gelu(x @ w * 0.3 + b), [ROW, (37, 5), (5,)]),
    "conv1d": (lambda x, w: F.conv1d(x, w, None, 2, 3, 2), [(2, 3, 17), (4, 3, 3)]),
    "conv2d": (lambda *x: F.conv2d(*x, (2, 1), 1, 1, 2), [IMAGE, (6, 2, 3, 2), (6,)]),
    "depthwise": (lambda x, w: F.conv2d(x, w, padding="same", groups=4), [IMAGE, (4, 1, 3, 3)]),
    "conv3d": (F.conv3d, [VOLUME, (3, 4, 2, 3, 2), (3,)]),
    "transposed": (lambda *x: F.conv_transpose2d(*x, 2, 1, 1, 2, 2), [IMAGE, (4, 3, 3, 2), (6,)]),
    "layer_norm": (lambda x, w, b: F.layer_norm(x, (37,), w, b), [ROW, (37,), (37,)]),
    "layer_norm_by_hand": (layer_norm_by_hand, [ROW, (37,), (37,)]),
    "rms_norm": (lambda x, w: F.rms_norm(x, (37,), w, 1e-6), [ROW, (37,)]),
    "group_norm": (lambda x, w, b: F.group_norm(x, 2, w, b), [IMAGE, (4,), (4,)]),
    "batch_norm": (lambda x, w, b: F.batch_norm(x, None, None, w, b, True), [IMAGE, (4,), (4,)]),
    "batch_norm_eval": (
        lambda x, m, v: F.batch_norm(x, m.detach(), v.detach().abs()),
        [IMAGE, (4,), (4,)],
    ),
    "prelu": (F.prelu, [IMAGE, (4,)]),
    "attention": (F.scaled_dot_product_attention, HEADS),
    "causal": (lambda *x: F.scaled_dot_product_attention(*x, is_causal=True), HEADS),
    "grouped_heads": (
        lambda q, k, v: F.scaled_dot_product_attention(q, k[:, :2], v[:, :2], enable_gqa=True),
        HEADS,
    ),
    "attention_by_hand": (attention_by_hand, HEADS),
}


def _sprinkled(values):
    def make(shape):
        x = torch.randn(shape)
        picks = torch.tensor(values)[torch.randint(len(values), shape)]
        return torch.where(torch.rand(shape) < 0.03, picks, x)

    return make


VALUES = {
    "normal": torch.randn,
    "grid": lambda shape: torch.randint(-4, 5, shape) / 4,
    "sparse": lambda shape: torch.randn(shape) * (torch.rand(shape) < 0.1),
    "offset": lambda shape: torch.randn(shape) + 100,
    "negative": lambda shape: torch.randn(shape) - 100,
    "large": lambda shape: torch.randn(shape) * 300,
    "small": lambda shape: torch.randn(shape) * 1e-3,
    "tiny": lambda shape: torch.randn(shape) * 1e-20,
    "constant": lambda shape: torch.randn(()).expand(shape).clone(),
    "masked": _sprinkled([-math.inf]),
    "special": _sprinkled([math.inf, -math.inf, math.nan, 0.0]),
}


def arguments(shapes, values, dtype, seed=0):
    torch.manual_seed(seed)
    return [VALUES[values](shape).to(dtype) for shape in shapes]


def as_array(tensor):
    return (tensor.detach().double() if tensor.is_floating_point() else tensor).numpy()


def results_of(function, args, cotangents=None):
    """The flattened results, and then the gradients, in the order of `enclose`."""
    leaves = [it.clone().requires_grad_(cotangents is not None) for it in args]
    results = function(*leaves)
    results = list(results) if isinstance(results, tuple) else [results]
    if cotangents is None:
        return results
    floats = [it for it in results if it.is_floating_point()]
    return results + list(torch.autograd.grad(floats, leaves, cotangents, materialize_grads=True))
