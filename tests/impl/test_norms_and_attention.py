"""The norms, attention and grouped convolution: as programs, and beside PyTorch."""

import functools
import tracemalloc

import numpy as np
import pytest

import cellfold as cf
import cellfold_laws
from impl.pinned.operands import DTYPES, ordinary

CASES = {
    "wide sum": (
        [(3, 5)],
        lambda x: cf.sum(x, 1, accumulator="float64"),
        lambda F, x: x.double().sum(1).to(x.dtype),
    ),
    "var": ([(3, 5)], lambda x: cf.var(x, 1, correction=1), lambda F, x: x.var(1)),
    "rms_norm": ([(3, 5), (5,)], cf.rms_norm, lambda F, x, w: F.rms_norm(x, (5,), w, 1e-5)),
    "group_norm": (
        [(2, 4, 3), (4,), (4,)],
        lambda x, w, b: cf.group_norm(x, 2, w, b),
        lambda F, x, w, b: F.group_norm(x, 2, w, b),
    ),
    "attention": (
        [(1, 4, 2, 3), (1, 2, 3, 3), (1, 2, 3, 3)],
        functools.partial(cf.attention, causal=True),
        lambda F, *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True),
    ),
    "conv2d": (
        [(1, 4, 4, 3), (4, 2, 2, 2), (4,)],
        functools.partial(cf.conv2d, dilation=2, groups=2),
        lambda F, *operands: F.conv2d(*operands, dilation=2, groups=2),
    ),
}


def operands(shapes, dtype="f32"):
    return [ordinary(str(n), shape, DTYPES[dtype]) for n, shape in enumerate(shapes)]


@pytest.mark.parametrize("name", CASES)
def test_the_lowered_program_validates(name):
    shapes, function, _ = CASES[name]
    program = cf.trace(function, *operands(shapes))
    assert cellfold_laws.validate(program, cf.bufferize(program)).ok


@pytest.mark.parametrize("dtype", ["f32", "f16"])
@pytest.mark.parametrize("name", CASES)
def test_pytorch_is_close_by_itself_and_equal_in_a_block(name, dtype):
    torch = pytest.importorskip("torch")
    from cellfold.torch import reproducible

    shapes, ours, theirs = CASES[name]
    arrays = operands(shapes, dtype)
    result, given = ours(*arrays).numpy(), [torch.nn.functional, *map(torch.tensor, arrays)]
    slack = 32 * np.finfo(result.dtype).eps
    np.testing.assert_allclose(result, theirs(*given), rtol=slack, atol=slack)
    with reproducible(strict=True):
        assert cf.tensor(theirs(*given)).digest() == cf.tensor(result).digest()


@pytest.mark.parametrize("spelling", ["float64", " Float64", "f64", np.float64])
def test_a_wide_sum_is_right_and_copies_nothing(spelling):
    ones = np.broadcast_to(np.float32(1), 2**24 + 4)
    cf.sum(ones, accumulator=spelling)  # compiles
    tracemalloc.start()
    try:
        assert cf.sum(ones, accumulator=spelling).item() == 2**24 + 4
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_a_wide_total_goes_straight_to_half_precision():
    just_past_a_tie = np.array([1, 2**-8, 2**-40], DTYPES["bf16"])
    assert cf.sum(just_past_a_tie, accumulator="float64").item() == 1 + 2**-7
    assert cf.sum(just_past_a_tie).item() == 1


def test_options_may_be_numpy_numbers():
    x = np.arange(12, dtype="float32").reshape(3, 4) / 7
    assert cf.var(x, correction=np.int64(1)).digest() == cf.var(x, correction=1).digest()
    ours = cf.attention(x, x, x, scale=1 / np.sqrt(16))
    assert ours.digest() == cf.attention(x, x, x, scale=0.25).digest()
