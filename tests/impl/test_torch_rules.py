"""The rules that models lean on agree with PyTorch to rounding, and with themselves in any mode."""

import numpy as np
import pytest

import cellfold as cf

torch = pytest.importorskip("torch")
F = torch.nn.functional

from cellfold.torch import reproducible  # noqa: E402


def attend(**options):
    return lambda q, k, v: F.scaled_dot_product_attention(q, k, v, **options)


HEADS = (2, 4, 5, 8)
PADDING = torch.tensor([[1, 1, 1, 0, 0], [0, 0, 0, 0, 0]]).bool()[:, None, None]

# A function, then its arguments' shapes. These are covered backward too.
TRAINABLE = {
    "matmul": (torch.matmul, (2, 1, 5, 33), (3, 33, 4)),
    "matmul_vector": (torch.matmul, (33,), (2, 33, 4)),
    "mm": (torch.mm, (5, 33), (33, 4)),
    "mm_empty": (torch.mm, (5, 0), (0, 4)),
    "bmm": (torch.bmm, (2, 5, 33), (2, 33, 4)),
    "mv": (torch.mv, (5, 33), (33,)),
    "dot": (torch.dot, (33,), (33,)),
    "vdot": (torch.vdot, (33,), (33,)),
    "addmm": (lambda *x: torch.addmm(*x, beta=0.3, alpha=-2), (4,), (5, 33), (33, 4)),
    "addmv": (torch.addmv, (5,), (5, 33), (33,)),
    "baddbmm": (lambda c, a, b: torch.baddbmm(c * np.nan, a, b, beta=0), (), (2, 5, 3), (2, 3, 4)),
    "linear": (F.linear, (2, 5, 33), (4, 33), (4,)),
    "linear_turned": (lambda x, *w: F.linear(x.transpose(0, 1), *w), (2, 5, 33), (4, 33), (4,)),
    "einsum": (lambda *x: torch.einsum("bij,kjb->ik", *x), (3, 4, 5), (6, 5, 3)),
    "attention": (attend(), HEADS, HEADS, HEADS),
    "attention_causal": (attend(is_causal=True, scale=0.3), HEADS, (2, 4, 7, 8), (2, 4, 7, 8)),
    "attention_masked": (attend(attn_mask=PADDING), HEADS, HEADS, HEADS),
    "attention_biased": (attend(attn_mask=torch.eye(5)), HEADS, HEADS, (2, 4, 5, 3)),
    "attention_grouped": (attend(enable_gqa=True), HEADS, (2, 2, 5, 8), (2, 2, 5, 8)),
    "attention_rank_3": (attend(), HEADS[1:], HEADS[1:], HEADS[1:]),
    "conv2d": (lambda *x: F.conv2d(*x, 2, 1), (2, 3, 8, 7), (4, 3, 3, 2), (4,)),
    "conv2d_grouped": (lambda *x: F.conv2d(*x, None, (1, 2), 2, 2, 2), (2, 4, 8, 7), (6, 2, 3, 2)),
    "conv2d_unbatched": (lambda *x: F.conv2d(*x, padding="same"), (3, 8, 7), (4, 3, 3, 3)),
    "conv1d": (lambda *x: F.conv1d(*x, 2, 1), (2, 3, 9), (4, 3, 3), (4,)),
    "sum": (torch.sum, (5, 33)),
    "sum_scalar": (lambda x: x.sum(-1), ()),
    "sum_axes": (lambda x: x.sum((2, 0), keepdim=True), (3, 4, 5)),
    "mean": (lambda x: x.mean(-2), (3, 4, 5)),
    "norm": (lambda x: x.norm(dim=1) + x.norm(1) + x.norm(np.inf, 1), (5, 33)),
    "normalize": (F.normalize, (5, 33)),
    "var": (lambda x: x.var(1) + x.std(unbiased=False) + torch.var_mean(x, 1)[1], (5, 33)),
    "softmax": (lambda x: x.softmax(0), (5, 33)),
    "layer_norm": (lambda x, *w: F.layer_norm(x, (3, 11), *w), (2, 5, 3, 11), (3, 11), (3, 11)),
    "layer_norm_bare": (lambda x: F.layer_norm(x, (33,)), (33,)),
    "rms_norm": (lambda x, w: F.rms_norm(x, (33,), w), (5, 33), (33,)),
    **{f.__name__: (f, (5, 33)) for f in (torch.exp, torch.tanh, torch.erf, torch.sigmoid, F.silu)},
    "gelu": (lambda x: F.gelu(x.permute(1, 2, 0)).permute(2, 0, 1).view(-1), (2, 5, 33)),
    "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), (5, 33)),
    "powers": (lambda x: x**3 + x.abs().sqrt() + (x * x + 1).rsqrt() + (x * x + 1) ** -2, (5, 33)),
    "scaled": (lambda x, y: torch.rsub(x.add(y, alpha=0.3).sub(2, alpha=3), y, alpha=2), (9,), ()),
    "addcmul": (lambda *x: torch.addcmul(*x, value=0.3), (9,), (9,), (9,)),
    "addcdiv": (lambda *x: torch.addcdiv(*x, value=0.3), (9,), (9,), (9,)),
    "lerp": (lambda a, b, w: a.lerp(b, w) + a.lerp(b, 0.1) + a.lerp(b, 0.9), (9,), (9,), (9,)),
    "mse_loss": (F.mse_loss, (5, 33), (5, 33)),
    "conv3d": (lambda *x: F.conv3d(*x, 2, 1), (2, 3, 4, 5, 3), (4, 3, 3, 2, 2), (4,)),
    "transposed": (lambda *x: F.conv_transpose2d(*x, 2, 1, 1), (2, 3, 4, 5), (3, 4, 3, 2), (4,)),
    "batch_norm_training": (
        lambda x, *w: F.batch_norm(x, None, None, *w, True),
        (3, 4, 5),
        (4,),
        (4,),
    ),
    "group_norm": (lambda x, *w: F.group_norm(x, 2, *w), (3, 4, 5, 2), (4,), (4,)),
}
FORWARD_ONLY = {
    "batch_norm": (lambda x, m, v, *w: F.batch_norm(x, m, v * v, *w), (3, 4, 5), *[(4,)] * 4),
    "in_place": (lambda x, a: x.clone().addmm_(a, a).tanh_().add_(a, alpha=3), (4, 4), (4, 4)),
    "out": (lambda a, b: torch.mm(a, b, out=torch.empty(0)), (5, 33), (33, 4)),
    "old_norm": (lambda x: torch.ops.aten.norm(x, 2, [1]), (5, 33)),
}
CASES = TRAINABLE | FORWARD_ONLY


def arguments(shapes, dtype=torch.float32):
    random = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=random).to(dtype) for shape in shapes]


def forward(name):
    function, *shapes = CASES[name]
    inputs = arguments(shapes)
    with reproducible(strict=True):
        ours = function(*inputs)
    with torch.inference_mode(), reproducible(strict=True):
        inferred = function(*inputs)
    return ours, inferred, function(*inputs)


def gradients(name, setting):
    function, *shapes = CASES[name]
    inputs = [x.requires_grad_() for x in arguments(shapes)]
    (incoming,) = arguments([function(*inputs).shape])
    with setting:
        return torch.autograd.grad(function(*inputs), inputs, incoming)


@pytest.mark.parametrize("name", CASES)
def test_forward(name):
    ours, inferred, plain = forward(name)
    torch.testing.assert_close(ours, plain, rtol=2e-5, atol=2e-5)
    assert cf.tensor(ours).digest() == cf.tensor(inferred).digest()


@pytest.mark.parametrize("name", TRAINABLE)
def test_backward(name):
    ours, plain = gradients(name, reproducible(strict=True)), gradients(name, torch.enable_grad())
    torch.testing.assert_close(ours, plain, rtol=5e-5, atol=5e-5, equal_nan=name == "baddbmm")


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["linear", "conv2d", "attention", "layer_norm", "gelu", "mean"])
def test_half_precision_rounds_once(name, dtype):
    function, *shapes = CASES[name]
    inputs = arguments(shapes, dtype)
    with reproducible(strict=True):
        assert torch.equal(function(*inputs), function(*(x.float() for x in inputs)).to(dtype))


@pytest.mark.parametrize("fused", [False, True])
def test_the_bits_are_cellfolds(fused):
    x, weight, bias, image, kernel = arguments([(5, 33), (4, 33), (4,), (2, 3, 8, 7), (4, 3, 3, 2)])
    with reproducible(fused=fused, strict=True):
        ours = [F.linear(x, weight, bias), x.softmax(1), F.layer_norm(x, (33,)), F.gelu(x), x.sum()]
        convolved = F.conv2d(image, kernel, stride=2, padding=1)
    expected = [
        cf.matmul(x, weight.T, fused=fused) + bias.numpy(),
        *(cf.softmax(x, 1), cf.layer_norm(x), cf.gelu(x), cf.sum(x.flatten(), 0)),
    ]
    assert [cf.tensor(y).digest() for y in ours] == [y.digest() for y in expected]
    if not fused:
        assert (
            cf.tensor(convolved).digest() == cf.conv2d(image, kernel, stride=2, padding=1).digest()
        )


@pytest.mark.parametrize("name", ["attention", "attention_causal", "attention_masked"])
def test_attention_is_the_same_on_either_of_pytorchs_paths(name):
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        formula = forward(name)[0], *gradients(name, reproducible(strict=True))
    flash = forward(name)[0], *gradients(name, reproducible(strict=True))
    torch.testing.assert_close(flash, formula, rtol=0, atol=0)


@pytest.mark.parametrize("name", ["attention_masked", "layer_norm", "conv2d"])
def test_backward_outside_the_block_is_still_right(name):
    function, *shapes = CASES[name]
    inputs = [x.requires_grad_() for x in arguments(shapes)]
    with reproducible(strict=True):
        result = function(*inputs)
    ours = torch.autograd.grad(result, inputs, arguments([result.shape]))
    torch.testing.assert_close(ours, gradients(name, torch.enable_grad()), rtol=5e-5, atol=5e-5)
