"""PyTorch. Its tensors have no negative strides."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch

from cellfold_laws.check.formats import Array, numpy_dtype
from cellfold_laws.check.layouts import FAMILIES, BufferView
from cellfold_laws.check.libraries.library import Library, index
from cellfold_laws.check.libraries.torch_kernels import KERNELS
from cellfold_laws.check.operations_and_laws import COMPILED, REFERENCED

_DEVICE_ERRORS = ("CUDA error", "HIP error", "device-side assert", "illegal memory access")


@cache
def _kernel(op: str) -> Any:
    plain = KERNELS[op.removeprefix(COMPILED)]
    return torch.compile(plain, fullgraph=True, dynamic=False) if op.startswith(COMPILED) else plain


class Adapter(Library):
    families = tuple(family for family in FAMILIES if family != "reversed")
    mutable = True
    takes_out = True
    version = str(torch.__version__)
    device = torch.device("cpu")

    def operations(self) -> tuple[str, ...]:
        return (*super().operations(), *REFERENCED)

    def kernel(self, op: str, threads: int | None) -> Callable[..., Any]:
        return _kernel(op)  # type: ignore[no-any-return]

    def use(self, device: str) -> None:
        self.device = torch.device(device)
        self.export(self.adopt(np.zeros(1, np.float32)))

    def adopt(self, buffer: Array) -> Any:
        words = torch.from_numpy(buffer.view(f"i{buffer.itemsize}"))
        return words.view(getattr(torch, buffer.dtype.name)).to(self.device, copy=True)

    def refill(self, parent: Any, buffer: Array) -> None:
        parent.copy_(self.adopt(buffer))

    def export(self, array: Any) -> Array:
        if not isinstance(array, torch.Tensor):
            return np.asarray(array)
        name = str(array.dtype).removeprefix("torch.")
        if name.startswith(("bfloat", "float8")):
            words = array.detach().view(getattr(torch, f"int{8 * array.element_size()}"))
            return np.asarray(words.numpy(force=True).view(numpy_dtype(name)))
        return np.asarray(array.numpy(force=True))

    def synchronize(self) -> None:
        if self.device.type != "cpu":
            torch.accelerator.synchronize(self.device)

    def is_device_error(self, error: BaseException) -> bool:
        named = type(error).__name__ == "AcceleratorError"
        return named or any(words in str(error) for words in _DEVICE_ERRORS)

    def view(self, parent: Any, view: BufferView) -> Any:
        return parent.as_strided(*view.geometry)

    add, subtract = staticmethod(torch.add), staticmethod(torch.sub)
    multiply, divide = staticmethod(torch.mul), staticmethod(torch.div)

    def matmul(self, a: Any, b: Any, **out: Any) -> Any:
        return torch.matmul(a, b, **out)

    def addmm(self, a: Any, b: Any, bias: Any, **out: Any) -> Any:
        return torch.addmm(bias, a, b, **out)

    def matmul_grads(self, a: Any, b: Any, grad: Any) -> Any:
        if not a.is_floating_point():
            raise NotImplementedError("integers have no gradients")
        a, b = a.detach().requires_grad_(), b.detach().requires_grad_()
        return torch.autograd.grad(a @ b, (a, b), grad)

    def copy(self, x: Any) -> Any:
        return x.clone()

    def reshape(self, x: Any, shape: list[int]) -> Any:
        return x.reshape(shape)

    def transpose(self, x: Any, order: list[int]) -> Any:
        return x.permute(order)

    def flip(self, x: Any, axis: int) -> Any:
        return x.flip(axis)

    def slice(self, x: Any, axis: int, start: int, count: int, step: int) -> Any:
        return x[index(x.ndim, axis, start, count, step)]

    def set_slice(self, x: Any, part: Any, axis: int, start: int) -> Any:
        return torch.slice_scatter(x, part, axis, start, start + part.shape[axis])

    def concat(self, *parts: Any, axis: int) -> Any:
        return torch.cat(parts, axis)

    def broadcast_to(self, x: Any, shape: list[int]) -> Any:
        return x.broadcast_to(shape)

    def upsample_nearest(self, x: Any, scale: int) -> Any:
        if not x.numel() or not x.is_floating_point():
            raise NotImplementedError("interpolate takes floats, and no empty image")
        images = x.reshape(1, -1, *x.shape[-2:])
        wider = torch.nn.functional.interpolate(images, scale_factor=scale, mode="nearest")
        return wider.reshape(*x.shape[:-2], *wider.shape[-2:])

    def pad(self, x: Any, before: list[int], after: list[int], mode: str, value: int) -> Any:
        widths = [n for pair in zip(before[::-1], after[::-1], strict=True) for n in pair]
        if mode == "constant":
            return torch.nn.functional.pad(x, widths, value=value)
        if x.ndim > 3:
            raise NotImplementedError("replicate padding takes at most three axes")
        return torch.nn.functional.pad(x[None], widths, mode="replicate")[0]

    def sum(self, x: Any, axis: int, **out: Any) -> Any:
        return torch.sum(x, axis, dtype=x.dtype, **out)

    def max(self, x: Any, axis: int, **out: Any) -> Any:
        return torch.amax(x, axis, **out)

    def min(self, x: Any, axis: int, **out: Any) -> Any:
        return torch.amin(x, axis, **out)
