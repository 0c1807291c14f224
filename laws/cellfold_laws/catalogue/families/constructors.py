"""The operations that make a tensor."""

import functools
import math
from typing import Any

import numpy as np

import cellfold_spec
from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators.calls import Call, Pick, plain
from cellfold_laws.obligations import Law
from cellfold_spec import operations, scale
from cellfold_spec.shapes import Shape


def _full(pick: Pick, shape: Shape) -> Call:
    extents = pick.numbers(shape)
    return Call("full", [()], lambda on, x: on.full(extents, x[()]), extents=extents)


def _from_values(name: str, pick: Pick, shape: Shape) -> Call:
    extents = pick.numbers(shape)

    def run(on: Any, x: Any) -> Any:
        flat = np.array(x, x.dtype.newbyteorder("="))
        if name == "from_storage":
            return on.from_storage(extents, flat)
        return on.from_list(extents, list(flat) if on is cellfold_spec else flat, dtype=flat.dtype)

    return Call(name, [(math.prod(shape),)], run, extents=extents)


_NO_OPERAND: list[Law] = [operations.operation_passes_on_status]
_NO_TRACE: list[Law] = [
    *_NO_OPERAND,
    operations.operation_compiles_to_itself,
    scale.no_size_is_special,
]

ROWS = [
    Row(
        "tensor",
        lambda _, shape: plain("tensor", shape),
        dtypes.ALL,
        "A copy. Takes bfloat16 and gradient-tracking PyTorch tensors",
        laws=["constructors_keep_bits"],
        exempt=_NO_OPERAND,
        command=False,
    ),
    Row(
        "full",
        _full,
        dtypes.ALL,
        "One value everywhere",
        laws=["constructors_keep_bits", "full_shape"],
        exempt=_NO_OPERAND,
        command=False,
    ),
    Row(
        "from_list",
        functools.partial(_from_values, "from_list"),
        dtypes.ALL,
        "Row-major values under a shape",
        laws=["constructors_keep_bits", "from_list_shape"],
        exempt=_NO_TRACE,
        command=False,
    ),
    Row(
        "from_storage",
        functools.partial(_from_values, "from_storage"),
        dtypes.ALL,
        "A contiguous buffer, taken over without a copy. Do not write to it again. "
        "Raw bytes are float32 unless `dtype` is given",
        laws=["constructors_keep_bits", "from_storage_shape"],
        exempt=_NO_TRACE,
        command=False,
    ),
]
