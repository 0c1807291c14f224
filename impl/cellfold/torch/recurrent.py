"""What recurrent layers and linear attention need beyond products."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional as F

from cellfold.ops.solving import substituted
from cellfold.torch import composites
from cellfold.torch.bridge import adopt, summable
from cellfold.torch.rules import kernel, require

aten = torch.ops.aten
Tensors = Sequence[torch.Tensor]


@composites._restates(aten.lstm.input, aten.lstm.data)
def lstm(op: Any, *arguments: Any) -> Any:
    with composites.suspended(False):  # Its linear layers are restated too.
        return (_whole if op is aten.lstm.input else _packed)(*arguments)


def _in_pytorch(op: Any, *arguments: Any) -> Any:
    return op._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *arguments)


def _whole(x: torch.Tensor, state: Tensors, weights: Tensors, *options: Any) -> Any:
    """The steps that PyTorch takes when it does not hand the layer to oneDNN."""
    has_biases, layers, dropout, training, both_ways, batch_first = options
    ways, each = 1 + both_ways, 4 if has_biases else 2
    usual = len(state) == 2 and len(weights) == layers * ways * each  # There is no projection.
    if not (usual and x.ndim == 3 and x.numel() and x.is_cpu):
        return _in_pytorch(aten.lstm.input, x, state, weights, *options)
    x, ends = x.transpose(0, 1) if batch_first else x, []
    starts = list(zip(*(it.unbind() for it in state), strict=True))
    for layer in range(layers):
        x = torch.dropout(x, dropout, True) if layer and dropout and training else x
        results = []
        for way in range(ways):
            n = layer * ways + way
            result, *end = _one_way(x, *starts[n], bool(way), *weights[n * each : (n + 1) * each])
            results.append(result)
            ends.append(end)
        x = torch.cat(results, -1) if both_ways else results[0]
    return x.transpose(0, 1) if batch_first else x, *map(torch.stack, zip(*ends, strict=True))


def _one_way(x: Any, hidden: Any, cell: Any, backwards: bool, *weights: Any) -> Tensors:
    """Each step's hidden state, and the last state."""
    steps, results = F.linear(x, *weights[0::2]).unbind(), []
    for step in reversed(steps) if backwards else steps:
        enter, forget, new, leave = F.linear(hidden, *weights[1::2]).add_(step).chunk(4, 1)
        cell = (forget.sigmoid() * cell).add_(enter.sigmoid() * new.tanh())
        results.append(hidden := leave.sigmoid() * cell.tanh())
    return torch.stack(results[::-1] if backwards else results), hidden, cell


def _packed(x: torch.Tensor, sizes: torch.Tensor, *rest: Any) -> Any:
    """Sequences of one length would go to oneDNN too."""
    if x.ndim != 2 or not len(sizes) or sizes[0] != sizes[-1]:
        return _in_pytorch(aten.lstm.data, x, sizes, *rest)
    result, *state = _whole(x.unflatten(0, (len(sizes), -1)), *rest, False)
    return result.flatten(0, 1), *state


@kernel("linalg_solve_triangular")
def solve_triangular(
    a: torch.Tensor, b: torch.Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> torch.Tensor:
    """Any other system is a lower one, transposed or read backwards."""
    require(min(a.ndim, b.ndim) > 1 and a.dtype == b.dtype and a.itemsize >= 4)
    if not left:
        return solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    require(a.shape[-2] == a.shape[-1] == b.shape[-2])
    batch = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (x.expand(*batch, *x.shape[-2:]) for x in (a, b))
    if not b.numel():
        return b.clone()
    a, b = (a.flip(-2, -1), b.flip(-2)) if upper else (a, b)
    solution = adopt(substituted(summable(a), summable(b), unitriangular), b.dtype)
    return solution.flip(-2) if upper else solution
