"""A JAX function held to a PyTorch reference. Say `--arrays jax` and `--max-shapes`."""

import jax
import torch


def reference(q, k, v):
    return torch.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)


def inputs(heads=2, length=32, width=16):
    return tuple(torch.randn(heads, length, width) for _ in "qkv")


@jax.jit
def attention(q, k, v):
    scores = q @ k.mT / q.shape[-1] ** 0.5
    return jax.nn.softmax(scores, where=jax.numpy.tri(q.shape[1], dtype=bool)) @ v
