"""The stand-in for a tensor while a function is traced."""

import linecache
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn, Protocol

import numpy as np

from cellfold.base.errors import CannotBufferize, show_shape
from cellfold.ir.operations import Operation
from cellfold.ir.tensor_program import Value
from cellfold.plan.shapes import Shape
from cellfold.tensor.operators import OPERATIONS, OPERATOR_UFUNCS, Operators

_LIBRARIES = (f"{Path(__file__).parents[1]}{os.sep}", f"{Path(np.__file__).parent}{os.sep}")


def source_line() -> str:
    """The innermost line being run that is not cellfold's or NumPy's, as a traceback shows it."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
    return "" if frame is None else show_line(frame.f_code.co_filename, frame.f_lineno)


def show_line(file: str, line: int) -> str:
    return f'  File "{file}", line {line}\n    {linecache.getline(file, line).strip()}'.rstrip()


def refusal(why: str, culprit: object) -> CannotBufferize:
    return CannotBufferize(why, str(culprit), source_line())


def _numpy_call(name: str) -> CannotBufferize:
    advice = f"; use cf.{name}" if name in OPERATIONS else ""
    return refusal(f"opaque call on a traced tensor{advice}", f"numpy.{name}")


class Recorder(Protocol):
    def record(self, name: str, operation: Operation, operands: Sequence[Any]) -> "Traced": ...

    def require_open(self, operand: "Traced") -> None: ...


class CompiledFunction:
    """Something that runs a program. It may be called in a trace, but is no value there."""


class Traced(Operators):
    """A tensor of which only the shape and dtype are known."""

    __slots__ = ("recorder", "value")

    def __init__(self, recorder: Recorder, value: Value) -> None:
        self.recorder, self.value = recorder, value

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def dtype(self) -> np.dtype:
        return self.value.dtype

    @property
    def size(self) -> int:
        return self.value.count

    def with_workers(self, count: int) -> "Traced":
        """A program takes its worker count from the inputs of each call."""
        return self

    def expect(self) -> "Traced":
        return self

    def __repr__(self) -> str:
        return f"%{self.value.number}: {self.dtype}{show_shape(self.shape)}"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and ufunc.__name__ in OPERATOR_UFUNCS:
            return OPERATIONS[ufunc.__name__](*inputs)
        raise _numpy_call(ufunc.__name__)

    def __array_function__(self, function: Any, *_: Any) -> NoReturn:
        raise _numpy_call(function.__name__)

    def __bool__(self) -> NoReturn:
        raise refusal("Python branch on a traced tensor; use cf.where", self)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise refusal("opaque call on a traced tensor: its values are not known", self)

    __float__ = __int__ = __index__ = __dlpack__ = __dlpack_device__ = __array__
    numpy = tolist = item = digest = __array__
