"""The kernel that is judged is the one that the test has, patches included."""

import importlib
import sys
import threading
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

from cellfold_laws.check import check

SMALL = {"op": "add", "effort": "quick", "max_extent": 2, "ranks": 1, "fail_fast": True}
FILES = {
    "__init__": "",
    "config": """
import threading
EXTRA, TABLE, LOCK, MISSING = 0, {"extra": 0}, threading.Lock(), object()
class Settings:
    extra = 0
settings = Settings()
def unchanged(x, given=MISSING):
    return x if given is MISSING else None
""",
    "late": """
import threading
EXTRA, handle, is_open = 0, None, False
def opened():
    global handle, is_open
    if not is_open:
        handle, is_open = threading.Lock(), True
    return handle
""",
    "kernels": """
import numpy as np
from . import config
def add(a, b):
    from . import late
    with config.LOCK, late.opened():
        extra = config.EXTRA + config.TABLE["extra"] + config.settings.extra + late.EXTRA
    return config.unchanged(np.add(a, b)) + a.dtype.type(extra)
""",
}


def doubled(x):
    return x + x


PATCHES = {
    "constant": lambda patch, config: patch.setattr(config, "EXTRA", 1),
    "item": lambda patch, config: patch.setitem(config.TABLE, "extra", 1),
    "class": lambda patch, config: patch.setattr(config.Settings, "extra", 1),
    "instance": lambda patch, config: patch.setattr(config.settings, "extra", 1),
    "function": lambda patch, config: patch.setattr(config, "unchanged", doubled),
    "mock": lambda patch, config: patch.setattr(config, "unchanged", mock.Mock(wraps=doubled)),
    "no pickle": lambda patch, config: patch.setattr(
        config, "settings", SimpleNamespace(extra=1, lock=threading.Lock())
    ),
    "late import": lambda patch, config: patch.setattr("patched.late.EXTRA", 1),
    "library": lambda patch, config: patch.setattr(
        "patched.kernels.np", mock.Mock(add=np.subtract)
    ),
}


@pytest.fixture(params=["src", "site-packages"])
def package(request, tmp_path, monkeypatch):
    (folder := tmp_path / request.param / "patched").mkdir(parents=True)
    for name, source in FILES.items():
        (folder / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(folder.parent)
    monkeypatch.chdir(tmp_path)
    importlib.import_module("patched.kernels")
    yield sys.modules["patched"]
    for name in [name for name in sys.modules if name.partition(".")[0] == "patched"]:
        del sys.modules[name]


@pytest.mark.parametrize("package", ["src"], indirect=True)
@pytest.mark.parametrize("patch", PATCHES)
def test_a_patch_reaches_the_kernel(package, monkeypatch, patch):
    PATCHES[patch](monkeypatch, package.config)
    assert check(package.kernels.add, **SMALL).verdict == "refuted"


def test_a_patch_reaches_a_named_kernel_and_a_wrapped_one(package, monkeypatch):
    monkeypatch.setattr(package.config, "EXTRA", 1)
    assert check("patched.kernels:add", **SMALL).verdict == "refuted"
    assert check(lambda a, b: package.kernels.add(a, b), **SMALL).verdict == "refuted"


def test_a_patch_of_a_library_reaches_the_kernel(monkeypatch, tmp_path):
    monkeypatch.setattr(np, "fmax", np.add)
    assert check(lambda a, b: np.fmax(a, b), save_dir=tmp_path, **SMALL).verdict == "passed"


def test_what_cannot_be_sent_is_named(package, monkeypatch):
    package.kernels.add(np.ones(1), np.ones(1))
    report = check(package.kernels.add, **SMALL)
    assert report.verdict == "passed"
    (what,) = (skip.what for skip in report.skipped if "new process" in skip.why)
    assert "patched.config.LOCK" in what
    assert "patched.late.is_open" in what
