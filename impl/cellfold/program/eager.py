"""Run an eager call of a composite operation as a fused program, which is kept for the next."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from cellfold.base.errors import CellfoldError
from cellfold.execute.windows import Layout, window
from cellfold.ir.expression import identity
from cellfold.ir.map_reduce import mapping
from cellfold.ir.operations import Type
from cellfold.ops import fusing
from cellfold.ops.bind import bind
from cellfold.plan.affine import counters, offset_of
from cellfold.plan.views import View, in_bytes, reach
from cellfold.program.bufferize import bufferize
from cellfold.program.lowered import Lowered
from cellfold.program.tracer import trace_for
from cellfold.program.trees import Branch, tuple_of
from cellfold.tensor.tensor import workers_of

_KEPT = 512


class _Constant:
    """Equal only to one that is written alike, so that 1 is not 1.0, nor 0.0 the same as -0.0."""

    def __init__(self, value: Any) -> None:
        self.value, self._text = value, repr(value)

    def __hash__(self) -> int:
        return hash(self._text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Constant) and self._text == other._text


def run(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """A strided array is read in place: the program takes all the memory that it spans."""
    arrays: list[np.ndarray] = []
    layouts: list[Layout | None] = []
    constants = []
    for x in (given := (*args, *kwargs.values())):
        if (array := fusing.array_of(x)) is None:
            constants.append(x)
            layouts.append(None)
        else:
            layouts.append(layout := Layout(array.shape, array.strides, array.dtype))
            span = None if array.flags.c_contiguous else _span(layout)
            arrays.append(array if span is None else window(array, span))
    if (lowered := _lowered(function, tuple(layouts), _Constant(constants), tuple(kwargs))) is None:
        return function(*args, **kwargs)
    results = lowered.run(arrays, workers_of(*given))
    return tuple(results) if isinstance(lowered.source.gives, Branch) else results[0]


@functools.lru_cache(maxsize=_KEPT)
def _span(layout: Layout) -> View | None:
    """From the first element of an array in memory to its last, in bytes, unless it is dense."""
    if layout.normal() == Layout.dense(layout.shape, layout.dtype):
        return None
    (low, high), size = reach(layout.view), layout.dtype.itemsize
    return View(low, ((high - low) // size + 1,), (size,))


@functools.lru_cache(maxsize=_KEPT)
def _lowered(
    function: Callable[..., Any],
    layouts: tuple[Layout | None, ...],
    constants: _Constant,
    names: tuple[str, ...],
) -> Lowered | None:
    """None if the call is wrong, or has an array for an option. Run as it is, it will tell."""

    def call(*parameters: Any) -> Any:
        tensors, others = iter(parameters), iter(constants.value)
        given = [next(others) if it is None else _viewed(next(tensors), it) for it in layouts]
        first = len(given) - len(names)
        return function(*given[:first], **dict(zip(names, given[first:], strict=True)))

    call.__name__ = function.__name__
    types = [Type((_span(it) or it).shape, it.dtype) for it in layouts if it is not None]
    takes = Branch(tuple, (), (tuple_of(len(types)), Branch(dict, (), ())))
    try:
        program = trace_for(call, takes, types)
    except CellfoldError:
        return None
    return bufferize(program, fusion=True)


def _viewed(parameter: Any, layout: Layout) -> Any:
    if (span := _span(layout)) is None:
        return parameter
    shape, size = layout.shape, layout.dtype.itemsize
    strides = [stride // size for stride in in_bytes(layout.view, 1).strides]
    at = offset_of(counters(len(shape)), strides) - span.offset // size
    return bind("view", mapping(shape, [(at,)], identity(layout.dtype.name)), parameter)


fusing.RUNNER["run"] = run
