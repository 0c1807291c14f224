"""Evenly spaced numbers. Each is computed by itself in float64, with no fused multiply-add."""

import decimal
from typing import Any

import torch

from cellfold.torch.bridge import HALVES, rounded
from cellfold.torch.choices import pins
from cellfold.torch.rules import kernel, require


@pins("arange")
def arange(op: Any, *bounds: Any, **options: Any) -> Any:
    """In half precision PyTorch counts on from the rounded start of each vector."""
    result = op(*bounds, **options)
    if result.dtype in HALVES:
        result.copy_(torch.arange(*bounds, dtype=torch.float64, device=result.device))
    return result


def _spaced(start: float, end: float, steps: int) -> list[float]:
    """From the nearer end, as in PyTorch."""
    if steps < 2:
        return [start] * steps
    step, half = (float(end) - float(start)) / (steps - 1), steps // 2
    return [start + step * n if n < half else end - step * (steps - 1 - n) for n in range(steps)]


def _doubles(values: list[float]) -> torch.Tensor:
    return torch.tensor(values, dtype=torch.float64, device="cpu")


def _powers(base: float, exponents: list[float]) -> torch.Tensor:
    """The C library's `pow` differs between machines, and `decimal`'s does not."""
    power = decimal.Context(prec=40, traps=[]).power
    return _doubles([float(power(decimal.Decimal(base), decimal.Decimal(n))) for n in exponents])


def _into_integers(result: torch.Tensor) -> bool:
    return bool(result.is_cpu and torch.can_cast(result.dtype, torch.int64))


@pins("linspace")
def linspace(op: Any, start: Any, end: Any, steps: int, **options: Any) -> Any:
    result = op(start, end, steps, **options)
    if steps > 1 and _into_integers(result):
        result.copy_(_doubles(_spaced(int(start), int(end), steps)))
    return result


@pins("logspace")
def logspace(op: Any, start: Any, end: Any, steps: int, base: float = 10, **options: Any) -> Any:
    result = op(start, end, steps, base, **options)
    if base > 0 and _into_integers(result):
        exponents = _spaced(int(start), int(end), steps) if steps > 1 else [float(start)] * steps
        result.copy_(_powers(base, exponents))
    return result


def _made(op: Any, *args: Any, **options: Any) -> torch.Tensor:
    """PyTorch checks the call, and gives the result its length and dtype."""
    result = op(*args, **options)
    require(result.is_cpu and result.is_floating_point(), f"on {result.device.type}")
    return result


@kernel("arange", makes_floats=True)
def arange_of_floats(*bounds: Any, **options: Any) -> torch.Tensor:
    result = _made(torch.arange, *bounds, **options)
    start, _, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    counts = torch.arange(len(result), dtype=torch.float64, device="cpu")
    return rounded(counts * step + start, result.dtype)


@kernel("linspace", makes_floats=True)
def linspace_of_floats(start: Any, end: Any, steps: int, **options: Any) -> torch.Tensor:
    result = _made(torch.linspace, start, end, steps, **options)
    return rounded(_doubles(_spaced(float(start), float(end), steps)), result.dtype)


@kernel("logspace", makes_floats=True)
def logspace_of_floats(
    start: Any, end: Any, steps: int, base: float = 10, **options: Any
) -> torch.Tensor:
    result = _made(torch.logspace, start, end, steps, base, **options)
    require(base > 0, "of this base")
    return rounded(_powers(base, _spaced(float(start), float(end), steps)), result.dtype)
