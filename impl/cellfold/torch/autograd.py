"""`cf.matmul` as a differentiable PyTorch function."""

from typing import Any

import torch

from cellfold.base import dtypes
from cellfold.base.errors import CellfoldError
from cellfold.ops import matmul as ops
from cellfold.torch.bridge import adopt, borrowed, placement


def matmul(a: torch.Tensor, b: torch.Tensor, *, fused: bool = False) -> torch.Tensor:
    """`torch.matmul` for CPU tensors, with the bits of `cf.matmul` and `cf.matmul_grads`."""
    for name, x in ("a", a), ("b", b):
        if not isinstance(x, torch.Tensor):
            raise CellfoldError("matmul", f"{name} is a {type(x).__name__}, not a torch.Tensor")
        if not x.is_cpu or x.layout != torch.strided or x.is_nested:
            raise CellfoldError("matmul", f"{name} is not a dense tensor on the CPU")
        dtypes.resolve("matmul", x.dtype)
    return _Matmul.apply(a, b, fused)


class _Matmul(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, a: torch.Tensor, b: torch.Tensor, fused: bool) -> torch.Tensor:
        ctx.save_for_backward(a, b)
        ctx.fused = fused
        with placement():
            return adopt(ops.matmul(borrowed(a), borrowed(b), fused=fused))

    @staticmethod
    @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        with placement():
            grads = ops.matmul_grads(*map(borrowed, (*ctx.saved_tensors, grad)), fused=ctx.fused)
        return *map(adopt, grads), None
