"""Any module that follows the Array API standard."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from cellfold_laws.check.formats import DTYPES, Array, narrow
from cellfold_laws.check.libraries.library import Library, index
from cellfold_laws.check.operations_and_laws import ARITHMETIC

#: The function that an operation needs, where its name is another.
_NEEDS = {
    "transpose": "permute_dims", "upsample_nearest": "repeat", "slice": "asarray",
    "set_slice": "asarray", "copy": "asarray", "chain": "asarray",
}  # fmt: skip
_VIEWS_NEED = {
    "transposed": "permute_dims", "permuted": "permute_dims", "reversed": "flip",
    "broadcast": "broadcast_to",
}  # fmt: skip


class ArrayApi(Library):
    def __init__(self, xp: ModuleType) -> None:
        self.xp = xp
        self.version = str(getattr(xp, "__version__", ""))
        self.dtypes = tuple(name for name in DTYPES if hasattr(xp, name))
        self.families = tuple(
            f for f in self.families if hasattr(xp, _VIEWS_NEED.get(f, "asarray"))
        )
        self.placement: dict[str, str] = {}

    def operations(self) -> tuple[str, ...]:
        written = (*super().operations(), *ARITHMETIC)
        return tuple(op for op in written if hasattr(self.xp, _NEEDS.get(op, op)))

    def use(self, device: str) -> None:
        self.placement = {"device": device}
        self.adopt(np.zeros(1, np.float32))

    def adopt(self, buffer: Array) -> Any:
        if buffer.dtype.name == "bfloat16":  # NumPy has none that another library must know.
            return self.xp.asarray(self.adopt(buffer.astype(np.float32)), dtype=self.xp.bfloat16)
        return self.xp.asarray(buffer.copy(), **self.placement)

    def export(self, array: Any) -> Array:
        if "bfloat16" in self.dtypes and array.dtype == self.xp.bfloat16:
            return narrow(self.export(self.xp.asarray(array, dtype=self.xp.float32)), "bfloat16")
        if self.placement:
            return np.from_dlpack(array, device="cpu")
        return np.asarray(array) if hasattr(array, "__array__") else np.from_dlpack(array)

    def apply(self, op: str, inputs: Sequence[Any], **arguments: Any) -> Any:
        if op in ARITHMETIC:
            return getattr(self.xp, op)(*inputs, **arguments)
        return super().apply(op, inputs, **arguments)

    def matmul(self, a: Any, b: Any, **out: Any) -> Any:
        return self.xp.matmul(a, b, **out)

    def copy(self, x: Any) -> Any:
        return self.xp.asarray(x, copy=True)

    def reshape(self, x: Any, shape: list[int]) -> Any:
        return self.xp.reshape(x, tuple(shape))

    def transpose(self, x: Any, order: list[int]) -> Any:
        return self.xp.permute_dims(x, tuple(order))

    def flip(self, x: Any, axis: int) -> Any:
        return self.xp.flip(x, axis=axis)

    def slice(self, x: Any, axis: int, start: int, count: int, step: int) -> Any:
        return x[index(x.ndim, axis, start, count, step)]

    def set_slice(self, x: Any, part: Any, axis: int, start: int) -> Any:
        result = self.copy(x)
        try:
            result[index(x.ndim, axis, start, part.shape[axis])] = part
        except TypeError as error:
            raise NotImplementedError("its arrays are immutable") from error
        return result

    def concat(self, *parts: Any, axis: int) -> Any:
        return self.xp.concat(list(parts), axis=axis)

    def broadcast_to(self, x: Any, shape: list[int]) -> Any:
        return self.xp.broadcast_to(x, tuple(shape))

    def upsample_nearest(self, x: Any, scale: int) -> Any:
        return self.xp.repeat(self.xp.repeat(x, scale, axis=-1), scale, axis=-2)

    def pad(self, x: Any, before: list[int], after: list[int], mode: str, value: int) -> Any:
        fill = {"constant_values": value} if mode == "constant" else {}
        return self.xp.pad(x, list(zip(before, after, strict=True)), mode=mode, **fill)

    def sum(self, x: Any, axis: int, **out: Any) -> Any:
        return self.xp.sum(x, axis=axis, dtype=x.dtype, **out)

    def max(self, x: Any, axis: int, **out: Any) -> Any:
        return self.xp.max(x, axis=axis, **out)

    def min(self, x: Any, axis: int, **out: Any) -> Any:
        return self.xp.min(x, axis=axis, **out)
