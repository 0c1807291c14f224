"""Testing laws on the public operations, through real workers."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

import cellfold as cf
import cellfold_spec
from cellfold.engine import memory
from cellfold_laws.generators.calls import Call, Care, Drawer, calls
from cellfold_laws.generators.layout_calls import PAD_VALUE
from cellfold_laws.generators.operands import ANYHOW, disguised, engine
from cellfold_laws.obligations import Bound, Law, property_test
from cellfold_laws.obligations.common.outcomes import outcome_of
from cellfold_laws.obligations.common.plan_proofs import call_with
from cellfold_laws.provers.sampling import Draw
from cellfold_spec.cells import Array, Origin, indices
from cellfold_spec.law import NotApplicable, Refused, assume
from cellfold_spec.shapes import Shape

INT64 = np.dtype(np.int64)
FEW: Bound = (8, 25, 300)


def counting(shape: Shape) -> Array:
    """Each cell holds its own row-major position."""
    return np.arange(math.prod(shape), dtype=INT64).reshape(shape)


def run_anyhow(draw: Draw, call: Call, operands: Sequence[Array]) -> Any:
    """Run a call on any engine, with its operands held in any way."""
    held = [disguised(draw, operand) for operand in operands]
    with engine(draw):
        return call.run(cf, *held)


def defined(call: Call, operands: Sequence[Array]) -> Array:
    try:
        return call.run(cellfold_spec, *operands)  # type: ignore[no-any-return]
    except Refused:
        raise NotApplicable from None


def sample_outcomes(shape_law: Law, error_law: Law, *drawers: Drawer) -> None:
    """Register tests that an operation gives the shapes and raises the errors of its laws."""

    def claim(law: Law, care: Care, draw: Draw) -> Any:
        call = draw(calls(drawers, care), "call")
        operands = [counting(shape) for shape in call.operands]
        outcome = outcome_of(lambda: run_anyhow(draw, call, operands))
        facts = {"shape": call.operands[0], "capacity": memory.capacity(INT64), **call.facts}
        return call_with(law, facts, outcome=outcome)

    for law, care in (shape_law, Care.VALID), (error_law, Care.HUGE):
        property_test(law, f"the operation; {ANYHOW}", FEW)(functools.partial(claim, law, care))


def sample_cells(law: Law, drawer: Drawer) -> None:
    """Register a test of a cell law, on operands whose every cell tells where it is from."""

    @property_test(law, f"every cell of the operation's result; {ANYHOW}", FEW)
    def _(draw: Draw) -> bool:
        call = draw(calls([drawer], Care.VALID), "call")
        base = max(len(call.operands), PAD_VALUE + 1)  # The pad's value reads as Origin(1, 0).
        operands = [np.asarray(counting(it) * base + n) for n, it in enumerate(call.operands)]
        assume(defined(call, operands).size > 0)
        result = run_anyhow(draw, call, operands).numpy()
        facts = {"shape": call.operands[0], **call.facts}
        return all(
            call_with(law, facts, index=at, origin=Origin(*divmod(int(result[at]), base)[::-1]))
            for at in indices(result.shape)
        )


def draw_operands(draw: Draw, call: Call, dtypes: st.SearchStrategy[np.dtype]) -> list[Array]:
    return call.arrays(draw, draw(dtypes, "dtype"))


def sample_bits(
    law: Law, drawers: Sequence[Drawer], dtypes: st.SearchStrategy[np.dtype], cases: Bound
) -> None:
    """Register a test that operations give the bits of their definitions."""

    @property_test(law, f"every dtype, with special values; {ANYHOW}", cases)
    def _(draw: Draw) -> bool:
        return _has_its_bits(law, draw, draw(calls(drawers, Care.VALID), "call"), dtypes)


def sample_bits_on(
    law: Law, drawers: Sequence[Drawer], firsts: st.SearchStrategy[Shape], dtypes: Any, scope: str
) -> None:
    """Like `sample_bits`, for operations whose first operand must have one of some shapes."""

    @property_test(law, f"{scope}; special values; every engine", (10, 25, 400))
    def _(draw: Draw) -> bool:
        call = draw(firsts.flatmap(lambda shape: calls(drawers, Care.VALID, shape)), "call")
        return _has_its_bits(law, draw, call, dtypes)


def _has_its_bits(law: Law, draw: Draw, call: Call, dtypes: st.SearchStrategy[np.dtype]) -> bool:
    operands = draw_operands(draw, call, dtypes)
    return law(defined(call, operands), run_anyhow(draw, call, operands).numpy())
