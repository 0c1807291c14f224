"""What the verifier, the checker and the command line all ask of their user."""

import errno
import os
from pathlib import Path

EFFORTS = ("quick", "default", "deep")
DEFAULT_SEED = 0


class UsageError(ValueError):
    """The user's mistake. A command prints it as one message, and exits with 2."""


def write_text(
    place: str | os.PathLike[str], text: str, refusal: type[UsageError] = UsageError
) -> None:
    """`write_bytes`, in UTF-8."""
    write_bytes(place, text.encode("utf-8", "backslashreplace"), refusal)


def write_bytes(
    place: str | os.PathLike[str], data: bytes, refusal: type[UsageError] = UsageError
) -> None:
    """Write a file that the user asked for, making its folder if need be.

    A failure leaves the old file whole, unless it is one that can only be written in place.
    """
    path = Path(place)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not _replaced(path, data):
            path.write_bytes(data)
    except OSError as error:
        raise refusal(f"cannot write {place}: {error.strerror}") from None


def _replaced(path: Path, data: bytes) -> bool:
    """False for a stream, a read-only or mounted file, or a file in a folder that takes no more."""
    from cellfold.base.atomic import (
        replacing,  # A target's process loads this module, not cellfold.
    )

    is_stream = os.path.dirname(os.path.abspath(path)) in ("/dev", "/dev/fd", "/proc/self/fd")
    if is_stream or (path.exists() and not (path.is_file() and os.access(path, os.W_OK))):
        return False
    try:
        with replacing(path) as draft:
            draft.write(data)
    except OSError as error:
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EROFS):
            raise
        return False
    return True
