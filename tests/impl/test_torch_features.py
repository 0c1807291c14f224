"""What works outside the block works inside it: parameters, copies, and control flow."""

import copy
import io
import pickle

import pytest

torch = pytest.importorskip("torch")

from torch._higher_order_ops import associative_scan, scan  # noqa: E402
from torch._higher_order_ops.map import map as map_rows  # noqa: E402
from torch.nn.attention import flex_attention as flex  # noqa: E402
from torch.utils.checkpoint import checkpoint  # noqa: E402

from cellfold.torch import NotReproducible, reproducible  # noqa: E402
from impl.torch_cases import random  # noqa: E402
from impl.torch_rows import MODES  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:flex_attention called without torch.compile")
X = random(3, 300)


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize(
    "duplicate", [copy.deepcopy, saved_and_loaded, lambda model: pickle.loads(pickle.dumps(model))]
)
def test_a_model_can_be_copied_and_its_data_changed(duplicate):
    model = torch.nn.Linear(300, 4)
    with reproducible(strict=True):
        other = duplicate(model)
        assert torch.equal(other(X), model(X))
        other.weight.data.mul_(2)
        other.bias.data = other.bias.data * 2
        assert torch.equal(other(X), model(X) * 2)
        assert other.bfloat16().weight.dtype == torch.bfloat16


def test_backward_runs_in_nested_blocks():
    x = X.clone().requires_grad_()
    with reproducible(strict=True), torch.device("cpu"), reproducible(fused=True):
        (x * x).sum().backward()
    assert torch.equal(x.grad, 2 * X)


def test_a_plain_subclass_is_covered():
    class Tagged(torch.Tensor):
        pass

    with reproducible(strict=True):
        assert torch.equal(X.as_subclass(Tagged).data.sum(1), X.sum(1))


def shifted(x):
    return x + x.sum(-1, keepdim=True)


# A function of the step, then the same in plain Python.
CONTROL = {
    "cond": (lambda f, x: torch.cond(x[0, 0] < 9, f, torch.neg, (x,)), lambda f, x: f(x)),
    "cond_false": (lambda f, x: torch.cond(x[0, 0] > 9, torch.neg, f, (x,)), lambda f, x: f(x)),
    "while_loop": (
        lambda f, x: torch.while_loop(
            lambda n, x: n < 2, lambda n, x: (n + 1, f(x)), (torch.tensor(0), x)
        )[1],
        lambda f, x: f(f(x)),
    ),
    "map": (map_rows, lambda f, x: f(x)),
    "scan": (
        lambda f, x: scan(lambda total, row: (total + f(row), row.clone()), x[0] * 0, x)[0],
        lambda f, x: f(x[0]) + f(x[1]) + f(x[2]),
    ),
    "associative_scan": (
        lambda f, x: associative_scan(lambda a, b: a + f(b), x[:2], 0, combine_mode="generic")[1],
        lambda f, x: x[0] + f(x[1]),
    ),
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", CONTROL)
def test_control_flow_is_covered(name, mode):
    control, plain = CONTROL[name]
    with mode(), reproducible(strict=True):
        assert torch.equal(control(shifted, X), plain(shifted, X))
        with pytest.raises(NotReproducible, match="erfc"):
            control(torch.erfc, X)


@pytest.mark.parametrize("checkpointed", [False, True])
def test_cond_has_a_gradient(checkpointed):
    def step(x):
        return shifted(x) * x

    x, (control, _) = X.clone().requires_grad_(), CONTROL["cond"]
    with reproducible(strict=True):
        result = (
            checkpoint(control, step, x, use_reentrant=False) if checkpointed else control(step, x)
        )
        result.backward(X)
        assert torch.equal(x.grad, *torch.autograd.grad(step(x), x, X))


def test_cond_under_vmap_chooses_for_each_row():
    with reproducible(strict=True):
        chosen = torch.vmap(lambda x: torch.cond(x[0] > X[1, 0], shifted, torch.neg, (x,)))(X)
        assert torch.equal(chosen, torch.where(X[:, :1] > X[1, 0], shifted(X), -X))


def test_cond_still_compiles_after_the_block():
    x, (control, _) = X.clone().requires_grad_(), CONTROL["cond"]
    with reproducible(strict=True):
        ours = control(lambda x: x * X[0], x)
    assert torch.equal(control(lambda x: x * X[0], x), ours)


def test_transforms_see_a_half_precision_layer():
    layer, x = torch.nn.Linear(100, 4).bfloat16(), X.view(3, 3, 100).bfloat16()[:, 1:]
    with reproducible(strict=True):
        expected = layer(x)
        assert torch.equal(checkpoint(layer, x, use_reentrant=False), expected)
        assert torch.equal(torch.func.vjp(layer, x)[0], expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_flex_attention_is_covered(dtype):
    query, key, value = (random(3, heads, 9, 16, seed=heads).to(dtype) for heads in (4, 2, 2))
    slopes = random(4)

    def attend(rows=slice(None), **options):
        mask = flex.create_block_mask(lambda b, h, q, k: q >= k, None, None, 9, 9, device="cpu")
        operands = query[rows], key[rows], value[rows]
        return flex.flex_attention(*operands, tilt, mask, enable_gqa=True, **options)

    def tilt(score, batch, head, q, k):
        return score + slopes[head] * (q - k)

    with reproducible(strict=True):
        ours = attend()
        with torch.inference_mode():
            assert torch.equal(attend(slice(1, 2)), ours[1:2])
    with reproducible(strict=True):
        _, extras = attend(return_aux=flex.AuxRequest(lse=True))
    plain, plain_extras = attend(return_aux=flex.AuxRequest(lse=True))
    torch.testing.assert_close((ours, extras.lse), (plain, plain_extras.lse), rtol=0.02, atol=0.02)


def test_flex_attention_follows_autocast():
    x = random(1, 2, 9, 16)
    with reproducible(strict=True):
        expected = flex.flex_attention(*[x.bfloat16()] * 3)
        with torch.autocast("cpu"):
            torch.testing.assert_close(flex.flex_attention(x, x, x), expected, rtol=0, atol=0)


def test_an_unknown_operation_on_functions_is_reported():
    hinted = torch.ops.higher_order.hints_wrapper
    with reproducible(strict=True), pytest.raises(NotReproducible, match="hints_wrapper"):
        hinted(shifted, (X,), {}, hints={})
