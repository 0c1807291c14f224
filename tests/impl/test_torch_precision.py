"""Long reductions take a float64 total, and half precision is widened for a whole operation."""

import numpy as np
import pytest

import cellfold as cf

torch = pytest.importorskip("torch")
F = torch.nn.functional

from cellfold.torch import reproducible  # noqa: E402
from impl.torch_cases import random  # noqa: E402
from impl.torch_rows import MODES  # noqa: E402

LONG = {
    "sum": torch.sum,
    "mean": lambda x: x.mean((1, 2)),
    "var": torch.var,
    "std": torch.std,
    "var_mean": torch.var_mean,
    "norm": lambda x: (x.norm(), x.norm(1)),
    "mse_loss": lambda x: [F.mse_loss(x, x * 0, reduction=how) for how in ("mean", "sum")],
    "l1_loss": lambda x: F.l1_loss(x, x * 0),
    "layer_norm": lambda x: torch.native_layer_norm(x, x.shape[1:], x[0], x[0], 1e-5),
    "rms_norm": lambda x: F.rms_norm(x, x.shape[1:], eps=1e-5),
    "group_norm": lambda x: F.group_norm(x, 1),
}


@pytest.mark.parametrize("name", LONG)
def test_a_long_reduction_is_right_to_rounding(name):
    x = random(1, 4, 250_000).abs().round(decimals=1) + 0.1
    with reproducible(strict=True):
        ours = LONG[name](x)
    torch.testing.assert_close(
        ours, LONG[name](x.double()), rtol=5e-7, atol=1e-6, check_dtype=False
    )


@pytest.mark.parametrize(("terms", "total"), [(65_536, np.float32), (65_537, np.float64)])
def test_the_total_is_wide_from_65537_terms_and_keeps_the_folds_order(terms, total):
    x = random(2, terms).abs()
    x[1, 100], x[1, -100] = 2.0**60, -(2.0**60)  # what lies between is lost, in this order only
    folded = np.add.accumulate(x.numpy(), axis=1, dtype=total)[:, -1]
    with reproducible(strict=True):
        assert x.sum(1).tolist() == folded.astype(np.float32).tolist()
        assert x.T.mean(0).tolist() == (folded / total(terms)).astype(np.float32).tolist()


def test_a_wide_total_is_rounded_to_half_precision_once():
    x = F.pad(torch.tensor([1, 2**-8, 2**-40], dtype=torch.bfloat16), (0, 70_000))
    with reproducible(strict=True):
        assert x.sum() == 1 + 2**-7


def test_a_long_softmax_and_its_gradient_keep_the_narrow_total():
    x, grad = random(70_000).requires_grad_(), random(70_000, seed=1).abs()
    with reproducible(strict=True):
        weights = x.softmax(0)
        weights.backward(grad)
    weights = weights.detach()
    assert cf.tensor(weights).digest() == cf.softmax(x).digest()
    assert torch.equal(x.grad, (grad - cf.sum(grad * weights).numpy().item()) * weights)


@pytest.mark.parametrize("count", [4099, 100_000])
@pytest.mark.parametrize("reduction", [torch.sum, torch.mean, torch.var, torch.std])
def test_a_reduction_computes_in_a_wider_out(reduction, count):
    x = (random(count) * 200 + 500).half()
    with reproducible(strict=True):
        assert torch.equal(reduction(x, 0, out=torch.empty(())), reduction(x.float(), 0))


def test_100000_ones_sum_into_float32():
    with reproducible(strict=True):
        assert torch.sum(torch.ones(100_000).half(), 0, out=torch.empty(())) == 100_000


def mse_gradient(x, target):
    return torch.ops.aten.mse_loss_backward(x.new_tensor(1024), x.expand(4096), target, 1)


# In float16, a step of each underflows or overflows though the result does not.
STEPS = {
    "addcdiv": (lambda *x: torch.addcdiv(*x, value=1e-4), 0, 1e-4, 1e-4),
    "addcmul": (lambda *x: torch.addcmul(*x, value=1e-4), 0, 1e-4, 1e4),
    "addcmul_in_place": (lambda x, *y: x.clone().addcmul_(*y, value=1e-4), 0, 1e-4, 1e4),
    "lerp": (lambda *x: torch.lerp(*x, 0.25), -6e4, 6e4),
    "lerp_by_tensor": (torch.lerp, -6e4, 6e4, 0.75),
    "add": (lambda *x: torch.add(*x, alpha=2), -6e4, 4e4),
    "sub": (lambda *x: torch.sub(*x, alpha=2), 6e4, 4e4),
    "rsub": (lambda *x: torch.rsub(*x, alpha=2), 4e4, 6e4),
    "mse_loss": (lambda x, y: F.mse_loss(F.pad(x, (0, 9)), y.expand(10)), 300, 0),
    "mse_loss_backward": (mse_gradient, 1e-5, 0),
}


@pytest.mark.parametrize("name", STEPS)
def test_no_step_rounds_to_half_precision(name):
    function, *values = STEPS[name]
    inputs = [torch.tensor([value], dtype=torch.float16) for value in values]
    with reproducible(strict=True):
        ours = function(*inputs)
    torch.testing.assert_close(ours, function(*(x.double() for x in inputs)).half(), rtol=0, atol=0)


def test_a_narrow_operand_is_widened_beside_a_wide_one():
    small = torch.tensor([1e-4], dtype=torch.float16)
    with reproducible(strict=True):
        assert torch.zeros(1).addcdiv(small, small, value=1e-4).item() == pytest.approx(1e-4)


WEIGHTS = [random(*shape) / 4 for shape in [(24, 8), (24, 8), (24,), (24,)]]
AUTOCAST = {
    "einsum": lambda x: torch.einsum("ij,kj->ik", x, x),
    "tensordot": lambda x: torch.tensordot(x, x.T, 1),
    "inner": lambda x: torch.inner(x, x),
    "multi_dot": lambda x: torch.linalg.multi_dot([x, x.T, x]),
    "matrix_power": lambda x: torch.linalg.matrix_power(x[:, :5], 3),
    "gru_cell": lambda x: torch.gru_cell(x, x, *WEIGHTS),
    "gru": lambda x: torch.gru(
        x.expand(2, 5, 8), x.expand(1, 5, 8)[:, :2], WEIGHTS, True, 1, 0.0, False, False, True
    ),
    "attention": lambda x: F.scaled_dot_product_attention(x[None], x[None], x[None]),
    "mse_loss": lambda x: F.mse_loss(x.bfloat16(), x),
}


@pytest.mark.parametrize("name", AUTOCAST)
def test_autocast_acts_in_every_grad_mode(name):
    x, results = random(5, 8), []
    for mode in MODES:
        with mode(), torch.autocast("cpu"):
            plain = AUTOCAST[name](x)
            with reproducible(strict=True):
                results.append(AUTOCAST[name](x))
        torch.testing.assert_close(results[-1], plain, rtol=0.05, atol=0.05)
        torch.testing.assert_close(results[-1], results[0], rtol=0, atol=0)


def test_autocast_stays_off_where_it_is_off():
    x = random(5, 8)
    with torch.inference_mode(), torch.autocast("cpu"), reproducible(strict=True):
        with torch.autocast("cpu", enabled=False):
            assert AUTOCAST["einsum"](x).dtype == torch.float32
        assert AUTOCAST["einsum"](x).dtype == torch.bfloat16
