"""JAX. Views and operations are traced into one function, so that XLA can rewrite them together."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from cellfold_laws.check.cases import KernelCall
from cellfold_laws.check.formats import Array
from cellfold_laws.check.libraries.array_api import ArrayApi
from cellfold_laws.check.libraries.jax_kernels import KERNELS
from cellfold_laws.check.libraries.library import index


class Adapter(ArrayApi):
    share = 0.1

    def __init__(self) -> None:
        super().__init__(jnp)
        self.version = jax.__version__
        self.device = None

    def operations(self) -> tuple[str, ...]:
        return (*super().operations(), "matmul_grads", *KERNELS)

    def kernel(self, op: str, threads: int | None) -> Callable[..., Any]:
        return KERNELS[op]  # type: ignore[no-any-return]

    def use(self, device: str) -> None:
        kind, _, number = device.partition(":")
        self.device = jax.devices(kind)[int(number or 0)]

    def adopt(self, buffer: Array) -> Any:
        return jax.device_put(buffer.copy(), self.device)

    def export(self, array: Any) -> Array:
        return np.asarray(array)

    def is_device_error(self, error: BaseException) -> bool:
        return isinstance(error, jax.errors.JaxRuntimeError) and str(error).startswith("INTERNAL")

    def operands(self, parents: Sequence[Any], call: KernelCall) -> list[Any]:
        return list(parents)

    def compute(self, call: KernelCall, operands: Sequence[Any], out: Any) -> Any:
        def graph(*parents: Any) -> Any:
            return self.evaluate(call.nodes, ArrayApi.operands(self, parents, call))

        key = repr((call.dtype, call.operands, call.nodes))
        if key != getattr(self, "_key", None):
            self._key, self._compiled = key, jax.jit(graph)
        return self._compiled(*operands)

    def matmul_grads(self, a: Any, b: Any, grad: Any) -> Any:
        if not jnp.issubdtype(a.dtype, jnp.floating):
            raise NotImplementedError("integers have no gradients")
        return jax.vjp(jnp.matmul, a, b)[1](grad)

    def set_slice(self, x: Any, part: Any, axis: int, start: int) -> Any:
        return x.at[index(x.ndim, axis, start, part.shape[axis])].set(part)
