"""`sort`, `topk` and `kthvalue`, in whose ties the lower index comes first."""

from typing import Any

import torch

import cellfold as cf
from cellfold.torch.bridge import adopt, borrowed, laid_out_as
from cellfold.torch.choices import pins

Pair = tuple[torch.Tensor, torch.Tensor]


def _orders(x: torch.Tensor, dim: int, k: int, out: dict[str, torch.Tensor]) -> bool:
    """Otherwise PyTorch has nothing to choose, or refuses the call."""
    valid = -x.ndim <= dim < x.ndim and x.numel() and 0 < k <= x.shape[dim]
    valid = valid and (x.itemsize > 1 or not x.is_floating_point())
    return bool(valid) and [it.dtype for it in _given(out)] in ([], [x.dtype, torch.int64])


def _given(out: dict[str, torch.Tensor]) -> list[torch.Tensor]:
    return [out["values"], out["indices"]] if out else []


def _leading(x: torch.Tensor, k: int, dim: int, largest: bool) -> Pair:
    """cellfold has no narrow or unsigned integers. int64 holds them in the same order."""
    if x.is_floating_point():
        values, indices = map(adopt, cf.topk(borrowed(x), k, dim, largest=largest))
        return values, indices
    shift = torch.iinfo(torch.int64).min if x.dtype == torch.uint64 else 0
    values, indices = map(adopt, cf.topk(borrowed(x.long() ^ shift), k, dim, largest=largest))
    return (values ^ shift).to(x.dtype), indices


def _stored(results: Any, out: dict[str, torch.Tensor]) -> Any:
    """In PyTorch's own memory, which can grow when a result is used again as `out=`."""
    if not out:
        return tuple(it.clone() for it in results)
    pairs = zip(_given(out), results, strict=True)
    return tuple(given.resize_(it.shape).copy_(it) for given, it in pairs)


@pins("sort")
def sort(op: Any, x: torch.Tensor, *args: Any, **options: Any) -> Any:
    out = {name: it for name, it in options.items() if torch.is_tensor(it)}
    named = {**dict(zip(("dim", "descending"), args, strict=False)), **options}
    if not _orders(x, dim := named.get("dim", -1), 1, out):
        return op(x, *args, **options)
    values, indices = _leading(x, x.shape[dim], dim, named.get("descending", False))
    like = torch.empty_like(x, dtype=torch.int64)
    return _stored((laid_out_as(x, values), laid_out_as(like, indices)), out)


@pins("topk")
def topk(
    op: Any, x: torch.Tensor, k: int, dim: int = -1, largest: bool = True, *_: Any, **out: Any
) -> Any:
    if x.dtype == torch.bool or not _orders(x, dim, k, out):
        return op(x, k, dim, largest, **out)
    return _stored(_leading(x, k, dim, largest), out)


@pins("kthvalue")
def kthvalue(
    op: Any, x: torch.Tensor, k: int, dim: int = -1, keepdim: bool = False, **out: Any
) -> Any:
    if x.dtype == torch.bool or not _orders(x, dim, k, out):
        return op(x, k, dim, keepdim, **out)
    lasts = (it.narrow(dim, k - 1, 1) for it in _leading(x, k, dim, False))
    return _stored([(it if keepdim else it.squeeze(dim)).contiguous() for it in lasts], out)
