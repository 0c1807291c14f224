"""Translations of ATen operations to the spec's rules. New files are found unasked.

A rule may return `NotImplemented` for arguments that it leaves to PyTorch's decomposition.
"""

from dataclasses import replace

import numpy as np

from cellfold_laws.check.enclosing.calls import Call
from cellfold_spec.enclosures.intervals import Enclosure, widened

#: These write to their running statistics, and their rule does so in place of PyTorch.
UPDATE_STATISTICS = {"native_batch_norm", "_native_batch_norm_legit"}

#: Decomposed operations that a kernel may merge with the sums before them.
LINEAR = {"addcmul", "addcdiv", "addr", "lerp", "nansum", "_addmm_activation"}

#: Activations that may be spelt with `exp(x) - 1` or `log(1 + exp(x))`.
_NEAR_ONE = {"elu", "celu", "softplus", "log_sigmoid_forward", "mish", "logaddexp"}
_NEAR_ONE |= {"binary_cross_entropy_with_logits", "binary_cross_entropy", "soft_margin_loss"}


def amended(call: Call, result: Enclosure) -> Enclosure:
    """Adds what a kernel may do that PyTorch's decomposition does not show."""
    if call.name in ("gelu", "mish") and not (x := call.read("self")).ordinary:
        result = replace(result, nan=result.nan | np.isinf(x.high))
    if call.name not in _NEAR_ONE:
        return result
    scale = abs(call.get("alpha", 1) * call.get("scale", 1) / call.get("beta", 1))
    if call.name == "mish":
        scale = call.read("self").magnitude
    elif call.get("reduction") == 2:  # A sum.
        scale = call["self"].numel()
    return widened(result, scale * (call.how.function_error + call.how.step_error))
