"""Single values among an operation's arguments."""

from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.base.arguments import is_number, one_dtype
from cellfold.base.bits import bits
from cellfold.base.errors import InvalidArgument
from cellfold.ir.operations import Type
from cellfold.ops.bind import Operand, operand
from cellfold.tensor.foreign import number


def single(name: str, like: Operand | Type, what: str, value: Any) -> Operand:
    """One value of a tensor's dtype, at rank 0."""
    if is_number(value):
        return number(name, value, like.dtype)
    x = operand(name, value)
    if x.shape:
        raise InvalidArgument(name, like.shape, f"{what} must be a single value")
    one_dtype(name, [like.dtype, x.dtype])
    return x


def first_total(name: str, like: Operand | Type, initial: Any) -> int:
    """The word that a fold starts from. A Python number goes straight to the fold's dtype."""
    wide = dtypes.wide(like.dtype)
    if is_number(initial):
        return int(bits(number(name, initial, wide)))
    return int(bits(np.asarray(single(name, like, "initial", initial)).astype(wide)))
