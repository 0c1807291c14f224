"""The public losses and sorts, on known values. Their bits are the laws' business."""

import math

import numpy as np
import pytest

import cellfold as cf

LOG_PROBS = [[-1.0, -2.0], [-4.0, -8.0], [-16.0, -32.0]]


def test_nan_is_the_largest_and_equal_elements_keep_their_order():
    x = [0.0, math.nan, -0.0, math.inf, -1.0, math.nan]
    assert cf.argsort(x).tolist() == [4, 0, 2, 3, 1, 5]
    assert cf.argsort(x, descending=True).tolist() == [1, 5, 3, 0, 2, 4]
    assert cf.topk(x, 2, largest=False)[1].tolist() == [4, 0]


def test_a_weighted_mean_divides_by_the_weights_that_count():
    assert cf.nll_loss(LOG_PROBS, [0, 1, -100], [3.0, 1.0]).item() == (3 * 1 + 8) / 4
    assert cf.nll_loss(LOG_PROBS, [0, 1, 0], ignore_index=0, reduction="none").tolist() == [0, 8, 0]


def test_a_number_is_a_target_and_so_is_an_empty_list():
    assert cf.mse_loss(np.array([1.0, 3.0]), 0).item() == 5
    assert cf.nll_loss(np.zeros((0, 3)), [], reduction="sum").item() == 0


@pytest.mark.parametrize(
    ("call", "error", "said"),
    [
        (lambda: cf.topk([1, 2], 3), cf.InvalidArgument, "topk: .*k is 3, not from 0 to 2"),
        (lambda: cf.compile(cf.sort)(np.ones(3)), cf.CannotBufferize, "sort"),
        (lambda: cf.nll_loss(LOG_PROBS, [0, 2, 1]), cf.InvalidArgument, "nll_loss: .*index 2"),
        (lambda: cf.mse_loss([1.0], 0, reduction="all"), cf.InvalidArgument, "reduction is 'all'"),
    ],
)
def test_a_refusal_names_its_cause(call, error, said):
    with pytest.raises(error, match=said):
        call()
