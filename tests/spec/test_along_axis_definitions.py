"""The definitions of scans, searches, take and scatter, against NumPy and worked examples."""

import numpy as np
import pytest

import cellfold_spec as spec
from cellfold_spec import several_totals

GRID = np.random.default_rng(0).integers(-3, 3, (3, 4, 5)).astype("float32") / 7


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_they_agree_with_numpy(axis):
    at = np.array([[2, -3], [0, -1]])
    for ours, theirs in (
        (spec.cumulative_sum(GRID, axis), np.cumsum(GRID, axis)),
        (spec.argmax(GRID, axis, keepdims=True), np.argmax(GRID, axis, keepdims=True)),
        (spec.argmin(GRID, (2, 1)), np.argmin(GRID.reshape(3, 20), 1)),
        (spec.take(GRID, at, axis), np.take(GRID, at, axis)),
        (spec.take(GRID, at * 9), np.take(GRID, at * 9)),
    ):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def test_halves_are_summed_in_float32():
    terms = np.array([2048, 1, 1], "float16")
    assert spec.cumulative_sum(terms, include_initial=True).tolist() == [0, 2048, 2048, 2050]
    assert spec.scatter_add(terms[:1], 0, np.array([0, 0]), terms[1:]).tolist() == [2050]


def test_the_first_nan_or_the_first_zero_wins():
    assert spec.argmax(np.array([np.inf, np.nan, np.nan])) == 1
    assert spec.argmax(np.array([-1, -0.0, 0.0])) == spec.argmin(np.array([1, 0.0, -0.0])) == 1


def test_a_scatter_adds_in_order_by_elements_or_by_slices():
    start, terms = np.zeros((2, 2), "float32"), np.array([[1e8, 1], [1, 2], [-1e8, 4]], "float32")
    assert spec.scatter_add(start, 0, np.array([1, 1, 1]), terms).tolist() == [[0, 0], [0, 7]]
    assert spec.scatter_add(start, 0, np.array([[1], [0]]), terms).tolist() == [[1, 0], [1e8, 0]]


def test_totals_advance_together():
    fibonacci = several_totals.map_reduce(
        [], lambda a, b: (b, a + b), (0, 1), shape=(), maps=[], reduction=(10,), dtype="int32"
    )
    assert [it.item() for it in fibonacci] == [55, 89]
