"""The immutable tensor."""

import hashlib
from typing import Any

import numpy as np

from cellfold import dtypes
from cellfold.engine import settings
from cellfold.errors import CellfoldError
from cellfold.kernel.mode import default_mode
from cellfold.plan.shapes import Shape


class Tensor:
    """Values in row-major order, with a worker count and perhaps a problem. Make one with `tensor`."""

    __slots__ = ("_problem", "_storage", "_workers")
    __array_ufunc__ = None

    def __init__(
        self, storage: np.ndarray, workers: int, problem: CellfoldError | None = None
    ) -> None:
        storage.setflags(write=False)
        self._storage, self._workers, self._problem = storage, workers, problem

    @property
    def shape(self) -> Shape:
        return self._storage.shape

    @property
    def dtype(self) -> np.dtype:
        return self._storage.dtype

    @property
    def workers(self) -> int:
        return self._workers

    @property
    def problem(self) -> CellfoldError | None:
        return self._problem

    def with_workers(self, count: int) -> "Tensor":
        return Tensor(self._storage, settings.worker_count("with_workers", count), self._problem)

    def numpy(self) -> np.ndarray:
        """A read-only view."""
        if self._problem is not None:
            raise self._problem
        return self._storage.view()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def tolist(self) -> Any:
        with default_mode():
            return self.numpy().tolist()

    def digest(self) -> str:
        """Hex SHA-256 of a line like `cellfold-1 float32 [2,3]`, then the little-endian words."""
        header = f"cellfold-1 {self.dtype.name} [{','.join(map(str, self.shape))}]\n"
        size = self.dtype.itemsize
        words = self.numpy().reshape(-1).view(f"u{size}").astype(f"<u{size}", copy=False)
        digest = hashlib.sha256(header.encode())
        digest.update(words.data)
        return digest.hexdigest()

    def __matmul__(self, other: Any) -> "Tensor":
        from cellfold.ops.matmul import matmul

        return matmul(self, other)

    def __rmatmul__(self, other: Any) -> "Tensor":
        from cellfold.ops.matmul import matmul

        return matmul(other, self)


def borrow(operation: str, data: Any) -> np.ndarray:
    """An operand's values as an array of a supported dtype, without a copy where that can be."""
    if isinstance(data, Tensor):
        return data.numpy()
    if type(data) is np.ndarray and data.dtype in dtypes.ALL:
        return data
    with default_mode():
        array = np.asarray(data)
        listed = isinstance(data, list | tuple | float) and array.dtype == np.float64
        dtype = dtypes.FLOAT32 if listed else dtypes.resolve(operation, array.dtype)
        return array.astype(dtype, copy=False)


def workers_of(*operands: Any) -> int:
    """The largest count among the tensors, or the default if there is none."""
    counts = [operand._workers for operand in operands if isinstance(operand, Tensor)]
    return max(counts) if counts else settings.default_workers()


def tensor(data: Any) -> Tensor:
    """A copy of `data`."""
    return Tensor(np.array(borrow("tensor", data), order="C"), settings.default_workers())
