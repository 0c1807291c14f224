"""What `enclose` promises: exact answers where there is one, declarations, and its refusals."""

import math
import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import torch.nn.functional as F  # noqa: E402

from cellfold_laws.check.enclosing import Allowances, Enclosed, NoRule, enclose  # noqa: E402
from enclosure_cases import arguments, as_array, softmax_by_hand  # noqa: E402


def accepts(reference, args, result, **declared):
    found = enclose(reference, args, Allowances(**declared))[0]
    return not found.outside(as_array(torch.as_tensor(result))).any()


def test_a_long_product_on_a_grid_has_one_answer():
    a, b = arguments([(2, 8192), (8192, 3)], "grid", torch.float32)
    (found,) = enclose(torch.matmul, (a, b))
    assert found.low.tolist() == found.high.tolist() == (a.double() @ b.double()).tolist()


def test_half_precision_sums_accumulate_in_float32_unless_declared():
    ones = [torch.ones(1024, dtype=torch.bfloat16)]
    assert accepts(torch.sum, ones, 1024.0)
    assert not accepts(torch.sum, ones, 256.0)
    assert accepts(torch.sum, ones, 256.0, accumulator="bfloat16")


def test_a_float16_softmax_of_zeros_shows_a_total_that_stops():
    zeros = [torch.zeros(4096, dtype=torch.float16)]
    assert accepts(lambda x: x.softmax(0), zeros, torch.full((4096,), 2.0**-12))
    assert not accepts(lambda x: x.softmax(0), zeros, torch.full((4096,), 2.0**-11))


def test_narrow_operands_intermediates_and_functions_must_be_declared():
    a, b = arguments([(4, 8), (8, 4)], "normal", torch.float32)
    cut, narrow = a.half().float() @ b.half().float(), F.silu(a.bfloat16()).float()
    for reference, args, result, declared in (
        (torch.matmul, (a, b), cut, {"input_precision": "tf32"}),
        (F.silu, (a,), narrow, {"intermediate": "bfloat16"}),
        (torch.exp, (a,), a.exp() * (1 + 1e-5), {"ulps": 100}),
    ):
        assert not accepts(reference, args, result)
        assert accepts(reference, args, result, **declared)


def test_variance_from_the_mean_square_is_outside():
    x = arguments([(64, 16)], "normal", torch.float32)[0] + 1e4
    assert not accepts(lambda x: x.var(1, correction=0), [x], (x * x).mean(1) - x.mean(1) ** 2)


def test_a_conversion_rounds_to_nearest():
    x = [torch.tensor([1 + 2.0**-7 - 2.0**-12])]
    assert accepts(torch.Tensor.bfloat16, x, [1 + 2.0**-7])
    assert not accepts(torch.Tensor.bfloat16, x, [1.0])


def test_int8_products_are_exact():
    a = torch.full((2, 512), 127, dtype=torch.int8)
    (found,) = enclose(lambda a: torch._int_mm(a, a.T), [a])
    assert (found.dtype, found.low.dtype) == ("int32", np.int64)
    assert found.low.tolist() == found.high.tolist() == [[512 * 16129] * 2] * 2


def test_a_nan_reaches_just_the_cells_that_depend_on_it():
    x = torch.ones(2, 3)
    x[0, 1] = math.nan
    (found,) = enclose(lambda x: x @ torch.ones(3, 1), [x])
    assert found.outside(np.array([[math.nan], [3.0]])).tolist() == [[False], [False]]
    assert found.outside(np.array([[2.0], [math.nan]])).tolist() == [[True], [True]]


def test_any_tied_index_is_right_and_no_other():
    x = [torch.tensor([[5.0, 1.0, 5.0, 0.0, 5.0]])]
    assert [accepts(lambda x: x.argmax(1).int(), x, [i]) for i in range(-1, 6)] == [
        *(False, True, False, True, False, True, False)
    ]
    (_, found) = enclose(lambda x: x.topk(2), x)
    stored = Enclosed.from_arrays(found.dtype, found.arrays())
    picks = ([4, 0], [0, 2], [2, 2], [0, 1])
    assert [stored.outside(np.array([it])).any() for it in picks] == [False, False, True, True]


def test_a_stable_sort_has_one_order():
    x = [torch.tensor([1.0, 0.0, 1.0])]
    assert accepts(lambda x: x.argsort(), x, [1, 2, 0])
    assert not accepts(lambda x: x.argsort(stable=True), x, [1, 2, 0])


def test_an_undecided_condition_allows_both_branches():
    def reference(x):
        return torch.where(x * 0.1 > 0.3, 1.0, 2.0)

    (found,) = enclose(reference, [torch.tensor([2.0, 3.0, 4.0])])
    assert (found.low.tolist(), found.high.tolist()) == ([2, 1, 1], [2, 2, 1])


def test_a_clear_winner_among_rounded_scores_is_selected():
    q, k = torch.tensor([[7.0]]).bfloat16(), torch.tensor([[9.0], [-9.0]]).bfloat16()
    for softmax in (softmax_by_hand, lambda x: x.softmax(-1)):
        (found,) = enclose(lambda q, k, softmax=softmax: softmax(q @ k.T * 0.7), (q, k))
        assert 0.95 < found.low[0, 0] < found.high[0, 0] < 1.05
        assert found.high[0, 1] < 1e-30


def test_a_module_gets_gradients_and_is_left_as_it_was():
    torch.manual_seed(0)
    module = torch.nn.Sequential(
        torch.nn.ReLU(inplace=True), torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2)
    )
    x, cotangent = torch.randn(5, 3), torch.randn(5, 2)
    before = x.clone()
    found = enclose(module, [x], cotangents=[cotangent])
    assert torch.equal(x, before)
    assert not module[2].running_mean.any()
    result = module(x.requires_grad_().clone())
    results = [result, *torch.autograd.grad(result, [x, *module.parameters()], cotangent)]
    for enclosed, tensor in zip(found, results, strict=True):
        assert not enclosed.outside(as_array(tensor)).any()
        assert enclosed.outside(as_array(tensor) + 0.01).all()


def test_running_statistics_are_enclosed():
    def reference(x, mean, variance):
        F.batch_norm(x, mean, variance, training=True)
        return mean, variance

    args = arguments([(9, 2), (2,), (2,)], "normal", torch.float32)
    found = enclose(reference, args)
    assert all(it.outside(as_array(old)).all() for it, old in zip(found, args[1:], strict=True))
    for enclosed, tensor in zip(found, reference(*args), strict=True):
        assert not enclosed.outside(as_array(tensor)).any()


@pytest.mark.parametrize(
    ("reference", "name"),
    [
        (torch.lgamma, "aten.lgamma"),
        (F.dropout, "aten.bernoulli_"),
        (lambda x: x * x.exp().sum().item(), "item"),
        (lambda x: torch.fft.rfft(x).abs(), "aten._fft_r2c"),
    ],
)
def test_an_operation_without_a_rule_is_named(reference, name):
    with pytest.raises(NoRule, match=name):
        enclose(reference, [torch.ones(4)])


def test_what_the_reference_refuses_passes_through():
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        enclose(torch.mm, [torch.ones(2, 3)] * 2)


@pytest.mark.parametrize("shapes", [[(0, 4), (3, 4)], [(2, 4), (0, 4)], [(2, 0), (3, 0)]])
def test_empty_attention(shapes):
    q, k = arguments(shapes, "normal", torch.float32)

    def reference(q, k):
        return F.scaled_dot_product_attention(q, k, k, scale=0.3)

    assert accepts(reference, (q, k), reference(q, k))


def test_the_data_needs_no_pytorch():
    code = "import sys, cellfold_laws.check.enclosing; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
