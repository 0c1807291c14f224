"""A write that is cut short or killed loses nothing and leaves nothing."""

import contextlib
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import safetensors.numpy

import cellfold as cf
from cellfold.backend import cache
from cellfold_laws.usage import UsageError, write_text
from impl.tensor_cases import DTYPES, any_bits

resource = pytest.importorskip("resource")

SUFFIXES = [".npy", ".npz", ".safetensors"]
OLD = np.float32([1, 2, 3])


@contextlib.contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.fixture(params=["nameless", "named"])
def drafts(request, monkeypatch):
    if request.param == "named":
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)


@pytest.mark.usefixtures("drafts")
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("count", "step"), [(1000, 1), (5000, 97)])
def test_a_save_cut_short_at_any_byte_leaves_the_old_file(tmp_path, suffix, count, step):
    path, new = tmp_path / f"x{suffix}", cf.tensor(np.arange(count, dtype="f4"))
    cf.save(path, new)
    size = path.stat().st_size
    cf.save(path, OLD)
    old = path.read_bytes()
    for room in reversed(range(size)[::-step]):
        with pytest.raises(cf.FileFault, match="cannot be written"), room_for(room):
            cf.save(path, new)
        assert (path.read_bytes(), os.listdir(tmp_path)) == (old, [path.name])
    with room_for(size):
        cf.save(path, new)
    assert cf.load(path).digest() == new.digest()


def save_until(call, then, path, nameless=True):
    """Start a save in another process, which does `then` in place of a call of `os`."""
    code = f"""if True:
        import os, signal, cellfold as cf
        real = os.{call}
        os.{call} = lambda *arguments: ({then}, real(*arguments))
        {"" if nameless else "vars(os).pop('O_TMPFILE', None)"}
        cf.save({str(path)!r}, [7.0])
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", code], **pipes)


KILL = "os.kill(os.getpid(), signal.SIGKILL)"


@pytest.mark.skipif(not hasattr(os, "O_TMPFILE"), reason="needs files with no name")
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_killed_save_leaves_no_draft(tmp_path, suffix):
    cf.save(path := tmp_path / f"x{suffix}", OLD)
    with save_until("fsync", KILL, path) as process:
        assert process.wait() == -signal.SIGKILL
    assert (os.listdir(tmp_path), cf.load(path).tolist()) == ([path.name], OLD.tolist())


@pytest.mark.parametrize(("call", "nameless"), [("fsync", False), ("replace", True)])
def test_the_next_save_removes_an_abandoned_draft(tmp_path, call, nameless):
    with save_until(call, KILL, tmp_path / "x.npy", nameless) as process:
        assert process.wait() == -signal.SIGKILL
    assert len(os.listdir(tmp_path)) == 1
    cf.save(tmp_path / "y.npz", OLD)
    assert os.listdir(tmp_path) == ["y.npz"]


@pytest.mark.parametrize("nameless", [False, True])
def test_a_draft_in_use_is_left_alone(tmp_path, nameless):
    with save_until("replace", "print(flush=True), input()", tmp_path / "x.npy", nameless) as other:
        other.stdout.readline()
        cf.save(tmp_path / "x.npy", OLD)
        other.communicate(b"\n")
    assert (other.returncode, cf.load(tmp_path / "x.npy").tolist()) == (0, [7.0])


def test_another_machines_draft_is_removed_only_when_it_is_old(tmp_path):
    for name, hours in [(".cellfold-new.tmp", 1), (".cellfold-old.tmp", 25), (".other.tmp", 25)]:
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (time.time() - hours * 3600,) * 2)
    cf.save(tmp_path / "x.npy", OLD)
    assert sorted(os.listdir(tmp_path)) == [".cellfold-new.tmp", ".other.tmp", "x.npy"]


def test_safetensors_files_have_the_librarys_own_bytes(tmp_path):
    names = {"": (), "b": (3, 0), "a": (2, 3), 'é"\\\n\x01\x7f\u2028😀': (5,), "Z": (1,)}
    arrays = {
        f"{name}{np.dtype(dtype)}": any_bits(shape, dtype)
        for dtype in DTYPES
        for name, shape in names.items()
    }
    for some in [{}, {"": OLD}, arrays]:
        cf.save(tmp_path / "x.safetensors", some)
        assert (tmp_path / "x.safetensors").read_bytes() == safetensors.numpy.save(some)


def test_a_kernel_cut_short_or_killed_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("CELLFOLD_CACHE", str(tmp_path))
    with room_for(35):
        code = cache.remember("key", lambda: b"code")
    assert (code, os.listdir(tmp_path)) == (b"code", [])
    killed = f"import os, signal, cellfold.backend.cache as c; os.replace = lambda *_: {KILL}"
    done = subprocess.run([sys.executable, "-c", f"{killed}; c.remember('key', bytes)"])
    assert done.returncode == -signal.SIGKILL
    cache.remember("key", lambda: b"code")
    assert [path.suffix for path in tmp_path.iterdir()] == [".kernel"]


def test_a_report_cut_short_leaves_the_old_one(tmp_path):
    write_text(path := tmp_path / "report.json", "old")
    for room in range(len("the new one")):
        with pytest.raises(UsageError, match="cannot write"), room_for(room):
            write_text(path, "the new one")
        assert (path.read_text(), os.listdir(tmp_path)) == ("old", [path.name])


def test_a_report_may_go_to_a_stream(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reading:
        write_text(pipe, "text")
        assert reading.read() == "text"
    with open(tmp_path / "redirected", "w+") as file:
        write_text(f"/dev/fd/{file.fileno()}", "text")
        assert file.read() == "text"
