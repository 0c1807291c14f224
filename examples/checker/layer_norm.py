"""A kernel in C. Build `layer_norm.c` into the current folder, and say `--layouts contiguous`."""

import ctypes

import torch


def reference(x, gain):
    return torch.nn.functional.layer_norm(x, gain.shape, gain)


def inputs(rows=8, width=256):
    return torch.randn(rows, width), torch.ones(width)


def layer_norm(x, gain):
    out = torch.empty_like(x)
    pointers = (ctypes.c_void_p(tensor.data_ptr()) for tensor in (x, gain, out))
    ctypes.CDLL("./layer_norm.so").layer_norm(*pointers, *map(ctypes.c_int64, x.shape))
    return out
