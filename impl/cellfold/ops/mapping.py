"""A function of elements over operands that broadcast, as a map_reduce with no reduction."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from cellfold.base import dtypes
from cellfold.base.arguments import is_number, one_dtype, problems_of
from cellfold.engine import memory
from cellfold.ir.map_reduce import MapReduce, broadcasting, mapping
from cellfold.ir.scalar import Expression, Scalar, trace
from cellfold.ops.bind import Operand, bind, operand
from cellfold.plan.elements import common_shape
from cellfold.plan.shapes import Shape
from cellfold.tensor.foreign import default_dtype, number
from cellfold.tensor.tensor import Tensor


def elementwise(name: str, function: Callable[..., Any], *operands: Any, tests: int = 0) -> Tensor:
    """Apply a function that always traces alike, as it is traced only once for each dtype.

    The first `tests` operands are conditions, and the others share a dtype. Inside a function of
    elements the operands are scalars, and the function is simply called.
    """
    types = []
    for x in operands:
        if type(x) is not Tensor:
            if Scalar in map(type, operands):
                return function(*operands)  # type: ignore[no-any-return]
            operands, _ = broadcastable(name, operands, tests)
            types = [(x.shape, x.dtype) for x in operands]
            break
        types.append((x._storage.shape, x._storage.dtype))
    return bind(name, _planned(name, function, tests, *types), *operands)


def broadcastable(
    name: str, operands: Sequence[Any], tests: int = 0
) -> tuple[tuple[Operand, ...], Shape]:
    """The operands, with Python numbers in the dtype of the rest, and their common shape."""
    given: list[Any] = [
        x if n >= tests and is_number(x) else operand(name, x) for n, x in enumerate(operands)
    ]
    types = [(x.shape, x.dtype) for x in given if not is_number(x)]
    shape = _common_shape(name, tests, *types)
    dtype = types[-1][1] if len(types) > tests else default_dtype(*given[tests:])
    return tuple([number(name, x, dtype) if is_number(x) else x for x in given]), shape


@functools.lru_cache(maxsize=1024)
def mapped(name: str, expression: Expression, shape: Shape, *shapes: Shape) -> MapReduce:
    dtypes.resolve(name, expression.dtype)
    return mapping(shape, broadcasting(shape, shapes), expression)


@functools.lru_cache(maxsize=1024)
def _common_shape(name: str, tests: int, *types: Any) -> Shape:
    shapes = [shape for shape, _ in types]
    common = common_shape(name, shapes or [()], memory.capacity(dtypes.BOOL))
    if len(types) > tests:
        one_dtype(name, [dtype for _, dtype in types[tests:]])
    return common


@functools.lru_cache(maxsize=4096)
def _planned(name: str, function: Callable[..., Any], tests: int, *types: Any) -> MapReduce:
    shape, (shapes, kinds) = _common_shape(name, tests, *types), zip(*types, strict=True)
    return mapped(name, _traced(name, function, kinds), shape, *shapes)


@functools.lru_cache(maxsize=1024)
def _traced(name: str, function: Callable[..., Any], kinds: tuple[Any, ...]) -> Expression:
    with problems_of(name):
        return trace(function, kinds)
