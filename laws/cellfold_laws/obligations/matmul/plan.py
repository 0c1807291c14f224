"""The shape laws of matmul, proved on the shipped plan."""

import functools

from cellfold.plan.matmul import plan_matmul
from cellfold_laws.obligations import Law, any_rank_proof, crosshair_proof, z3_proof
from cellfold_laws.obligations.common.outcomes import result_of
from cellfold_laws.obligations.common.plan_proofs import EVERY_RANK
from cellfold_laws.provers.claims import Given
from cellfold_spec.law import Refusal
from cellfold_spec.matmul import (
    Geometry,
    batched_matmul_accepts,
    batched_matmul_dot_inner_error,
    batched_matmul_error_order,
    batched_matmul_left_scalar,
    batched_matmul_matrices,
    batched_matmul_right_scalar,
    batched_plan_geometry,
)
from cellfold_spec.shapes import Shape


def planned(left: Shape, right: Shape, capacity: int) -> Geometry | Refusal:
    """What the shipped plan says, in the spec's terms."""
    if isinstance(plan := result_of(lambda: plan_matmul(left, right, capacity)), Refusal):
        return plan
    vectors = plan.left_vector, plan.right_vector
    return Geometry(plan.output, plan.left, plan.right, plan.product[:-2], vectors)


def _claim(law: Law, ranks: tuple[int | None, int | None], given: Given, rank: int) -> bool:
    """A rank of None is any rank up to the bound."""
    left, right = (
        given.shape(side, given.choose(f"{side} rank", range(rank + 1)) if fixed is None else fixed)
        for side, fixed in zip(("left", "right"), ranks, strict=True)
    )
    capacity = given.integer("capacity")
    plan = planned(left, right, capacity)
    if law is batched_plan_geometry:
        return law(left, right, plan)
    return law(left, right, capacity, plan if isinstance(plan, Refusal) else plan.output)


_ANY = "the shipped plan; all extents and capacities; ranks 0 to {rank}"

for _law, _ranks, _scope, _z3, _crosshair in (
    (
        batched_matmul_matrices,
        (2, 2),
        "the shipped plan; all extents and capacities",
        (2,) * 3,
        (2,) * 3,
    ),
    (batched_matmul_left_scalar, (0, None), _ANY, (33,) * 3, (4, 6, 8)),
    (batched_matmul_right_scalar, (None, 0), _ANY, (33,) * 3, (4, 6, 8)),
    (
        batched_matmul_dot_inner_error,
        (1, 1),
        "the shipped plan; all lengths",
        (1,) * 3,
        (1,) * 3,
    ),
    (batched_matmul_error_order, (None, None), _ANY, (2, 3, 8), (2, 3, 4)),
    (batched_matmul_accepts, (None, None), _ANY, (2, 3, 8), (2, 3, 4)),
    (batched_plan_geometry, (None, None), _ANY, (2, 3, 8), (2, 3, 4)),
):
    z3_proof(_law, _scope, rank=_z3)(functools.partial(_claim, _law, _ranks))
    crosshair_proof(_law, _scope, rank=_crosshair)(functools.partial(_claim, _law, _ranks))
    if _ranks == (None, None):
        any_rank_proof(_law, EVERY_RANK)(functools.partial(_claim, _law, _ranks))
