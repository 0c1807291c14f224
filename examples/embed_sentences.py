"""Sentence embeddings whose bits do not depend on the batch: `python examples/embed_sentences.py`.

Needs the `torch` extra and `transformers`. The model is downloaded on first use.
"""

import contextlib
import sys

import torch
from transformers import AutoModel, AutoTokenizer

import cellfold as cf
import cellfold.torch

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = [
    "Hello",
    "Good morning",
    "Rain is coming.",
    "The kettle has boiled.",
    "Where did you leave the keys?",
    "A sum depends on its order.",
    "The last train leaves at ten past midnight.",
    "She planted tomatoes along the south wall in May.",
    "Floating-point addition is commutative but it is not associative.",
    "Two runs of one program ought to give the same answer.",
    "The library closes early on Fridays, so return the books before lunch.",
    "After the storm the harbour was full of broken rope and drifting timber.",
    "A search index built on Monday should match the one that is built again on Tuesday.",
    "He tuned the piano slowly, one string at a time, while the hall filled up behind him.",
    "If the answer for one request depends on who else is being served, no cache can be trusted "
    "and no bug can be replayed.",
    "The survey team walked the ridge for three days, measured every spring and stream that they "
    "crossed, and came home with a map that disagreed with all the earlier ones.",
]


def load(name=MODEL):
    return AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name).eval()


def tokenize(tokenizer, sentences):
    return tokenizer(sentences, padding=True, truncation=True, return_tensors="pt")


def embed(model, tokens):
    """The mean of each sentence's token vectors, scaled to length 1."""
    vectors = model(**tokens).last_hidden_state
    present = tokens["attention_mask"].unsqueeze(-1)
    return torch.nn.functional.normalize((vectors * present).sum(1) / present.sum(1))


def alone_and_batched(tokenizer, model, sentences, setting):
    with torch.inference_mode(), setting:
        alone = torch.cat([embed(model, tokenize(tokenizer, [each])) for each in sentences])
        return alone, embed(model, tokenize(tokenizer, sentences))


def main(sentences):
    loaded = load()
    plain = alone_and_batched(*loaded, sentences, contextlib.nullcontext())
    ours = alone_and_batched(*loaded, sentences, cellfold.torch.reproducible(strict=True))
    for sentence, embedding in zip(sentences, ours[1], strict=True):
        print(cf.tensor(embedding).digest()[:16], sentence[:60])
    for name, (alone, batched) in (("PyTorch", plain), ("cellfold", ours)):
        changed = (alone.view(torch.int32) != batched.view(torch.int32)).float().mean()
        print(f"{name}: {changed:.0%} of the words change in a padded batch")
    print(f"Largest difference from PyTorch: {(ours[1] - plain[1]).abs().max():.1e}")


if __name__ == "__main__":
    main(sys.argv[1:] or SENTENCES)
