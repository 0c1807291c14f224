"""Run a function compiled and in the block, and compare the bits."""

import contextlib
from unittest import mock

import torch
from torch.utils._pytree import tree_leaves

from cellfold.torch import reproducible
from cellfold.torch.compiler import graphs
from cellfold_laws.torch_backend import cellfold as backend


def compiled(function, *, dynamic=None, fullgraph=False, **options):
    options = {"strict": True, **options}
    return torch.compile(
        function, backend=backend, options=options, dynamic=dynamic, fullgraph=fullgraph
    )


@contextlib.contextmanager
def plans_made():
    made, plan = [], graphs.Plan

    def recording(*args, **options):
        made.append(plan(*args, **options))
        return made[-1]

    with mock.patch.object(graphs, "Plan", recording):
        yield made


def bits(results):
    """Every NaN counts as the same, and the two zeros do not."""
    found = []
    for x in tree_leaves(results):
        if isinstance(x, torch.Tensor):
            values = x.detach().resolve_neg().resolve_conj()
            values = (torch.view_as_real(values) if x.is_complex() else values).double()
            words = values.masked_fill(values.isnan(), torch.nan).contiguous().view(torch.int64)
            x = x.dtype, tuple(x.shape), words.flatten().tolist()
        found.append(x)
    return found


def with_gradients(function, operands, weights=()):
    """The results, and the gradients for results that each stand as their own cotangent."""
    torch.manual_seed(0)
    results = [x for x in tree_leaves(function(*operands)) if isinstance(x, torch.Tensor)]
    outputs = [x for x in results if x.requires_grad]
    inputs = [x for x in (*operands, *weights) if x.requires_grad]
    if not outputs:
        return results
    cotangents = [x.detach() for x in outputs]
    return results, torch.autograd.grad(outputs, inputs, cotangents, materialize_grads=True)


def in_the_block(function, *args, **options):
    with reproducible(strict=True, **options):
        return function(*args)
