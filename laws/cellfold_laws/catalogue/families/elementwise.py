"""The operators, and the other functions that are one operation on each element."""

from collections.abc import Sequence

import numpy as np

from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators import element_calls
from cellfold_laws.generators.calls import Call, Pick, plain, positional
from cellfold_spec.shapes import Shape

_LAWS = ["elementwise_*", "rewrite_elementwise"]
_WORDS = (*dtypes.INTEGERS, dtypes.BOOL)


def _unary(name: str, takes: Sequence[np.dtype], summary: str) -> Row:
    return Row(name, lambda _, shape: plain(name, shape), takes, summary, laws=_LAWS)


def _binary(name: str, takes: Sequence[np.dtype], summary: str) -> Row:
    def drawer(pick: Pick, shape: Shape) -> Call:
        return plain(name, shape, element_calls.partner(pick, shape))

    return Row(name, drawer, takes, summary, laws=_LAWS)


def _fma(pick: Pick, shape: Shape) -> Call:
    return plain("fma", shape, element_calls.partner(pick, shape), pick.among([shape, ()]))


def _where(pick: Pick, shape: Shape) -> Call:
    other = element_calls.partner(pick, shape)
    return plain("where", pick.mask(pick.among([shape, ()])), shape, other)


def _astype(pick: Pick, shape: Shape) -> Call:
    return positional("astype", shape, dtype=pick.among(dtypes.ALL))


ROWS = [
    _binary("add", dtypes.NUMBERS, "`a + b`"),
    _binary("subtract", dtypes.NUMBERS, "`a - b`"),
    _binary("multiply", dtypes.NUMBERS, "`a * b`"),
    _binary("divide", dtypes.FLOATS, "`a / b`"),
    _unary("negative", dtypes.NUMBERS, "`-t`"),
    _unary("abs", dtypes.NUMBERS, "`abs(t)`"),
    _unary("sqrt", dtypes.FLOATS, "The correctly rounded square root"),
    Row("fma", _fma, dtypes.FLOATS, "`a * b + c`, with no rounding of the product"),
    _binary("maximum", dtypes.ALL, "The larger. NaN wins, and -0.0 is below +0.0"),
    _binary("minimum", dtypes.ALL, "The smaller. NaN wins, and -0.0 is below +0.0"),
    _binary("equal", dtypes.ALL, "`a == b`"),
    _binary("not_equal", dtypes.ALL, "`a != b`"),
    _binary("less", dtypes.ALL, "`a < b`"),
    _binary("less_equal", dtypes.ALL, "`a <= b`"),
    _binary("greater", dtypes.ALL, "`a > b`"),
    _binary("greater_equal", dtypes.ALL, "`a >= b`"),
    _binary("bitwise_and", _WORDS, "`a & b`"),
    _binary("bitwise_or", _WORDS, "`a | b`"),
    _binary("bitwise_xor", _WORDS, "`a ^ b`"),
    _unary("invert", _WORDS, "`~t`"),
    Row(
        "where",
        _where,
        dtypes.ALL,
        "`a` where the bool condition holds, and `b` elsewhere",
        laws=_LAWS,
    ),
    Row("astype", _astype, dtypes.ALL, "`t.astype(dtype)`"),
]
