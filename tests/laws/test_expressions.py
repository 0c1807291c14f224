"""The prover of float expressions tells true claims from false ones and from empty ones."""

import pytest

import cellfold as cf
from cellfold.ir.scalar import trace
from cellfold_laws.provers import expressions
from cellfold_spec.law import assume


def at_most_one(x, y):
    assume(x == x)
    return y <= 1


def unreachable(x, y):
    assume(x < 0 < x)
    return y == 0


@pytest.mark.parametrize(
    ("law", "function", "verdict"),
    [
        (at_most_one, lambda x: cf.where(x < 1, x, 1), "proved"),
        (at_most_one, lambda x: cf.where(x < 1.0000002, x, 1), "refuted"),
        (at_most_one, lambda x: cf.where(x < 1, x - x, 1), "refuted"),
        (at_most_one, lambda x: (x.view("uint32") >> 3).view("float32"), "proved"),
        (at_most_one, lambda x: (x.view("int32") >> 3).view("float32"), "refuted"),
        (unreachable, abs, "inconclusive"),
    ],
)
def test_verdicts(law, function, verdict):
    expression = trace(function, ["float32"])
    result = expressions.prove(law, expression, lambda x: cf.apply([x], function).item())
    assert result.verdict == verdict


def test_a_model_that_the_compiled_code_contradicts_decides_nothing():
    result = expressions.prove(at_most_one, trace(abs, ["float32"]), lambda x: 0.0)
    assert result.verdict == "inconclusive"
