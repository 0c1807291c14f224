"""The link from `cf.matmul` to the core operation whose way down the other laws follow."""

from typing import Any

import cellfold as cf
from cellfold.base import dtypes
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.products import sum_of_products
from cellfold.plan.shapes import MAX_SPAN
from cellfold_laws.obligations import z3_proof
from cellfold_laws.obligations.joints.stand_ins import Hollow, down_to_the_executor
from cellfold_laws.provers.claims import Given
from cellfold_spec.law import assume
from cellfold_spec.matmul import batched_matmul_matrices, factor_indices


@z3_proof(
    batched_matmul_matrices,
    "`cf.matmul` binds one fold over k of a row and a column, whose bits the laws of steps and of "
    "the build then give; all extents; both profiles; dtypes of 4 and 8 bytes",
)
def _(given: Given) -> Any:
    dtype = given.choose("dtype", [it for it in dtypes.NUMBERS if it not in dtypes.HALVES])
    (rows, terms, columns), fused = (
        given.shape("extents", 3, 1),
        given.choose("fused", (False, True)),
    )
    assume(rows * columns <= MAX_SPAN)
    left, right = Hollow((rows, terms), dtype), Hollow((terms, columns), dtype)
    with down_to_the_executor() as bound:
        shape = cf.matmul(left, right, fused=fused).shape
    ((it, inputs, _),), (i, j, k) = bound, given.index("point", (rows, columns, terms))
    if not isinstance(it, MapReduce) or [*map(id, inputs)] != [id(left), id(right)]:
        return False
    *reads, cell = (tuple(at.at((i, j, k)) for at in index) for index in (*it.maps, it.out_map))
    return (
        (it.loops, it.reduction, cell) == ((rows, columns), (terms,), (i, j))
        and (*reads,) == factor_indices(left.shape, right.shape, (i, j), k)
        and it.fold == sum_of_products(dtype, fused)
        and batched_matmul_matrices(left.shape, right.shape, MAX_SPAN, shape)
    )
