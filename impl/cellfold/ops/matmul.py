"""The batched matrix product and its gradients."""

import functools
from typing import Any

import numpy as np

from cellfold import dtypes
from cellfold.engine import costs, memory, schedule
from cellfold.engine.calls import Call
from cellfold.errors import DTypeMismatch, ShapeMismatch
from cellfold.kernel import processor
from cellfold.kernel.product import multiply
from cellfold.ops.conversion import converted
from cellfold.ops.operands import one_dtype
from cellfold.ops.operation import operation
from cellfold.plan.build import Box, depth_for, slices, split
from cellfold.plan.matmul import MatmulPlan, panels, plan_matmul, summed_axes, task_tile
from cellfold.plan.shapes import Shape, count_of, require_fit
from cellfold.tensor import Tensor, borrow, workers_of


@operation
def matmul(a: Any, b: Any, *, fused: bool = False) -> Tensor:
    """`a @ b` under `torch.matmul`'s shape rules.

    Each cell starts at +0.0 and takes its terms in order: `acc = round(acc + round(a * b))`, or
    `acc = round(acc + a * b)` if `fused`.
    """
    left, right, workers = borrow("matmul", a), borrow("matmul", b), workers_of(a, b)
    plan = plan_for("matmul", left.shape, right.shape, left.dtype, right.dtype)
    left, right = left.reshape(plan.left), right.reshape(plan.right)
    result = product(plan.product, left, right, workers, fused)
    return Tensor(converted(result, left.dtype).reshape(plan.output), workers)


@operation
def matmul_grads(a: Any, b: Any, grad: Any, *, fused: bool = False) -> tuple[Tensor, Tensor]:
    """The gradients of `a` and `b`, given the gradient of `a @ b`.

    Each is a product for every batch of the output, and is then summed to its operand's shape.
    """
    left, right, incoming = (borrow("matmul_grads", x) for x in (a, b, grad))
    plan, workers = plan_for_grads(left, right, incoming), workers_of(a, b, grad)

    def gradient(x: np.ndarray, y: np.ndarray, operand: Shape, shape: Shape) -> Tensor:
        each = product(plan.product[:-2] + operand[-2:], x, y, workers, fused)
        return Tensor(converted(_sum_to(each, operand, workers), x.dtype).reshape(shape), workers)

    incoming = incoming.reshape(plan.product)
    return (
        gradient(incoming, right.reshape(plan.right).mT, plan.left, left.shape),
        gradient(left.reshape(plan.left).mT, incoming, plan.right, right.shape),
    )


def product(
    shape: Shape, left: np.ndarray, right: np.ndarray, workers: int, fused: bool
) -> np.ndarray:
    """The folds of operands that are shaped as their plan says. Halves give float32."""
    if left.itemsize == 2:
        left, right = converted(left, dtypes.FLOAT32), converted(right, dtypes.FLOAT32)
    cells = count_of(shape)
    seconds = costs.of_product(
        cells * left.shape[-1], cells + left.size + right.size, left.itemsize
    )
    route = schedule.choose(workers, seconds, (left, right))
    out = route.empty(shape, left.dtype)
    variant = processor.instruction_set(), bool(fused)
    if cells and route.tasks == 1:
        multiply(out, left, right, *variant)
    elif cells:
        route.run(build_tasks(out, left, right, depth_for(route.tasks), variant))
    return out


def build_tasks(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, depth: int, variant: tuple[str, bool]
) -> list[list[Call]]:
    """The build as calls, each on views of one box of the output and the panels that it reads."""
    return [
        [box_call(out, left, right, box, variant) for box in boxes]
        for boxes in split(out.shape, task_tile(out.shape, depth), depth)
    ]


def box_call(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, box: Box, variant: tuple[str, bool]
) -> Call:
    ours, theirs = panels(box, left.shape, right.shape)
    return Call(multiply, out[slices(box)], (left[slices(ours)], right[slices(theirs)]), variant)


@functools.lru_cache(maxsize=1024)
def plan_for(name: str, left: Shape, right: Shape, dtype: np.dtype, other: np.dtype) -> MatmulPlan:
    """The plan for operands of these shapes and dtypes, or the first error that applies."""
    plan = plan_matmul(left, right, memory.capacity(dtypes.wide(dtype)), name)
    if dtype != other:
        raise DTypeMismatch(name, [dtype, other], "convert one with astype")
    if dtype not in dtypes.NUMBERS:
        raise DTypeMismatch(name, [dtype])
    return plan


def plan_for_grads(left: np.ndarray, right: np.ndarray, grad: np.ndarray) -> MatmulPlan:
    name, capacity = "matmul_grads", memory.capacity(dtypes.wide(left.dtype))
    plan = plan_for(name, left.shape, right.shape, left.dtype, right.dtype)
    one_dtype(name, [left, grad])
    if grad.shape != plan.output:
        raise ShapeMismatch(name, plan.output, grad.shape, "grad needs the product's shape")
    for operand in plan.left, plan.right:
        require_fit(name, plan.product[:-2] + operand[-2:], capacity)
    return plan


def _sum_to(gradient: np.ndarray, operand: Shape, workers: int) -> np.ndarray:
    """A row of ones times the contributions is their fold from +0.0, as 1 * x is exact."""
    axes = summed_axes(gradient.shape, operand)
    if not axes:
        return gradient
    count, cells = count_of(tuple(gradient.shape[axis] for axis in axes)), count_of(operand)
    contributions = np.moveaxis(gradient, axes, range(len(axes))).reshape(count, cells)
    ones = np.broadcast_to(np.ones((), gradient.dtype), (1, count))
    return product((1, cells), ones, contributions, workers, fused=False)
