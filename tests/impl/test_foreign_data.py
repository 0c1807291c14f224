"""Data that other libraries made, or will read."""

import ctypes
import pickle

import numpy as np
import pytest
import safetensors.numpy

import cellfold as cf
from impl.tensor_cases import DTYPES

BYTES = np.uint8([[0, 1, 2], [255, 128, 0]])
TRUTHS = BYTES != 0


class Exporter:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__


@pytest.mark.parametrize(
    "use",
    [
        cf.tensor,
        lambda x: cf.tensor(x, dtype="bool"),
        lambda x: cf.tensor(Exporter(x)),
        lambda x: cf.tensor(np.broadcast_to(x.T[::-1], (4, 3, 2))),
        lambda x: cf.from_storage((6,), x),
        lambda x: cf.from_storage((6,), x.tobytes(), dtype="bool"),
        lambda x: cf.full((2,), x[0, 2, ...]),
        lambda x: cf.pad(TRUTHS, (1, 1), (0, 0), value=x[0, 2, ...]),
        lambda x: cf.concat([x, x], 0),
        lambda x: cf.transpose(x, (1, 0)),
        lambda x: cf.where(TRUTHS, x, x),
        lambda x: cf.astype(x, "int32"),
        lambda x: cf.apply(TRUTHS, lambda y: y & x[0, 2, ...]),
        lambda x: cf.compile(lambda y: cf.flip(y, 0))(x),
        lambda x: cf.compile(lambda y: y & np.broadcast_to(x[0, 2, ...], (2, 3)))(TRUTHS),
    ],
)
def test_any_byte_but_zero_is_the_same_true(use):
    got, expected = use(BYTES.copy().view(bool)), use(TRUTHS.copy())
    assert got.digest() == expected.digest()
    assert got.numpy().tobytes() == expected.numpy().tobytes()


def test_files_and_pickles_hold_the_same_true(tmp_path):
    odd, expected = BYTES.view(bool), cf.tensor(TRUTHS)
    np.save(tmp_path / "x.npy", odd)
    np.savez(tmp_path / "x.npz", x=odd)
    safetensors.numpy.save_file({"x": odd}, tmp_path / "x.safetensors")
    for path in list(tmp_path.iterdir()):
        assert cf.load(path).digest() == expected.digest()
        cf.save(path, odd)
        assert TRUTHS.tobytes() in path.read_bytes()
    stored = pickle.dumps(expected).replace(TRUTHS.tobytes(), BYTES.tobytes())
    assert BYTES.tobytes() in stored
    assert pickle.loads(stored).digest() == expected.digest()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("copy", "flags"), [(True, 0b10), (None, 0b10), (False, 0b01)])
def test_a_dlpack_export_says_whether_it_is_copied_or_read_only(dtype, copy, flags):
    capsule = cf.full((3,), 1, dtype=dtype).__dlpack__(max_version=(1, 0), copy=copy)
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    address = pointer_of(capsule, b"dltensor_versioned")
    assert ctypes.c_uint64.from_address(address + 24).value == flags


@pytest.mark.parametrize(
    ("name", "spellings"),
    [
        ("float16", "fp16 F16 half torch.half np.float16 f2"),
        ("bfloat16", "bf16 BF16 BFloat16 torch.bfloat16 ml_dtypes.bfloat16"),
        ("float32", "f32 FP32 Float32 numpy.float32 jnp.float32 torch.float f4 f"),
        ("float64", "f64 fp64 Double float torch.double f8"),
        ("int32", "i32 INT32 torch.int i4"),
        ("int64", "I64 int torch.long i8"),
        ("bool", "Bool np.bool_ torch.bool ?"),
    ],
)
def test_a_dtype_has_its_usual_names(name, spellings):
    for spelling in [*spellings.split(), f" {name}\n"]:
        assert cf.tensor([1], dtype=spelling).dtype.name == name


@pytest.mark.parametrize("text", ["(2,", "f4,(", "(2,)f4", "1 2f", "", "a", "fp8", "F", "é"])
def test_text_that_is_no_dtype_is_refused(text):
    with pytest.raises(cf.DTypeMismatch, match="is not supported"):
        cf.astype([1.0], text)
