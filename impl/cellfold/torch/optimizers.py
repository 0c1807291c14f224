"""The fused forms of the optimisers. Each takes the steps of the plain form, and has its bits."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from cellfold.torch import losses, sorting
from cellfold.torch.rules import require, rewrite

_FILL_THE_RULES = losses, sorting

Tensors = Sequence[torch.Tensor]


def _plain(options: dict[str, Any]) -> dict[str, Any]:
    require(options.get("grad_scale") is options.get("found_inf") is None, "with a GradScaler")
    return {**options, "lr": float(options["lr"]), "foreach": False, "fused": False}


@rewrite("_fused_adam_", "_fused_adamw_", stores=True)
def fused_adam(op: Any, *lists: Tensors, **options: Any) -> None:
    """The caller has counted this step already, and the plain form counts it too."""
    *state, steps = lists
    decoupled = op.overloadpacket is torch.ops.aten._fused_adamw_
    adam(*state, [step - 1 for step in steps], decoupled_weight_decay=decoupled, **_plain(options))


@rewrite("_fused_sgd_", stores=True)
def fused_sgd(
    op: Any, weights: Tensors, grads: Tensors, momenta: Tensors, is_first_step: bool, **options: Any
) -> None:
    running: list[Any] = [None] * len(weights) if is_first_step or not momenta else list(momenta)
    sgd(weights, grads, running, **_plain(options))
    if is_first_step:
        for kept, first in zip(momenta, running, strict=False):
            kept.copy_(first)
