"""Let the public operations run on operands that have symbolic extents, and no elements."""

import contextlib
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

from cellfold.base import dtypes
from cellfold.execute import steps, windows
from cellfold.ir import map_reduce
from cellfold.ir.operations import Operation, Type
from cellfold.ops import bind
from cellfold.plan import affine, shapes
from cellfold.tensor import foreign, storage, tensor
from cellfold_laws.provers.integers import Int, Symbol
from cellfold_spec.shapes import Shape

_CACHED = type(functools.cache(id))


class Hollow:
    """As much of a NumPy array as the way to the executor looks at."""

    __class__ = property(lambda _: np.ndarray)
    flags = SimpleNamespace(c_contiguous=False)

    def __init__(self, shape: Shape, dtype: Any) -> None:
        self.shape, self.dtype, self.ndim = tuple(shape), np.dtype(dtype), len(shape)
        self.strides, self.size = (0,) * self.ndim, math.prod(shape)

    def reshape(self, *shape: Any) -> "Hollow":
        extents = shape[0] if isinstance(shape[0], tuple | list) else shape
        known = math.prod(extent for extent in extents if not _is_inferred(extent))
        return Hollow(
            tuple(self.size // known if _is_inferred(n) else n for n in extents), self.dtype
        )

    def _unchanged(self, *_: Any, **__: Any) -> "Hollow":
        return self

    __mul__ = __add__ = __getitem__ = setflags = _unchanged


class Bound(NamedTuple):
    """A core operation that reached the executor."""

    operation: Operation
    inputs: Sequence[Hollow]
    result: Hollow


def _is_inferred(extent: Any) -> bool:
    return not isinstance(extent, Symbol) and extent == -1


def _is_symbolic(*values: Any) -> bool:
    return any(
        _is_symbolic(*it) if isinstance(it, tuple | list) else isinstance(it, Symbol)
        for it in values
    )


class _NumPy:
    """NumPy, but the arrays that it makes of a symbol are hollow."""

    def arange(self, count: Any, dtype: Any = np.int64) -> Hollow:
        return Hollow((count,), dtype)

    def __getattr__(self, name: str) -> Any:
        hollow: dict[str, Callable[..., Hollow]] = {
            "array": lambda values, dtype: Hollow(np.shape(np.empty_like(values, object)), dtype),
            "tri": lambda rows, columns, k=0, *, dtype: Hollow((rows, columns), dtype),
            **dict.fromkeys(("zeros", "ones", "empty"), Hollow),
        }
        real = getattr(np, name)
        if name not in hollow:
            return real
        return lambda *args, **more: (hollow[name] if _is_symbolic(*args) else real)(*args, **more)


class _Hashed(BaseException):
    """A symbol was to be a key. A set of integers would seem not to hold it, whatever it holds."""


def _refuse_hash(_: Any) -> int:
    raise _Hashed


def _uncached(cached: Any) -> Callable[..., Any]:
    """A call with a symbol is always made, so that its branches are taken on every path."""

    def call(*args: Any, **options: Any) -> Any:
        forks, Int.__hash__ = Int.__hash__, _refuse_hash  # type: ignore[method-assign,assignment]
        try:
            hash((args, *options.values()))
            function = cached
        except _Hashed:
            function = cached.__wrapped__
        finally:
            Int.__hash__ = forks  # type: ignore[method-assign]
        return function(*args, **options)

    return call


def bindings() -> Iterator[tuple[Any, str, Any]]:
    """Each module of cellfold that is loaded, with each of its global names and what that holds."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "cellfold":
            yield from ((module, *item) for item in list(vars(module).items()))


@contextlib.contextmanager
def replaced(*pairs: tuple[Any, Any]) -> Iterator[None]:
    """Put stand-ins in place of objects, under every name that cellfold has for them.

    Caches stand aside for symbols too, and index expressions may hold them.
    """
    stand_ins = {id(real): stand_in for real, stand_in in pairs}
    changed = [it for it in bindings() if id(it[2]) in stand_ins or isinstance(it[2], _CACHED)]
    try:
        for module, name, value in changed:
            setattr(module, name, stand_ins.get(id(value)) or _uncached(value))
        with mock.patch.multiple(affine.Division, __hash__=lambda _: 0):
            yield
    finally:
        for module, name, value in changed:
            setattr(module, name, value)


@contextlib.contextmanager
def down_to_the_executor() -> Iterator[list[Bound]]:
    """The executor, and the checks of capacity and bounds, stand aside. It gives what was bound.

    A size that becomes an element or a float is followed no further.
    """
    borrow, number = tensor.borrow, foreign.number

    bound: list[Bound] = []

    def step_for(operation: Operation, layouts: tuple[windows.Layout, ...]) -> Any:
        def step(inputs: Sequence[Hollow], *_: Any) -> Hollow:
            result = Hollow(*operation.result(*(Type(it.shape, it.dtype) for it in layouts)))
            bound.append(Bound(operation, inputs, result))
            return result

        return step

    def any_number(name: str, value: Any, *rest: Any) -> Any:
        return number(name, 1 if isinstance(value, Symbol) else value, *rest)

    def index(value: Any) -> Any:
        return value if isinstance(value, Symbol) else operator.index(value)

    with contextlib.ExitStack() as stack:
        for module, name, value in bindings():
            if value is np and module.__name__.startswith("cellfold.ops."):
                stack.enter_context(mock.patch.object(module, name, _NumPy()))
        stack.enter_context(mock.patch.multiple(Int, __float__=lambda _: 1.0, create=True))
        stack.enter_context(
            replaced(
                (steps.step_for, step_for),
                (bind._step, bind._step.__wrapped__),
                (windows.selected, lambda *_: None),
                (shapes.fits, lambda *_: True),
                (map_reduce._require_valid, lambda *_: None),
                (borrow, lambda name, x: x if type(x) is Hollow else borrow(name, x)),
                (number, any_number),
                (operator, SimpleNamespace(**vars(operator) | {"index": index})),
            )
        )
        yield bound


def hollow_tensor(shape: Shape, dtype: np.dtype = dtypes.FLOAT32) -> tensor.Tensor:
    return tensor.Tensor(storage.Storage(Hollow(shape, dtype)), 1)  # type: ignore[arg-type]
