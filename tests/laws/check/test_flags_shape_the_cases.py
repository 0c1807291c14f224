"""Under any flags, every case is one that the target takes, and no kind of fault goes without."""

import math

import pytest

from cellfold_laws.check import probes
from cellfold_laws.check.operations_and_laws import ALONG_AN_AXIS, ARITHMETIC, OPERATIONS, PRODUCTS
from cellfold_laws.check.options import Options
from cellfold_laws.check.probes.probe import Scope
from cellfold_laws.check.probes.required_kinds import required

FLAGS = [
    {},
    {"multiple_of": 8, "no_broadcast": True},
    {"multiple_of": "k=16", "ranks": 2, "axes": -1, "out_arg": True},
    {"ranks": 3, "min_extent": 2, "max_extent": 100, "axes": "0,1", "layouts": "contiguous"},
    {"ranks": 1, "multiple_of": 128, "no_refusals": True},
    {"max_extent": 1024, "layouts": "reversed"},
]
#: These have the shapes of matmul, add, copy or max.
ALIKE = ("addmm", "subtract", "multiply", "divide", "flip", "min")
GRAPHS = [op for op in OPERATIONS if op not in (*PRODUCTS, *ALIKE)]


def planned(op, dtype, flags):
    scope = Scope(op, dtype, Options.parse(flags | {"effort": "quick"}))
    return scope, probes.plan(scope, 1.0, OPERATIONS)


@pytest.mark.parametrize("flags", FLAGS, ids=str)
@pytest.mark.parametrize("op", [op for op in OPERATIONS if op not in ALIKE])
def test_every_kind_of_fault_keeps_a_telling_case(op, flags):
    if flags.get("ranks") == 1 and op == "upsample_nearest":
        pytest.skip("an image has two axes")
    scope, plan = planned(op, "bfloat16", flags)
    assert set(required(scope)) - {kind for probe in plan for kind in probe.tells} == set()


@pytest.mark.parametrize("flags", FLAGS[1:], ids=str)
@pytest.mark.parametrize("op", GRAPHS[:-1])
def test_no_case_breaks_a_declared_limit(op, flags):
    scope, plan = planned(op, "float32", flags)
    options = scope.options
    for probe in plan:
        (node,) = probe.nodes
        shapes = [probe.operand_shapes[i] for i in node.inputs][: 2 if op == "matmul_grads" else 9]
        extents = [e for shape in shapes for e in shape[-2 * (op == "matmul_grads") :]]
        assert not options.ranks or {len(shape) for shape in shapes} <= set(options.ranks), probe
        assert all(options.min_extent <= e <= (options.max_extent or math.inf) for e in extents)
        assert all(extent % options.multiple_of[2] == 0 for extent in extents), probe
        if op in ALONG_AN_AXIS and not probe.flaw:
            axis, rank = node.arguments["axis"], len(shapes[0])
            assert not options.axes or axis % rank in [each % rank for each in options.axes]
            assert all(shape[axis] % options.multiple_of[1] == 0 for shape in shapes), probe
        if op == "matmul_grads":
            assert shapes[0][-1] % options.multiple_of[1] == 0
        if options.no_broadcast and not probe.flaw and op in (*ARITHMETIC, "matmul_grads"):
            assert len({shape if op in ARITHMETIC else shape[:-2] for shape in shapes}) == 1, probe
