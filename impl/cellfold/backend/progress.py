"""Tell a terminal that kernels are being compiled, once that has taken long enough to notice."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator

_NOTICEABLE = 0.5

# The note stands after the cursor, which stays put, so a line that is half written loses nothing.
_NOTE = "\x1b7\x1b[?7l cellfold: compiling kernel {}, once for this machine\x1b[?7h\x1b8"
_ERASE = "\x1b[K"

_seconds: list[float] = []
"""What each of this process's compilations took."""


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    start = time.perf_counter()
    shown = sum(_seconds) >= _NOTICEABLE and _show(_NOTE.format(len(_seconds) + 1))
    try:
        yield
    finally:
        _seconds.append(time.perf_counter() - start)
        if shown:
            _show(_ERASE)


def _show(text: str) -> bool:
    """Not if the program has taken over standard error, as a live display does."""
    stream = sys.__stderr__
    with contextlib.suppress(OSError, ValueError):  # It has been closed.
        if stream and stream.isatty() and sys.stderr is stream and os.getenv("TERM") != "dumb":
            stream.write(text)
            stream.flush()
            return True
    return False
