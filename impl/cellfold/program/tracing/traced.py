"""The stand-in for a tensor while a function is traced, and the record of what is done to it."""

import importlib
import linecache
import os
import sys
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from cellfold.engine import memory
from cellfold.engine.calls import compact
from cellfold.errors import CannotBufferize, show_shape
from cellfold.operators import Operators
from cellfold.plan.shapes import Shape, require_fit
from cellfold.program.forms.tensors import Definition, Literal, Operation, Splat, Value
from cellfold.program.lowering.gate import result_type
from cellfold.tensor import OPERATOR_UFUNCS, Tensor, borrow
from cellfold.words import bits, repeated_word

_LIBRARIES = (f"{Path(__file__).parents[2]}{os.sep}", f"{Path(np.__file__).parent}{os.sep}")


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
    advice = f"; use cf.{name}" if name in importlib.import_module("cellfold").__all__ else ""
    return refusal(f"opaque call on a traced tensor{advice}", f"numpy.{name}")


class Recorder:
    """The definitions of one trace, so far."""

    def __init__(self) -> None:
        self.definitions: list[Definition] = []
        self.open = True
        self._count = 0
        self._literals: dict[int, tuple[object, np.ndarray, Value]] = {}

    def new(self, shape: Shape, dtype: np.dtype) -> "Traced":
        self._count += 1
        return Traced(self, Value(self._count - 1, shape, dtype))

    def define(self, name: str, operation: Operation, like: Value) -> "Traced":
        """Check an operation and record it. `like` gives the type, if its operands do not."""
        shape, dtype = result_type(operation, like)
        require_fit(name, shape, memory.capacity(dtype))
        result = self.new(shape, dtype)
        self.definitions.append(Definition(result.value, operation, source_line()))
        return result

    def value(self, name: str, operand: Any) -> Value:
        """An operand's value in this trace. One that is not traced is a constant, as it is now."""
        if isinstance(operand, Traced):
            if operand.recorder is not self:
                raise refusal("a traced tensor is used in another trace", operand)
            return operand.value
        array = borrow(name, operand)
        if (known := self._literals.get(id(operand))) is not None:
            _, values, value = known
            same_type = (array.shape, array.dtype) == (values.shape, values.dtype)
            if isinstance(operand, Tensor) or (same_type and (bits(array) == bits(values)).all()):
                return value
        like = Value(-1, array.shape, array.dtype)
        if (word := repeated_word(compact(array))) is not None:
            return self.define(name, Splat(word), like).value
        values = array.view() if isinstance(operand, Tensor) else np.array(array, order="C")
        values.setflags(write=False)
        value = self.define(name, Literal(values), like).value
        self._literals[id(operand)] = operand, values, value
        return value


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

    def __cellfold_operation__(self, name: str, args: Any, kwargs: Any) -> Any:
        from cellfold.program.tracing.rewrites import rewrite

        if not self.recorder.open:
            raise refusal("a traced tensor is used after its trace", self)
        return rewrite(self.recorder, name, args, kwargs)

    def __getitem__(self, key: Any) -> Any:
        return self.__cellfold_operation__("index", (self, key), {})

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "__call__" and not options and ufunc.__name__ in OPERATOR_UFUNCS:
            return getattr(importlib.import_module("cellfold"), ufunc.__name__)(*inputs)
        raise _numpy_call(ufunc.__name__)

    def __array_function__(self, function: Any, *_: Any) -> NoReturn:
        raise _numpy_call(function.__name__)

    def __bool__(self) -> NoReturn:
        raise refusal("Python branch on a traced tensor; use cf.where", self)

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise refusal("opaque call on a traced tensor: its values are not known", self)

    __float__ = __int__ = __index__ = __dlpack__ = __dlpack_device__ = __array__
    numpy = tolist = item = digest = __array__


def outline(name: str, operand: Any) -> np.ndarray:
    """An array of the operand's shape and dtype, for the checks that eager operations make."""
    if isinstance(operand, Traced):
        return np.broadcast_to(np.zeros((), operand.dtype), operand.shape)
    return borrow(name, operand)
