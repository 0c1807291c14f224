"""The matmul laws, tested bit for bit on the compiled kernels."""

import functools
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
from cellfold.engine.memory import capacity
from cellfold_laws.generators import products
from cellfold_laws.generators.operands import engine
from cellfold_laws.generators.products import (
    any_shapes,
    operands,
    valid_shapes,
)
from cellfold_laws.obligations import Law, property_test
from cellfold_laws.obligations.common.outcomes import (
    result_of,
)
from cellfold_laws.obligations.matmul.plan import planned
from cellfold_laws.provers.sampling import Draw
from cellfold_spec.law import Refusal, assume
from cellfold_spec.matmul import (
    batched_matmul_accepts,
    batched_matmul_dot_inner_error,
    batched_matmul_error_order,
    batched_matmul_gradients,
    batched_matmul_left_scalar,
    batched_matmul_matrices,
    batched_matmul_reads_only,
    batched_matmul_right_scalar,
    batched_matmul_row_alone,
    batched_matmul_values,
    batched_plan_geometry,
)

_FLOAT32 = np.dtype(np.float32)
_EVERYWHERE = "compiled; every dtype, layout, profile and engine; special values"


def _attempt(draw: Draw, a: np.ndarray, b: np.ndarray, fused: bool = False) -> Any:
    with engine(draw):
        return result_of(lambda: cf.matmul(a, b, fused=fused).numpy())


def _outcome(result: Any) -> Any:
    return result if isinstance(result, Refusal) else result.shape


def _shape_law(law: Law, shapes: Any, draw: Draw) -> bool:
    left, right = draw(shapes, "shapes")
    a, b = (np.broadcast_to(_FLOAT32.type(1), shape) for shape in (left, right))
    result = _attempt(draw, a, b)
    if law is batched_plan_geometry:
        plan = planned(left, right, capacity(_FLOAT32))
        return law(left, right, plan) and _outcome(result) == plan[0]  # type: ignore[index]
    return law(left, right, capacity(_FLOAT32), _outcome(result))


_VECTORS = st.tuples(st.integers(0, 6))
_TOO_LARGE = st.just(((2**24, 1), (1, 2**24)))

for _law, _shapes in (
    (batched_matmul_left_scalar, st.tuples(st.just(()), any_shapes(6))),
    (batched_matmul_right_scalar, st.tuples(any_shapes(6), st.just(()))),
    (batched_matmul_dot_inner_error, st.tuples(_VECTORS, _VECTORS)),
    (batched_matmul_error_order, st.tuples(any_shapes(6), any_shapes(6)) | _TOO_LARGE),
    (batched_matmul_accepts, valid_shapes(4)),
    (batched_plan_geometry, valid_shapes(4)),
):
    property_test(_law, "`cf.matmul` on every engine; ranks to 6")(
        functools.partial(_shape_law, _law, _shapes)
    )


@property_test(batched_matmul_matrices, _EVERYWHERE, cases=(50, 80, 800))
def _matrices(draw: Draw) -> bool:
    m, k, n, extra = draw(
        st.tuples(*[st.sampled_from([3, 7, 2, 1, 0, 4, 5, 6])] * 3, st.sampled_from([0, 0, 0, 1])),
        "sizes",
    )
    a, b, fused = operands(draw, ((m, k), (k + extra, n)))
    result = _attempt(draw, a, b, fused)
    return batched_matmul_matrices(
        a.shape, b.shape, capacity(a.dtype), _outcome(result), (a, b, result), fused
    )


@property_test(batched_matmul_values, f"{_EVERYWHERE}; ranks to 5", cases=(40, 200, 3000))
def _values(draw: Draw) -> bool:
    a, b, fused = operands(draw, draw(valid_shapes(), "shapes"))
    return batched_matmul_values(a, b, fused, _attempt(draw, a, b, fused))


@property_test(batched_matmul_values, "compiled; floats; mostly signed zeros", cases=(15, 30, 300))
def _zeros(draw: Draw) -> bool:
    """Only a cell whose every term is -0.0 shows which zero its fold starts from."""
    m, k, n = draw(st.tuples(st.integers(3, 7), st.integers(1, 2), st.integers(3, 7)), "sizes")
    a, b, fused = operands(draw, ((m, k), (k, n)), products.FLOATS, ("zeros",))
    return batched_matmul_values(a, b, fused, _attempt(draw, a, b, fused))


@property_test(batched_matmul_gradients, f"{_EVERYWHERE}; ranks to 5", cases=(40, 120, 2000))
def _gradients(draw: Draw) -> bool:
    a, b, fused = operands(draw, draw(valid_shapes(), "shapes"))
    mix = draw(st.sampled_from(products.MIXES), "grad's values")
    grad = products.operand(draw, "grad", cf.matmul(a, b).shape, a.dtype, mix)
    with engine(draw):
        results = [result.numpy() for result in cf.matmul_grads(a, b, grad, fused=fused)]
    return batched_matmul_gradients(a, b, grad, fused, results)


@property_test(
    batched_matmul_row_alone, f"{_EVERYWHERE}; m and n to 70, k to 600", cases=(25, 60, 600)
)
def _row_alone(draw: Draw) -> bool:
    sizes = st.tuples(
        st.integers(1, 3), st.integers(1, 70), st.integers(1, 600), st.integers(1, 70)
    )
    batch, m, k, n = draw(sizes, "batch, m, k and n")
    a, b, fused = operands(draw, ((batch, m, k), (k, n)))
    row = draw(st.tuples(st.integers(0, batch - 1), st.integers(0, m - 1)), "row")
    return batched_matmul_row_alone(
        _attempt(draw, a, b, fused)[row], _attempt(draw, a[row], b, fused)
    )


@property_test(batched_matmul_reads_only, _EVERYWHERE, cases=(30, 40, 400))
def _reads_only(draw: Draw) -> bool:
    a, b, fused = operands(draw, draw(valid_shapes(), "shapes"))
    assume(a.size > 0 and b.size > 0)
    parents = [x if x.base is None else x.base for x in (a, b)]
    before = [parent.tobytes() for parent in parents]
    result = _attempt(draw, a, b, fused)
    shared = any(np.shares_memory(result, parent) for parent in parents)
    return batched_matmul_reads_only(before, [parent.tobytes() for parent in parents], shared)
