"""Average pooling and interpolation, and their gradients."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch

from cellfold.ops.resampling import Taps, interpolation, resampled
from cellfold.ops.windows import pooled
from cellfold.torch.bridge import adopt, in_format_of, rounded, summable
from cellfold.torch.rules import kernel, require

Windows = Sequence[Sequence[range]]
"""For each of the last axes, the pixels under each window."""


def _along_each(x: torch.Tensor, taps: Sequence[Taps], extents: Sequence[int]) -> torch.Tensor:
    """Resample the last axes in turn, from the first of them. The result is not rounded yet."""
    result = summable(
        x, [len(each.cells) // max(n, 1) for each, n in zip(taps, extents, strict=True)]
    )
    for axis, each, extent in zip(itertools.count(x.ndim - len(taps)), taps, extents):
        result = resampled(result, axis, each, extent)
    return adopt(result)


def _summing(windows: Windows) -> list[Taps]:
    return [Taps.of((n, at, 1) for n, under in enumerate(it) for at in under) for it in windows]


def _counts(windows: Windows) -> torch.Tensor:
    sizes = [torch.tensor(list(map(len, it)), dtype=torch.int64, device="cpu") for it in windows]
    return functools.reduce(lambda outer, inner: outer[..., None] * inner, sizes)


def _shared_out(grad: torch.Tensor, x: torch.Tensor, windows: Windows, counts: Any) -> torch.Tensor:
    shares = grad.to(torch.promote_types(x.dtype, torch.float32)) / counts
    taps = [each.transposed() for each in _summing(windows)]
    return rounded(_along_each(shares, taps, x.shape[-len(taps) :]), x.dtype)


def _cover_adaptive(rank: int) -> None:
    def windows_of(x: torch.Tensor, size: Sequence[int]) -> Windows:
        require(x.ndim in (rank + 1, rank + 2) and len(size) == rank)
        require(min(size) >= 0 and min(x.shape[-rank:]) > 0)
        return [
            [range(n * pixels // count, -(-(n + 1) * pixels // count)) for n in range(count)]
            for pixels, count in zip(x.shape[-rank:], size, strict=True)
        ]

    @kernel(f"_adaptive_avg_pool{rank}d")
    def forward(x: torch.Tensor, size: Sequence[int]) -> torch.Tensor:
        windows = windows_of(x, size)
        means = _along_each(x, _summing(windows), size) / _counts(windows)
        return in_format_of(x, rounded(means, x.dtype))

    @kernel(f"_adaptive_avg_pool{rank}d_backward")
    def backward(grad: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
        windows = windows_of(x, grad.shape[-rank:])
        return _shared_out(grad, x, windows, _counts(windows))


class _Pooling:
    """The arguments of `avg_pool2d` or `avg_pool3d`, as windows and what each is divided by."""

    def __init__(
        self,
        rank: int,
        x: torch.Tensor,
        size: Sequence[int],
        stride: Sequence[int] = (),
        padding: Sequence[int] = (0,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor: int | None = None,
    ) -> None:
        given = size, stride or size, padding
        require(x.ndim in (rank + 1, rank + 2) and all(len(it) in (1, rank) for it in given))
        self.size, self.stride, borders = (tuple(it) * (rank // len(it)) for it in given)
        self.inside, padded, self.margins = [], [], list[int]()
        for n, k, step, border in zip(
            x.shape[-rank:], self.size, self.stride, borders, strict=True
        ):
            require(min(n, k, step) > 0 and 0 <= 2 * border <= k and divisor != 0)
            end = min(n + border - k + (step if ceil_mode else 1), n)
            require(starts := range(-border, end, step))
            self.inside.append([range(max(at, 0), min(at + k, n)) for at in starts])
            padded.append([range(at, min(at + k, n + border)) for at in starts])
            self.margins[:0] = border, max(starts[-1] + k - n, 0) if ceil_mode else border
        self.counts = divisor or _counts(padded if count_include_pad else self.inside)


def _cover_average(rank: int) -> None:
    @kernel(f"avg_pool{rank}d")
    def forward(x: torch.Tensor, *arguments: Any) -> torch.Tensor:
        how = _Pooling(rank, x, *arguments)
        padded = summable(torch.constant_pad_nd(x, how.margins), how.size)
        totals = adopt(pooled("sum", padded, how.size, how.stride, (0,) * rank))
        return in_format_of(x, rounded(totals / how.counts, x.dtype))

    @kernel(f"avg_pool{rank}d_backward")
    def backward(grad: torch.Tensor, x: torch.Tensor, *arguments: Any) -> torch.Tensor:
        how = _Pooling(rank, x, *arguments)
        return _shared_out(grad, x, how.inside, how.counts)


for _rank in 2, 3:
    _cover_adaptive(_rank)
    _cover_average(_rank)


def _cover_interpolation(name: str, rank: int) -> None:
    def taps_of(shape: Sequence[int], size: Any, corners: bool, *scales: Any) -> list[Taps]:
        require(size and len(size) == len(shape) - 2 == rank and min(*size, *shape[1:]) > 0)
        require(not any(isinstance(it, list) for it in scales))  # that overload reduces to this one
        factors = [it if it and it > 0 else None for it in (*scales, *[None] * rank)]
        kind = corners, "cubic" in name, name.endswith("_aa")
        return [interpolation(*axis, *kind) for axis in zip(shape[2:], size, factors, strict=False)]

    @kernel(name)
    def forward(x: torch.Tensor, size: Any, *rest: Any) -> torch.Tensor:
        result = _along_each(x, taps_of(x.shape, size, *rest), size)
        return in_format_of(x, rounded(result, x.dtype))

    @kernel(f"{name}_backward")
    def backward(grad: torch.Tensor, size: Any, shape: Any, *rest: Any) -> torch.Tensor:
        taps = [each.transposed() for each in taps_of(shape, size, *rest)]
        return rounded(_along_each(grad, taps, shape[2:]), grad.dtype)


_cover_interpolation("upsample_linear1d", 1)
_cover_interpolation("upsample_trilinear3d", 3)
for _stem in "bilinear", "bicubic":
    _cover_interpolation(f"upsample_{_stem}2d", 2)
    _cover_interpolation(f"_upsample_{_stem}2d_aa", 2)
