"""The generator itself: its views, its limits and its reference."""

import math

import numpy as np
import pytest

import cellfold_spec
from cellfold_laws.check import probes
from cellfold_laws.check.cases import Node
from cellfold_laws.check.formats import Precision, differing_bits, widen
from cellfold_laws.check.judging import carried_error
from cellfold_laws.check.judging.reference import Reference
from cellfold_laws.check.layouts import LAYOUTS, lay_out
from cellfold_laws.check.libraries import numpy_lib
from cellfold_laws.check.libraries.library import Library
from cellfold_laws.check.operations_and_laws import OPERATIONS
from cellfold_laws.check.options import Options
from cellfold_laws.check.probes.probe import Scope


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(), (4,), (2, 3), (2, 3, 4, 5), (3, 0)])
def test_strides_and_steps_give_one_view_with_poison_around_it(layout, shape):
    values = np.arange(math.prod(shape), dtype=np.float32).reshape(shape)
    buffer, view = lay_out(values, layout, 0)
    assert np.array_equal(view.of(buffer), Library.view(numpy_lib.Adapter(), buffer, view))
    assert "broadcast" in layout or np.array_equal(view.of(buffer), values)
    view.of(buffer)[...] = np.nan
    assert np.isnan(buffer).all()


@pytest.mark.parametrize("op", ["matmul", "addmm"])
def test_no_case_breaks_a_declared_limit(op):
    given = {"ranks": 3, "multiple_of": "k=8,n=2", "min_extent": 3, "max_extent": 20}
    options = Options.parse(
        given | {"no_broadcast": True, "layouts": "contiguous", "effort": "quick"}
    )
    cases = [probe.build() for probe in probes.plan(Scope(op, "float32", options))]
    assert len(cases) > 200
    for case in cases:
        for call in case.calls:
            a, b, *_ = call.values()
            assert a.ndim == b.ndim == 3
            assert a.flags.c_contiguous
            assert b.flags.c_contiguous
            assert a.shape[2] % 8 == b.shape[1] % 8 == b.shape[2] % 2 == 0
            assert all(3 <= extent <= 20 for extent in (*a.shape[1:], *b.shape[1:]))
            assert len(a) == len(b) or call.rule == "refused"


def test_a_seed_fixes_the_cases():
    def data(seed):
        plan = probes.plan(Scope("sum", "float32", Options(seed=seed, max_extent=9)))
        return [probe.build().calls[0].buffers[0].tobytes() for probe in plan]

    assert data(1) == data(1) != data(2)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_the_closed_forms_have_the_specs_bits(dtype):
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape).astype(dtype) for shape in ((2, 5, 40), (40, 6)))
    (got,) = Reference(independent=True).bits([Node("matmul", (0, 1))], [a, b], fused=False)
    assert not differing_bits(got, cellfold_spec.matmul(a, b)).any()


@pytest.mark.parametrize("op", ["addmm", "matmul_grads", "chain"])
def test_the_closed_forms_agree_with_cellfold(op):
    options = Options(effort="quick", max_extent=9)
    calls = [p.build().calls[0] for p in probes.plan(Scope(op, "float32", options), 1, OPERATIONS)]
    exact = [call for call in calls if call.rule == "exact"][:60]
    assert len(exact) > 30
    for call in exact:
        operands = [widen(operand) for operand in call.values()]
        closed, compiled = (Reference(independent=i).evaluate(call.nodes, operands) for i in (1, 0))
        for one, other in zip(closed, compiled, strict=True):
            np.testing.assert_array_equal(one, other, strict=True)


def test_a_chain_carries_its_error_through_later_steps():
    """The rounding of a difference that cancels is scaled by the next step, and not by padding."""
    padding = {"before": [0], "after": [1], "mode": "constant", "value": 2}
    nodes = [Node("subtract", (0, 1)), Node("multiply", (2, 3)), Node("pad", (4,), padding)]
    operands = [np.array([1.0]), np.array([1.0]), np.array([-8.0])]
    (bound,) = carried_error.bounds(nodes, operands, Precision.declared("float32"))
    assert bound / 2**-23 == pytest.approx([2 * 7 * 8 + 16 * 5, 0], rel=1e-4)
