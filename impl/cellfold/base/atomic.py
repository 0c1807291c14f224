"""Replacing a file in one step.

The new contents go to a draft in the same folder. Where the system allows, the draft has no name
until it is complete, so a killed writer leaves nothing. A writer holds a lock on its draft, by
which the next one tells that a named draft was abandoned.
"""

import itertools
import os
import platform
import stat
import sys
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

if sys.platform != "win32":
    import fcntl

_PREFIX, _SUFFIX = ".cellfold-", ".tmp"
_OUR_PREFIX = f"{_PREFIX}{zlib.crc32(os.fsencode(platform.node())):08x}-"
_FOREIGN_SECONDS = 24 * 60 * 60
"""Another machine's lock may not show on this one, so its draft must also have lain this long."""
_SWEPT_ENTRIES = 10_000
"""A sweep looks no further, or filling a folder would take quadratic time."""
_DESCRIPTORS = "/proc/self/fd"


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream, whose contents take the file's place only if the block ends well.

    Whatever goes wrong, a reader finds the whole old file or the whole new one. A symbolic link
    is written through, and the old file's permissions are kept.
    """
    target = Path(os.path.realpath(path))
    _sweep(target.parent)
    draft = target.with_name(f"{_OUR_PREFIX}{os.urandom(8).hex()}{_SUFFIX}")
    try:
        nameless = _open_nameless(target.parent)
        with nameless or _open_named(draft) as stream:
            descriptor = stream.fileno()
            with suppress(FileNotFoundError):
                os.chmod(descriptor if nameless else draft, stat.S_IMODE(target.stat().st_mode))
            yield stream
            stream.flush()
            os.fsync(descriptor)
            if nameless:  # Python follows the link only if it is given some `dir_fd`.
                os.link(f"{_DESCRIPTORS}/{descriptor}", draft, src_dir_fd=descriptor)
            if sys.platform == "win32":
                stream.close()
            draft.replace(target)
    finally:
        with suppress(OSError):
            draft.unlink()


def _open_nameless(folder: Path) -> BinaryIO | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir(_DESCRIPTORS):
        with suppress(OSError):
            return _locked(open(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb"))
    return None


def _open_named(draft: Path) -> BinaryIO:
    while True:
        stream = _locked(draft.open("xb"))
        if draft.exists():
            return stream
        stream.close()  # It was swept before it was locked.


def _locked(stream: BinaryIO) -> BinaryIO:
    if sys.platform != "win32":
        with suppress(OSError):  # Where there are no locks, a sweep gets none either.
            fcntl.flock(stream, fcntl.LOCK_EX)
    return stream


def _sweep(folder: Path) -> None:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in itertools.islice(entries, _SWEPT_ENTRIES):
            if entry.name.startswith(_PREFIX) and entry.name.endswith(_SUFFIX):
                with suppress(OSError):
                    _remove_if_abandoned(entry)


def _remove_if_abandoned(draft: os.DirEntry[str]) -> None:
    is_old = time.time() - draft.stat().st_mtime > _FOREIGN_SECONDS
    if not draft.is_file(follow_symlinks=False):
        return
    if not (is_old or draft.name.startswith(_OUR_PREFIX)):
        return
    if sys.platform == "win32":
        os.unlink(draft)  # Windows refuses while its writer has it open.
    else:
        with open(draft, "rb") as stream:
            fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
            os.unlink(draft)
