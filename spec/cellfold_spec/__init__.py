"""What tensor operations mean: slow, plain definitions, and laws as named predicates."""

import importlib.util
import pkgutil
from collections.abc import Callable

from cellfold_spec import bands, status
from cellfold_spec.assembly import concat, pad, set_slice
from cellfold_spec.constructors import from_list, from_storage, full
from cellfold_spec.elementwise import (
    abs,
    add,
    apply,
    apply_indexed,
    combine,
    divide,
    equal,
    greater,
    greater_equal,
    less,
    less_equal,
    maximum,
    minimum,
    multiply,
    negative,
    not_equal,
    sqrt,
    subtract,
    where,
)
from cellfold_spec.law import LAWS, NotApplicable, Refusal, Refused
from cellfold_spec.layout import (
    broadcast_to,
    copy,
    flip,
    reshape,
    slice,
    transpose,
    upsample_nearest,
)
from cellfold_spec.matmul import matmul, matmul_grads
from cellfold_spec.normalization import layer_norm, mean, softmax
from cellfold_spec.programs import get, map_reduce, set
from cellfold_spec.reductions import max, min, reduce_axis, sum
from cellfold_spec.transcendental import erf, exp, gelu, sigmoid, silu, tanh
from cellfold_spec.views import gather
from cellfold_spec.windows import conv2d, max_pool2d

__all__ = [
    "LAWS", "NotApplicable", "Refusal", "Refused", "abs", "add", "apply", "apply_indexed",
    "bands", "broadcast_to", "combine", "concat", "conv2d", "copy", "divide", "equal", "erf",
    "exp", "flip", "from_list", "from_storage", "full", "gather", "gelu", "get", "greater",
    "greater_equal", "layer_norm", "less", "less_equal", "map_reduce", "matmul", "matmul_grads",
    "max", "max_pool2d", "maximum", "mean", "min", "minimum", "multiply", "negative", "not_equal",
    "pad", "reduce_axis", "reshape", "set", "set_slice", "sigmoid", "silu", "slice", "softmax",
    "sqrt", "status", "subtract", "sum", "tanh", "transpose", "upsample_nearest", "where",
]  # fmt: skip


def __getattr__(name: str) -> Callable[..., bool]:
    """Every law's predicate is public under its own name."""
    if name not in LAWS and importlib.util.find_spec(f"{__name__}.{name}") is None:
        for module in pkgutil.walk_packages(__path__, f"{__name__}."):
            importlib.import_module(module.name)
    if name not in LAWS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return LAWS[name]
