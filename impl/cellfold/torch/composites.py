"""Operations that PyTorch splits up in more than one way, by shape or by strides.

Autograd splits them before a dispatch mode sees them, and C++ layers such as `GRU` call them out of
a function mode's sight. So they get kernels of their own, at a dispatch key above autograd that
only the thread inside a block switches on. Each kernel restates the call so that one split is left.
"""

import contextlib
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from cellfold.torch.bridge import HALVES

aten = torch.ops.aten

KEY_NAME = "TESTING_ONLY_GenericMode"  # the one key of this kind that PyTorch leaves unclaimed
_KEY = torch._C._parse_dispatch_key(KEY_NAME)
_others, _kernels = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
_others.fallback(torch.library.fallthrough_kernel, KEY_NAME)

RESTATED: set[str] = set()


def split_one_way() -> contextlib.AbstractContextManager[None]:
    return torch._C._IncludeDispatchKeyGuard(_KEY)  # type: ignore[no-any-return]


def suspended(off: bool = True) -> contextlib.AbstractContextManager[None]:
    return torch._C._SetExcludeDispatchKeyGuard(_KEY, off)  # type: ignore[no-any-return]


def _restates(*overloads: Any) -> Callable[[Callable[..., Any]], None]:
    """The function takes the overload, then its arguments. It sees dense tensors only."""

    def register(function: Callable[..., Any]) -> None:
        def kernel(op: Any, *args: Any, **options: Any) -> Any:
            tensors = [x for x in args if isinstance(x, torch.Tensor)]
            dense = all(x.layout is torch.strided and not x.is_nested for x in tensors)
            with suspended():
                if dense and not torch.jit.is_tracing():  # a trace records the call as it was made
                    return function(op, *args, **options)
                return op(*args, **options)

        for op in overloads:
            RESTATED.add(op.overloadpacket.__name__)
            _kernels.impl(op, functools.partial(kernel, op), KEY_NAME)

    return register


@_restates(aten.linear.default)
def linear(op: Any, x: torch.Tensor, weight: torch.Tensor, bias: Any = None) -> Any:
    """Only on a matrix is the bias always added before the result is rounded to half precision."""
    narrow = bias is not None and (
        torch.is_autocast_enabled("cpu") or (x.dtype in HALVES and bias.dtype == x.dtype)
    )
    if not narrow or x.ndim in (0, 2) or weight.ndim != 2:
        return op(x, weight, bias)
    shape, count = (*x.shape[:-1], len(weight)), math.prod(x.shape[:-1])
    if bias.ndim > 1:
        bias = bias.expand(shape).reshape(count, len(weight))
    return op(x.reshape(count, x.shape[-1]), weight, bias).view(shape)


@_restates(aten.tensordot.default)
def tensordot(op: Any, left: Any, right: Any, left_dims: list[int], right_dims: list[int]) -> Any:
    """Into one cell, strided operands would be multiplied and summed, not folded as a product."""
    count = len(left_dims)
    if count != len(right_dims) or count > min(left.ndim, right.ndim):
        return op(left, right, left_dims, right_dims)
    last, first = list(range(left.ndim - count, left.ndim)), list(range(count))
    left, right = left.movedim(left_dims, last), right.movedim(right_dims, first)
    if math.prod(left.shape[: left.ndim - count]) == math.prod(right.shape[count:]) == 1:
        left, right = left.contiguous(), right.contiguous()
    return op(left, right, last, first)


@_restates(aten.linalg_vecdot.default)
def vecdot(op: Any, left: torch.Tensor, right: torch.Tensor, *, dim: int = -1) -> Any:
    """Two vectors are multiplied and summed as the rows of a batch are, not folded as a product."""
    if left.ndim == right.ndim == 1 and left.shape == right.shape and dim in (0, -1):
        return op(left[None], right[None]).squeeze(0)
    return op(left, right, dim=dim)


@_restates(aten.einsum.default)
def einsum(op: Any, equation: str, operands: Sequence[torch.Tensor], *, path: Any = None) -> Any:
    """From the left: `opt_einsum` would choose the order by the shapes."""
    return op(equation, operands)


@_restates(aten.linalg_multi_dot.default, aten.linalg_multi_dot.out)
def multi_dot(op: Any, operands: Sequence[torch.Tensor], **out: Any) -> Any:
    """From the left, whatever the shapes."""
    ranks = [x.ndim for x in operands]
    if len(ranks) < 3 or set(ranks[1:-1]) != {2} or not {ranks[0], ranks[-1]} <= {1, 2}:
        return op(operands, **out)
    return torch.matmul(functools.reduce(torch.matmul, operands[:-1]), operands[-1], **out)
