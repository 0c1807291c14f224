"""One run of a reference on enclosures, forward and backward."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from cellfold_laws.check import formats
from cellfold_laws.check.enclosing.calls import Kernel, format_of, name_of
from cellfold_laws.check.enclosing.enclosed import Allowances, Enclosed
from cellfold_laws.check.enclosing.interpreter import Interpreter
from cellfold_laws.check.enclosing.memory import Choice, Tensor
from cellfold_laws.check.enclosing.spellings import WholeOperations, attention_spelt_out
from cellfold_spec.enclosures import rounding
from cellfold_spec.enclosures.intervals import Array, Enclosure, Origin, anything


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

    with np.errstate(all="ignore"), torch.set_grad_enabled(backward), attention_spelt_out():
        args, state, cotangents = tree_map_only(
            torch.Tensor, lambda it: _argument(it, interpreter), (list(args), state, cotangents)
        )
        lawless = backward and not all(bool((it < np.inf).all()) for it in _floats((args, state)))
        leaves = [*_floats(args), *(state[name] for name in trained)] if backward else []
        with interpreter, WholeOperations(interpreter):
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
        memory = interpreter.memory
        found = [_enclosed(it, memory.read(it), memory.choice(it)) for it in results]
        return found + [_enclosed(it, _if_finite(memory.read(it), lawless)) for it in gradients]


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


def _if_finite(gradient: Enclosure, lawless: bool) -> Enclosure:
    """Whether `0 * inf` or `0 * NaN` reaches a gradient depends on how each step is spelt."""
    infinite = np.isinf(gradient.low) | np.isinf(gradient.high)
    return anything(gradient, lawless | gradient.nan | infinite)


def _enclosed(tensor: Tensor, x: Enclosure, choice: Choice | None = None) -> Enclosed:
    dtype, shape = name_of(tensor.dtype), tuple(tensor.shape)
    if dtype in formats.FLOATS:
        x = rounding.written(x, format_of(dtype))
    low, high, nan = (np.array(np.broadcast_to(it, shape), order="C") for it in (*x.ends, x.nan))
    return Enclosed(
        dtype, shape, low, high, nan, *(_ranks(choice) if choice and not x.decided else ())
    )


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
