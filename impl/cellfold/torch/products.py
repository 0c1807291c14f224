"""Matrix products. Each is one `cf.matmul`, with any scale and bias applied after the fold."""

from typing import Any

import torch

from cellfold.ops import matmul as products
from cellfold.torch.bridge import adopt, borrowed, cast, wide
from cellfold.torch.rules import Declined, accumulator, fused, kernel, require, rewrite


def _product(
    left: torch.Tensor,
    right: torch.Tensor,
    bias: torch.Tensor | None = None,
    beta: float = 1,
    alpha: float = 1,
) -> torch.Tensor:
    """`left @ right * alpha + bias * beta`. As in BLAS, a bias that `beta` zeroes is not read."""
    require(right.dtype == left.dtype and (bias is None or bias.dtype == left.dtype))
    a, b, how = borrowed(left), borrowed(right), (fused.get(), accumulator.get())
    if (
        alpha == beta == 1
        and bias is not None
        and bias.shape == right.shape[1:]
        and right.ndim == 2
    ):
        return adopt(products.linear(a, b, borrowed(bias), *how))
    result = adopt(
        products.unrounded_product(a, b, *how), torch.promote_types(left.dtype, torch.float32)
    )
    if alpha != 1:
        result *= alpha
    if bias is not None and beta != 0:
        result += bias if beta == 1 else wide(bias) * beta
    return cast(result, left.dtype)


@kernel("matmul")
def matmul(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return _product(left, right)


@kernel("linear")
def linear(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    return _product(x, weight.t(), bias)


def _cover_fixed_ranks(plain: tuple[str, ...], biased: tuple[str, ...], *ranks: int) -> None:
    """These operations take one rank on each side, and broadcast nothing but the bias."""

    def check(left: torch.Tensor, right: torch.Tensor, out_dtype: object) -> None:
        if out_dtype is not None:
            raise Declined("with out_dtype")
        require((left.ndim, right.ndim) == ranks and left.shape[:-2] == right.shape[:-2])

    @kernel(*plain)
    def without_bias(
        left: torch.Tensor, right: torch.Tensor, out_dtype: object = None
    ) -> torch.Tensor:
        check(left, right, out_dtype)
        return _product(left, right)

    @kernel(*biased)
    def with_bias(
        bias: torch.Tensor,
        left: torch.Tensor,
        right: torch.Tensor,
        out_dtype: object = None,
        *,
        beta: float = 1,
        alpha: float = 1,
    ) -> torch.Tensor:
        check(left, right, out_dtype)
        return _product(left, right, bias, beta, alpha)


_cover_fixed_ranks(("dot", "vdot"), (), 1, 1)
_cover_fixed_ranks(("mv",), ("addmv",), 2, 1)
_cover_fixed_ranks(("mm",), ("addmm",), 2, 2)
_cover_fixed_ranks(("bmm",), ("baddbmm",), 3, 3)


@rewrite("addbmm")
def addbmm(bias: torch.Tensor, left: torch.Tensor, right: torch.Tensor, **factors: Any) -> Any:
    """One product, whose terms run through each matrix of the batch in turn."""
    require(left.ndim == right.ndim == 3 and left.shape[::2] == right.shape[:2])
    return torch.addmm(bias, left.transpose(0, 1).flatten(1), right.flatten(0, 1), **factors)
