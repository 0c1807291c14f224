"""Every primitive has a meaning, and Z3's account of an expression agrees with it."""

import itertools
import random

import pytest
import z3

from cellfold.ir.expression import WIDTHS
from cellfold.ir.primitives import PRIMITIVES
from cellfold.ir.scalar import trace
from cellfold_laws.generators import boundary_words
from cellfold_laws.obligations.primitives.signatures import signatures
from cellfold_laws.provers import expressions, words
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
def test_z3s_account_of_each_primitive_is_the_specs(source):
    rng = random.Random(0)
    for it in (it for it in signatures() if it.source == source):
        if it.primitive == "fmod" and source in spec.FLOATS:
            continue  # Z3 has no such operation, so proofs leave it uninterpreted.
        cases = [*itertools.product(*map(boundary_words.kinds, it.inputs))]
        cases = rng.sample(cases, min(len(cases), 40))
        cases.append([boundary_words.random_word(rng, dtype) for dtype in it.inputs])
        for case in cases:
            given = [
                words.from_word(z3.BitVecVal(word, WIDTHS[dtype]), dtype)
                for word, dtype in zip(case, it.inputs, strict=True)
            ]
            result = z3.simplify(words.meaning(*it, given, words.Circuits(exact=True)).word)
            assert result.as_long() == spec.meaning(*it, case), (it, case)


def test_a_conversion_that_rounds_twice_is_refuted_if_the_compiled_code_agrees():
    twice = trace(lambda x: x.astype("float32").astype("bfloat16"), ["float64"])

    def differs(inputs, circuits):
        once = words.meaning("convert", "float64", "bfloat16", inputs, circuits)
        return expressions.formula(twice, inputs, circuits).word != once.word

    def replay(case):
        right = spec.conversion_rounds_once("float64", "bfloat16", *case, evaluate(twice, *case))
        return None if right else "it differs"

    def verdict(replay):
        return expressions.prove_for_every_word(["float64"], differs, replay).verdict

    assert verdict(replay) == "refuted"
    assert verdict(lambda case: None) == "inconclusive"


def test_a_proof_may_need_to_know_what_a_circuit_computes():
    def differs(inputs, circuits):
        x, y = (it.word for it in inputs)
        return circuits("mul", x, y) != circuits("mul", y, x)

    result = expressions.prove_for_every_word(["uint8"] * 2, differs, lambda case: None)
    assert result.verdict == "proved"
