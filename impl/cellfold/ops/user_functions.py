"""A user's own function of elements, applied to each."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cellfold.base.arguments import problems_of, require_function
from cellfold.base.errors import DTypeMismatch
from cellfold.ir.scalar import INDEX, inline, trace
from cellfold.ops import opaque as in_python
from cellfold.ops.bind import bind
from cellfold.ops.layout import copy
from cellfold.ops.mapping import broadcastable, mapped
from cellfold.ops.operation import operation
from cellfold.plan.views import whole
from cellfold.tensor import Tensor

__all__ = ["apply", "apply_indexed", "combine"]


@operation
def apply(t: Any, fn: Callable[[Any], Any], *, opaque: bool = False) -> Tensor:
    """`fn(element)` for each element.

    `fn` is called once, on a stand-in, and what it does is compiled. With `opaque` it may do
    anything: it is called on each element in Python, outside the promise of same bits.
    """
    return _map("apply", fn, (t,), opaque)


@operation
def combine(a: Any, b: Any, fn: Callable[[Any, Any], Any], *, opaque: bool = False) -> Tensor:
    """`fn(x, y)` for each element x of `a` and the y of `b` that it meets. See `apply`."""
    return _map("combine", fn, (a, b), opaque)


@operation
def apply_indexed(t: Any, fn: Callable[[Any, Any], Any], *, opaque: bool = False) -> Tensor:
    """`fn(index, element)`, in the tensor's dtype. The row-major index acts as a Python `int`."""
    name = "apply_indexed"
    (x,), shape = broadcastable(name, (t,))
    require_function(name, shape, fn)
    if 0 in shape:
        return copy(x)
    if opaque:
        return in_python.mapped(name, fn, (x,), shape, indexed=True)
    with problems_of(name):
        cell = trace(lambda element, index: fn(index, element), (x.dtype, INDEX))
    if cell.dtype != x.dtype.name:
        raise DTypeMismatch(name, [x.dtype, cell.dtype], "fn must keep the dtype")
    # The index is the sum of one short vector for each axis.
    ramps = [
        (np.arange(extent, dtype=np.int64) * step).reshape(-1, *[1] * (len(shape) - axis - 1))
        for axis, (extent, step) in enumerate(zip(shape, whole(shape).strides, strict=True))
    ] or [np.zeros((), np.int64)]
    expression = trace(
        lambda element, first, *rest: inline(cell, element, sum(rest, first)),
        [x.dtype, *["int64"] * len(ramps)],
    )
    return bind(
        name, mapped(name, expression, shape, shape, *(it.shape for it in ramps)), x, *ramps
    )


def _map(name: str, fn: Callable[..., Any], given: tuple[Any, ...], opaque: bool) -> Tensor:
    operands, shape = broadcastable(name, given)
    require_function(name, shape, fn)
    if opaque:
        return in_python.mapped(name, fn, operands, shape)
    with problems_of(name):
        expression = trace(fn, [x.dtype for x in operands])
    return bind(name, mapped(name, expression, shape, *(x.shape for x in operands)), *operands)
