"""More cases like those of `torch_cases`: what whole models need for sampling and for training."""

import torch
from torch.nn import functional as F
from torch.nn.utils.rnn import pack_padded_sequence

from cellfold.ops.transcendental import ROUNDED
from impl.torch_cases import aten, changed, each_row, image, made, of_first, places, volume, w


def trained(*functions):
    """Each function's result and its gradient, in any grad mode."""

    def case(x, y):
        found = []
        with torch.inference_mode(False), torch.enable_grad():
            for function in functions:
                leaf = x.detach().clone().requires_grad_()
                result = function(leaf)
                found += [result, *torch.autograd.grad(result, leaf, result.detach() / 2 + 1)]
        return found

    return case


def by_row(function):
    """For an operation that mixes the samples of a batch."""
    return lambda x: torch.stack([function(row) for row in x])


def seeded(*draws):
    def case(x, y):
        x = x.detach().nan_to_num(0, 1, -1).clamp(-2, 2)
        return [
            by_row(lambda row, draw=draw: torch.manual_seed(1) and draw(row.contiguous().clone()))(
                x
            )
            for draw in draws
        ]

    return case


def classes(x):
    return places(x, x.shape[-1], 4)[..., 0, :]


def stepped(kind, **options):
    def case(x, y):
        with torch.inference_mode(False):
            weights = x.detach().contiguous().clone()
            optimizer = kind([weights], lr=0.1, weight_decay=0.1, **options)
            for scale in 1, -0.5:
                weights.grad = y.detach().contiguous() * scale
                optimizer.step()
        return weights

    return case


def resized(mode, **options):
    shaped = {"linear": lambda x: x, "trilinear": volume}.get(mode, image)
    return lambda x: F.interpolate(shaped(x), mode=mode, **options)


def batch_norm(row):
    stored = w(row, 35), w(row, 35).abs()
    result = F.batch_norm(row, *stored, w(row, 35), w(row, 35), training=True)
    return torch.cat([result, torch.stack(stored)])


def rotated(x):
    turns = torch.polar(torch.ones(17), torch.arange(17) * 0.7) * 1.1
    pairs = torch.view_as_complex(x[..., 1:].float().contiguous().view(-1, 4, 17, 2).clone())
    return torch.view_as_real(pairs * turns)


def experts(row):
    operands = row[:, :32].contiguous(), w(row, 2, 32, 8)
    return torch._grouped_mm(*operands, torch.tensor([1, 4], dtype=torch.int32))


def solved(x):
    a = w(x, 4, 4).float() + 3 * torch.eye(4)
    return torch.linalg.solve_triangular(a, x.float(), upper=True)


def remembered(x):
    weights = w(x, 24, 35), w(x, 24, 6), w(x, 24), w(x, 24)
    state = [x.new_zeros(1, len(x), 6)] * 2
    return torch.lstm(x, state, weights, True, 1, 0, False, False, True)[0]


def unscaled(x, y):
    scale, found = torch.tensor(3.0), torch.tensor(1.0)
    torch._amp_update_scale_(scale, torch.tensor(0, dtype=torch.int32), found, 1.7, 0.3, 2)
    torch._amp_foreach_non_finite_check_and_unscale_([x], found, scale)


ACTIVATIONS = "celu elu hardshrink hardsigmoid hardswish logsigmoid mish softplus softshrink"
LOSSES = "binary_cross_entropy_with_logits huber_loss smooth_l1_loss soft_margin_loss"
REPEATED = torch.arange(35) % 3

MODELS = {
    # Functions
    **{name: of_first(name) for name in ROUNDED if name != "tan"},
    **{name: trained(getattr(F, name)) for name in ACTIVATIONS.split()},
    "tan": lambda x, y: (x / 2).tan(),
    "atan2": lambda x, y: x.atan2(y),
    "gates": trained(lambda x: F.glu(x, 1), lambda x: F.prelu(x, w(x, 4))),
    "logit": trained(lambda x: x.logit(0.1)),
    "any_power": lambda x, y: [x.abs() ** 0.3, 10_000 ** (x / 4), x.abs() ** y, x**5],
    "remainders": lambda x, y: [x.fmod(y), x % y, x % 0.3, x // y, x.div(y, rounding_mode="trunc")],
    "ignoring_nan": lambda x, y: [x.fmax(y), x.fmin(y), x.nansum(2)],
    "digits": lambda x, y: [x.round(decimals=1), x.frac(), x.nextafter(y), x.angle()],
    "steps": lambda x, y: [x.heaviside(y), x.deg2rad(), x.rad2deg(), x.sinc()],
    "logarithms": lambda x, y: [
        *(x.logaddexp(y), x.logaddexp2(y), x.xlogy(y), torch.special.xlog1py(x, y)),
        *(torch.special.entr(x), x.logsumexp(2)),
    ],
    "ranges": lambda x, y: [
        made("arange", -1, 9, 0.1)(x, y),
        made("linspace", -1, 9.5, 50)(x, y),
        made("logspace", -1, 2.5, 9)(x, y),
    ],
    "rotary": trained(rotated),
    # Moving and selecting
    "copied_views": lambda x, y: [
        *(aten.alias_copy(x), aten.expand_copy(x, x.shape), aten.narrow_copy(x, 1, 1, 2)),
        *(aten.diagonal_copy(x, 0, 1, 2), aten.permute_copy(x, [0, 2, 1]), aten.unbind_copy(x, 1)),
        *(aten.split_with_sizes_copy(x, [1, 3], 1), aten.transpose_copy(x, 1, 2)),
        *(aten.squeeze_copy(aten.unsqueeze_copy(x, 1), 1), aten.t_copy(x[:, 0].t())),
        *(aten.unfold_copy(x, 2, 5, 3), aten.view_copy(x, [-1, 140])),
        aten.as_strided_copy(x.contiguous(), (len(x), 9), (140, 3)),
    ],
    "joined": lambda x, y: [
        each_row(torch.block_diag)(x, y),
        aten._chunk_cat([x.detach(), y], 1, 2),
        aten._efficientzerotensor(x.shape, dtype=x.dtype).clone(),
    ],
    "masked": lambda x, y: [
        aten._unsafe_masked_index(x, y > 0, [None, None, REPEATED], 0),
        aten._unsafe_masked_index_put_accumulate(x, y > 0, [None, None, REPEATED], y),
        each_row(lambda x, y: aten.masked_scatter_backward(x, y > 0, x.shape))(x, y),
        each_row(lambda x, y: x.nonzero_static(size=9))(x, y),
    ],
    "ranks": lambda x, y: [
        *(x.median(2), x.nanmedian(2), x.kthvalue(9), x.cummax(2), x.cummin(1)),
        by_row(lambda row: torch.stack([row.median(), row.nanmedian()]))(x),
        by_row(lambda row: row.detach().unique_consecutive(return_inverse=True)[1])(x),
    ],
    "histc": each_row(lambda x, y: x.detach().histc(7, -1, 2)),
    # Folds
    "running": lambda x, y: [x.cumsum(2), x.cumsum(1), x.cumprod(1), x.prod(1)],
    "spread": lambda x, y: [torch.std_mean(x, 2), x.norm(3, 2), x.renorm(2, 0, 1)],
    "of_a_matrix": each_row(
        lambda x, y: torch.stack([x.trace(), x.dist(y), x.new_tensor(x.allclose(y))])
    ),
    "products": lambda x, y: [
        torch.linalg.cross(x[..., :3], y[..., :3]),
        F.bilinear(x[..., :3], y[..., :2], w(x, 2, 3, 2)),
        each_row(lambda x, y: x.addr(y[:, 0], y[0], alpha=0.3))(x, y),
        each_row(lambda x, y: x[0, :4].addbmm(x.expand(2, -1, -1), y.T.expand(2, -1, -1)))(x, y),
        aten._euclidean_dist(x, y),
    ],
    "experts": lambda x, y: by_row(experts)(x),
    "solve_triangular": trained(solved),
    "packed": trained(by_row(lambda row: pack_padded_sequence(row.T, [9, 4, 4, 1]).data)),
    "lstm": trained(remembered),
    # Losses
    "log_softmax": trained(lambda x: x.log_softmax(2), lambda x: x.log_softmax(1)),
    "cross_entropy": trained(
        by_row(lambda row: F.cross_entropy(row.T, classes(row), ignore_index=1)),
        lambda x: F.cross_entropy(x, classes(x), w(x, 4).abs(), reduction="none"),
    ),
    **{
        name: trained(by_row(lambda x, name=name: getattr(F, name)(x, w(x, 4, 35))))
        for name in LOSSES.split()
    },
    "binary_cross_entropy": trained(
        lambda x: F.binary_cross_entropy(
            x.sigmoid(), w(x, 4, 35).abs().expand_as(x), reduction="none"
        )
    ),
    # Accumulating at indices
    "gradients_of_reading": trained(
        lambda x: x.gather(2, places(x, 50, 5)),
        lambda x: x.index_select(2, REPEATED),
        lambda x: x[:, :, REPEATED],
        lambda x: x.unfold(2, 5, 3),
        lambda x: F.unfold(image(x), 2),
        by_row(lambda row: row.take(places(row, 9, 5))),
        by_row(lambda row: F.embedding(classes(row), row, 1, scale_grad_by_freq=True)),
    ),
    "scatter_reduce": lambda x, y: [
        *(x.scatter_reduce(2, places(x, 35, 5), y, how) for how in ("sum", "amax", "amin")),
        x.scatter_reduce(2, places(x, 35, 5), y, "mean", include_self=False),
        x.detach().scatter(2, places(x, 35, 5), 0.3, reduce="add"),
        x.index_add(2, REPEATED, y, alpha=0.3),
    ],
    "index_reduce": lambda x, y: x.index_reduce(2, REPEATED, y, "amax"),
    "accumulate_in_place": changed(lambda x, y: x.index_add_(2, REPEATED, y)),
    # Windows
    "convolutions": trained(
        lambda x: F.conv3d(volume(x), w(x, 6, 2, 2, 1, 3), w(x, 6), (2, 1, 1), 1, groups=2),
        lambda x: F.conv_transpose1d(x, w(x, 4, 3, 3), w(x, 3), 2, 1, 1),
        lambda x: F.conv_transpose2d(image(x), w(x, 4, 1, 2, 3), None, 2, groups=2),
    ),
    "average_pools": trained(
        lambda x: F.avg_pool2d(image(x), 2, 2, 1, ceil_mode=True, count_include_pad=False),
        lambda x: F.avg_pool3d(volume(x), (3, 1, 2), 1),
        lambda x: F.adaptive_avg_pool2d(image(x), (3, 2)),
        lambda x: F.adaptive_avg_pool3d(volume(x), (2, 1, 3)),
    ),
    "max_pools": trained(
        lambda x: F.max_pool2d(image(x), 3, 1),
        lambda x: F.max_pool3d(volume(x), (2, 1, 2), 1),
        lambda x: F.adaptive_max_pool2d(image(x), (4, 5)),
        lambda x: F.adaptive_max_pool3d(volume(x), (2, 1, 3)),
    ),
    "unpools": lambda x, y: [
        F.max_unpool2d(*F.max_pool2d(image(x), 2, return_indices=True), 2, output_size=(5, 7)),
        F.max_unpool3d(*F.max_pool3d(volume(x), 1, return_indices=True), 1),
    ],
    "interpolation": trained(
        resized("linear", scale_factor=1.7),
        resized("bilinear", size=(7, 4), align_corners=True),
        resized("bicubic", scale_factor=1.5),
        resized("trilinear", size=(3, 2, 9)),
        *(resized(mode, size=(2, 9), antialias=True) for mode in ("bilinear", "bicubic")),
    ),
    "gradients_of_copies": trained(
        *(
            lambda x, shaped=shaped, mode=mode: F.interpolate(shaped(x), None, 1.7, mode)
            for shaped in (torch.clone, image, volume)
            for mode in ("nearest", "nearest-exact")
        ),
        *(
            lambda x, shaped=shaped, n=n, mode=mode: F.pad(shaped(x), [2, 1, 0, 0, 1, 1][:n], mode)
            for shaped, n in ((torch.clone, 2), (image, 4), (volume, 6))
            for mode in ("reflect", "replicate")
        ),
    ),
    "grid_sample": lambda x, y: F.grid_sample(
        image(x.detach()),
        F.affine_grid(w(x, 2, 3).expand(len(x), 2, 3), (len(x), 4, 3, 3), align_corners=False),
        align_corners=False,
    ),
    # Norms
    "norms_in_training": trained(
        by_row(batch_norm),
        lambda x: F.batch_norm(x, w(x, 4), w(x, 4).abs(), w(x, 4)),
        lambda x: F.group_norm(x, 2, w(x, 4), w(x, 4)),
        lambda x: torch._weight_norm(x, x[:, :1, :1], 0),
    ),
    "exported_batch_norm": lambda x, y: [
        by_row(lambda row: aten._native_batch_norm_legit(row, None, None, True, 0.1, 1e-5)[0])(x),
        aten._native_batch_norm_legit_no_training(x, None, None, w(x, 4), w(x, 4).abs(), 0.1, 1)[0],
    ],
    # Random numbers, which are plain PyTorch's for the same seed
    "uniform": seeded(
        lambda x: x.uniform_(-2, 0.3),
        torch.rand_like,
        lambda x: torch.rand(3, dtype=x.dtype),
        lambda x: torch.randint(9, (3,), dtype=x.dtype),
        lambda x: torch.randint_like(x, 9),
        lambda x: x.random_(9),
    ),
    "normal": seeded(
        lambda x: x.normal_(1, 0.3),
        torch.randn_like,
        lambda x: torch.randn(5, dtype=x.dtype),
        lambda x: torch.normal(x, x.abs()),
        lambda x: torch.normal(1, 2, (32,)),
    ),
    "choices": seeded(
        lambda x: x.exponential_(3),
        lambda x: x.abs().div(2).bernoulli(),
        lambda x: F.dropout(x, 0.3),
        lambda x: aten.native_dropout_backward(x, x > 0, 1.3),
        *(
            lambda x, how=how: x.abs().add(0.1).multinomial(*how)
            for how in ((1,), (5,), (50, True))
        ),
    ),
    # Optimisers
    "unscaled": changed(unscaled),
    "foreach": stepped(torch.optim.AdamW, foreach=True),
    "fused_adam": stepped(torch.optim.Adam, fused=True, amsgrad=True),
    "fused_adamw": stepped(torch.optim.AdamW, fused=True),
    "fused_sgd": stepped(torch.optim.SGD, fused=True, momentum=0.9),
}
