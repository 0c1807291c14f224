"""Whole models: plain PyTorch changes bits where `reproducible` does not."""

import contextlib
import functools
import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import cellfold as cf

torch = pytest.importorskip("torch")
nn = torch.nn

from cellfold.torch import reproducible  # noqa: E402

LENGTHS = (1, 2, 5, 17, 40)
STRICT = functools.partial(reproducible, strict=True)


def random(*shape, seed=0):
    """PyTorch's own generators give other floats under another instruction set."""
    whole = np.random.default_rng(seed).integers(-(2**20), 2**20, shape)
    return torch.from_numpy(whole.astype(np.float32) / 2**20)


def filled(model):
    for seed, parameter in enumerate(model.parameters()):
        parameter.data = random(*parameter.shape, seed=seed) / 4
    return model


def digest(x):
    return cf.tensor(x).digest()


def encoder_digests(setting, mode=torch.inference_mode):
    """Of each sequence alone, and in a padded batch. In PyTorch this takes the fast path."""
    layer = nn.TransformerEncoderLayer(64, 4, 128, activation="gelu", batch_first=True)
    model, tokens = filled(nn.TransformerEncoder(layer, 2)).eval(), random(len(LENGTHS), 40, 64)
    padding = torch.arange(40) >= torch.tensor(LENGTHS)[:, None]
    with mode(), setting():
        alone = [model(tokens[n : n + 1, :length])[0] for n, length in enumerate(LENGTHS)]
        batch = model(tokens, src_key_padding_mask=padding)
    return list(map(digest, alone)), [digest(batch[n, :end]) for n, end in enumerate(LENGTHS)]


@contextlib.contextmanager
def threads(count):
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def without_simd(function):
    """What a function of this file returns, in a process where PyTorch uses no vector kernels."""
    script = f"import runpy; print(runpy.run_path({__file__!r})[{function.__name__!r}]())"
    environment = {**os.environ, "ATEN_CPU_CAPABILITY": "default"}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().splitlines()


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_an_encoder_ignores_batch_padding_threads_and_grad_mode():
    alone, batched = encoder_digests(contextlib.nullcontext)
    assert alone != batched
    alone, batched = encoder_digests(STRICT)
    assert alone == batched
    for count, mode in (1, torch.no_grad), (2, torch.enable_grad), (3, torch.inference_mode):
        with threads(count), cf.context(always_split=True):
            assert encoder_digests(STRICT, mode) == (alone, alone)


def train(setting, optimizer=torch.optim.SGD):
    layers = nn.Linear(300, 64), nn.GELU(), nn.LayerNorm(64), nn.Linear(64, 32), nn.Tanh()
    model = filled(nn.Sequential(*layers, nn.Linear(32, 4)))
    x, target = random(128, 300), random(128, 4)
    steps, losses = optimizer(model.parameters(), lr=0.01), []
    with setting():
        for _ in range(10):
            steps.zero_grad()
            loss = nn.functional.mse_loss(model(x), target)
            loss.backward()
            steps.step()
            losses.append(loss.item())
    assert losses[-1] < losses[0]
    return nn.utils.parameters_to_vector(model.parameters()).detach()


@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.AdamW])
def test_ten_steps_end_with_the_same_weights_for_every_worker_count(optimizer):
    weights = train(STRICT, optimizer)
    torch.testing.assert_close(weights, train(contextlib.nullcontext, optimizer), atol=1e-3, rtol=0)
    for workers in 1, 2, 3, 7:
        with cf.context(workers=workers, always_split=True):
            assert digest(train(STRICT, optimizer)) == digest(weights)


def ours_then_plain():
    return "\n".join(
        f"{encoder_digests(setting)} {digest(train(setting))}"
        for setting in (STRICT, contextlib.nullcontext)
    )


@pytest.mark.filterwarnings("ignore:.*nested tensors")
def test_another_instruction_set_changes_pytorch_and_not_cellfold():
    (ours, plain), (ours_there, plain_there) = (
        ours_then_plain().splitlines(),
        without_simd(ours_then_plain),
    )
    assert ours == ours_there
    assert plain != plain_there or torch.backends.cpu.get_cpu_capability() == "DEFAULT"


def test_a_convolutional_network_ignores_its_batch():
    layers = nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)
    head = nn.Conv2d(16, 64, 3), nn.SiLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 9)
    model, images = filled(nn.Sequential(*layers, *head)).eval(), random(8, 3, 16, 16)
    with torch.inference_mode():
        plain = model(images)
        assert not torch.equal(plain, torch.cat([model(image[None]) for image in images]))
        with STRICT():
            ours = model(images.contiguous(memory_format=torch.channels_last))
            assert digest(ours) == digest(torch.cat([model(image[None]) for image in images]))
    torch.testing.assert_close(ours, plain)


def minilm_digests():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "embed_sentences.py"))
    run = functools.partial(example["alone_and_batched"], *example["load"](), example["SENTENCES"])
    found = []
    for fused in False, True:
        results = []
        for count in 1, 2:
            with threads(count):
                results += run(STRICT(fused=fused))
        assert len(set(map(digest, results))) == 1
        found.append(digest(results[0]))
    alone, batched = run(contextlib.nullcontext())
    assert digest(alone) != digest(batched)
    torch.testing.assert_close(results[0], batched, atol=1e-4, rtol=0)
    return " ".join(found)


@pytest.mark.slow
def test_minilm_has_one_digest_for_each_sentence():
    pytest.importorskip("transformers")
    assert without_simd(minilm_digests) == [minilm_digests()]
