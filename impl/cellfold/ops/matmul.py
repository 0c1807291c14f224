"""The batched matrix product and its gradients."""

import functools
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold.base.arguments import one_dtype
from cellfold.base.errors import DTypeMismatch, ShapeMismatch
from cellfold.engine import memory
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.products import product, sum_of_products
from cellfold.ops import reductions
from cellfold.ops.bind import bind, operand
from cellfold.ops.elementwise import add, astype
from cellfold.ops.fusing import fusing
from cellfold.ops.layout import reshape, reshaped
from cellfold.ops.operation import composite, operation
from cellfold.ops.precision import narrowed, total_dtype, widened
from cellfold.plan.matmul import MatmulPlan, plan_matmul, summed_axes
from cellfold.plan.shapes import Shape, require_fit
from cellfold.tensor import Tensor

__all__ = ["matmul", "matmul_grads"]


@operation
def matmul(a: Any, b: Any, *, fused: bool = False) -> Tensor:
    """`a @ b` under `torch.matmul`'s shape rules.

    Each cell starts at +0.0 and takes its terms in order: `acc = round(acc + round(a * b))`, or
    `acc = round(acc + a * b)` if `fused`.
    """
    x, y = operand("matmul", a), operand("matmul", b)
    return bind("matmul", _matmul(x.shape, y.shape, x.dtype, y.dtype, bool(fused)), x, y)


@composite
def matmul_grads(a: Any, b: Any, grad: Any, *, fused: bool = False) -> tuple[Tensor, Tensor]:
    """The gradients of `a` and `b`, given the gradient of `a @ b`.

    Each is a product for every batch of the output, and is then summed to its operand's shape.
    """
    name = "matmul_grads"
    x, y, dz = (operand(name, it) for it in (a, b, grad))
    plan = _plan(name, x.shape, y.shape, x.dtype, y.dtype)
    one_dtype(name, [x.dtype, dz.dtype])
    if dz.shape != plan.output:
        raise ShapeMismatch(name, plan.output, dz.shape, "grad needs the product's shape")
    batch, wide = plan.product[:-2], dtypes.wide(x.dtype)
    for own in plan.left, plan.right:
        require_fit(name, batch + own[-2:], memory.capacity(wide))
    pairs = (x, plan.left), (y, plan.right), (dz, plan.product)
    left, right, incoming = (reshaped(name, widened(it), shape) for it, shape in pairs)

    def gradient(p: Any, q: Any, turn: int, own: Shape, like: Any) -> Tensor:
        each = _turned(batch + own[-2:], p.shape, q.shape, wide, bool(fused), turn)
        total = bind(name, each, p, q)
        if axes := summed_axes(total.shape, own):
            total = reductions.sum(total, axes)
        return narrowed(reshape(total, like.shape), like)

    return gradient(incoming, right, 1, plan.left, x), gradient(left, incoming, 0, plan.right, y)


def unrounded_product(a: Any, b: Any, fused: bool, accumulator: Any) -> Tensor:
    """`matmul` of floats, in the dtype of its total."""
    total = np.dtype(total_dtype("matmul", a, accumulator))
    return bind("matmul", _matmul(a.shape, b.shape, a.dtype, b.dtype, bool(fused), total), a, b)


@fusing
def linear(a: Any, b: Any, bias: Any, fused: bool, accumulator: Any) -> Tensor:
    """`a @ b + bias`. Half precision rounds once, after the bias."""
    total = unrounded_product(a, b, fused, accumulator)
    total = total if total.dtype == (wide := dtypes.wide(a.dtype)) else astype(total, wide)
    return narrowed(add(total, widened(bias)), a)


def _plan(name: str, left: Shape, right: Shape, dtype: np.dtype, other: np.dtype) -> MatmulPlan:
    """The plan for operands of these shapes and dtypes, or the first error that applies."""
    plan = plan_matmul(left, right, memory.capacity(dtypes.wide(dtype)), name)
    if one_dtype(name, [dtype, other]) not in dtypes.NUMBERS:
        raise DTypeMismatch(name, [dtype])
    return plan


@functools.lru_cache(maxsize=1024)
def _matmul(
    left: Shape, right: Shape, dtype: np.dtype, other: np.dtype, fused: bool, total: Any = None
) -> MapReduce:
    shape = _plan("matmul", left, right, dtype, other).output
    return product(shape, left, right, sum_of_products(dtype, fused, total), None)


@functools.lru_cache(maxsize=1024)
def _turned(
    shape: Shape, left: Shape, right: Shape, dtype: np.dtype, fused: bool, turn: int
) -> MapReduce:
    return product(shape, left, right, sum_of_products(dtype, fused), turn)
