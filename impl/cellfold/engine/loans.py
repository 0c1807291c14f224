"""The blocks that a forked child shares with its parent, and how to tell that it has gone.

The child inherits a mapping of a locked file. A mapping keeps the lock whatever descriptors are
closed, and passes to the child's own children. So the lock comes free just when the last of them
has ended or become another program.
"""

import contextlib
import mmap
import os
import sys

from cellfold.engine.descriptors import Descriptor, keep_for_ever, plug_standard_streams

if sys.platform != "win32":
    import fcntl


class Loan:
    """Without a token, which only Linux gives, a loan never ends."""

    def __init__(self, offsets: set[int]) -> None:
        self.offsets = offsets
        self.token: Descriptor | None = None
        self._childs: mmap.mmap | None = None

    def before_fork(self) -> None:
        if not hasattr(os, "memfd_create"):
            return
        with contextlib.suppress(OSError), contextlib.ExitStack() as undo:
            plug_standard_streams()
            token = Descriptor(os.memfd_create("cellfold-fork"))
            undo.callback(token.close)
            os.ftruncate(token.number, 1)
            # A lock belongs to one opening of a file, so the child's must be another than ours.
            with open(f"/proc/self/fd/{token.number}", "rb+") as reopened:
                fcntl.flock(reopened, fcntl.LOCK_EX)
                self._childs = mmap.mmap(reopened.fileno(), 1)
            self.token = token
            undo.pop_all()

    def after_fork(self, in_child: bool) -> None:
        if in_child and self._childs is not None:
            keep_for_ever(self._childs)
        self._childs = None

    def has_ended(self) -> bool:
        if self.token is None or not self.token.is_open():
            return False
        try:
            fcntl.flock(self.token.number, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True
