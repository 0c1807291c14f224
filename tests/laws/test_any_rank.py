"""The prover for every rank proves what is true, and finds faults that need many axes."""

import math

import pytest

from cellfold_laws.provers import any_rank
from cellfold_laws.provers.any_rank import lifting


@pytest.fixture(autouse=True)
def _lift_this_file(monkeypatch):
    monkeypatch.setattr(lifting, "_PACKAGES", (__name__,))


def shape_of(given, name="shape"):
    return given.shape(name, given.choose(f"{name} rank", range(34)))


def rejoins(given):
    shape, cut = shape_of(given), given.integer("cut", None)
    return (*shape[:cut], *shape[cut:]) == shape


def turns_twice(given):
    shape = shape_of(given)
    return tuple(reversed(tuple(reversed(shape)))) == shape


def equal_rows_have_one_product(given):
    shape = shape_of(given)
    return math.prod(shape) == math.prod(n if n > 0 else 0 for n in shape)


def is_cut_at_twenty(given):
    shape = shape_of(given)
    return shape[:20] == shape


def one_axis_is_special(given):
    shape = shape_of(given)
    return tuple(0 if axis == 17 and n == 5 else n for axis, n in enumerate(shape)) == shape


def ignores_a_filtered_axis(given):
    shape = shape_of(given)
    return any(n > 9 for n in shape) == any(n > 9 for axis, n in enumerate(shape) if axis != 12)


def reads_past_the_end(given):
    shape = shape_of(given)
    return all(shape[axis + (axis == 25)] >= 0 for axis in range(len(shape)))


def products_differ(given):
    shape = shape_of(given)
    return math.prod(shape) == math.prod(shape[:-1])


@pytest.mark.parametrize("claim", [rejoins, turns_twice, equal_rows_have_one_product])
def test_true_claims_are_proved(claim):
    assert any_rank.prove(claim).verdict == "proved"


@pytest.mark.parametrize(
    ("claim", "rank"),
    [
        (is_cut_at_twenty, 21),
        (one_axis_is_special, 18),
        (ignores_a_filtered_axis, 13),
        (reads_past_the_end, 26),
    ],
)
def test_a_fault_at_a_high_rank_is_replayed(claim, rank):
    verdict, detail = any_rank.prove(claim)
    assert (verdict, detail.split(",")[0]) == ("refuted", f"shape rank = {rank}")


def test_nothing_is_known_of_the_products_of_unequal_rows():
    assert any_rank.prove(products_differ).verdict != "proved"
