"""The provers must refute what is false, and must not prove what they cannot see."""

import sys

import pytest
import z3
from hypothesis import strategies as st

from cellfold_laws.provers.concolic import confirm
from cellfold_laws.provers.loops import require_no_carry
from cellfold_laws.provers.sampling import sample
from cellfold_laws.provers.symbolic import Undecided, prove, prove_formula
from cellfold_spec.law import assume

both = pytest.mark.parametrize("prover", [prove, confirm])


@both
def test_a_truth_is_proved(prover):
    def claim(given):
        a, b = given.integer("a", None), given.integer("b", None)
        return min(a, b) + max(a, b) == a + b and abs(a) >= 0

    assert prover(claim).verdict == "proved"


@both
def test_a_needle_is_found_and_shown(prover):
    result = prover(lambda given: given.shape("shape", 2) != (100_003, 7))
    assert result == ("refuted", "shape = (100003, 7)")


@both
def test_an_exception_refutes(prover):
    result = prover(lambda given: 6 // (given.integer("n") - 3) < 7)
    assert result.verdict == "refuted"
    assert result.detail.startswith("n = 3: ZeroDivisionError")


@both
def test_a_claim_that_no_input_reaches_is_inconclusive(prover):
    def claim(given):
        assume(given.integer("n") < 0)
        return True

    assert prover(claim) == ("inconclusive", "no input reaches the claim")


def test_an_empty_range_proves_nothing():
    assert prove(lambda given: given.integer("n", 1, 0) == 5).verdict == "inconclusive"
    assert prove_formula(z3.BoolVal(False), z3.BoolVal(False)).verdict == "inconclusive"


@pytest.mark.parametrize("a", [-7, -6, 0, 7])
@pytest.mark.parametrize("b", [-3, 3])
def test_division_is_pythons(a, b):
    def claim(given):
        x, y = given.integer("x", a, a), given.integer("y", b, b)
        return divmod(x, y) == divmod(x, b) == divmod(a, y) == divmod(a, b)

    assert prove(claim).verdict == "proved"


def test_a_wrong_hint_is_not_believed():
    def claim(given):
        a, b = given.integer("a"), given.integer("b", 1)
        given.hint(0, a)
        return a // b == 0

    assert prove(claim).verdict == "refuted"


def test_a_bug_that_only_plain_integers_meet_is_found():
    assert prove(lambda given: not isinstance(given.integer("n"), int)).verdict == "refuted"


def test_an_unbounded_loop_is_inconclusive():
    def claim(given):
        return len(range(given.integer("n"))) < 1000

    assert prove(claim).verdict == "inconclusive"


def test_a_loop_that_carries_a_variable_is_not_summarised():
    def watched():
        require_no_carry(sys._getframe(1))
        return []

    def carries(at):
        for _ in watched():
            at += 1

    with pytest.raises(Undecided, match="carries at"):
        carries(0)


def test_sampling_deals_every_option_before_any_again():
    seen = []
    sample(lambda draw: not seen.append((draw(st.integers(0, 6)), draw(st.booleans()))), 15, 3)
    assert sorted(n for n, _ in seen[1:8]) == sorted(n for n, _ in seen[8:]) == list(range(7))
    assert sum(flag for _, flag in seen) == 7


def test_sampling_keeps_to_the_ranges_that_it_is_given():
    def claim(draw):
        n, x = draw(st.integers(-(2**40), -999)), draw(st.floats(0.5, 3, exclude_min=True))
        finite, text = draw(st.floats(allow_nan=False, allow_infinity=False)), draw(st.text("ab"))
        return -(2**40) <= n <= -999 and 0.5 < x <= 3 and finite - finite == 0 and "c" not in text

    assert sample(claim, 200, 0) == ("tested", "200 cases")


def test_sampling_shrinks_and_counts():
    assert sample(lambda draw: draw(st.integers(0), "n") < 50, 200, 0).detail.endswith("(n): 50")
    assert sample(lambda draw: draw(st.integers(0)) >= 0, 20, 0) == ("tested", "20 cases")
    assert sample(lambda draw: assume(draw(st.integers(0)) < 0), 20, 0).verdict == "inconclusive"
