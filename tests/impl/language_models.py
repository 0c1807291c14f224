"""Small language models with random weights, and the ways to ask one for a token's log-prob."""

import torch
import transformers

VOCABULARY, PAD = 211, 0
_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": 48,
    "intermediate_size": 72,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 12,
    "initializer_range": 0.1,
}
_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
FAMILIES = {
    "llama": _SIZES,
    "gpt2": {"vocab_size": VOCABULARY, "n_embd": 48, "n_layer": 2, "n_head": 4},
    "t5": {"vocab_size": VOCABULARY, "d_model": 48, "d_ff": 72, "d_kv": 12, "num_layers": 2},
    "gemma2": {**_SIZES, "sliding_window": 4, "attn_logit_softcapping": 5.0},
    "mixtral": {**_SIZES, **_EXPERTS, "sliding_window": 5},
}
_PLAIN = {name: size for name, size in _SIZES.items() if name != "head_dim"}
_UNGROUPED = {**_PLAIN, "num_key_value_heads": 4}
_ROUTED = {"num_experts_per_tok": 2, "moe_intermediate_size": 24}
_LATENT = ["kv_lora_rank", "q_lora_rank", "qk_rope_head_dim", "qk_nope_head_dim", "v_head_dim"]
MORE_FAMILIES = {
    **{it: {**_SIZES, "sliding_window": 4} for it in ("qwen3", "gemma3_text", "mistral")},
    **dict.fromkeys(["phi3", "olmo", "olmo2"], _PLAIN),
    **dict.fromkeys(["gpt_neox", "falcon", "bloom"], _UNGROUPED),
    "qwen3_moe": {**_SIZES, **_ROUTED, "num_experts": 4},
    "gpt_oss": {**_SIZES, **_EXPERTS, "sliding_window": 4},
    "llama4_text": {**_SIZES, "num_local_experts": 4, "intermediate_size_mlp": 72},
    "deepseek_v3": {
        **_UNGROUPED,
        **_ROUTED,
        **dict.fromkeys(_LATENT, 8),
        **{"n_routed_experts": 8, "n_group": 2, "topk_group": 1, "first_k_dense_replace": 1},
    },
}
_LINEAR = ["key_head_dim", "value_head_dim", "num_key_heads", "num_value_heads"]
OF_TWO_FORMULAS = {
    "mpt": {**_UNGROUPED, "max_seq_len": 64},
    "mamba": {**_UNGROUPED, "state_size": 4},
    "qwen3_next": {
        **_SIZES,
        **_ROUTED,
        **{f"linear_{name}": 4 for name in _LINEAR},
        **{"num_experts": 4, "shared_expert_intermediate_size": 24, "head_dim": 16},
        "layer_types": ["linear_attention", "full_attention"],
    },
}
"""Their own code computes something else with padding, or from a cache."""


def build(family, dtype=torch.float32, **options):
    """Call it in a block, for weights that are the same on every machine."""
    tokens = {"pad_token_id": PAD, "bos_token_id": 1, "eos_token_id": None}
    sizes = (FAMILIES | MORE_FAMILIES | OF_TWO_FORMULAS)[family]
    config = transformers.AutoConfig.for_model(family, **{**tokens, **sizes, **options})
    config.decoder_start_token_id = 1
    kind = "Seq2Seq" if config.is_encoder_decoder else "Causal"
    torch.manual_seed(0)
    return getattr(transformers, f"AutoModelFor{kind}LM").from_config(config, dtype=dtype).eval()


def sentence(length, seed=0):
    return torch.randint(2, VOCABULARY, (length,), generator=torch.Generator().manual_seed(seed))


def padded(rows, side):
    """The tokens, and the mask that hides the padding."""
    tokens = torch.nn.utils.rnn.pad_sequence(rows, True, PAD, side)
    mask = torch.nn.utils.rnn.pad_sequence([torch.ones_like(row) for row in rows], True, 0, side)
    return {"input_ids": tokens, "attention_mask": mask}


def _log_probs(logits):
    return logits.to(torch.promote_types(logits.dtype, torch.float32)).log_softmax(-1)


def in_one_pass(model, prompt, reply, others=(), side="right"):
    """A row of log-probs for each token of the reply. `others` share the batch."""
    if model.config.is_encoder_decoder:
        shifted = torch.cat([reply.new_ones(1), reply[:-1]])
        replies = padded([shifted, *others], side)
        decoding = {f"decoder_{name}": it for name, it in replies.items()}
        logits = model(**padded([prompt, *others], side), **decoding).logits
        return _log_probs(logits)[0, replies["attention_mask"][0].bool()]
    batch = padded([torch.cat([prompt, reply]), *others], side)
    positions = (batch["attention_mask"].cumsum(1) - 1).clamp(min=0)
    rows = _log_probs(model(**batch, position_ids=positions).logits)
    return rows[0, batch["attention_mask"][0].bool()][len(prompt) - 1 : -1]


def sampled(model, prompt, count, others=(), **options):
    """A reply from `generate`, and the rows of log-probs that its cache gave."""
    torch.manual_seed(1)
    done = model.generate(
        **padded([prompt, *others], "left"),
        **{"do_sample": True, "temperature": 0.8, "top_k": 50, "top_p": 0.9, **options},
        max_new_tokens=count,
        output_logits=True,
        return_dict_in_generate=True,
    )
    return done.sequences[0, -count:], _log_probs(torch.stack(done.logits, 1))[0]


def in_every_way(model):
    """The prompt, the reply, and its log-probs by the way in which they were found."""
    prompt, others = sentence(7), [sentence(19, 1), sentence(3, 2)]
    reply, cached = sampled(model, prompt, 6, others)
    ways = {"sampled in a batch": cached, "with grad": in_one_pass(model, prompt, reply).detach()}
    with torch.no_grad():
        ways["alone"] = in_one_pass(model, prompt, reply)
        ways["padded on the right"] = in_one_pass(model, prompt, reply, others)
    with torch.inference_mode():
        ways["padded on the left"] = in_one_pass(model, prompt, reply, others, "left")
    return prompt, reply, ways
