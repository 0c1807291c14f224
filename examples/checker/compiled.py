"""A function held to itself, compiled. Each shape compiles for seconds, so say `--max-shapes`."""

import torch


def reference(x, gate):
    return torch.nn.functional.silu(gate) * x


def inputs(rows=8, width=256):
    return torch.randn(rows, width), torch.randn(rows, width)


swiglu = torch.compile(reference)
