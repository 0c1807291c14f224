"""Between PyTorch's tensors and cellfold's, sharing memory in both directions."""

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np
import torch

import cellfold as cf
from cellfold.base import dtypes
from cellfold.engine import settings
from cellfold.tensor.tensor import Tensor, borrow
from cellfold.tensor.traced import Traced
from cellfold.torch.compiler.stand_in import StandIn
from cellfold.torch.rules import accumulator

MaybeTensor: TypeAlias = torch.Tensor | None

HALVES = (torch.float16, torch.bfloat16)

LONGEST_NARROW_SUM = 65_536
"""With more terms than this, a float32 total can be wrong by whole percents."""


def placement() -> contextlib.AbstractContextManager[None]:
    """Threads in place of processes, which could reach PyTorch's memory only through a copy."""
    workers, engine, *_ = settings.current()
    if engine == "processes":
        engine = "threads"
    if workers is None and isinstance(engine, str):
        workers = torch.get_num_threads()
    return settings.context(workers=workers, engine=engine, errors="raise")


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    """PyTorch's own threads race on repeated indices, and spin on the cores that cellfold needs."""
    threads = torch.get_num_threads()
    if threads == 1 or not torch.backends.openmp.is_available():
        yield
        return
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def borrowed(x: torch.Tensor) -> np.ndarray:
    """The memory of a CPU tensor. `x.numpy()` would forbid resizing `x` for ever after."""
    if type(x) is StandIn:
        return x.read()  # type: ignore[return-value]
    x = x.detach().resolve_neg()
    if x.dtype is torch.bfloat16:
        return np.asarray(np.from_dlpack(_Exported(x.view(torch.int16))).view(dtypes.BFLOAT16))
    return np.from_dlpack(_Exported(x))


def wide(x: torch.Tensor) -> torch.Tensor:
    """Half precision is computed in float32, so that a whole operation rounds to it once."""
    return x.float() if x.dtype in HALVES else x


def cast(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """`x.to(dtype)`, which takes a microsecond to find that there is nothing to do."""
    return x if x.dtype is dtype else x.to(dtype)


def rounded(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """`x.to(dtype)`, which from float64 to half precision would round twice."""
    if x.dtype == torch.float64 and dtype in HALVES:
        return adopt(cf.astype(borrowed(x), str(dtype).removeprefix("torch.")))
    return cast(x, dtype)


def widened(x: MaybeTensor) -> Any:
    return None if x is None else borrowed(wide(x))


def accumulator_for(extents: Iterable[int]) -> str | None:
    return "float64" if math.prod(extents) > LONGEST_NARROW_SUM else accumulator.get()


def summable(x: torch.Tensor, extents: Iterable[int] = ()) -> Any:
    """`widened` to the dtype of the total, for an operation that adds in its operands' dtype."""
    return borrowed(x.double() if accumulator_for(extents) else wide(x))


def in_format_of(x: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    """Images that came with their channels last leave so."""
    last = {4: torch.channels_last, 5: torch.channels_last_3d}.get(x.ndim)
    if last is None or x.is_contiguous() or not x.is_contiguous(memory_format=last):
        return result
    return result.contiguous(memory_format=last)


def laid_out_as(x: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    """With the dtype of `x`, and its strides if it has its shape: models `view` it."""
    if result.shape != x.shape or x.is_contiguous():
        return cast(result, x.dtype)
    return torch.empty_like(x).copy_(result)


def in_memory_order(x: torch.Tensor) -> tuple[torch.Tensor, list[int]]:
    """`x` with its axes as they lie in memory, and the order that puts them back.

    An elementwise result keeps its operand's layout in PyTorch, and models `view` it.
    """
    order = list(range(x.ndim))
    if not x.is_contiguous():
        order.sort(key=x.stride, reverse=True)
    return x.permute(order), [order.index(axis) for axis in range(x.ndim)]


def rows(x: torch.Tensor, axes: int = 1) -> Any:
    """`widened`, as a matrix whose rows are the last axes. Its bands lie in row-major order."""
    shape, first = tuple(x.shape), max(x.ndim - axes, 0)
    return borrowed(wide(x)).reshape(math.prod(shape[:first]), math.prod(shape[first:]))


def adopt(result: Tensor, dtype: torch.dtype | None = None) -> torch.Tensor:
    """Give PyTorch the memory of a new result, which the caller holds alone and then lets go."""
    if isinstance(result, Traced):
        return StandIn.of(result).to(dtype)
    array = borrow("adopt", result)
    if array.dtype == dtypes.BFLOAT16:
        shared = _shared(array.view(np.int16)).view(torch.bfloat16)
    else:
        shared = _shared(array)
    return shared if dtype is None else cast(shared, dtype)


def _shared(array: np.ndarray) -> torch.Tensor:
    """PyTorch has no read-only tensors, and passes over that flag of DLPack's."""
    if array.flags.c_contiguous:  # NumPy leaves the strides of axes of extent 0 or 1 to chance.
        array = array.ravel().reshape(array.shape)
    return torch._C._from_dlpack(array.__dlpack__(max_version=(1, 0)))


class _Exported:
    """Spares each operand the checks of `Tensor.__dlpack__`, which cost more than the export."""

    __slots__ = ("_tensor",)

    def __init__(self, x: torch.Tensor) -> None:
        self._tensor = x

    def __dlpack__(self, **_: Any) -> Any:
        return torch._C._to_dlpack_versioned(self._tensor)
