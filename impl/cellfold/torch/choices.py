"""Operations that round at most once, and still leave PyTorch a choice. Here it is made for good.

PyTorch settles a tie, or orders the writes to a repeated index, as its loop happens to run: by the
length of a row, the strides, and whether an element falls in a vector lane or in the remainder.
Each function here takes the operation and its arguments, `out=` included, and runs it.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

import cellfold as cf
from cellfold.torch.bridge import HALVES, adopt, borrowed, in_format_of, one_thread

aten = torch.ops.aten
Function = TypeVar("Function", bound=Callable[..., Any])

PINNED: dict[str, Callable[..., Any]] = {}


def pins(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        PINNED.update(dict.fromkeys(names, function))
        return function

    return register


@pins("mul", "div")
def promote_first(op: Any, left: Any, right: Any, **options: Any) -> Any:
    """In half precision PyTorch reads a lone element unrounded, as it does a scalar."""
    if isinstance(right, torch.Tensor) and right.ndim and right.dtype not in HALVES:
        dtype = torch.result_type(left, right)
        if op.overloadpacket in (aten.div, aten.div_) and not options.get("rounding_mode"):
            dtype = dtype if dtype.is_floating_point else torch.get_default_dtype()
        right = right.to(dtype) if dtype in HALVES else right
    return op(left, right, **options)


def sign_zeros(result: torch.Tensor, negative: Callable[[], torch.Tensor]) -> torch.Tensor:
    """As in `cf.max`, -0.0 is below +0.0."""
    if result.is_floating_point() and not result.all():
        result.copy_(torch.where(result == 0, torch.where(negative(), -0.0, 0.0), result))
    return result


def _between(op: Any, x: torch.Tensor, low: Any, high: Any, *args: Any, **options: Any) -> Any:
    """Run `op`, which is `min(max(x, low), high)`. The signs are read before `x` is overwritten."""
    if not (isinstance(low, torch.Tensor) or isinstance(high, torch.Tensor)):
        return op(x, *args, **options)
    negative = x.signbit() if low is None else x.signbit() & low.signbit()
    negative = negative if high is None else negative | high.signbit()
    return sign_zeros(op(x, *args, **options), lambda: negative)


@pins("maximum", "clamp_min")
def at_least(op: Any, x: torch.Tensor, low: Any, **options: Any) -> Any:
    return _between(op, x, low, None, low, **options)


@pins("minimum", "clamp_max")
def at_most(op: Any, x: torch.Tensor, high: Any, **options: Any) -> Any:
    return _between(op, x, None, high, high, **options)


@pins("clamp")
def clamp(op: Any, x: torch.Tensor, low: Any = None, high: Any = None, **options: Any) -> Any:
    return _between(op, x, low, high, low, high, **options)


def _extreme(result: torch.Tensor, x: torch.Tensor, dims: Any, largest: bool) -> torch.Tensor:
    fold = torch.amin if largest else torch.amax
    return sign_zeros(result, lambda: fold(x.signbit(), dims).view(result.shape))


@pins("amax", "amin")
def extreme(op: Any, x: torch.Tensor, dims: Any = (), *rest: Any, **options: Any) -> Any:
    return _extreme(op(x, dims, *rest, **options), x, dims, op.overloadpacket is aten.amax)


@pins("max", "min")
def extreme_of_all(op: Any, x: torch.Tensor, *dim: Any, **options: Any) -> Any:
    """Along an axis these give an index too, and take the first of equal elements."""
    result = op(x, *dim, **options)
    return result if dim else _extreme(result, x, (), op.overloadpacket is aten.max)


@pins("aminmax")
def extremes(op: Any, x: torch.Tensor, *, dim: int | None = None, **options: Any) -> Any:
    low, high = op(x, dim=dim, **options)
    dims = () if dim is None else dim
    return _extreme(low, x, dims, False), _extreme(high, x, dims, True)


@pins("hardtanh_backward")
def hardtanh_backward(op: Any, grad: torch.Tensor, x: torch.Tensor, *args: Any, **out: Any) -> Any:
    """At a NaN the gradient passes, as it does for `relu`."""
    kept, unordered = grad.clone(), x.isnan()
    result = op(grad, x, *args, **out)
    return result.copy_(torch.where(unordered, kept, result))


@pins("median", "nanmedian")
def median(op: Any, x: torch.Tensor, *dim: Any, **out: Any) -> Any:
    """Along an axis, ties go by index. Of a whole tensor, a zero is +0.0."""
    result = op(x, *dim, **out)
    return result if dim else result.add_(0)


@pins("mode")
def mode(op: Any, x: torch.Tensor, dim: int = -1, keepdim: bool = False, **out: Any) -> Any:
    """The index is that of the value's last appearance."""
    values, indices = op(x, dim, keepdim, **out)
    if x.ndim and x.numel():
        found = x == (values if keepdim else values.unsqueeze(dim))
        indices.copy_(x.shape[dim] - 1 - found.flip(dim).byte().argmax(dim, keepdim))
    return values, indices


@pins("isin")
def isin(op: Any, *args: Any, assume_unique: bool = False, **options: Any) -> Any:
    """Rows that are each free of repeats may still repeat one another."""
    return op(*args, **options)


@pins("index_put", "_index_put_impl", "_unsafe_index_put")
def index_put(
    op: Any, x: torch.Tensor, indices: Sequence[Any], values: torch.Tensor, *rest: Any, **out: Any
) -> Any:
    """Of the writes to one place, the last in row-major order stays."""
    if values.numel() > 1 and any(i is not None and i.ndim > 1 for i in indices):
        shape = aten.index(x, indices).shape
        if values.ndim <= len(shape):
            values = values.expand(shape).contiguous()  # PyTorch's loop follows their strides
    with one_thread():
        return op(x, indices, values, *rest, **out)


@pins("put")
def put(op: Any, x: Any, index: Any, values: Any, *rest: Any, **out: Any) -> Any:
    with one_thread():
        return op(x, index.contiguous(), values.contiguous(), *rest, **out)


@pins("index_copy")
def index_copy(op: Any, *args: Any, **out: Any) -> Any:
    with one_thread():
        return op(*args, **out)


@pins(*(f"{it}{n}d" for it in ("upsample_nearest", "_upsample_nearest_exact") for n in (1, 2, 3)))
def upsample(op: Any, x: torch.Tensor, *args: Any, **options: Any) -> Any:
    """The kernel for channels-last images ignores the scale if an extent just doubles or stays."""
    if x.is_contiguous():
        return op(x, *args, **options)
    if options:
        result = op.overloadpacket.default(x.contiguous(), *args)
        return options["out"].resize_(result.shape).copy_(result)
    result = op(x.contiguous(), *args)
    return result.contiguous(memory_format=torch._prims_common.suggest_memory_format(x))


@pins("max_pool3d_with_indices")
def max_pool3d(op: Any, x: torch.Tensor, *args: Any, **out: Any) -> Any:
    """The kernel for channels last gives a window of -inf an index that may lie outside it."""
    results = op(x.contiguous(), *args, **out)
    return results if out else tuple(in_format_of(x, it) for it in results)


@pins("_int_mm")
def int_mm(op: Any, left: torch.Tensor, right: torch.Tensor, **out: Any) -> Any:
    """oneDNN misreads some strides, and saturates on some processors. PyTorch checks the call."""
    result = op(*(x.clone(memory_format=torch.contiguous_format) for x in (left, right)), **out)
    return result.copy_(adopt(cf.matmul(borrowed(left.int()), borrowed(right.int()))))
