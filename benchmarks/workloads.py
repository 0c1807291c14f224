"""The models that `models.py` times: `transformers` models with random weights, so no download."""

import contextlib
import copy
import tempfile
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import transformers
from timing import onnx_session

Step = Callable[[], Any]
"""Runs the workload once more, and gives its main result."""

Setting = Callable[[], contextlib.AbstractContextManager[Any]]

CONTEXT = 512
_TINY = {"num_hidden_layers": 1, "hidden_size": 36, "intermediate_size": 48}


class Forward:
    """One pass of inference."""

    calls = 1
    """How many steps are timed together."""

    def __init__(self, model: torch.nn.Module, given: torch.Tensor, **options: Any) -> None:
        self.model, self.given, self.options = model.eval(), given, options

    def in_pytorch(self, wrap: Callable[[Any], Any], setting: Setting, rest: Setting) -> Step:
        """The model is given to `wrap` and run in `setting`. An optimiser runs in `rest`."""
        model = wrap(self.model)

        def step() -> torch.Tensor:
            with torch.inference_mode(), setting():
                return model(self.given, **self.options)[0]

        return step

    def in_onnx_runtime(self) -> Step:
        session = _exported(self.model, lambda x: self.model(x, **self.options)[0], x=self.given)
        return lambda: session.run(None, {"x": self.given.numpy()})[0]


class Decoding(Forward):
    """Each step is one more token, so no two see a cache of the same length."""

    calls = 4

    def __init__(self, model: Any, length: int) -> None:
        super().__init__(model, torch.tensor([[1]]))
        shape = 1, model.config.num_key_value_heads, length, model.config.head_dim
        self.past = [torch.randn(shape) for _ in range(2 * model.config.num_hidden_layers)]

    def _cache(self, past: Any) -> Any:
        cache = transformers.DynamicCache(config=self.model.config)
        for layer, pair in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(*pair, layer)
        return cache

    def in_pytorch(self, wrap: Callable[[Any], Any], setting: Setting, rest: Setting) -> Step:
        with torch.inference_mode():
            cache = self._cache(self.past)
        return Forward(self.model, self.given, cache=cache).in_pytorch(wrap, setting, rest)

    def in_onnx_runtime(self) -> Step:
        def flat(token: torch.Tensor, place: torch.Tensor, *past: torch.Tensor) -> Any:
            cache = self._cache(past)
            logits = self.model(token, position_ids=place, cache=cache)[0]
            return logits, *(x for layer in cache.layers for x in (layer.keys, layer.values))

        past = {f"past{n}": x for n, x in enumerate(self.past)}
        growing = {name: {2: "length"} for name in past}
        session = _exported(self.model, flat, growing, token=self.given, place=self.given, **past)
        feed = {"token": self.given.numpy(), **{name: x.numpy() for name, x in past.items()}}

        def step() -> np.ndarray:
            place = np.array([[feed["past0"].shape[2]]])
            logits, *longer = session.run(None, {**feed, "place": place})
            feed.update(zip(past, longer, strict=True))
            return logits

        return step


class Training(Forward):
    """Forward, backward and a step of AdamW. Each way trains a copy of its own."""

    def in_pytorch(self, wrap: Callable[[Any], Any], setting: Setting, rest: Setting) -> Step:
        own = copy.deepcopy(self.model).train()
        model, optimizer = wrap(own), torch.optim.AdamW(own.parameters())

        def step() -> torch.Tensor:
            optimizer.zero_grad()
            with setting():
                found = model(self.given, labels=self.given, use_cache=False)
                found.loss.backward()
            with rest():
                optimizer.step()
            return found.logits.detach()

        return step

    def in_onnx_runtime(self) -> Step:
        raise NotImplementedError("it does not train")


def _exported(model: torch.nn.Module, call: Any, growing: Any = None, **inputs: Any) -> Any:
    whole = torch.nn.Sequential(model).eval()
    attention = model.config._attn_implementation
    model.set_attn_implementation("eager")  # The exporter does not take grouped queries otherwise.
    whole.forward = call
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path, example = f"{folder}/model.onnx", tuple(inputs.values())
        try:
            torch.onnx.export(
                whole, example, path, input_names=list(inputs), dynamic_axes=growing, dynamo=False
            )
        finally:
            model.set_attn_implementation(attention)
        return onnx_session(path)


def encoder(tiny: bool) -> Forward:
    """The sizes of MiniLM-L6, on 8 sequences of 128 tokens, of which some are padded."""
    sizes = {"num_hidden_layers": 6, "hidden_size": 384, "intermediate_size": 1536}
    config = transformers.BertConfig(num_attention_heads=12, **(_TINY if tiny else sizes))
    length = 16 if tiny else 128
    mask = (torch.arange(length) < length - torch.arange(8)[:, None]).long()
    tokens = torch.randint(config.vocab_size, (8, length))
    return Forward(transformers.BertModel(config), tokens, attention_mask=mask)


def vision_transformer(tiny: bool) -> Forward:
    """ViT-S/16, on 4 images of 224 pixels."""
    sizes = {"num_hidden_layers": 12, "hidden_size": 384, "intermediate_size": 1536}
    side = 32 if tiny else 224
    config = transformers.ViTConfig(
        num_attention_heads=6, image_size=side, **(_TINY if tiny else sizes)
    )
    return Forward(transformers.ViTForImageClassification(config), torch.randn(4, 3, side, side))


def mobilenet(tiny: bool) -> Forward:
    """MobileNetV2, on 4 images of 224 pixels."""
    side = 32 if tiny else 224
    config = transformers.MobileNetV2Config(depth_multiplier=0.1 if tiny else 1.0)
    model = transformers.MobileNetV2ForImageClassification(config)
    images = torch.randn(4, 3, side, side)
    # With the initial statistics the activations would dwindle to subnormals, which cost more.
    torch.optim.swa_utils.update_bn([images], model)
    return Forward(model, images)


def _llama(tiny: bool, **changes: int) -> Any:
    """The sizes of SmolLM2-135M."""
    sizes = {"num_hidden_layers": 30, "hidden_size": 576, "intermediate_size": 1536}
    sizes |= {"vocab_size": 49152, **changes} | ({**_TINY, "vocab_size": 99} if tiny else {})
    config = transformers.LlamaConfig(
        num_attention_heads=9, num_key_value_heads=3, tie_word_embeddings=True, **sizes
    )
    return transformers.LlamaForCausalLM(config)


def prefill(tiny: bool) -> Forward:
    """As in `generate`, only the last token's logits are found."""
    tokens = torch.randint(99, (1, 16 if tiny else CONTEXT))
    return Forward(_llama(tiny), tokens, logits_to_keep=1)


def decoding(tiny: bool) -> Forward:
    return Decoding(_llama(tiny), 16 if tiny else CONTEXT)


def training(tiny: bool) -> Forward:
    """A Llama of 4 layers and 4,096 words, on 4 sequences of 128 tokens."""
    model = _llama(tiny, num_hidden_layers=4, vocab_size=4096)
    return Training(model, torch.randint(99, (4, 16 if tiny else 128)))


INFERENCE = {
    "encoder": encoder,
    "vit": vision_transformer,
    "mobilenet": mobilenet,
    "prefill": prefill,
    "decoding": decoding,
}
WORKLOADS = {**INFERENCE, "training": training}


def make(name: str, tiny: bool) -> Forward:
    torch.manual_seed(0)
    return WORKLOADS[name](tiny)
