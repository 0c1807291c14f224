"""Where expected values come from: cellfold, or the spec and its closed forms."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import cellfold as cf
from cellfold_laws.check.cases import Node
from cellfold_laws.check.formats import Array, narrow
from cellfold_laws.check.libraries import cellfold_lib, numpy_lib
from cellfold_spec.matmul import matmul

_SPEC_TERMS = 400  # The spec does exact rational arithmetic, so it gets only the small products.
_EINSUM_TERMS = 2**26  # The few exact cases past this are left to a BLAS.


class ClosedForms(numpy_lib.Adapter):
    """The spec's folds, written over whole arrays. It shares no code with cellfold."""

    def matmul(self, a: Any, b: Any, **profile: Any) -> Any:
        x, y = _as_matrices(a, b)
        if not profile:  # Any order will do: the case is exact, or is judged by a bound.
            x, y = np.ascontiguousarray(x), np.ascontiguousarray(y)
            huge = x.size * y.shape[-1] > _EINSUM_TERMS
            return _squeezed(x @ y if huge else np.einsum("...ik,...kj->...ij", x, y), a, b)
        if profile["fused"] or x.size * y.size <= _SPEC_TERMS * max(x.shape[-1], 1):
            return matmul(a, b, profile["fused"])
        rows = [self.sum(x[..., [i], :, None] * y[..., None, :, :], -2) for i in range(x.shape[-2])]
        return _squeezed(np.concatenate(rows, -2), a, b)

    def matmul_grads(self, a: Any, b: Any, grad: Any, **profile: Any) -> Any:
        x, y = _as_matrices(a, b)
        g = grad.reshape(*np.broadcast_shapes(x.shape[:-2], y.shape[:-2]), x.shape[-2], y.shape[-1])
        left, right = self.matmul(g, y.mT, **profile), self.matmul(x.mT, g, **profile)
        return self._gathered(left, x).reshape(a.shape), self._gathered(right, y).reshape(b.shape)

    def _gathered(self, gradient: Array, operand: Array) -> Array:
        shape = (1,) * (gradient.ndim - operand.ndim) + operand.shape
        stretched = tuple(axis for axis, e in enumerate(shape) if e != gradient.shape[axis])
        return np.asarray(gradient.sum(stretched)) if stretched else gradient

    def sum(self, x: Any, axis: int, **out: Any) -> Any:
        terms = np.moveaxis(x, axis, 0)
        return np.add.accumulate(np.concatenate([np.zeros((1, *terms.shape[1:]), x.dtype), terms]))[
            -1
        ]


def _as_matrices(a: Array, b: Array) -> tuple[Array, Array]:
    return a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b


def _squeezed(result: Array, a: Array, b: Array) -> Array:
    return result.squeeze((-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1))


class Reference:
    def __init__(self, *, independent: bool) -> None:
        self.independent = independent
        self.library = ClosedForms() if independent else cellfold_lib.Adapter()

    def evaluate(
        self, nodes: Sequence[Node], operands: Sequence[Array], fused: bool | None = None
    ) -> list[Array]:
        """In the operands' own dtype. `fused` names a profile, where the bits matter."""
        values: list[Any] = list(operands)
        with cf.context(engine="inline", errors="raise"), np.errstate(all="ignore"):
            for node in nodes:
                values.append(self._step(node, [values[i] for i in node.inputs], fused))
        results = values[-1] if isinstance(values[-1], tuple) else [values[-1]]
        return [np.asarray(result) for result in results]

    def _step(self, node: Node, inputs: list[Any], fused: bool | None) -> Any:
        if node.op not in ("matmul", "addmm", "matmul_grads"):
            return self.library.apply(node.op, inputs, **node.arguments)
        profile = {} if fused is None else {"fused": fused}
        if node.op != "addmm":
            return self.library.apply(node.op, inputs, **profile)
        product = np.asarray(self.library.apply("matmul", inputs[:2], **profile))
        return product * node.arguments.get("alpha", 1) + inputs[2] * node.arguments.get("beta", 1)

    def bits(
        self, nodes: Sequence[Node], operands: Sequence[Array], fused: bool
    ) -> list[Array] | None:
        """The spec's result: halves are widened, folded in float32 and rounded once.

        None where only the implementation under test could work it out in time.
        """
        dtype = operands[0].dtype
        if fused and self.independent and math.prod(x.size for x in operands[:2]) > _SPEC_TERMS**2:
            return None
        wide = [x.astype(np.float32) if dtype.itemsize == 2 else x for x in operands]
        return [narrow(result, dtype.name) for result in self.evaluate(nodes, wide, fused)]


CLOSED_FORMS = Reference(independent=True)
