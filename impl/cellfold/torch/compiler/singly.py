"""A node that is in no program runs as in the block, which is asked directly."""

from collections.abc import Callable
from typing import Any

import torch
from torch._ops import HigherOrderOperator, OpOverload
from torch._prims.rng_prims import run_and_save_rng_state, run_with_rng_state
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from cellfold.torch import attention, exact, mode, origin
from cellfold.torch.bridge import wide
from cellfold.torch.compiler.layouts import Layout, in_order, memory_order
from cellfold.torch.compiler.options import Options
from cellfold.torch.compiler.runs import Run
from cellfold.torch.compiler.tracing import RESHAPES, is_view

aten = torch.ops.aten


def _batch_norm(x: Any, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any) -> Any:
    running = mean.clone(), variance.clone()
    return *aten._native_batch_norm_legit(x, weight, bias, *running, *rest), *map(wide, running)


def _sampled(name: str) -> Callable[..., Any]:
    def sampled(x: torch.Tensor, *args: Any, **options: Any) -> Any:
        return getattr(aten, name)(torch.empty_like(x), *args, **options)

    return sampled


AS_WRITTEN: dict[Any, Callable[..., Any]] = {
    aten._native_batch_norm_legit_functional.default: _batch_norm,
    aten.normal_functional.default: _sampled("normal_"),
}
"""A graph has no operation in place. These stand for ones that have, and that have rules."""


class Singly:
    def __init__(self, options: Options) -> None:
        self._options, self._block = options, mode._Interceptor(options.strict)

    def call(self, op: Any, args: Any, kwargs: Any) -> Any:
        if isinstance(op, OpOverload) and not mode._describe(op).composite:
            return self._block.__torch_dispatch__(op, (), args, kwargs)
        if op in (run_and_save_rng_state, run_with_rng_state):  # A checkpoint samples again.
            return op(*map(self._covered, args), **kwargs)
        if isinstance(op, HigherOrderOperator):
            fused, strict, accumulator, *_ = self._options
            block = mode.reproducible(fused=fused, strict=strict, accumulator=accumulator)
            with block, torch._C._EnableTorchFunction():
                return op(*args, **kwargs)
        if op is attention.flash_result:
            return op(*args, **kwargs)
        with self._block:
            return op(*args, **kwargs)

    def _covered(self, op: Any) -> Any:
        return (lambda *args, **kwargs: self.call(op, args, kwargs)) if callable(op) else op

    def run(self, run: Run, *tensors: torch.Tensor) -> list[torch.Tensor]:
        """For a call that the run's program cannot take. Only the results are laid out."""

        def call(op: Any, args: Any, kwargs: Any) -> Any:
            return args[0].reshape(args[1]) if op in RESHAPES else self.call(op, args, kwargs)

        orders = (layout.order for _, layout in run.gives)
        return list(map(in_order, run.results(tensors, call), orders))

    def function(self, node: Node) -> Callable[..., Any]:
        """What to call in the node's place. Its results lie as the graph says that they do."""
        op, example = node.target, node.meta.get("val")
        several = isinstance(example, list | tuple)
        examples = example if several else [example]
        if not isinstance(op, OpOverload | HigherOrderOperator) and op not in _OURS:
            return op  # type: ignore[no-any-return]  # It works on sizes, or picks a result.
        if op in _SIZES or (is_view(op) and not mode._unusual(mode._tensors(examples))):
            return op  # type: ignore[no-any-return]
        orders = [None if is_view(op) else _order_of(x) for x in examples]

        is_direct = op is attention.flash_result or _is_pytorchs(node)

        def operation(*args: Any, **kwargs: Any) -> Any:
            if is_direct:
                results = op(*args, **kwargs)
            else:
                results = origin.on_behalf_of(node, self.call, op, args, kwargs)
            if several:
                return list(map(_laid_out, results, orders))
            return _laid_out(results, orders[0])

        return operation


_SIZES = {aten.sym_size.int, aten.sym_stride.int, aten.sym_numel.default}
_OURS = {attention.flash_result, *AS_WRITTEN.values()}


def _is_pytorchs(node: Any) -> bool:
    """Whether the block would hand every call of this node straight to PyTorch."""
    if not isinstance(node.target, OpOverload):
        return False
    operation = mode._describe(node.target)
    examples = mode._tensors([it.meta.get("val") for it in (node, *node.all_input_nodes)])
    is_exact = operation.name.removeprefix("aten.") in exact.ALWAYS
    return is_exact and operation.run is node.target and not mode._unusual(examples)


def _order_of(x: Any) -> list[int] | None:
    if not isinstance(x, torch.Tensor) or x.layout is not torch.strided or x.ndim < 2:
        return None
    if has_free_unbacked_symbols(x):
        return None
    shape, strides = ([_hint(n) for n in part] for part in (x.shape, x.stride()))
    dense = Layout(tuple(shape), tuple(strides), x.dtype).is_dense
    return memory_order(shape, strides) if dense else None


def _hint(size: Any) -> int:
    return int(size.node.hint if isinstance(size, torch.SymInt) else size)


def _laid_out(x: Any, order: list[int] | None) -> Any:
    return x if order is None or x is None or x.ndim != len(order) else in_order(x, order)
