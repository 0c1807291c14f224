"""The ways to run a case of `torch_cases`. Run as a module, this prints every case's digests."""

import hashlib
import json
import math
from operator import methodcaller

import numpy as np
import torch
from torch.nn import functional as F
from torch.utils._pytree import tree_leaves

from cellfold.torch import reproducible
from impl.torch_cases import DTYPES, MIXING, SHARING, random
from impl.torch_model_cases import MODELS

CASES = MIXING | SHARING | MODELS
SHAPE = 3, 4, 35
LAYOUTS = {
    "contiguous": methodcaller("clone"),
    "window": lambda x: F.pad(x, (1, 2, 0, 1), value=99)[:, :-1, 1:-2],
    "stepped": lambda x: torch.stack([x, x + 1], 3)[..., 0],
    "channels last": lambda x: x.mT.contiguous().mT,
    "rows last": lambda x: x.permute(2, 1, 0).contiguous().permute(2, 1, 0),
}
MODES = torch.no_grad, torch.inference_mode, torch.enable_grad


def special(*shape, seed=0):
    """Mostly ties. Lines in turn are at most 0, at least 0, finite, and anything."""
    lines = [[-0.0, 0.0, -1, -math.inf], [-0.0, 0.0, 1, 0.1], [-0.0, 0.5, -2.5, 1e-7, 1e-40, 6e4]]
    lines.append([-0.0, 0.0, 0.1, 1, math.inf, -math.inf, math.nan])
    choose = np.random.default_rng(seed).choice
    rows = [choose(lines[n % 4], shape[-1]) for n in range(math.prod(shape[:-1]))]
    return torch.from_numpy(np.array(rows, np.float32).reshape(shape))


def narrowed(x, dtype):
    """The sign that a conversion gives a NaN depends on the instruction set."""
    return x.to(dtype).masked_fill(x.isnan(), math.nan)


def operands(name, dtype):
    """Pairs of operands, by a description."""
    pairs = {
        values.__name__: (narrowed(values(*SHAPE), dtype), narrowed(values(*SHAPE, seed=1), dtype))
        for values in (random, special)
    }
    if name in MIXING:
        x, y = pairs["random"][0], random(*SHAPE, seed=2) * 10_000
        for other in (*DTYPES, torch.float64, torch.int64):
            pairs[f"{other}"] = x, y.to(other)
            pairs[f"{other} column"] = x, y[:, :1, :1].to(other)
            pairs[f"{other} scalar"] = x, y[0, 0, 0].to(other)
    return pairs


def row_digests(name, pair, rows=slice(None), layout="contiguous", mode=torch.no_grad):
    """One digest for each of these rows of the results. Every NaN counts as the same."""
    x, y = (LAYOUTS[layout](part)[rows] if part.ndim else part for part in pair)
    x.requires_grad_(mode is torch.enable_grad)
    with mode(), reproducible(strict=True):
        results = tree_leaves(CASES[name](x, y))
    hashes = [hashlib.sha256() for _ in x]
    for result in results:
        values = result.detach().resolve_neg().double().numpy()
        for digest, row in zip(hashes, np.where(np.isnan(values), np.nan, values), strict=True):
            digest.update(f"{result.dtype} {row.shape}".encode() + row.tobytes())
    return [digest.hexdigest()[:12] for digest in hashes]


def all_digests():
    return {
        f"{name}, {dtype}, {description}, {layout}": row_digests(name, pair, layout=layout)
        for name in CASES
        for dtype in DTYPES
        for description, pair in operands(name, dtype).items()
        for layout in ("contiguous", "channels last")
    }


if __name__ == "__main__":
    print(json.dumps({"capability": torch.backends.cpu.get_cpu_capability(), **all_digests()}))
