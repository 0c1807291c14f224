"""The product's values, shapes and errors."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cellfold as cf
import cellfold_spec
from cellfold.backend import processor
from cellfold.backend.matmul.product import multiply
from cellfold_laws.generators.layouts import laid_out
from cellfold_laws.generators.products import LAYOUTS, any_shapes, valid_shapes


def f32(values):
    return np.array(values, np.float32)


def bits(tensor):
    return np.asarray(tensor).view(np.uint32).tolist()


def plain_fold(a, b):
    total = np.zeros((a.shape[0], b.shape[1]), a.dtype)
    for k in range(a.shape[1]):
        total = total + a[:, k : k + 1] * b[k]
    return total


def test_the_profiles_round_differently():
    a, b = [-1.0, 1 + 2**-12], [1 + 2**-11, 1 + 2**-12]
    assert cf.matmul(a, b).item() == 0
    assert cf.matmul(a, b, fused=True).item() == 2**-24


def test_the_fused_step_rounds_once():
    """Through float64, the sum first rounds to a tie, and then to the even neighbour."""
    a, b = f32([1 + 2**-23, 1 + 2**-15]), f32([1, (1 - 2**-15) * 2**-24])
    assert np.float32(float(a[0]) + float(a[1]) * float(b[1])) == np.float32(1 + 2**-22)
    assert cf.matmul(a, b, fused=True).item() == 1 + 2**-23
    assert cellfold_spec.matmul(a, b, fused=True).item() == 1 + 2**-23


def test_terms_are_taken_in_order():
    assert cf.matmul([1e8, 1.0, -1e8], [1.0] * 3).item() == 0
    assert cf.matmul([1e8, -1e8, 1.0], [1.0] * 3).item() == 1


def test_zeros_and_nans_have_fixed_bits():
    assert bits(cf.matmul([-0.0, -0.0], [1.0, 1.0])) == 0
    assert bits(cf.matmul([-1e-30], [1e-30], fused=True)) == 0x80000000
    assert bits(cf.matmul([np.inf], [0.0])) == 0x7FC00000
    assert bits(cf.matmul(np.empty((1, 0), "f4"), np.empty((0, 2), "f4"))) == [[0, 0]]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_halves_fold_in_float32(dtype):
    ones = np.ones(4096, dtype)
    result = cf.matmul(ones, ones)
    assert (result.dtype, result.item()) == (dtype, 4096)


@pytest.mark.parametrize(("dtype", "width"), [(np.int32, 32), (np.int64, 64)])
def test_integers_wrap(dtype, width):
    a = np.array([2 ** (width - 2)] * 2, dtype)
    assert cf.matmul(a, np.array([1, 1], dtype)).item() == -(2 ** (width - 1))


@pytest.mark.parametrize("instruction_set", processor.INSTRUCTION_SETS)
@pytest.mark.parametrize(
    "sizes",
    [
        *[(13, 600, 531), (9, 261, 7), (70, 300, 3), (4, 261, 3), (3, 5, 4)],
        *[(1, 4100, 19), (1, 19, 4200), (37, 523, 1)],
    ],
)
def test_every_tile_gives_the_fold_in_every_layout(instruction_set, sizes):
    (m, k, n), random = sizes, np.random.default_rng(0)
    a, b = random.standard_normal((m, k), "f4"), random.standard_normal((k, n), "f4")
    expected = bits(plain_fold(a, b))
    for left in LAYOUTS[:4]:
        for right in LAYOUTS[:4]:
            out = np.full((m, n), np.nan, "f4")
            multiply(out, laid_out(a, left), laid_out(b, right), instruction_set, False)
            assert bits(out) == expected, (left, right)


def test_a_left_operand_with_distant_terms_is_packed_rightly():
    random = np.random.default_rng(0)
    a, b = random.standard_normal((300, 67), "f4").T, random.standard_normal((300, 150), "f4")
    assert bits(cf.matmul(a, b)) == bits(plain_fold(a, b))


def test_byte_order_and_alignment_do_not_matter():
    a = np.random.default_rng(0).standard_normal((9, 9), "f4")
    unaligned = np.frombuffer(b"\0" + a.tobytes(), "f4", offset=1).reshape(9, 9)
    assert bits(cf.matmul(a.astype(">f4"), unaligned)) == bits(plain_fold(a, a))


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.tuples(any_shapes(6), any_shapes(6)) | valid_shapes(4), st.integers(0, 99))
def test_shapes_values_and_refusals_agree_with_torch(shapes, seed):
    torch = pytest.importorskip("torch")
    random = np.random.default_rng(seed)
    a, b = (np.asarray(random.integers(-8, 9, shape), "f4") for shape in shapes)
    x, y = (torch.tensor(operand, requires_grad=True) for operand in (a, b))
    try:
        expected = torch.matmul(x, y)
    except RuntimeError:
        with pytest.raises(cf.CellfoldError):
            cf.matmul(a, b)
        return
    np.testing.assert_array_equal(cf.matmul(a, b).numpy(), expected.detach().numpy(), strict=True)
    grad = np.asarray(random.integers(-8, 9, expected.shape), "f4")
    expected.backward(torch.tensor(grad))
    for ours, theirs in zip(cf.matmul_grads(a, b, grad), (x, y), strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs.grad.numpy(), strict=True)


@pytest.mark.parametrize(
    ("left", "right", "error", "text"),
    [
        ((), (2,), cf.RankMismatch, "shapes [] and [2] must both have at least one axis"),
        ((2, 1), (3, 2), cf.InnerDimensionMismatch, "inner extents of shapes [2, 1] and [3, 2]"),
        ((2, 1, 3), (4, 3, 1), cf.ShapeMismatch, "shapes [2, 1, 3] and [4, 3, 1] do not match"),
        ((2**24, 1), (1, 2**24), cf.InvalidShape, "shape [16777216, 16777216] is invalid"),
        ((1,) * 33, (1, 1), cf.InvalidShape, "is invalid"),
    ],
)
def test_bad_shapes_get_their_named_error_and_the_next_call_works(left, right, error, text):
    with pytest.raises(error) as raised:
        cf.matmul(np.broadcast_to(f32(1), left), np.broadcast_to(f32(1), right))
    assert str(raised.value).startswith("matmul: ")
    assert text in str(raised.value)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)
    assert cf.matmul([2.0], [3.0]).item() == 6


def test_dtypes_are_never_cast():
    for left, right in ("f4", "f8"), ("?", "?"), ("c8", "c8"):
        with pytest.raises(cf.DTypeMismatch):
            cf.matmul(np.ones(2, left), np.ones(2, right))
    with pytest.raises(cf.DTypeMismatch):
        cf.matmul_grads([1.0], [1.0], np.float64(1))
    with pytest.raises(cf.ShapeMismatch, match="grad"):
        cf.matmul_grads([1.0], [1.0], [1.0])


def test_rank_32():
    assert cf.matmul(np.ones((2,) + (1,) * 31, "f4"), [[3.0]]).numpy().ravel().tolist() == [3, 3]


def test_gradients_are_summed_in_row_major_order():
    grad = f32([1e8, 1, -1e8, 1]).reshape(2, 2, 1, 1)
    left, _ = cf.matmul_grads([[1.0]], np.ones((2, 2, 1, 1), "f4"), grad)
    assert left.tolist() == [[1]]
