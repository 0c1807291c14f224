"""An LLM's log-probs have the same bits when it samples and when it trains on what it sampled.

Sampling takes a padded batch a token at a time through a KV cache. Training takes one sequence in
one pass, with gradients. This needs transformers, and downloads a model of 135 million weights.
"""

import contextlib

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

import cellfold as cf
import cellfold.torch

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = ["Why is the sky blue?", "Name three rivers of Europe, and the seas that they reach."]
NEW_TOKENS = 24


def load():
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    return model, AutoTokenizer.from_pretrained(NAME, padding_side="left")


def sampled_and_trained(model, tokenizer, setting):
    """The log-probs of the tokens of the first reply, found in both ways."""
    chats = [[{"role": "user", "content": question}] for question in QUESTIONS]
    batch = tokenizer.apply_chat_template(
        chats, add_generation_prompt=True, padding=True, return_tensors="pt", return_dict=True
    )
    torch.manual_seed(0)
    with setting:
        done = model.generate(
            **batch,
            do_sample=True,
            temperature=0.7,
            top_p=0.9,
            min_new_tokens=NEW_TOKENS,
            max_new_tokens=NEW_TOKENS,
            output_logits=True,
            return_dict_in_generate=True,
        )
        tokens = done.sequences[0, batch["attention_mask"][0].argmax() :]
        in_training = model(tokens[None]).logits[0, -NEW_TOKENS - 1 : -1]
        return [
            logits.log_softmax(-1).gather(1, tokens[-NEW_TOKENS:, None]).detach()
            for logits in (torch.stack(done.logits)[:, 0], in_training)
        ]


if __name__ == "__main__":
    model, tokenizer = load()
    for name, setting in {
        "PyTorch": contextlib.nullcontext(),
        "cellfold": cellfold.torch.reproducible(strict=True),
    }.items():
        sampled, trained = sampled_and_trained(model, tokenizer, setting)
        digests = " and ".join(cf.tensor(it).digest()[:12] for it in (sampled, trained))
        print(f"{name}: {(sampled != trained).sum()} of {NEW_TOKENS} log-probs differ; {digests}")
