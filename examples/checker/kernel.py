"""A blocked matmul with two bugs, and the same kernel with them fixed. See docs/checker.md."""

import numpy as np

BLOCK = 32


def matmul(a, b):
    (m, k), n = a.shape, b.shape[1]
    out = np.zeros((m, n), a.dtype)
    for block in range(max(k // BLOCK, 1)):
        terms = slice(block * BLOCK, (block + 1) * BLOCK)
        out += a[:, terms] @ b[terms]
    return out


def fixed(a, b):
    (m, k), n = a.shape, b.shape[1]
    if len(b) != k:
        raise ValueError(f"cannot multiply {a.shape} by {b.shape}")
    out = np.zeros((m, n), a.dtype)
    for start in range(0, k, BLOCK):
        terms = slice(start, start + BLOCK)
        out += a[:, terms] @ b[terms]
    return out
