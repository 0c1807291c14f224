"""One run of a reference on enclosures, forward and backward."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only

from cellfold_laws.check import formats
from cellfold_laws.check.enclosing.calls import Kernel, format_of, name_of
from cellfold_laws.check.enclosing.enclosed import Allowances, Enclosed
from cellfold_laws.check.enclosing.interpreter import Interpreter
from cellfold_laws.check.enclosing.memory import Choice, Memory, Tensor
from cellfold_spec.enclosures import rounding
from cellfold_spec.enclosures.intervals import Array, Enclosure, Origin, anything

_EXTREMES = {
    getattr(owner, prefix + name): name
    for owner in (torch, torch.Tensor)
    for prefix in ("", "a")
    for name in ("max", "min")
}


def _by_index(name: str, input: Tensor, dim: Any = (), keepdim: bool = False) -> Tensor:
    """`amax` or `amin`, whose gradient then goes by an index, so that ties may share it freely."""
    listed = [dim] if isinstance(dim, int) else list(dim or range(input.ndim))
    for axis in sorted((axis % max(input.ndim, 1) for axis in listed), reverse=True):
        input = getattr(input, name)(axis, keepdim).values
    return input


class _WholeOperations(TorchFunctionMode):  # type: ignore[misc]
    """Sees the operations that PyTorch takes apart too early.

    It widens `rms_norm`, which a kernel need not. It finds the gradient of `amax` by comparing, and
    that is undecided for every rounded value. Any such mode also keeps the transformer layers off
    their fused paths, which have no rules.
    """

    def __init__(self, interpreter: Interpreter) -> None:
        super().__init__()
        self._interpreter = interpreter

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, outer = kwargs or {}, self._interpreter.within
        if func in _EXTREMES and args and args[0].requires_grad:
            whole = len(args) == 1 and not kwargs
            if whole or (func.__name__.startswith("a") and set(kwargs) <= {"dim", "keepdim"}):
                return _by_index(_EXTREMES[func], *args, **kwargs)
        if func in (torch.rms_norm, torch.nn.functional.rms_norm) and args:
            self._interpreter.within = args[0].dtype
        try:
            return func(*args, **kwargs)
        finally:
            self._interpreter.within = outer


@contextlib.contextmanager
def _attention_spelt_out() -> Iterator[None]:
    """As two products and a softmax, in the operands' own dtype."""
    before = torch.backends.cuda.fp16_bf16_reduction_math_sdp_allowed()
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(before)


def _tensors(tree: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


def _floats(tree: Any) -> list[Tensor]:
    return [tensor for tensor in _tensors(tree) if tensor.is_floating_point()]


def enclose(
    reference: Callable[..., Any],
    args: Sequence[Any],
    allowances: Allowances,
    cotangents: Sequence[Tensor] | None,
) -> list[Enclosed]:
    module = reference if isinstance(reference, torch.nn.Module) else None
    state = {**dict(module.named_parameters()), **dict(module.named_buffers())} if module else {}
    trained = [name for name, it in state.items() if it.requires_grad]
    dtypes = frozenset(name_of(it.dtype) for it in _floats((args, state)))
    interpreter = Interpreter(Kernel(allowances, dtypes))
    backward = cotangents is not None

    with np.errstate(all="ignore"), torch.set_grad_enabled(backward), _attention_spelt_out():
        args, state, cotangents = tree_map_only(
            torch.Tensor, lambda it: _argument(it, interpreter), (list(args), state, cotangents)
        )
        # Whether `0 * NaN` reaches a gradient depends on how each step happens to be spelt.
        lawless = backward and not all(bool((it < np.inf).all()) for it in _floats((args, state)))
        leaves = [*_floats(args), *(state[name] for name in trained)] if backward else []
        with interpreter, _WholeOperations(interpreter):
            if backward:  # The reference may write to an argument, but not to a leaf.
                for leaf in leaves:
                    leaf.requires_grad_()
                args = tree_map_only(torch.Tensor, torch.clone, args)
            if module:
                results = _tensors(torch.func.functional_call(module, state, tuple(args)))
            else:
                results = _tensors(reference(*args))
            gradients = (
                [] if cotangents is None else _gradients(_floats(results), cotangents, leaves)
            )
        found = [_enclosed(it, interpreter.memory) for it in results]
        return found + [_enclosed(it, interpreter.memory, free=lawless) for it in gradients]


def _argument(tensor: Tensor, interpreter: Interpreter) -> Tensor:
    """A copy. A kernel may read a subnormal number as 0, and any in its declared formats."""
    copy = tensor.detach().to("cpu", copy=True)
    if name_of(copy.dtype) in formats.FLOATS and copy.numel():
        how = interpreter.kernel.arithmetic(copy.dtype)
        x = rounding.flushable(interpreter.memory.read(copy), format_of(name_of(copy.dtype)))
        if how.inner != how.wide:
            x = rounding.rounded(x, how)
        if how.operands is not None:
            x = rounding.converted(x, replace(how, stored=how.operands, bounded=how.operands))
        interpreter.memory.create(
            copy, replace(x, origin=Origin.ANY) if x.origin is not Origin.ANY else x
        )
    return copy


def _gradients(
    results: list[Tensor], cotangents: Sequence[Tensor], leaves: list[Tensor]
) -> list[Tensor]:
    pairs = [pair for pair in zip(results, cotangents, strict=True) if pair[0].requires_grad]
    if not (pairs and leaves):
        return [torch.zeros_like(leaf) for leaf in leaves]
    outputs, seeds = zip(*pairs, strict=True)
    return list(torch.autograd.grad(outputs, leaves, seeds, materialize_grads=True))


def _enclosed(tensor: Tensor, memory: Memory, free: bool = False) -> Enclosed:
    dtype, shape, x = name_of(tensor.dtype), tuple(tensor.shape), memory.read(tensor)
    if dtype in formats.FLOATS:
        x = anything(rounding.written(x, format_of(dtype)), free)
    low, high, nan = (np.array(np.broadcast_to(it, shape), order="C") for it in (*x.ends, x.nan))
    choice = None if x.decided else memory.choice(tensor)
    return Enclosed(dtype, shape, low, high, nan, *(_ranks(choice) if choice else ()))


def _ranks(choice: Choice) -> tuple[Array, ...]:
    """`Enclosed.keys` and `Enclosed.picks`, unless a view has repeated some of the indices."""

    def stacked(x: Enclosure) -> Array:
        parts = np.array(np.broadcast_arrays(*x.ends, x.nan), np.float64)
        return parts.reshape(3, -1, x.shape[-1])

    (keys, values), slots = choice.ranking, choice.slots.low
    if len(np.unique(slots)) < slots.size:
        return ()
    picks = stacked(values).reshape(3, -1)[:, slots]
    return stacked(keys), np.concatenate([picks, np.asarray(slots // values.shape[-1])[None]])
