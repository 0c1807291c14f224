"""Compiled kernels on disk. A cache that is missing, damaged or read-only only costs time."""

import contextlib
import functools
import hashlib
import os
import platform
from collections.abc import Callable
from pathlib import Path

from cellfold.base.atomic import replacing

_PACKAGE = Path(__file__).parent.parent


def _stamps() -> dict[Path, int]:
    """When each file that a key may be made from was last written."""
    files = (*_PACKAGE.glob("backend/**/*.py"), _PACKAGE / "plan" / "tiles.py")
    return {file: file.stat().st_mtime_ns for file in files}


_STAMPS_AT_IMPORT = _stamps()


def folder() -> Path:
    """`CELLFOLD_CACHE`, or else `cellfold` in the user's cache folder."""
    if chosen := os.environ.get("CELLFOLD_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "cellfold")


@functools.cache
def fingerprint(*sources: str) -> str:
    """A hash of source files of this package, so that an edit to any one makes a new key."""
    return _checksum(b"".join((_PACKAGE / source).read_bytes() for source in sources)).hex()


def remember(key: str, make: Callable[[], bytes]) -> bytes:
    """What is stored under a key for this version of LLVM, made and stored if need be."""
    from llvmlite import __version__ as llvmlite_version

    if _stamps() != _STAMPS_AT_IMPORT:
        return make()  # After an upgrade or an edit, keys describe other code than is running.
    key = f"{key} {llvmlite_version} {platform.machine()}"
    if (code := _read(key)) is None:
        code = make()
        _write(key, code)
    return code


def _read(key: str) -> bytes | None:
    try:
        stored = _path(key).read_bytes()
    except OSError:
        return None
    checksum, code = stored[:32], stored[32:]
    return code if checksum == _checksum(code) else None


def _write(key: str, code: bytes) -> None:
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
        with replacing(_path(key)) as draft:
            draft.write(_checksum(code) + code)


def _path(key: str) -> Path:
    return folder() / f"{_checksum(key.encode()).hex()[:40]}.kernel"


def _checksum(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()
