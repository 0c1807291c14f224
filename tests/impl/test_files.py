import io
import json
import os
import pickle
import struct
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import cellfold as cf

SUFFIXES = [".npy", ".npz", ".safetensors"]
DTYPES = ["bool", "int32", "int64", "float16", "float32", "float64"]
SAMPLES = Path(__file__).parents[1] / "samples"
GRID = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def noise(shape, dtype):
    """Arbitrary bits, so NaN payloads and subnormals are among them."""
    dtype = np.dtype(dtype)
    size = int(np.prod(shape)) * dtype.itemsize
    raw = np.random.default_rng(0).integers(0, 2 if dtype.kind == "b" else 256, size, np.uint8)
    return raw.view(dtype).reshape(shape)


def assert_holds(tensor, array):
    assert (tensor.shape, tensor.dtype) == (array.shape, array.dtype)
    assert tensor.numpy().tobytes() == array.tobytes()


def npy_claiming(shape, data=b""):
    stream = io.BytesIO()
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(stream, header)
    return stream.getvalue() + data


def claiming(suffix, shape):
    """A file with four bytes of values, whatever its header says."""
    if suffix == ".npy":
        return npy_claiming(shape, bytes(4))
    if suffix == ".npz":
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("x.npy", npy_claiming(shape, bytes(4)))
        return stream.getvalue()
    header = json.dumps({"x": {"dtype": "F32", "shape": shape, "data_offsets": [0, 4]}}).encode()
    return struct.pack("<Q", len(header)) + header + bytes(4)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_bit_comes_back(tmp_path, suffix, dtype):
    for shape in [(), (0,), (3, 0, 2), (7, 90)]:
        cf.save(tmp_path / f"x{suffix}", noise(shape, dtype))
        assert_holds(cf.load(tmp_path / f"x{suffix}"), noise(shape, dtype))


def test_bfloat16_needs_safetensors(tmp_path):
    values = noise((5, 50), ml_dtypes.bfloat16)
    cf.save(tmp_path / "x.safetensors", values)
    assert_holds(cf.load(tmp_path / "x.safetensors"), values)
    for suffix in [".npy", ".npz"]:
        with pytest.raises(cf.FileFault, match=r"bfloat16.*\.safetensors"):
            cf.save(tmp_path / f"x{suffix}", values)
    assert os.listdir(tmp_path) == ["x.safetensors"]


@pytest.mark.parametrize("array", [np.asfortranarray(GRID), GRID.astype(">f4"), GRID[:, ::-1]])
def test_layout_byte_order_and_compression_do_not_show(tmp_path, array):
    expected = np.ascontiguousarray(array, np.float32)
    np.save(tmp_path / "theirs.npy", array)
    np.savez_compressed(tmp_path / "theirs.npz", x=array)
    for suffix in SUFFIXES:
        cf.save(tmp_path / f"ours{suffix}", array)
    for path in tmp_path.iterdir():
        assert_holds(cf.load(path), expected)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_npy_version_loads(tmp_path, version):
    with open(tmp_path / "x.npy", "wb") as stream:
        np.lib.format.write_array(stream, GRID, version)
    assert_holds(cf.load(tmp_path / "x.npy"), GRID)


@pytest.mark.parametrize(
    ("suffix", "reader"), [(".npz", np.load), (".safetensors", safetensors.numpy.load_file)]
)
def test_named_tensors(tmp_path, suffix, reader):
    path = tmp_path / f"x{suffix}"
    arrays = {"file": GRID, "layer/0.wé": GRID[0], "a.npy": GRID[1]}
    cf.save(path, arrays)
    theirs = dict(reader(path))
    for name, array in arrays.items():
        assert_holds(cf.load(path, name), array)
        assert np.array_equal(theirs[name], array)
    for name in ["absent", None]:
        with pytest.raises(cf.MissingName, match=r"holds a\.npy, file, layer/0\.wé") as info:
            cf.load(path, name)
        assert set(info.value.present) == set(arrays)


def test_npy_has_no_names(tmp_path):
    cf.save(tmp_path / "x.npy", GRID)
    with pytest.raises(cf.MissingName, match="load: no tensor named x"):
        cf.load(tmp_path / "x.npy", "x")
    with pytest.raises(cf.FileFault, match="one tensor"):
        cf.save(tmp_path / "x.npy", {"x": GRID})


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_file_cut_anywhere_is_a_fault(tmp_path, suffix):
    path = tmp_path / f"x{suffix}"
    cf.save(path, GRID[0])
    whole = path.read_bytes()
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(cf.FileFault):
            cf.load(path)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("shape", [(2**40,), (2**62, 2**62), (-1,), (0, 2**62), (1,) * 33])
def test_an_absurd_header_is_a_fault(tmp_path, suffix, shape):
    path = tmp_path / f"x{suffix}"
    path.write_bytes(claiming(suffix, (1,)))
    assert cf.load(path).tolist() == [0.0]
    path.write_bytes(claiming(suffix, shape))
    with pytest.raises(cf.FileFault):
        cf.load(path)


def test_a_corrupt_member_is_a_fault(tmp_path):
    path = tmp_path / "x.npz"
    cf.save(path, GRID)
    path.write_bytes(path.read_bytes().replace(GRID.tobytes(), (GRID + 1).tobytes()))
    with pytest.raises(cf.FileFault, match="CRC"):
        cf.load(path)


class Tripwire:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_pickles_are_never_run(tmp_path):
    objects = np.array([Tripwire(tmp_path / "ran")], object)
    np.save(tmp_path / "objects.npy", objects)
    np.savez(tmp_path / "objects.npz", objects)
    for suffix in SUFFIXES:
        (tmp_path / f"pickle{suffix}").write_bytes(pickle.dumps(objects))
    for path in list(tmp_path.iterdir()):
        with pytest.raises(cf.FileFault, match="pickled" if path.stem == "objects" else "valid"):
            cf.load(path)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_an_unsupported_dtype_spoils_only_its_own_tensor(tmp_path, suffix):
    path, arrays = tmp_path / f"x{suffix}", {"good": GRID, "bad": np.zeros(3, np.uint8)}
    np.savez(path, **arrays) if suffix == ".npz" else safetensors.numpy.save_file(arrays, path)
    assert_holds(cf.load(path, "good"), GRID)
    with pytest.raises(cf.DTypeMismatch, match="uint8"):
        cf.load(path, "bad")


def test_paths_that_name_no_tensor_file(tmp_path):
    with pytest.raises(cf.FileFault) as info:
        cf.load(tmp_path / "absent.npy")
    assert str(info.value) == f"load: file {tmp_path / 'absent.npy'} does not exist"
    (tmp_path / "folder.npy").mkdir()
    for name, why in [("folder.npy", "not a regular file"), ("x.txt", "must end in")]:
        with pytest.raises(cf.FileFault, match=why):
            cf.load(tmp_path / name)
        with pytest.raises(cf.FileFault, match=why):
            cf.save(tmp_path / name, GRID)
    with pytest.raises(cf.FileFault, match="cannot be written"):
        cf.save(tmp_path / "absent" / "x.npy", GRID)
    with pytest.raises(cf.FileFault, match="not a path"):
        cf.save(GRID, "x.npy")


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_refused_rather_than_waited_on(tmp_path):
    os.mkfifo(tmp_path / "x.npy")
    with pytest.raises(cf.FileFault, match="not a regular file"):
        cf.load(tmp_path / "x.npy")


def test_a_sticky_load_fails_later(tmp_path):
    with cf.context(errors="sticky"):
        failed = cf.load(tmp_path / "absent.npy")
        cleared, problem = failed.check()
        assert isinstance(problem, cf.FileFault)
        assert cleared.tolist() == []
        with pytest.raises(cf.FileFault, match="load: "):
            cf.save(tmp_path / "x.npz", {"good": GRID, "bad": failed})
    assert os.listdir(tmp_path) == []


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_full_disk_leaves_the_old_file_whole(tmp_path, suffix):
    resource = pytest.importorskip("resource")
    path, large = tmp_path / f"x{suffix}", cf.tensor(np.zeros(10**4, np.float32))
    cf.save(path, GRID)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(cf.FileFault, match="cannot be written"):
            cf.save(path, large)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert_holds(cf.load(path), GRID)
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.parametrize(
    ("suffix", "name"), [(".npz", 3), (".npz", "a\0b"), (".safetensors", "__metadata__")]
)
def test_names_that_would_not_come_back_are_refused(tmp_path, suffix, name):
    with pytest.raises(cf.FileFault, match="name"):
        cf.save(tmp_path / f"x{suffix}", {name: GRID})
    assert os.listdir(tmp_path) == []


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_saving_keeps_links_modes_and_loaded_tensors(tmp_path, suffix):
    path, link = tmp_path / f"x{suffix}", tmp_path / f"link{suffix}"
    cf.save(path, GRID)
    (tmp_path / "usual").touch()
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode
    before = cf.load(path)
    path.chmod(0o640)
    link.symlink_to(path)
    cf.save(link, GRID + 1)
    assert link.is_symlink()
    assert path.stat().st_mode & 0o777 == 0o640
    assert_holds(cf.load(path), GRID + 1)
    path.write_bytes(b"")
    assert_holds(before, GRID)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_saved_samples_still_load(suffix):
    assert_holds(cf.load(SAMPLES / f"grid{suffix}"), GRID)


@pytest.mark.parametrize(
    ("asked", "first"),
    [
        (None, "layers.0.weight"),
        ("layers.4321.wieght", "layers.4321.weight"),
        ("model.Layers.77.weight", "layers.77.weight"),
    ],
)
def test_of_many_names_only_the_nearest_are_listed(tmp_path, asked, first):
    cf.save(path := tmp_path / "x.safetensors", {f"layers.{n}.weight": GRID for n in range(5000)})
    with pytest.raises(cf.MissingName, match=rf"holds {first}, .* and 4980 more\)") as info:
        cf.load(path, asked)
    assert (str(info.value).count(", layers."), len(info.value.present)) == (19, 5000)
