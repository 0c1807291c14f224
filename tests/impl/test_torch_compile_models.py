"""Whole models of `transformers` compile to programs, with the bits of the block."""

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

from impl import language_models  # noqa: E402
from impl.compiled_cases import bits, compiled, in_the_block, plans_made  # noqa: E402
from impl.torch_cases import random  # noqa: E402

ENCODER = {
    "hidden_size": 16,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 24,
}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
OTHERS = {
    "bert": {**ENCODER, "vocab_size": language_models.VOCABULARY},
    "vit": {**ENCODER, "image_size": 32, "patch_size": 8},
    "mobilenet_v2": {"depth_multiplier": 0.1},
    "convnext": {**STAGES, "num_stages": 2},
    "resnet": {**STAGES, "embedding_size": 8},
}
FAMILIES = "llama", "gpt2", *OTHERS


@pytest.fixture(autouse=True)
def plans():
    torch.compiler.reset()
    with plans_made() as made:
        yield made


def model_and_inputs(family, dtype):
    tokens = language_models.padded([language_models.sentence(n) for n in (7, 4)], "right")
    if family not in OTHERS:
        return language_models.build(family, dtype), {**tokens, "use_cache": False}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **OTHERS[family])
    model = transformers.AutoModel.from_config(config, dtype=dtype).eval()
    return model, tokens if family == "bert" else {"pixel_values": random(2, 3, 32, 32).to(dtype)}


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(
    ("dtype", "mode"), [(torch.float32, torch.no_grad), (torch.bfloat16, torch.inference_mode)]
)
def test_a_model_is_one_proved_program(family, dtype, mode, plans):
    model, inputs = model_and_inputs(family, dtype)
    with mode():
        expected = in_the_block(lambda: model(**inputs), fused=True)
        assert bits(compiled(model, fused=True)(**inputs)) == bits(expected)
    assert [(len(plan.programs), plan.singles) for plan in plans] == [(1, [])]


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_training_ends_with_the_blocks_weights(family, plans):
    def trained(wrap):
        model, inputs = model_and_inputs(family, torch.float32)
        run, optimizer = wrap(model.train()), torch.optim.AdamW(model.parameters())
        for _ in range(2):
            optimizer.zero_grad()
            sum(result.square().mean() for result in run(**inputs).values()).backward()
            optimizer.step()
        return bits(model.state_dict())

    ours = in_the_block(trained, lambda model: compiled(model, validate=False))
    assert ours == in_the_block(trained, lambda model: model)
    _, backward = plans
    assert len(backward.programs) == 1


@pytest.mark.parametrize("family", ["llama", pytest.param("gpt2", marks=pytest.mark.slow)])
def test_generating_compiles_nothing_for_each_token(family, plans):
    def reply(count):
        return bits(in_the_block(language_models.sampled, model, prompt, count))

    model, prompt = language_models.build(family, num_hidden_layers=1), language_models.sentence(5)
    expected = reply(12)
    model.forward = compiled(model.forward, validate=False)
    assert reply(12) == expected
    # The prompt, the first token at a fixed length, and every other.
    assert [len(plan.programs) for plan in plans] == [1, 1, 2]
    assert reply(12) == expected
    assert len(plans) == 3
