"""The dtypes that tensors hold."""

import re

import ml_dtypes
import numpy as np

from cellfold.base.errors import DTypeMismatch

FLOAT32 = np.dtype(np.float32)
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
BOOL = np.dtype(np.bool_)

HALVES = (np.dtype(np.float16), BFLOAT16)
"""These widen to float32 exactly, are computed there, and round once."""
FLOATS = (FLOAT32, np.dtype(np.float64), *HALVES)
INTEGERS = (np.dtype(np.int32), np.dtype(np.int64))
NUMBERS = (*FLOATS, *INTEGERS)
ALL = (*NUMBERS, BOOL)

_BY_NAME = {dtype.name: dtype for dtype in ALL}
_ALIASES = {
    **{name: name for name in _BY_NAME},
    **{f"{kind}{bits}": f"float{bits}" for kind in ("f", "fp") for bits in (16, 32, 64)},
    **{"bf16": "bfloat16", "i32": "int32", "i64": "int64", "bool_": "bool"},
    **{"half": "float16", "single": "float32", "double": "float64"},
    **{"float": "float64", "int": "int64", "long": "int64"},
    **{"torch.float": "float32", "torch.int": "int32"},
}
_LIBRARY = re.compile(r"^(np|numpy|torch|jnp|jax\.numpy|ml_dtypes|tf|tl)\.")


def wide(dtype: np.dtype) -> np.dtype:
    """The dtype that folds and products of this one are computed in."""
    return FLOAT32 if dtype in HALVES else dtype


def resolve(operation: str, dtype: object) -> np.dtype:
    """The supported dtype, in native byte order, that a name or any library's dtype means."""
    name = name_of(dtype)
    if name not in _BY_NAME:
        raise DTypeMismatch(operation, [name], f"tensors hold {', '.join(_BY_NAME)}")
    return _BY_NAME[name]


def name_of(dtype: object) -> str:
    if isinstance(dtype, str):
        typed = dtype.strip().lower()
        if name := _ALIASES.get(typed) or _ALIASES.get(_LIBRARY.sub("", typed)):
            return name
    try:
        known: np.dtype = np.dtype(dtype)  # type: ignore[call-overload]
    except (TypeError, ValueError, SyntaxError, OverflowError, DeprecationWarning):
        return str(dtype).removeprefix("torch.") or "''"
    return dtype if isinstance(dtype, str) and known.kind == "V" else known.name
