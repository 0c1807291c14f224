"""The matrix product and its gradients."""

from hypothesis import strategies as st

from cellfold.base import dtypes
from cellfold_laws.catalogue.row import Row
from cellfold_laws.generators import products, sized_calls
from cellfold_laws.generators.calls import Call, Pick, plain
from cellfold_spec.matmul import geometry
from cellfold_spec.shapes import Shape


def _matmul(pick: Pick, _: Shape) -> Call:
    left, right = map(pick.operand, pick.draw(products.valid_shapes()))
    return plain("matmul", left, right, fused=pick.among([False, True]))


def _matmul_grads(pick: Pick, _: Shape) -> Call:
    left, right = pick.draw(products.valid_shapes())
    grad = pick.operand(geometry(left, right).output)
    return plain("matmul_grads", left, right, grad, fused=pick.among([False, True]))


_UNUSED = st.just(())

ROWS = [
    Row(
        "matmul",
        _matmul,
        dtypes.NUMBERS,
        "`a @ b`, with NumPy's rules for vectors and batches",
        shapes=_UNUSED,
        sized=sized_calls.matmul,
        laws=["batched_*", "rewrite_matmul"],
    ),
    Row(
        "matmul_grads",
        _matmul_grads,
        dtypes.NUMBERS,
        "The gradients of `a @ b` for `a` and for `b`, given that of the product",
        shapes=_UNUSED,
        sized=sized_calls.matmul_grads,
        laws=["batched_matmul_gradients", "rewrite_matmul_grads"],
    ),
]
