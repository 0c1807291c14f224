"""Random floats: the integers of PyTorch's generator, through cellfold's arithmetic.

They are drawn as PyTorch's portable kernels draw them, so a seed gives the samples that it gives
outside the block, to within rounding. They are dealt in row-major order, whatever the layout.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch

from cellfold.ops import distributions
from cellfold.torch.bridge import adopt, borrowed, wide
from cellfold.torch.rules import kernel, require, rewrite

_BLOCK = 16
"""PyTorch makes this many normal samples at a time, if as many are asked for."""


def _fractions(shape: Sequence[int], dtype: torch.dtype, generator: Any) -> torch.Tensor:
    """From 0 up to 1, with as many bits as float32 or float64 has."""
    whole = 2**53 if dtype == torch.float64 else 2**24
    return torch.randint(whole, shape, generator=generator, device="cpu").to(dtype) / whole


def _require_narrow(dtype: torch.dtype) -> None:
    require(dtype.is_floating_point and dtype != torch.float64, "in this dtype")


@kernel("uniform")
def uniform(
    x: torch.Tensor, low: float = 0, high: float = 1, *, generator: Any = None
) -> torch.Tensor:
    """A sample that rounds to the upper bound becomes the lower one."""
    limit, dtype = torch.finfo(x.dtype).max, torch.promote_types(x.dtype, torch.float32)
    require(-limit <= low <= high <= limit and high - low <= limit)
    start, end = torch.tensor([low, high], dtype=dtype, device="cpu")
    result = (_fractions(x.shape, dtype, generator) * (end - start) + start).to(x.dtype)
    return result.masked_fill_(result == end.to(x.dtype), low)


def _standard_normal(shape: Sequence[int], generator: Any) -> torch.Tensor:
    """The last block is drawn again if it is not whole, and overlaps the one before."""
    count = math.prod(shape)
    if count < _BLOCK:
        turns, sizes = _fractions((-(-count // 2), 2, 1), torch.float64, generator).unbind(1)
    else:
        blocks = _fractions((count,), torch.float32, generator)[: count - count % _BLOCK]
        last = _fractions((_BLOCK if count % _BLOCK else 0,), torch.float32, generator)
        sizes, turns = torch.cat([blocks, last]).double().view(-1, 2, _BLOCK // 2).unbind(1)
    pairs = distributions.normal(borrowed(sizes), borrowed(turns))
    samples = torch.stack([adopt(half) for half in pairs], 1).view(-1)
    if count > _BLOCK:
        samples[count - _BLOCK : count] = samples[-_BLOCK:].clone()
    return samples[:count].view(shape)


@kernel("normal_")
def fill_normal(
    x: torch.Tensor, mean: float = 0, std: float = 1, *, generator: Any = None
) -> torch.Tensor:
    _require_narrow(x.dtype)
    require(std >= 0)
    return _standard_normal(x.shape, generator) * std + mean


@kernel("normal", makes_floats=True)
def normal(
    mean: Any, std: Any = 1.0, size: Any = None, *, generator: Any = None, **options: Any
) -> torch.Tensor:
    if size is not None:
        result = torch.empty(size, **options)
        require(result.is_cpu, f"on {result.device.type}")
        return result.copy_(fill_normal(result, mean, std, generator=generator))
    _require_narrow(dtype := torch.result_type(mean, std))
    mean, std = (torch.as_tensor(x, dtype=torch.float32, device="cpu") for x in (mean, std))
    require((std >= 0).all())
    shape = torch.broadcast_shapes(mean.shape, std.shape)
    return (_standard_normal(shape, generator) * std + mean).to(dtype)


@kernel("exponential")
def exponential(x: torch.Tensor, rate: float = 1, *, generator: Any = None) -> torch.Tensor:
    _require_narrow(x.dtype)
    require(rate > 0)
    samples = distributions.exponential(borrowed(_fractions(x.shape, torch.float64, generator)))
    return (adopt(samples) / rate).to(x.dtype)


@kernel("bernoulli_", makes_floats=True)
def fill_bernoulli(x: torch.Tensor, p: Any = 0.5, *, generator: Any = None) -> torch.Tensor:
    p = wide(p) if torch.is_tensor(p) else torch.tensor(p, dtype=torch.float64, device="cpu")
    require(p.is_floating_point() and ((p >= 0) & (p <= 1)).all())
    return (_fractions(x.shape, p.dtype, generator) < p.expand(x.shape)).to(x.dtype)


@kernel("bernoulli", makes_floats=True)
def bernoulli(x: torch.Tensor, p: Any = None, *, generator: Any = None) -> torch.Tensor:
    return fill_bernoulli(x, x if p is None else p, generator=generator)


@rewrite("multinomial")
def multinomial(
    weights: torch.Tensor, count: int, replacement: bool = False, *, generator: Any = None
) -> torch.Tensor:
    """A race between exponential samples or, with replacement, a search of the running total."""
    p = wide(weights)
    require(
        p.ndim in (1, 2) and p.shape[-1] and count > 0 and (replacement or count <= p.shape[-1])
    )
    require(((p >= 0) & (p < math.inf)).all() and (p > 0).any(-1).all())
    if count == 1 or not replacement:
        times = torch.empty_like(p, dtype=torch.float32).exponential_(generator=generator)
        return torch.where(p > 0, p / times, -1).topk(count).indices
    totals = p.cumsum(-1, dtype=torch.float64)
    points = _fractions((*p.shape[:-1], count), torch.float64, generator)
    return torch.searchsorted((totals / totals[..., -1:]).contiguous(), points, right=True)
