"""Under `reproducible`, each covered operation and its gradients keep their released bits.

A case is an expression, in which `t(2, 3)` is a new operand of that shape. Its pin is a digest for
each dtype, which takes in both profiles, each grad mode, and the layout of the result. A pin is
never changed. To pin new cases:

    PYTHONPATH=tests python -m impl.test_torch_pinned >> tests/samples/pinned/torch.txt
"""

import functools
import hashlib
import math

import numpy as np
import pytest

from impl.pinned.operands import ordinary
from impl.test_pinned_results import PINS, expand

torch = pytest.importorskip("torch")

from cellfold.torch import NotReproducible, reproducible  # noqa: E402

DTYPES = torch.float32, torch.float16, torch.bfloat16, torch.float64

CASES = expand("""
torch.{sum; mean; var; std; var_mean}(t(5, 7, 9){; , 1; , (2, 0), keepdim=True})
{torch.sum; torch.mean; torch.var; torch.std; torch.var_mean}(t(2, {65536; 65537}) + 0.25, 1)
{torch.sum; torch.mean; torch.var; torch.std; torch.norm}({t(); t(0, 3); t(300, 301).T})
torch.{var; std}(t(5, 7), 1, correction={0; 0.3; 7; 9}, keepdim=True)
torch.linalg.vector_norm(t(3, {70; 65537}), {1; 2}, 1)
F.mse_loss(t(3, {70; 30000}), t(3, 1), reduction={"mean"; "sum"; "none"})
t(3, {70; 65537}).softmax({0; 1})
t().softmax(0)
torch._safe_softmax(t(), 0)
{torch.softmax; torch._safe_softmax}({t(0, 3); t(4, 9) + blocked(4, 9)}, -1)
torch._safe_softmax((t(4, 9) + blocked(4, 9)).T, 0)
F.layer_norm(t(3, 4, 35), {(35,); (35,), t(35); (35,), None, t(35); (4, 35), t(4, 35), t(4, 35)})
F.layer_norm({t(35, 6).T; t(0, 35); t(35); t(6, 35) * 0}, (35,), t(35), t(35), 0.25)
F.layer_norm(t(6, 35), (35,), single(35), single(35))
F.layer_norm(t(2, 65537) + 0.25, (65537,), t(65537), t(65537))
F.layer_norm(t(65537, 3), (3,), t(3), t(3))
F.rms_norm(t(3, 4, 35), {(35,); (35,), t(35); (4, 35), t(4, 35), 0.25})
F.rms_norm({t(35, 6).T; t(0, 35); t(6, 35) / 4096}, (35,), t(35))
F.rms_norm(t(2, 65537), (65537,), t(65537))
F.group_norm({t(2, 6); t(2, 6, 5, 7); last(t(2, 6, 5, 7)); t(0, 6, 5)}, {1; 3}{; , t(6), t(6)})
F.group_norm(t(2, 6, 9), 6, {t(6); None, t(6).detach(); single(6), single(6)}, eps=0.25)
F.group_norm(t(1, 4, 32769) + 0.25, 2, t(4), t(4))
torch.native_group_norm(t(2, 6, 9), t(6), t(6), 2, 6, 9, 3, 1e-5)
torch.native_layer_norm(t(2, 6, 9), (6, 9), t(6, 9), None, 1e-5)
F.batch_norm({t(2, 6); t(2, 6, 7); last(t(2, 6, 5, 7)); t(2, 5, 6).mT}, *stored(6){; , t(6), t(6)})
attend(t(2, 4, 5, 8), t(2, 4, 7, 8), t(2, 4, 7, {8; 3}){; , is_causal=True; , scale=-0.3})
attend(t(2, 4, 5, 8), t(2, 4, 7, 8), t(2, 4, 7, 8), {blocked(5, 7); blocked(2, 1, 1, 7) == 0})
attend(t(2, 4, 5, 8), t(2, 4, 7, 8), t(2, 4, 7, 8), {t(5, 7); single(2, 4, 5, 7)}.detach())
attend(t(2, 4, 5, 8), t(2, {1; 2}, 7, 8), t(2, {1; 2}, 7, 8), is_causal=True, enable_gqa=True)
attend(*(t(2, 37, 3, 16).transpose(1, 2) for _ in "qkv"), {None; blocked(37, 37) == 0})
attend({t(4, 5, 8), t(4, 7, 8), t(4, 7, 8); t(2, 2, 5, 8), t(1, 2, 7, 8), t(1, 2, 7, 8)})
attend(t(1, 1, 2, 2), t(1, 1, 65537, 2), t(1, 1, 65537, 2))
flash(t(2, 4, 5, 8), t(2, 2, 7, 8), t(2, 2, 7, 8), 0.0, True, attn_mask=blocked(5, 7))[0]
F.conv2d(t(2, 4, 9, 11), t(6, 4, 3, 2){; , t(6)}{; , stride=(2, 3), padding=(1, 2); , dilation=2})
F.conv2d(t(2, 4, 9, 11), t(8, 2, 3, 3), t(8), {1; 2; (4, 3)}, {0; 3}, {1; (2, 3)}, groups=2)
F.conv2d({t(2, 4, 9, 8); last(t(2, 4, 9, 8)); t(4, 9, 8); t(0, 4, 9, 8)}, t(4, 1, 3, 3), groups=4)
F.conv2d(t(2, 3, 8, 8), t(5, 3, {1, 1; 4, 4; 8, 8}), stride={1; 4})
F.conv1d(t(2, 4, 19), t(6, 2, 3), t(6), {1; 2}, {0; 2}, {1; 3}, 2)
F.conv1d(t(2, 1, 32770), t(2, 1, 2), t(2))
F.conv2d(t(1, 2, 4, 4), t(2, 2, 3, 3) - blocked(3, 3), stride=2, padding=1)
""")
BEFORE_THEIR_GRADIENTS = [case for case in CASES if "group_norm" in case or "batch_norm" in case]
"""These were pinned with their gradients refused, so their pins take in only the results."""

CASES += expand("""
F.group_norm(t(2, 6, 5, 7), 3, t(6), t(6), 0.5)
F.batch_norm(t(3, 6, 7), *stored(6), t(6), t(6), {True; False})
torch.{log; log2; log10; log1p; exp2; expm1; sin; cos; tan; asin; acos; atan}(t(5, 7))
torch.{sinh; cosh; asinh; acosh; atanh; logit; sinc}(t(5, 7))
F.{elu; celu; selu; softplus; mish; logsigmoid; hardswish; hardsigmoid; glu}(t(5, 8) * 4)
{t(5, 7).abs() ** t(7); t(5, 7).abs() ** 0.3; 10000 ** t(7); t(5, 7) % t(7)}
t(3, 70).{log_softmax; logsumexp; cumsum; cumprod; prod}({0; 1})
t(3, 70).norm(3, 1)
F.cross_entropy(t(9, 70), torch.arange(9){; , reduction="sum"; , label_smoothing=0.1})
F.{binary_cross_entropy_with_logits; huber_loss; smooth_l1_loss; kl_div}(t(5, 7), t(5, 7).abs())
F.embedding(torch.arange(40) % 3, t(4, 5))
t(4, 5)[torch.arange(40) % 3]
t(4, 5).index_add(0, torch.arange(40) % 3, t(40, 5), alpha=0.3)
F.{conv3d; conv_transpose3d}(t(2, 4, 3, 5, 4), t(4, 4, 2, 3, 2), t(4), 2, 1)
F.conv_transpose2d(t(2, 4, 5, 4), t(4, 3, 3, 3), t(6), 2, 1, 1, 2)
F.{avg_pool2d; max_pool2d; adaptive_avg_pool2d}(t(2, 3, 8, 7), 3)
F.avg_pool3d(t(2, 3, 4, 8, 7), 3, 2, 1, True, False)
F.interpolate(t(2, 3, 8, 7), (3, 11), mode={"bilinear"; "bicubic"}{; , antialias=True})
F.interpolate(t(2, 3, 8, 7), scale_factor=1.7, mode={"nearest"; "bilinear", align_corners=True})
seeded(t(5, {1; 7})).{uniform_(-1, 2); normal_(1, 0.3); exponential_(3); bernoulli_(0.3)}
seeded(t(5, 70)).abs().multinomial({1; 9; 9, True})
F.{huber_loss(t(35), t(35), delta=0.3); smooth_l1_loss(t(35), t(35), reduction="none", beta=0.3)}
F.soft_margin_loss(t(5, 7), t(5, 7).detach())
F.binary_cross_entropy(t(5, 7).abs() / 2, t(5, 7).abs() / 2, t(7).detach())
F.binary_cross_entropy_with_logits(t(5, 7), t(5, 7), t(7).detach(), pos_weight=t(7).detach())
F.nll_loss(t(2, 4, 3, 5), torch.arange(30).view(2, 3, 5) % 4, t(4).detach(), ignore_index=1)
{torch.tanh; torch.sigmoid; F.silu; F.gelu; torch.nn.GELU("tanh")}(t(5, 7) * 3)
{torch.atan2(t(5, 7), t(7)); torch.erfinv(t(5, 7) / 2)}
torch.linalg.solve_triangular(*(t(2, 5, 5).double() for _ in "ab"), upper={True; False})
widely(lambda: {t(3, 70) @ t(70, 4); t(3, 70).sum(1); t(3, 70).softmax(1)})
widely(lambda: {F.conv1d(t(2, 4, 19), t(6, 4, 3), t(6)); attend(*(t(2, 2, 9, 8) for _ in "qkv"))})
""")


def closed_form(seed, shape, dtype):
    wide = np.dtype("float64" if dtype == torch.float64 else "float32")
    return torch.from_numpy(ordinary(seed, shape, wide, range(-3, 1)).copy()).to(dtype)


def names(dtype, operands):
    def t(*shape, dtype=dtype):
        x = closed_form(f"operand {len(operands)}", shape, dtype)
        operands.append(x.requires_grad_(torch.is_grad_enabled()))
        return x

    def blocked(*shape):
        """A mask of -inf and 0, which hides the whole of its first row."""
        hidden = closed_form("mask", shape, dtype) > 0.5
        hidden.view(-1, shape[-1])[0] = True
        return torch.zeros(shape, dtype=dtype).masked_fill(hidden, -math.inf)

    def seeded(x):
        torch.manual_seed(0)
        return x.detach()

    def widely(function):
        with reproducible(strict=True, accumulator="float64"):
            return function()

    return {
        "seeded": seeded,
        "widely": widely,
        "torch": torch,
        "F": torch.nn.functional,
        "attend": torch.nn.functional.scaled_dot_product_attention,
        "flash": torch.ops.aten._scaled_dot_product_flash_attention_for_cpu,
        "t": t,
        "single": functools.partial(t, dtype=torch.promote_types(dtype, torch.float32)),
        "stored": lambda count: (t(count).detach(), t(count).detach().abs()),
        "blocked": blocked,
        "last": lambda x: x.contiguous(memory_format=torch.channels_last),
    }


def outcomes(source, dtype):
    """The results with their layouts, then the gradients, for as far as they are covered."""
    operands = []
    try:
        results = eval(source, names(dtype, operands))
        results = results if isinstance(results, tuple) else (results,)
        for x in results:
            yield from (x, [step for step, n in zip(x.stride(), x.shape, strict=True) if n > 1])
        if (result := results[0]).requires_grad:
            if source in BEFORE_THEIR_GRADIENTS:
                raise NotReproducible("backward", "")
            grad = closed_form("grad", tuple(result.shape), result.dtype)
            yield from torch.autograd.grad(result, operands, grad, allow_unused=True)
    except NotReproducible:
        yield "not covered"


def bytes_of(outcome):
    if not isinstance(outcome, torch.Tensor):
        return repr(outcome).encode()
    x = outcome.detach().double().numpy()
    return f"{outcome.dtype}{x.shape}".encode() + np.where(x == x, x, math.nan).tobytes()


def line(source):
    digests = []
    for dtype in DTYPES:
        digest = hashlib.sha256()
        for fused in False, True:
            for mode in torch.inference_mode, torch.enable_grad:
                with mode(), reproducible(strict=True, fused=fused):
                    found = list(outcomes(source, dtype))
                digest.update(b"".join(map(bytes_of, found)))
        digests.append("refused" if isinstance(found[0], str) else digest.hexdigest()[:12])
    return "\t".join([source, *digests])


@functools.cache
def pins():
    found = (PINS / "torch.txt").read_text("utf-8").splitlines()
    return {line.split("\t")[0]: line for line in found}


@pytest.mark.filterwarnings("ignore::UserWarning")  # of no degrees of freedom, or a broadcast loss
@pytest.mark.parametrize("source", CASES)
def test_bits_stay(source):
    assert line(source) == pins()[source]


def test_each_case_has_one_pin_and_each_pin_a_case():
    assert sorted(CASES) == sorted(pins())


if __name__ == "__main__":
    for case in CASES:
        if case not in pins():
            print(line(case))
