"""The disk cache of kernels."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import cellfold
from cellfold.backend import cache


def test_an_entry_is_made_once(tmp_path, monkeypatch):
    monkeypatch.setenv("CELLFOLD_CACHE", str(tmp_path / "new"))
    assert cache.remember("key", lambda: b"first") == b"first"
    assert cache.remember("key", lambda: b"second") == b"first"
    assert cache.remember("another key", lambda: b"second") == b"second"


def test_a_damaged_entry_is_made_again(tmp_path, monkeypatch):
    monkeypatch.setenv("CELLFOLD_CACHE", str(tmp_path))
    cache.remember("key", lambda: b"first")
    (entry,) = tmp_path.iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cache.remember("key", lambda: b"second") == b"second"


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("CELLFOLD_CACHE", str(tmp_path / "file" / "cache"))
    assert cache.remember("key", lambda: b"code") == b"code"


def test_the_cache_is_left_alone_once_the_sources_have_changed(tmp_path, monkeypatch):
    monkeypatch.setenv("CELLFOLD_CACHE", str(tmp_path))
    cache.remember("stored", lambda: b"new code")
    monkeypatch.setattr(cache, "_STAMPS_AT_IMPORT", {})
    assert cache.remember("stored", lambda: b"old code") == b"old code"
    cache.remember("not stored", lambda: b"old code")
    assert len(list(tmp_path.iterdir())) == 1


def test_a_read_only_install_with_no_cache_runs_and_writes_nothing(tmp_path):
    package = shutil.copytree(Path(cellfold.__file__).parent, tmp_path / "cellfold")
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    for path in before:
        path.chmod(0o555)
    script = (
        "import cellfold as cf; a = cf.full((20, 20), 2.0); "
        "print(cf.__file__, cf.sum(a @ a).item(), cf.sum(a[0] @ a).item())"
    )
    nowhere = {"CELLFOLD_CACHE": str(package / "py.typed" / "cache"), "PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output(
        [sys.executable, "-c", script],
        env={**os.environ, **nowhere, "PYTHONDONTWRITEBYTECODE": "1"},
        cwd=tmp_path,
        text=True,
    )
    assert printed == f"{package / '__init__.py'} 32000.0 1600.0\n"
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == before


def test_the_users_folder_and_variables_do_not_reach_the_compiler(tmp_path):
    (tmp_path / ".numba_config.yaml").write_text("disable_jit: 1\n")
    (tmp_path / "numba.py").write_text("raise SystemExit('a benchmark of the same name')\n")
    theirs = {"NUMBA_DISABLE_JIT": "1", "PYTHONWARNINGS": "error"}
    script = "from cellfold.backend.matmul import product; print(b'define' in product._run_numba())"
    printed = subprocess.check_output(
        [sys.executable, "-c", script], env={**os.environ, **theirs}, cwd=tmp_path, text=True
    )
    assert printed == "True\n"
