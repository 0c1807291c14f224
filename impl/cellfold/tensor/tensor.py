"""The immutable tensor."""

import hashlib
import operator
from typing import Any

import numpy as np

from cellfold.backend.float_mode import default_mode
from cellfold.base import dtypes
from cellfold.base.arguments import is_number
from cellfold.base.bits import bits, canonical
from cellfold.base.errors import CellfoldError, InvalidArgument, show_shape
from cellfold.engine import settings
from cellfold.plan.bands import Plan, Rows
from cellfold.plan.elements import check_item
from cellfold.plan.shapes import MAX_RANK, Shape, count_of
from cellfold.tensor import dlpack
from cellfold.tensor.foreign import as_array, number
from cellfold.tensor.operators import OPERATIONS, OPERATOR_UFUNCS, Operators
from cellfold.tensor.storage import Storage

PICKLE_FORMAT = 1


class Tensor(Operators):
    """Values that never change, a worker count, and perhaps a problem. Make one with `tensor`."""

    __slots__ = ("__weakref__", "_fill", "_problem", "_storage", "_workers")

    def __init__(
        self,
        storage: np.ndarray | Storage,
        workers: int,
        problem: CellfoldError | None = None,
        fill: float | None = None,
    ) -> None:
        """Take over memory that nothing else will write to."""
        if not isinstance(storage, Storage):
            storage = Storage(np.asarray(storage, order="C"))
        self._storage, self._workers, self._problem, self._fill = storage, workers, problem, fill

    @property
    def shape(self) -> Shape:
        return self._storage.shape

    @property
    def size(self) -> int:
        return count_of(self.shape)

    @property
    def dtype(self) -> np.dtype:
        return self._storage.dtype

    @property
    def workers(self) -> int:
        return self._workers

    @property
    def fill(self) -> float | None:
        """What the memory of results is set to before they are written. None leaves it as it is."""
        return self._fill

    @property
    def problem(self) -> CellfoldError | None:
        """Why this tensor failed, or None if it is usable."""
        return self._problem

    def with_workers(self, count: int) -> "Tensor":
        workers = settings.worker_count("with_workers", count)
        return Tensor(self._storage, workers, self._problem, self._fill)

    def with_fill(self, value: float | None) -> "Tensor":
        """No result depends on the fill, so a cell that was never written would show as one."""
        if value is not None:
            if not is_number(value):
                raise InvalidArgument("with_fill", self.shape, "it takes a Python number or None")
            number("with_fill", value, self.dtype)
        return Tensor(self._storage, self._workers, self._problem, value)

    def check(self) -> tuple["Tensor", CellfoldError | None]:
        """This tensor with its status cleared, and the problem that it had."""
        return self if self._problem is None else with_problem(self, None), self._problem

    def expect(self) -> "Tensor":
        """This tensor, or its problem raised."""
        if self._problem is not None:
            raise self._problem.with_traceback(None)
        return self

    def value_or(self, fallback: Any) -> Any:
        """This tensor if it is usable, and otherwise the fallback."""
        return self if self._problem is None else fallback

    def reject(self, operation: str, detail: str = "") -> "Tensor":
        """Fail with an invalid argument, as an operation would. An earlier problem stays."""
        problem = self._problem or InvalidArgument(operation, self.shape, detail)
        failed = with_problem(self, problem)
        return failed if settings.current().errors == "sticky" else failed.expect()

    def numpy(self) -> np.ndarray:
        """A read-only view, which cannot be made writeable."""
        sealed = self._values().reshape(-1).view(np.uint8).data.toreadonly()
        return np.frombuffer(sealed, self.dtype).reshape(self.shape)

    def tolist(self) -> Any:
        with default_mode():
            return self._values().tolist()

    def item(self) -> Any:
        """The only element, at any rank, as a Python number."""
        check_item(self.expect().shape)
        with default_mode():
            return self._values().item()

    def digest(self) -> str:
        """Hex SHA-256 of a line like `cellfold-1 float32 [2,3]`, then the little-endian words."""
        header = f"cellfold-1 {self.dtype.name} [{','.join(map(str, self.shape))}]\n"
        digest = hashlib.sha256(header.encode())
        digest.update(_words(self._values()).data)
        return digest.hexdigest()

    def __bool__(self) -> bool:
        if self.expect().size != 1:
            raise InvalidArgument("bool", self.shape, "only a single element is true or false")
        return bool(self.item())

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __format__(self, style: str) -> str:
        return format(self.item(), style) if style else str(self)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        return operator.index(self._values())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if dtype is None:
            return np.array(self.numpy(), copy=copy)
        with default_mode():
            return np.array(self.numpy(), dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        """`array + tensor` and its like are cellfold's. Other ufuncs are NumPy's, on a view."""
        if method == "__call__" and not options and ufunc.__name__ in OPERATOR_UFUNCS:
            return OPERATIONS[ufunc.__name__](*inputs)
        targets = (*options.get("out", ()), *inputs[: method == "at"])
        if any(isinstance(x, Tensor) for x in targets):
            return NotImplemented
        options = {name: _for_numpy(value) for name, value in options.items()}
        return getattr(ufunc, method)(*map(_for_numpy, inputs), **options)

    def __dlpack__(self, *, copy: bool | None = None, **options: Any) -> Any:
        """A copy unless `copy=False`, as some consumers ignore the read-only flag."""
        return dlpack.export(self.numpy(), copy=copy is not False, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.CPU

    def __reduce__(self) -> tuple[Any, ...]:
        block, plan = self._storage.banded(), self._storage.plan
        bands = plan and ([tuple(rows) for rows in plan.ranges], plan.depths)
        status = self._workers, self._problem, self._fill
        return _unpickle, (PICKLE_FORMAT, _words(block), self.dtype.name, self.shape, bands, status)

    def __repr__(self) -> str:
        shape = f"shape={show_shape(self.shape)}, dtype={self.dtype.name}"
        if self._problem is not None:
            return f"Tensor(<failed: {self._problem}>, {shape})"
        with default_mode():
            values = np.array2string(self._values(), separator=", ", prefix="Tensor(")
        return f"Tensor({values}, {shape})"

    def _values(self) -> np.ndarray:
        return self.expect()._storage.dense()


def with_problem(t: Tensor, problem: CellfoldError | None) -> Tensor:
    return Tensor(t._storage, t._workers, problem, t._fill)


def borrow(operation: str, data: Any) -> np.ndarray:
    """An operand's values as an array of a supported dtype, without a copy where that can be."""
    if isinstance(data, Tensor):
        return data._values()
    if type(data) is np.ndarray and data.dtype in dtypes.NUMBERS and data.flags.aligned:
        return data if data.ndim <= MAX_RANK else as_array(operation, data)
    return as_array(operation, data)


def workers_of(*operands: Any) -> int:
    """The largest count among the tensors, or the default if there is none."""
    most = 0
    for x in operands:
        if isinstance(x, Tensor) and x._workers > most:
            most = x._workers
    return most or settings.default_workers()


def fill_of(*operands: Any) -> float | None:
    """The first tensor's fill."""
    return next((operand._fill for operand in operands if isinstance(operand, Tensor)), None)


def _for_numpy(value: Any) -> Any:
    return value.numpy() if isinstance(value, Tensor) else value


def _words(array: np.ndarray) -> np.ndarray:
    return bits(array.reshape(-1)).astype(f"<u{array.itemsize}", copy=False)


def _unpickle(version: int, *state: Any) -> Tensor:
    if version != PICKLE_FORMAT:
        raise CellfoldError("pickle", f"this tensor has format {version}, not {PICKLE_FORMAT}")
    words, dtype, shape, bands, status = state
    block = words.astype(f"u{words.itemsize}").view(dtypes.resolve("pickle", dtype)).reshape(shape)
    plan = bands and Plan(tuple(Rows(*rows) for rows in bands[0]), bands[1])
    return Tensor(Storage(canonical(block), plan), *status)
