"""Where PyTorch chooses by length, strides or processor, strict mode gives one stated answer."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional

from cellfold.torch import NotReproducible, reproducible  # noqa: E402
from impl.torch_cases import random  # noqa: E402
from impl.torch_rows import MODES  # noqa: E402

HALVES = torch.float16, torch.bfloat16


def ties(length, dtype=torch.float32):
    return torch.from_numpy(np.random.default_rng(0).integers(0, 3, length)).to(dtype)


def stable_order(x, descending=False):
    return sorted(range(len(x)), key=x.tolist().__getitem__, reverse=descending)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", HALVES)
def test_a_linear_layer_on_a_window_rounds_once(dtype, mode):
    x, weight, bias = (random(*shape).to(dtype) for shape in [(3, 9, 64), (32, 64), (32,)])
    with mode(), reproducible(strict=True):
        expected = F.linear(x[:, :-1].float(), weight.float(), bias.float()).to(dtype)
        assert torch.equal(F.linear(x[:, :-1], weight, bias), expected)
        assert torch.equal(F.linear(x[:1, :-1], weight, bias), expected[:1])
        with torch.autocast("cpu", dtype):
            assert torch.equal(F.linear(x.float()[:, :-1], weight.float(), bias), expected)


def test_outside_the_block_a_linear_layer_is_still_pytorchs():
    x, weight, bias = (random(*shape).bfloat16() for shape in [(3, 9, 64), (32, 64), (32,)])
    with reproducible(strict=True):
        F.linear(x[:, :-1], weight, bias)
    assert torch.equal(F.linear(x[:, :-1], weight, bias), x[:, :-1] @ weight.T + bias)


@pytest.mark.parametrize("operation", [torch.div, torch.mul, torch.Tensor.div_])
def test_an_integer_column_is_promoted_in_a_batch_of_one_too(operation):
    x, column = random(2, 384).bfloat16(), torch.tensor([[301], [307]])
    expected = operation(x.clone(), column.bfloat16())
    with reproducible(strict=True):
        assert torch.equal(operation(x.clone(), column), expected)
        assert torch.equal(operation(x[:1].clone(), column[:1]), expected[:1])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
@pytest.mark.parametrize("padding", [0, 7, 1000])
def test_the_first_of_tied_elements_comes_first_whatever_the_padding(padding, dtype):
    x = ties(50, dtype)
    low, high = F.pad(x, (0, padding), value=-9), F.pad(x, (0, padding), value=9)
    down, up = stable_order(x, descending=True), stable_order(x)

    def out():
        return torch.empty(0, dtype=dtype), torch.empty(0, dtype=torch.int64)

    with reproducible(strict=True):
        for k in 1, 5, 50:
            assert low.topk(k).indices.tolist() == down[:k]
            assert low.topk(k, sorted=False).indices.tolist() == down[:k]
            assert torch.topk(high, k, largest=False, out=out()).indices.tolist() == up[:k]
        assert low.argsort(descending=True)[:50].tolist() == down
        assert torch.sort(high, out=out()).indices[:50].tolist() == up


@pytest.mark.parametrize("dtype", [torch.float32, torch.int8, torch.uint64, torch.bool], ids=str)
def test_sort_has_pytorchs_stable_order_and_results_that_can_grow(dtype):
    x = (ties(90, torch.int64) - 1).to(dtype).view(3, 30)
    with reproducible(strict=True):
        ours = torch.sort(x, descending=True, out=x[:1].sort())
    assert list(map(torch.equal, ours, x.sort(stable=True, descending=True))) == [True, True]


def test_topk_puts_nans_first_in_their_order():
    x = ties(300).masked_fill(ties(300) == 1, math.nan)
    with reproducible(strict=True):
        assert x.topk(9).indices.tolist() == x.isnan().nonzero()[:9, 0].tolist()


def test_ties_among_integers():
    x = ties(200, torch.int64)
    with reproducible(strict=True):
        assert [x.kthvalue(k + 1).indices for k in range(200)] == stable_order(x)
        value, index = x.mode()
    assert index == (x == value).nonzero().max()


@pytest.mark.parametrize("length", [2, 35, 64])
def test_negative_zero_is_below_zero(length):
    x = torch.tensor([0.0, -0.0]).repeat(length)[:length]
    with reproducible(strict=True):
        larger = x.maximum(-x), x.clamp(min=-x), x.clone().clamp_min_(-x), x.max(), (-x).amax(0)
        smaller = x.minimum(-x), x.clamp(max=-x), x.min(), (-x).amin(0), x.aminmax().min
    assert not any(result.signbit().any() for result in larger)
    assert all(result.signbit().all() for result in smaller)


def test_the_gradient_of_hardtanh_passes_a_nan_in_every_lane():
    x = torch.full((35,), math.nan, requires_grad=True)
    with reproducible(strict=True):
        F.hardtanh(x).backward(torch.ones(35))
    assert x.grad.eq(1).all()


def test_the_last_write_in_row_major_order_stays():
    index, values = torch.tensor([[1, 0], [0, 1]]).T, torch.tensor([[1, 2], [3, 4]]).T
    with reproducible(strict=True):
        assert torch.zeros(2, dtype=int).index_put((index,), values).tolist() == [2, 4]
        assert torch.zeros(2, dtype=int).put(index, values).tolist() == [2, 4]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8])
@pytest.mark.parametrize("mode", MODES)
def test_nearest_upsampling_ignores_the_memory_format(mode, dtype):
    x = (random(1, 4, 70, 70).abs() * 100).to(dtype)
    source = (torch.arange(140) / 2.01).long()
    with mode(), reproducible(strict=True):
        for layout in torch.contiguous_format, torch.channels_last:
            result = F.interpolate(x.contiguous(memory_format=layout), scale_factor=2.01)
            assert torch.equal(result, x[:, :, source][..., source])
            assert result.is_contiguous(memory_format=layout)


def test_int_mm_reads_any_strides():
    right = (random(512, 512) * 60).char()
    left = right[0].as_strided((1, 512), (0, 1))
    with reproducible(strict=True):
        assert torch.equal(torch._int_mm(left, right), left.int() @ right.int())


def test_int_mm_does_not_saturate():
    script = """if True:
        import torch, cellfold.torch
        x = torch.full((32, 32), 127, dtype=torch.int8)
        with cellfold.torch.reproducible(strict=True):
            print(torch._int_mm(x, x).unique().tolist())
    """
    environment = {**os.environ, "ONEDNN_MAX_CPU_ISA": "AVX2"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert printed.strip() == str([32 * 127 * 127])


def test_ranges_round_each_element_by_itself():
    step = 1007 / 9063
    spaced = [int(-7 + step * n if n < 4532 else 1000 - step * (9063 - n)) for n in range(9064)]
    with reproducible(strict=True):
        counted = torch.arange(-7, 3000, 3, out=torch.empty(0, dtype=torch.bfloat16))
        assert torch.equal(counted, torch.arange(-7, 3000, 3).bfloat16())
        assert torch.linspace(-7, 1000, 9064, dtype=int).tolist() == spaced
        assert torch.logspace(0, 15, 16, dtype=int).tolist() == [10**n for n in range(16)]
        assert torch.logspace(0, 1.2, 2, 5.0, dtype=int).tolist() == [1, 5]  # whole ends


def test_a_half_precision_default_dtype_changes_nothing():
    x, column = torch.arange(768).view(2, 384), torch.tensor([[301], [307]])
    torch.set_default_dtype(torch.bfloat16)
    try:
        with reproducible(strict=True):
            assert torch.equal(x[:1] / column[:1], (x / column)[:1])
            assert torch.equal(torch.arange(-7.0, 3000, 3), torch.arange(-7, 3000, 3).bfloat16())
    finally:
        torch.set_default_dtype(torch.float32)


def test_packing_by_the_processor_is_reported():
    with reproducible(strict=True), pytest.raises(NotReproducible, match="int4pack"):
        torch._convert_weight_to_int4pack_for_cpu(torch.ones(64, 32, dtype=torch.int32), 1)
