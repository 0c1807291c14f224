"""Accumulating at indices, which is also the gradient of reading at them.

Each is one `cf.scatter_add`: a cell takes its terms in the row-major order of the indices.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

import cellfold as cf
from cellfold.torch.bridge import adopt, borrowed, rounded, summable, wide
from cellfold.torch.choices import sign_zeros
from cellfold.torch.rules import Declined, kernel, require, rewrite

aten = torch.ops.aten


def added(x: torch.Tensor, dim: int, index: torch.Tensor, terms: torch.Tensor) -> torch.Tensor:
    cells, at, terms = torch.atleast_1d(x, index, terms)
    sums = cf.scatter_add(summable(cells), dim, borrowed(at), summable(terms))
    return rounded(adopt(sums), x.dtype).view(x.shape)


@kernel("scatter_add")
def scatter_add(x: torch.Tensor, dim: int, index: torch.Tensor, terms: Any) -> torch.Tensor:
    require(terms.dtype == x.dtype and -max(x.ndim, 1) <= dim < max(x.ndim, 1))
    if not index.numel():
        return x.clone()
    require(max(index.ndim, 1) == max(x.ndim, 1))
    return added(x, dim, index, terms)


@kernel("scatter")
def scatter(x: torch.Tensor, dim: int, index: Any, terms: Any, *, reduce: str) -> torch.Tensor:
    require(reduce == "add", f"with reduce={reduce!r}")
    terms = terms if torch.is_tensor(terms) else x.new_full(index.shape, terms)
    return scatter_add(x, dim, index, terms)


@kernel("scatter_reduce")
def scatter_reduce(
    x: torch.Tensor, dim: int, index: Any, terms: Any, reduce: str, *, include_self: bool = True
) -> torch.Tensor:
    if reduce in ("amax", "amin"):
        result = x.scatter_reduce(dim, index, terms, reduce, include_self=include_self)
        other, signs = "amin" if reduce == "amax" else "amax", terms.signbit().byte()
        signs = (
            x.signbit().byte().scatter_reduce(dim, index, signs, other, include_self=include_self)
        )
        return sign_zeros(result, signs.bool)
    require(reduce in ("sum", "mean") and terms.dtype == x.dtype, f"with reduce={reduce!r}")
    start = x if include_self else x.scatter(dim, index, 0)
    totals = scatter_add(wide(start), dim, index, wide(terms))
    if reduce == "mean":
        counts = torch.full_like(x, include_self, dtype=torch.int64)
        totals /= counts.scatter_add(dim, index, torch.ones_like(index).long()).clamp(min=1)
    return totals.to(x.dtype)


def _require_slices(x: torch.Tensor, dim: int, index: torch.Tensor, terms: torch.Tensor) -> None:
    require(terms.dtype == x.dtype and index.ndim < 2 and -max(x.ndim, 1) <= dim < max(x.ndim, 1))
    shape = list(x.shape or [1])
    shape[dim] = index.numel()
    require(list(terms.shape or [1]) == shape)


@kernel("index_add")
def index_add(
    x: torch.Tensor, dim: int, index: torch.Tensor, terms: torch.Tensor, *, alpha: float = 1
) -> torch.Tensor:
    _require_slices(x, dim, index, terms)
    return added(x, dim, index, terms if alpha == 1 else wide(terms) * alpha)


@kernel("index_reduce")
def index_reduce(
    x: torch.Tensor, dim: int, index: torch.Tensor, terms: Any, reduce: str, **options: Any
) -> torch.Tensor:
    _require_slices(x, dim, index, terms)
    lines = torch.atleast_1d(terms).movedim(dim, -1)
    each = index.long().expand(lines.shape).movedim(-1, dim).reshape(terms.shape)
    return scatter_reduce(x, dim, each, terms, reduce, **options)


def _positions(shape: Sequence[int]) -> torch.Tensor:
    return torch.arange(math.prod(shape), device="cpu").view(shape)


@kernel("index_put", "_index_put_impl", "_unsafe_index_put")
def index_put(x: torch.Tensor, indices: Any, terms: Any, *_: Any, **__: Any) -> torch.Tensor:
    """Only a call that accumulates comes here."""
    require(terms.dtype == x.dtype)
    at = aten.index(_positions(x.shape), indices)
    terms = x.new_empty(at.shape).copy_(terms)
    return added(x.flatten(), 0, at.flatten(), terms.flatten()).view(x.shape)


@kernel("put")
def put(x: torch.Tensor, index: torch.Tensor, terms: torch.Tensor, *_: Any) -> torch.Tensor:
    require(index.numel() == terms.numel() and index.dtype == torch.int64)
    return index_put(x.flatten(), [index.flatten()], terms.flatten()).view(x.shape)


@kernel("embedding_dense_backward")
def embedding_backward(
    grad: torch.Tensor, tokens: torch.Tensor, count: int, padding: int, by_frequency: bool
) -> torch.Tensor:
    tokens, width = tokens.flatten(), grad.shape[-1]
    rows = wide(grad).reshape(len(tokens), width)
    sums = added(rows.new_zeros(count, width), 0, tokens, rows)
    if by_frequency:
        sums /= tokens.bincount(minlength=count).clamp(min=1)[:, None]
    if padding >= 0:
        sums[padding] = 0
    return sums.to(grad.dtype)


def sent_back(grad: torch.Tensor, shape: Sequence[int], rank: int, at: torch.Tensor) -> Any:
    """Each element of `grad` goes to the place in the last `rank` axes that it was read from."""
    planes = grad.flatten(-rank)
    zeros = grad.new_zeros(*planes.shape[:-1], math.prod(shape[-rank:]))
    return added(zeros, -1, at, planes).view(shape)


def _cover_max_pool(rank: int) -> None:
    @kernel(f"max_pool{rank}d_with_indices_backward", f"adaptive_max_pool{rank}d_backward")
    def backward(grad: torch.Tensor, x: torch.Tensor, *rest: Any) -> Any:
        return sent_back(grad, x.shape, rank, rest[-1].flatten(-rank))


def _sources(read: Callable[..., Any], pixels: Sequence[int], *arguments: Any) -> torch.Tensor:
    """Which pixel an operation that only copies puts at each place. Not all of them take int64."""
    if math.prod(pixels) > 2**24:
        raise Declined("on more than 2^24 pixels")
    return read(_positions((1, 1, *pixels)).float(), *arguments).flatten().long()


def _cover_padding(name: str, rank: int) -> None:
    @kernel(f"{name}_backward")
    def backward(grad: torch.Tensor, x: torch.Tensor, padding: Sequence[int]) -> Any:
        at = _sources(getattr(aten, name), x.shape[-rank:], padding)
        return sent_back(grad, x.shape, rank, at)


def _cover_nearest(name: str, rank: int) -> None:
    @kernel(f"{name}_backward")
    def backward(grad: torch.Tensor, size: Any, shape: Sequence[int], *scales: Any) -> Any:
        at = _sources(getattr(aten, name).default, shape[2:], size, *scales)
        return sent_back(grad, shape, rank, at)


for _rank in 1, 2, 3:
    for _stem in "reflection_pad", "replication_pad":
        _cover_padding(f"{_stem}{_rank}d", _rank)
    for _stem in "upsample_nearest", "_upsample_nearest_exact":
        _cover_nearest(f"{_stem}{_rank}d", _rank)
    if _rank > 1:
        _cover_max_pool(_rank)


@rewrite("histc")
def histogram(x: torch.Tensor, bins: int = 100, low: float = 0, high: float = 0) -> torch.Tensor:
    """Mixtures of experts count their tokens with it."""
    values = wide(x).flatten()
    if low == high and values.numel():
        low, high = (end.item() for end in values.aminmax())
    low, high = (low - 1, high + 1) if low == high else (low, high)
    require(bins > 0 and -math.inf < low < high < math.inf)
    inside = values[(values >= low) & (values <= high)]
    places = ((inside - low) * bins / (high - low)).long().clamp(max=bins - 1)
    return places.bincount(minlength=bins).to(x.dtype)
