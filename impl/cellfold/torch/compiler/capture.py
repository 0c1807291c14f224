"""From the graph that Dynamo captures to ATen graphs, split up as the block would split them."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch._C import DispatchKey
from torch._decomp.decompositions import upsample_compute_output_size
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd import graph_compile
from torch._functorch.partitioners import default_partition
from torch.fx import GraphModule, Node

from cellfold.torch import composites
from cellfold.torch.compiler.graphs import Compiled
from cellfold.torch.compiler.options import Options, Prover

aten = torch.ops.aten

_RESPELLED = """
    _upsample_bicubic2d_aa _upsample_bilinear2d_aa _upsample_lanczos2d_aa _upsample_nearest_exact1d
    _upsample_nearest_exact2d _upsample_nearest_exact3d dropout gru hardshrink lstm
    multi_margin_loss multilabel_margin_loss_forward rnn_relu rnn_tanh softshrink upsample_bicubic2d
    upsample_bilinear2d upsample_linear1d upsample_nearest1d upsample_nearest2d upsample_nearest3d
    upsample_trilinear3d
"""
"""While it traces, PyTorch has formulas of its own for these, with other bits."""

_WEIGHT_OF_NORM = {
    aten.native_layer_norm.default: 2,
    aten.native_group_norm.default: 1,
    aten._native_batch_norm_legit_functional.default: 1,
}
"""A norm's statistics have its weight's dtype. Under autocast PyTorch forecasts another."""


# An operation that takes functions, as `cond` does, has no kernel for the key that restates calls.
torch._ops._HIGHER_ORDER_OP_DEFAULT_FALLTHROUGH_DISPATCH_KEYS.append(composites._KEY)
for _op in torch._ops._higher_order_ops.values():
    _op.fallthrough(composites._KEY)


def _gradient_of_resizing(grad: torch.Tensor, size: Any, shape: Any, *_: Any) -> torch.Tensor:
    return grad.new_empty(shape)


# PyTorch's formulas leave it no need for the shapes of these gradients at symbolic sizes.
for _name in filter(lambda name: "upsample" in name, _RESPELLED.split()):
    if DispatchKey.Meta not in (_op := getattr(aten, f"{_name}_backward").default).py_kernels:
        _op.py_impl(DispatchKey.Meta)(_gradient_of_resizing)


def compiled(
    module: GraphModule, examples: Sequence[Any], options: Options, prove: Prover
) -> Callable[..., Any]:
    compiler = functools.partial(Compiled, options, prove)
    capture = aot_autograd(fw_compiler=compiler, partition_fn=_partition)
    # That pass would compute with a ratio of sizes as a tensor, where the block has a number.
    as_numbers = mock.patch.object(graph_compile, "_apply_tensorify_python_scalars")
    with composites.split_one_way(), _eager_formulas(), as_numbers:
        return capture(module, examples)  # type: ignore[no-any-return]


@contextlib.contextmanager
def _eager_formulas() -> Iterator[None]:
    """Dynamo holds its lock, so nothing else compiles meanwhile."""
    packets = [getattr(aten, name) for name in _RESPELLED.split()]
    ops = [getattr(packet, overload) for packet in packets for overload in packet.overloads()]
    before = {op: dict(op.py_kernels) for op in ops}
    for op in ops:
        for key in DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd:
            if op.py_kernels.pop(key, None) and op._overloadname == "vec":
                op.py_kernels[key] = functools.partial(_resized, op.overloadpacket.default)
        op._dispatch_cache.clear()
    try:
        yield
    finally:
        for op in ops:
            op.py_kernels.update(before[op])
            op._dispatch_cache.clear()


def _resized(op: Any, x: torch.Tensor, size: Any, *rest: Any) -> Any:
    """As PyTorch's eager code splits an interpolation, but for symbolic sizes too."""
    *corners, factors = rest
    return op(x, upsample_compute_output_size(x.shape, size, factors), *corners, *(factors or ()))


def _partition(joint: GraphModule, *args: Any, **options: Any) -> Any:
    """The rule for attention's gradient reads neither of its results, so none is saved for it."""
    backward = aten._scaled_dot_product_flash_attention_for_cpu_backward.default
    for node in joint.graph.find_nodes(op="call_function", target=backward):
        if node.args[6] == 0:  # With dropout it is not covered, and PyTorch's kernel runs.
            node.args = (*node.args[:4], node.args[1], node.args[1], *node.args[6:])
    for op, place in _WEIGHT_OF_NORM.items():
        for node in joint.graph.find_nodes(op="call_function", target=op):
            for pick in node.users:
                if pick.args[1] in (1, 2) and node.args[place] is not None:
                    _retype(pick, node.args[place].meta["val"].dtype)
    return default_partition(joint, *args, **options)


def _retype(node: Node, dtype: torch.dtype) -> None:
    node.meta["val"] = node.meta["val"].to(dtype)
    for user in node.users:
        if user.target is aten.detach.default:
            _retype(user, dtype)
