"""The disk cache of kernels."""

import io
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import cellfold
from cellfold.backend import cache, native, progress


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


def test_a_terminal_is_told_of_slow_compiling_and_left_as_it_was(monkeypatch):
    class Stream(io.StringIO):
        def isatty(self):
            return self.is_terminal

    def written(seconds_so_far, is_terminal=True):
        stream = Stream()
        stream.is_terminal = is_terminal
        monkeypatch.setattr(progress, "_seconds", [seconds_so_far])
        for name in ("stderr", "__stderr__"):
            monkeypatch.setattr(sys, name, stream)
        native._compile(SimpleNamespace(source=lambda: "define void @body(ptr %w) { ret void }"))
        return stream.getvalue()

    monkeypatch.setenv("TERM", "xterm")
    assert re.fullmatch("\x1b7.*compiling kernel 2, .*\x1b8\x1b\\[K", written(1.0))
    assert written(0.1) == written(1.0, is_terminal=False) == ""


def test_the_users_folder_and_variables_do_not_reach_another_interpreter(tmp_path):
    (tmp_path / "this.py").write_text("raise SystemExit('a script of the same name')\n")
    script = (
        "import subprocess; from cellfold.base.interpreter import *; "
        "subprocess.run(python_command('this'), env=python_environment(), check=True); "
        "print('PYTHONWARNINGS' in python_environment())"
    )
    theirs = {**os.environ, "PYTHONWARNINGS": "error"}
    printed = subprocess.check_output([sys.executable, "-c", script], env=theirs, cwd=tmp_path)
    assert printed.startswith(b"The Zen of Python")
    assert printed.endswith(b"False\n")
