"""Training in strict mode ends with one digest, from the initialisers to the optimiser."""

import functools
import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import cellfold as cf

torch = pytest.importorskip("torch")

from torch.nn.utils.rnn import pack_padded_sequence  # noqa: E402

from cellfold.torch import reproducible  # noqa: E402

EXAMPLES = Path(__file__).parents[2] / "examples"
EXAMPLE = runpy.run_path(str(EXAMPLES / "train_to_one_digest.py"))
STRICT = functools.partial(reproducible, strict=True)
DIGESTS = {"counting": "d36f21df38c685cc", "brightest_channel": "cbbf4385c3b2b1a6"}


def train(task, setting=STRICT, **options):
    return EXAMPLE["train"](EXAMPLE[task], setting, **options)


def printed_by(example, **environment):
    command = [sys.executable, EXAMPLES / example]
    return subprocess.check_output(command, env=os.environ | environment, text=True)


@pytest.mark.parametrize("task", DIGESTS)
def test_it_learns_as_pytorch_does_and_keeps_its_released_digest(task):
    losses, digest = train(task)
    assert digest == DIGESTS[task]
    assert losses[-1] < losses[0] * 0.7
    # In the transformer, PyTorch deals one mask of dropout in another order.
    near = 1e-2 if task == "counting" else 1e-4
    assert losses == pytest.approx(train(task, torch.enable_grad)[0], rel=near)


@pytest.mark.parametrize("task", DIGESTS)
@pytest.mark.parametrize(("workers", "form"), [(1, "foreach"), (3, "fused")])
def test_neither_the_workers_nor_the_optimisers_form_shows(task, workers, form):
    with cf.context(workers=workers, always_split=True):
        assert train(task, **{form: True})[1] == DIGESTS[task]


def test_neither_the_threads_nor_the_instruction_set_shows():
    lines = printed_by("train_to_one_digest.py", ATEN_CPU_CAPABILITY="default").splitlines()
    ours = [line.split()[-1] for line in lines if "cellfold" in line]
    assert ours == [digest for digest in DIGESTS.values() for _ in "12"]


@pytest.mark.parametrize(
    "name",
    [
        "uniform_",
        "normal_",
        "trunc_normal_",
        "xavier_uniform_",
        "xavier_normal_",
        "kaiming_normal_",
    ],
)
@pytest.mark.parametrize("shape", [(3, 3), (4, 4), (7, 9)])
def test_an_initialiser_gives_pytorchs_samples_in_any_layout(name, shape):
    def drawn(x):
        torch.manual_seed(3)
        return getattr(torch.nn.init, name)(x)

    with STRICT():
        ours, by_columns = drawn(torch.empty(shape)), drawn(torch.empty(shape[::-1]).T)
    assert torch.equal(ours, by_columns)
    torch.testing.assert_close(ours, drawn(torch.empty(shape)))


@pytest.mark.parametrize("kind", ["AdamW", "SGD"])
def test_a_grad_scaler_skips_an_overflow_and_gives_each_form_the_same_bits(kind):
    def trained(setting, **form):
        weights = torch.nn.Parameter(torch.arange(40) / 7)
        options = {"momentum": 0.9} if kind == "SGD" else {}
        optimizer = getattr(torch.optim, kind)([weights], lr=0.1, **options, **form)
        scaler = torch.amp.GradScaler("cpu", init_scale=3000.0, growth_interval=2)
        with setting():
            for factor in 1e38, 1, 0.3, 1e38, 0.7:
                optimizer.zero_grad()
                scaler.scale((weights.sin() * factor).sum()).backward()
                scaler.step(optimizer)
                scaler.update()
        return torch.cat([weights.detach(), torch.tensor([scaler.get_scale()])])

    ours = trained(STRICT)
    assert torch.equal(ours, trained(STRICT, fused=True))
    torch.testing.assert_close(ours, trained(torch.enable_grad))


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("lengths", [None, [4] * 4, [4, 3, 3, 1]], ids=str)
@pytest.mark.parametrize("options", [{"batch_first": True}, {"bias": False}, {"proj_size": 3}])
def test_an_lstm_has_the_bits_of_pytorchs_own_steps(options, lengths, dtype, monkeypatch):
    """Without oneDNN, the steps are operations that the block covers."""
    model = torch.nn.LSTM(5, 7, 2, dropout=0.3, bidirectional=True, **options, dtype=dtype)
    x = torch.randn(4, 4, 5, dtype=dtype, requires_grad=True)

    def their_lstm(*arguments):
        op = torch.ops.aten.lstm.data if lengths else torch.ops.aten.lstm.input
        return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *arguments)

    def run():
        torch.manual_seed(0)
        result, state = model(pack_padded_sequence(x, lengths) if lengths else x)
        result = result[0] if lengths else result
        loss = sum(it.sin().sum() for it in (result, *state))
        return [result, *state, *torch.autograd.grad(loss, [x, *model.parameters()])]

    with STRICT():
        ours = run()
        monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
        monkeypatch.setattr(torch.nn.modules.rnn, "_VF", SimpleNamespace(lstm=their_lstm))
        theirs = run()
    assert list(map(torch.equal, ours, theirs)) == [True] * len(ours)


def test_a_generator_of_ones_own_is_the_only_one_drawn_from():
    before = torch.get_rng_state()
    with STRICT():
        first, second = (torch.randn(40, generator=torch.Generator().manual_seed(5)) for _ in "12")
    assert torch.equal(first, second)
    assert torch.equal(torch.get_rng_state(), before)


def test_the_example_finds_both_divergences():
    kernels, weight = printed_by("find_divergence.py").split("With one weight changed:")
    assert "this operation is the cause" in kernels
    assert "in layers.2.linear1 (Linear)" in weight


@pytest.mark.parametrize(
    "write",
    [
        lambda weight: torch._foreach_mul_([weight], 2.0),
        lambda weight: torch._foreach_lerp_([weight], [torch.zeros(3)], 0.5),
        lambda weight: torch._foreach_zero_([weight]),
        lambda weight: torch._foreach_copy_([weight], [torch.zeros(3)]),
    ],
)
def test_autograd_notices_a_write_to_a_list_of_tensors(write):
    x, weight = torch.ones(3, requires_grad=True), torch.ones(3)
    with reproducible(strict=True):
        loss = (x * weight).sum()
        write(weight)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
