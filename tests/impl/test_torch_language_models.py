"""Today's model families in strict mode, small and with random weights."""

import copy
import functools
import runpy
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from cellfold.torch import reproducible  # noqa: E402
from impl import language_models as models  # noqa: E402

STRICT = functools.partial(reproducible, strict=True)
EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("attention", [None, "eager"])
@pytest.mark.parametrize("family", models.FAMILIES)
def test_a_token_has_one_log_prob(family, attention, dtype):
    with STRICT():
        model = models.build(family, dtype, attn_implementation=attention)
        prompt, reply, ways = models.in_every_way(model)
    assert [way for way in ways if not torch.equal(ways[way], ways["alone"])] == []
    if dtype == torch.float32:
        assert (models.in_one_pass(model, prompt, reply) - ways["alone"]).abs().max() < 1e-4


@pytest.mark.parametrize("family", ["llama", "gpt2", "t5"])
def test_the_error_is_near_pytorchs_and_below_it_with_the_wide_accumulator(family):
    model, text = models.build(family), (models.sentence(20), models.sentence(30, 1))
    true = models.in_one_pass(copy.deepcopy(model).double(), *text)

    def error(setting):
        with setting:
            found = models.in_one_pass(model, *text)
        return (found - true).square().mean().sqrt()

    plain = error(torch.no_grad())
    assert error(STRICT()) <= 3 * plain
    assert error(STRICT(accumulator="float64")) <= plain


def test_the_wide_accumulator_too_gives_one_log_prob():
    with STRICT(accumulator="float64"):
        *_, ways = models.in_every_way(models.build("llama"))
    assert [way for way in ways if not torch.equal(ways[way], ways["alone"])] == []


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"num_beams": 3, "do_sample": False}])
def test_a_seed_samples_the_tokens_that_it_does_in_pytorch(options):
    model, prompt = models.build("llama"), models.sentence(5)
    with STRICT():
        ours, _ = models.sampled(model, prompt, 8, **options)
    assert torch.equal(ours, models.sampled(model, prompt, 8, **options)[0])


def test_a_vision_transformer_ignores_its_batch_and_trains():
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.ViTConfig(**sizes, intermediate_size=48, image_size=16, patch_size=4)
    with STRICT():
        model, images = transformers.ViTForImageClassification(config), torch.randn(3, 3, 24, 20)
        run = functools.partial(model, interpolate_pos_encoding=True)
        batch = run(images, labels=torch.tensor([0, 1, 1]))
        assert torch.equal(batch.logits[1:2], run(images[1:2]).logits)
        ours = torch.autograd.grad(batch.loss, list(model.parameters()))
    loss = run(images, labels=torch.tensor([0, 1, 1])).loss
    torch.testing.assert_close(ours, torch.autograd.grad(loss, list(model.parameters())))


@pytest.mark.slow
def test_smollm2_samples_the_log_probs_that_it_trains_on():
    example = runpy.run_path(str(EXAMPLES / "equal_log_probs.py"))
    run = functools.partial(example["sampled_and_trained"], *example["load"]())
    assert torch.equal(*run(STRICT()))
    assert not torch.equal(*run(torch.enable_grad()))
