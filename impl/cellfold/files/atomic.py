"""Replacing a file in one step."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the file's place only if the block ends well.

    Whatever goes wrong, a reader finds the whole old file or the whole new one. A symbolic link
    is written through, and the old file's permissions are kept.
    """
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".cellfold-{secrets.token_hex(8)}.tmp")
    draft.touch(exist_ok=False)
    try:
        default_mode = draft.stat().st_mode
        yield draft
        with draft.open("rb+") as stream:
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        else:
            draft.chmod(default_mode)  # the writer may have put a private file in its place
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
