"""Operations that are spelt out before PyTorch dispatches them, so that autograd sees parts."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from cellfold_laws.check.enclosing.interpreter import Interpreter
from cellfold_laws.check.enclosing.memory import Tensor


def _by_index(name: str, input: Tensor, dim: Any = (), keepdim: bool = False, **rest: Any) -> Any:
    """`amax` or `amin`, with a gradient that goes by an index, so that ties may share it freely.

    PyTorch finds that gradient by comparing, which is undecided for every rounded value.
    """
    if rest or not input.requires_grad:
        return NotImplemented
    listed = [dim] if isinstance(dim, int) else list(dim or range(input.ndim))
    for axis in sorted((axis % max(input.ndim, 1) for axis in listed), reverse=True):
        input = getattr(input, name)(axis, keepdim).values
    return input


def _of_all(name: str, input: Tensor, *args: Any, **kwargs: Any) -> Any:
    return NotImplemented if args or kwargs else _by_index(name, input)


def _embedding_bag(input: Tensor, weight: Tensor, **given: Any) -> Any:
    if given["max_norm"] or given["padding_idx"] is not None or given["scale_grad_by_freq"]:
        return NotImplemented
    rows, offsets = weight[input.flatten()], given["offsets"]
    if given["per_sample_weights"] is not None:
        rows = rows * given["per_sample_weights"].reshape(-1, 1)
    if input.ndim == 2:
        bags = rows.reshape(*input.shape, weight.shape[1]).unbind()
    else:
        bags = rows.tensor_split(offsets[1:].tolist())[
            : len(offsets) - given["include_last_offset"]
        ]
    reduce = {"sum": torch.sum, "mean": torch.mean, "max": lambda *x: torch.max(*x).values}[
        given["mode"]
    ]
    return torch.stack([reduce(bag, 0) if len(bag) else bag.sum(0) for bag in bags])


_SPELLINGS: dict[Any, Callable[..., Any]] = {
    torch.nn.functional.embedding_bag: _embedding_bag,
    **{
        getattr(owner, prefix + name): functools.partial(spelling, name)
        for owner in (torch, torch.Tensor)
        for prefix, spelling in (("", _of_all), ("a", _by_index))
        for name in ("max", "min")
    },
}


class WholeOperations(TorchFunctionMode):  # type: ignore[misc]
    """Such a mode also keeps transformer layers off their fused paths, which have no rules."""

    def __init__(self, interpreter: Interpreter) -> None:
        super().__init__()
        self._interpreter = interpreter

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, outer = kwargs or {}, self._interpreter.within
        if (
            func in _SPELLINGS
            and (result := _SPELLINGS[func](*args, **kwargs)) is not NotImplemented
        ):
            return result
        if func in (torch.rms_norm, torch.nn.functional.rms_norm) and args:
            self._interpreter.within = args[0].dtype  # PyTorch widens it, and a kernel need not.
        try:
            return func(*args, **kwargs)
        finally:
            self._interpreter.within = outer


@contextlib.contextmanager
def attention_spelt_out() -> Iterator[None]:
    """As two products and a softmax, in the operands' own dtype."""
    before = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(before)
