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


def differing(model):
    *_, ways = models.in_every_way(model)
    return {way for way in ways if not torch.equal(ways[way], ways["alone"])}


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("family", models.MORE_FAMILIES)
def test_so_it_has_in_more_families(family, dtype):
    with STRICT():
        assert differing(models.build(family, dtype)) == set()


@pytest.mark.slow
@pytest.mark.parametrize("family", models.MORE_FAMILIES | models.OF_TWO_FORMULAS)
def test_they_have_pytorchs_gradients(family):
    model, tokens = models.build(family), models.sentence(12).view(2, 6)

    def gradients():
        loss = model(input_ids=tokens, labels=tokens).loss
        return torch.autograd.grad(loss, list(model.parameters()), allow_unused=True)

    with STRICT():
        ours = gradients()
    torch.testing.assert_close(ours, gradients(), rtol=1e-3, atol=1e-5)


@pytest.mark.slow
def test_mpt_differs_only_by_counting_its_position_bias_from_the_last_key(monkeypatch):
    with STRICT():
        model = models.build("mpt")
        assert differing(model) == {"sampled in a batch", "padded on the right"}
        bias = model.transformer.build_mpt_alibi_tensor
        monkeypatch.setattr(
            model.transformer, "build_mpt_alibi_tensor", lambda *it, **more: bias(*it, **more) * 0
        )
        assert differing(model) == set()


@pytest.mark.slow
def test_mamba_differs_only_by_not_widening_one_weight_in_a_cached_step():
    with STRICT():
        model = models.build("mamba", torch.bfloat16)
        assert differing(model) == {"sampled in a batch"}
        for layer in model.backbone.layers:
            layer.mixer.D.data = layer.mixer.D.data.float()
        assert differing(model) == set()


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
