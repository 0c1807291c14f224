"""The fused forms of the optimisers. Each takes the steps of the plain form, and has its bits."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from cellfold.torch.rules import rewrite

Tensors = Sequence[torch.Tensor]


def _plain(grads: Tensors, options: dict[str, Any]) -> dict[str, Any]:
    """The options of the plain form. A `GradScaler` would unscale the gradients for that."""
    if (scale := options.get("grad_scale")) is not None:
        inverse, unused = scale.double().reciprocal().float(), scale.new_zeros(())
        torch._amp_foreach_non_finite_check_and_unscale_(grads, unused, inverse)
    plain = {"foreach": False, "fused": False, "grad_scale": None, "found_inf": None}
    return {**options, **plain, "lr": float(options["lr"])}


def _is_skipped(options: dict[str, Any]) -> bool:
    """A `GradScaler` skips a step whose gradients have overflowed."""
    return bool(options.get("found_inf"))


@rewrite("_fused_adam_", "_fused_adamw_", stores=True)
def fused_adam(op: Any, *lists: Tensors, **options: Any) -> None:
    """The caller has counted this step already, and the plain form counts it too."""
    *state, steps = lists
    decoupled = op.overloadpacket is torch.ops.aten._fused_adamw_
    if not _is_skipped(options):
        plain = _plain(state[1], options)
        adam(*state, [step - 1 for step in steps], decoupled_weight_decay=decoupled, **plain)


@rewrite("_fused_sgd_", stores=True)
def fused_sgd(
    op: Any, weights: Tensors, grads: Tensors, momenta: Tensors, is_first_step: bool, **options: Any
) -> None:
    if _is_skipped(options):
        for kept in momenta if is_first_step else ():
            kept.zero_()  # PyTorch leaves them unset, and yet reads them in the next step.
        return
    running: list[Any] = [None] * len(weights) if is_first_step or not momenta else list(momenta)
    sgd(weights, grads, running, **_plain(grads, options))
    if is_first_step:
        for kept, first in zip(momenta, running, strict=False):
            kept.copy_(first)
