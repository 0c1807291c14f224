"""tinygrad. Everything is lazy until it is exported, so a chain is scheduled as one graph."""

import operator
from importlib.metadata import version
from subprocess import CalledProcessError
from typing import Any

import numpy as np
from tinygrad import Tensor, dtypes

from cellfold_laws.check.formats import Array, numpy_dtype
from cellfold_laws.check.libraries.library import Library, index


class Adapter(Library):
    share = 0.025
    version = version("tinygrad")
    device: str | None = None

    def use(self, device: str) -> None:
        self.device = device.upper()

    def try_device(self) -> None:
        self.export(self.adopt(np.zeros(2, np.float32)) + 1)

    def adopt(self, buffer: Array) -> Any:
        if buffer.dtype.name == "bfloat16":
            return self.adopt(buffer.view(np.uint16)).bitcast(dtypes.bfloat16)
        return Tensor(buffer.copy(), device=self.device).realize()

    def export(self, array: Any) -> Array:
        if array.dtype == dtypes.bfloat16:
            try:
                return self.export(array.bitcast(dtypes.uint16)).view(numpy_dtype("bfloat16"))
            except CalledProcessError as error:
                raise NotImplementedError("its C compiler fails on bfloat16") from error
        return np.asarray(array.numpy())

    add, subtract = staticmethod(operator.add), staticmethod(operator.sub)
    multiply, divide = staticmethod(operator.mul), staticmethod(operator.truediv)
    matmul = staticmethod(operator.matmul)

    def matmul_grads(self, a: Any, b: Any, grad: Any) -> Any:
        if not a.is_floating_point():
            raise NotImplementedError("integers have no gradients")
        return tuple((a @ b).gradient(a, b, gradient=grad))

    def copy(self, x: Any) -> Any:
        return x.clone()

    def reshape(self, x: Any, shape: list[int]) -> Any:
        return x.reshape(tuple(shape))

    def transpose(self, x: Any, order: list[int]) -> Any:
        return x.permute(tuple(order))

    def flip(self, x: Any, axis: int) -> Any:
        return x.flip(axis)

    def slice(self, x: Any, axis: int, start: int, count: int, step: int) -> Any:
        return x[index(x.ndim, axis, start, count, step)]

    def concat(self, *parts: Any, axis: int) -> Any:
        return parts[0].cat(*parts[1:], dim=axis)

    def broadcast_to(self, x: Any, shape: list[int]) -> Any:
        return x.expand(tuple(shape))

    def upsample_nearest(self, x: Any, scale: int) -> Any:
        if not x.numel():
            raise NotImplementedError("interpolate takes no empty image")
        return x.interpolate((x.shape[-2] * scale, x.shape[-1] * scale), mode="nearest")

    def pad(self, x: Any, before: list[int], after: list[int], mode: str, value: int) -> Any:
        widths = tuple(zip(before, after, strict=True))
        return x.pad(widths, value=value) if mode == "constant" else x.pad(widths, "replicate")

    def sum(self, x: Any, axis: int) -> Any:
        return x.sum(axis)

    def max(self, x: Any, axis: int) -> Any:
        return x.max(axis)

    def min(self, x: Any, axis: int) -> Any:
        return x.min(axis)
