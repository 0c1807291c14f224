"""The definitions agree with NumPy wherever NumPy defines the bits, and with worked examples."""

import ml_dtypes
import numpy as np
import pytest

import cellfold_spec as spec
from cellfold_spec import Refusal, bands, status
from cellfold_spec.arithmetic import same_bits
from cellfold_spec.bands import Fork, Rows
from cellfold_spec.problems import invalid_argument, invalid_shape, shape_mismatch

DTYPES = ["float32", "float64", "float16", ml_dtypes.bfloat16, "int32", "int64"]
GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
PADS = ((1, 0), (0, 4), (2, 1))
BEFORE, AFTER = zip(*PADS, strict=True)


def noise(dtype, shape=(2, 3, 4), seed=0):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8).view(dtype).reshape(shape)


@pytest.mark.parametrize("dtype", DTYPES)
def test_layout_is_numpys(dtype):
    x = noise(dtype)
    x.view(f"i{x.itemsize}")[0, 0, :2] = -1, np.iinfo(f"i{x.itemsize}").min  # a NaN and -0.0
    pairs = [
        (spec.copy(x), x),
        (spec.reshape(x, (4, 6)), x.reshape(4, 6)),
        (spec.transpose(x, (-1, 0, 1)), x.transpose(2, 0, 1)),
        (spec.flip(x, -2), x[:, ::-1]),
        (spec.slice(x, 2, 1, 2, 2), x[..., 1::2]),
        (spec.slice(x, 0, 2, 0), x[2:]),
        (spec.broadcast_to(x[:, :1], (2, 2, 5, 4)), np.broadcast_to(x[:, :1], (2, 2, 5, 4))),
        (spec.upsample_nearest(x, 3), x.repeat(3, 1).repeat(3, 2)),
        (spec.set_slice(x, 1, 1, x[:, :1]), x[:, [0, 0, 2]]),
        (spec.concat([x, x[:, :0], x[:, 1:]], -2), x[:, [0, 1, 2, 1, 2]]),
        (spec.pad(x, BEFORE, AFTER, value=7), np.pad(x, PADS, constant_values=7)),
        (spec.pad(x, BEFORE, AFTER, mode="edge"), np.pad(x, PADS, "edge")),
        (spec.where(GRID > 9, x, x[::-1]), np.where(GRID > 9, x, x[::-1])),
        (spec.from_storage((6, 4), x.ravel()), x.reshape(6, 4)),
    ]
    assert [place for place, pair in enumerate(pairs) if not same_bits(*pair)] == []


@pytest.mark.parametrize("dtype", DTYPES)
def test_elementwise_is_numpys_with_one_nan(dtype):
    x, y = noise(dtype, (20, 1)), noise(dtype, (20,), seed=1)
    names = ["add", "subtract", "multiply", "maximum", "minimum", "negative", "abs", "equal"]
    names += ["not_equal", "less", "less_equal", "greater", "greater_equal"]
    for name in names + (["divide", "sqrt"] if x.dtype.kind != "i" else []):
        operands = (x, y)[: getattr(np, name).nin]
        with np.errstate(all="ignore"):
            expected = getattr(np, name)(*operands)
            if expected.dtype.kind not in "bi":
                expected[expected != expected] = np.nan
        assert same_bits(getattr(spec, name)(*operands), expected), name


def test_signed_zeros_and_nans():
    zeros, nan = np.float32([0.0, -0.0]), np.uint32([0xFFC00001]).view(np.float32)
    assert not np.signbit(spec.maximum(zeros, zeros[::-1])).any()
    assert np.signbit(spec.minimum(zeros, zeros[::-1])).all()
    assert not np.signbit(spec.sum(zeros[1:], 0))
    for result in [spec.add(nan, 1), spec.negative(nan), spec.maximum(1, nan), spec.min(nan, 0)]:
        assert result.view(np.uint32) == 0x7FC00000


def test_folds():
    assert spec.sum(np.float32([[1e8, 1, -1e8], [1e8, -1e8, 1]]), 1).tolist() == [0, 1]
    assert spec.sum(np.float16([2048, 1, 1]), 0) == 2050
    assert spec.reduce_axis(np.int32([1, 2, 3]), 0, lambda total, x: 10 * total + x, 9) == 9123
    assert spec.max(GRID[:0, 0], 0).tolist() == [-np.inf] * 4
    assert same_bits(spec.min(GRID, -2), GRID.min(1))


def test_functions_and_constructors():
    assert same_bits(spec.apply_indexed(GRID * 0, lambda at, x: x + at), GRID)
    assert same_bits(spec.apply(GRID, lambda x: x > 3), GRID > 3)
    assert same_bits(spec.combine(1, GRID, lambda x, y: x - y), 1 - GRID)
    assert same_bits(spec.from_list((2, 3, 4), [float(at) for at in range(24)]), GRID)
    assert spec.full((), 1 + 2**-8 + 2**-40, dtype=ml_dtypes.bfloat16) == 1 + 2**-7


@pytest.mark.parametrize(
    ("refusal", "call"),
    [
        (Refusal.SHAPE_MISMATCH, lambda: spec.reshape(GRID, (-1, -24))),
        (Refusal.SHAPE_MISMATCH, lambda: spec.broadcast_to(GRID[:1], (3, 4))),
        (Refusal.SHAPE_MISMATCH, lambda: spec.set_slice(GRID, 0, 0, GRID[:0, :1])),
        (Refusal.SHAPE_MISMATCH, lambda: spec.add(GRID, GRID.T)),
        (Refusal.INVALID_ARGUMENT, lambda: spec.transpose(GRID, (0, 2, -1))),
        (Refusal.INVALID_ARGUMENT, lambda: spec.slice(GRID, 0, 0, 0, 0)),
        (Refusal.INVALID_ARGUMENT, lambda: spec.slice(GRID, 2, 0, 3, 2)),
        (Refusal.INVALID_ARGUMENT, lambda: spec.concat([], 0)),
        (Refusal.INVALID_ARGUMENT, lambda: spec.pad(GRID[:0], BEFORE, AFTER, mode="edge")),
        (Refusal.INVALID_ARGUMENT, lambda: spec.sum(spec.full((), 1.0), 0)),
        (Refusal.INVALID_ARGUMENT, lambda: spec.from_list((2,), [1.0])),
        (Refusal.INVALID_SHAPE, lambda: spec.from_storage((2,), GRID)),
        (Refusal.DTYPE_MISMATCH, lambda: spec.add(GRID, GRID.astype(np.float64))),
        (Refusal.DTYPE_MISMATCH, lambda: spec.add(np.int32([1]), 0.5)),
        (Refusal.DTYPE_MISMATCH, lambda: spec.divide(np.int32([1]), 1)),
    ],
)
def test_refusals(refusal, call):
    with pytest.raises(spec.Refused) as info:
        call()
    assert info.value.refusal == refusal


def test_band_plans():
    assert [end - first for first, end in bands.leaves(bands.row_plan(0, 5, 2))] == [1, 1, 1, 2]
    assert bands.row_plan(0, 7, 1) == Fork(Rows(0, 3), Rows(3, 7))
    assert bands.image_plan(3, 2, 0) == Fork(Rows(0, 2), Fork(Rows(2, 4), Rows(4, 6)))
    assert bands.image_plan(0, 2, 3) == Rows(0, 0)
    images = GRID.reshape(2, 2, 3, 2)
    assert same_bits(bands.split(images, bands.image_plan(2, 3, 1))[3], images[1, :, 1:])


def test_status():
    early, late = shape_mismatch("add", (2, 3), ()), invalid_shape("full", (-1,))
    usable, failed = status.State(GRID, 1), status.State(GRID[0], 3, early)
    assert status.after([usable, failed], late) == status.State(GRID, 3, early)
    assert status.check(status.reject(failed, "mine")) == (status.State(GRID[0], 3), early)
    assert status.reject(usable, "mine").problem == invalid_argument("mine", (2, 3, 4))
    assert status.text(early) == "add: shapes [2, 3] and [] do not match"
