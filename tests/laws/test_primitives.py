"""Every primitive has a meaning, and Z3's account of an expression agrees with it."""

import random

import pytest
import z3

from cellfold.ir.expression import WIDTHS
from cellfold.ir.primitives import PRIMITIVES
from cellfold.ir.scalar import trace
from cellfold_laws.generators import boundary_words
from cellfold_laws.obligations.primitives import signatures
from cellfold_laws.provers import expressions
from cellfold_laws.validation.concrete import evaluate
from cellfold_spec import primitives as spec


@pytest.mark.parametrize("dtype", WIDTHS)
def test_the_table_and_the_spec_have_the_same_primitives(dtype):
    assert {it.primitive for it in signatures() if it.source == dtype} == spec.primitives_on(dtype)


def test_each_row_of_the_table_is_tried():
    assert {it.primitive for it in signatures()} == set(PRIMITIVES)


def test_a_primitive_with_no_meaning_is_an_error():
    with pytest.raises(LookupError, match="sqrt has no meaning on int32"):
        spec.meaning("sqrt", "int32", "int32", [4])


@pytest.mark.parametrize("source", ["bool", "int8", "uint32", "int64", *spec.FLOATS])
def test_z3_converts_as_the_spec_does(source):
    rng, width = random.Random(0), WIDTHS[source]
    for target in WIDTHS if source == "float32" else ("bool", *spec.INTEGERS, *spec.FLOATS):
        expression, x = trace(lambda x, to=target: x.astype(to), [source]), z3.BitVec("x", width)
        result = expressions.formula(expression, x, True).word
        for word in (*boundary_words.kinds(source), boundary_words.random_word(rng, source)):
            given = z3.simplify(z3.substitute(result, (x, z3.BitVecVal(word, width)))).as_long()
            assert given == evaluate(expression, word), (target, hex(word))
            assert spec.conversion_rounds_once(source, target, word, given), (target, hex(word))


def test_a_conversion_that_rounds_twice_is_refuted_if_the_compiled_code_agrees():
    twice = trace(lambda x: x.astype("float32").astype("bfloat16"), ["float64"])

    def verdict(compiled):
        return expressions.prove_conversion(spec.conversion_rounds_once, twice, compiled).verdict

    assert verdict(lambda word: evaluate(twice, word)) == "refuted"
    assert verdict(lambda word: spec.convert(word, "float64", "bfloat16")) == "inconclusive"
