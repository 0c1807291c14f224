"""How much memory there is, and the block of it that worker processes share.

The arena is one sparse file with no name. Workers inherit its descriptor, so a view travels as an
offset, and the system takes the memory back when the last process ends, however that happens.
"""

import collections
import contextlib
import ctypes
import functools
import math
import mmap
import os
import sys
import tempfile
import threading
import weakref

import numpy as np

from cellfold.backend.native import address
from cellfold.engine.descriptors import Descriptor, keep_for_ever, plug_standard_streams
from cellfold.engine.loans import Loan
from cellfold.plan.blocks import CACHE_LINE

POOLED_BYTES = 2**28
"""Freed blocks keep their pages up to this total, as touching a new page costs more than an add."""
_QUIET_BYTES = 2**26
"""While no more is in use, a freed block is only noted, and the next allocation deals with it.
Noting runs no Python code, and so cannot swallow a Ctrl-C, as a finalizer does."""

_lock = threading.RLock()


@functools.cache
def machine_bytes() -> int:
    """The machine's memory, or its container's limit if that is less."""
    if sys.platform == "win32":
        kilobytes = ctypes.c_ulonglong()
        ctypes.windll.kernel32.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
        return kilobytes.value * 1024 or 2**40
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/memory.max") as limit:
        return min(total, int(limit.read()))
    return total


def capacity(dtype: np.dtype) -> int:
    """The most elements that one tensor may have."""
    return machine_bytes() // dtype.itemsize


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array that starts on a cache line, so that no vector of a row need lie across two."""
    room = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, room, -address(room) % CACHE_LINE)


class Arena:
    """Blocks take a power of two of addresses each, but only the pages that they touch.

    An offset leaves one list before it joins the next, so an interrupt may lose a block, but
    never hands one out twice.
    """

    def __init__(self) -> None:
        plug_standard_streams()
        self._in_memory = hasattr(os, "memfd_create")
        with contextlib.ExitStack() as undo:
            if self._in_memory:
                self.descriptor = os.memfd_create("cellfold")
            else:
                with tempfile.TemporaryFile() as file:
                    self.descriptor = os.dup(file.fileno())
            undo.callback(os.close, self.descriptor)
            self.size = 8 << machine_bytes().bit_length()
            os.ftruncate(self.descriptor, self.size)
            self._map = mmap.mmap(self.descriptor, self.size)
            undo.pop_all()
        keep_for_ever(self._map)
        self._file, self._owner = Descriptor(self.descriptor), os.getpid()
        self._start = address(np.frombuffer(self._map, np.uint8, 1))
        self._end = 0
        self._live: dict[int, int] = {}
        self._watched: dict[int, weakref.ref[np.ndarray]] = {}
        self._dropped: dict[int, object] = {}
        self._warm: list[tuple[int, int]] = []
        self._cold: dict[int, list[int]] = collections.defaultdict(list)
        self._loans: list[Loan] = []
        self._lent_for_ever: set[int] = set()
        self._waiting: list[int] = []
        self._busy = False

    def is_ours(self) -> bool:
        """False in a forked child, or once its descriptor is closed. It is then left as it is."""
        return self._owner == os.getpid() and self._file.is_open()

    def allocate(self, size: int) -> np.ndarray | None:
        """Bytes that return here when their last view goes, or None if there is no room."""
        size = max(-(-size // mmap.PAGESIZE), 1) * mmap.PAGESIZE
        with _lock:
            if self._busy:  # A signal handler or a finalizer has broken in.
                return None
            self._busy = True
            try:
                self._collect()
                offset = self._take_warm(size)
                if offset is None and (offset := self._take_cold(size)) is None:
                    return None
                self._live[offset] = size
                block = np.frombuffer(self._map, np.uint8, size, offset)
                quiet = sum(self._live.values()) <= _QUIET_BYTES
                drop = self._dropped.__setitem__ if quiet else self._drop
                self._watched[offset] = weakref.ref(block, functools.partial(drop, offset))
                return block
            finally:
                self._busy = False

    def offset_of(self, array: np.ndarray) -> int | None:
        offset = address(array) - self._start
        return offset if 0 <= offset < self.size else None

    def before_fork(self) -> None:
        """A child shares the live blocks, so they must not be reused until it has gone."""
        self._loans.append(loan := Loan(set(self._live)))
        loan.before_fork()

    def after_fork(self, in_child: bool) -> None:
        for loan in list(self._loans):
            loan.after_fork(in_child)
            if loan.token is None:
                self._lent_for_ever |= loan.offsets
                self._loans.remove(loan)
        self._collect_if_idle()

    def _drop(self, offset: int, reference: object) -> None:
        self._dropped[offset] = reference
        self._collect_if_idle()

    def _collect_if_idle(self) -> None:
        """The garbage collector may call this at any point, even inside `allocate`."""
        acquired: list[bool] = []
        try:
            # One call takes the lock and records it, so that no interrupt falls between the two.
            acquired.extend(map(_lock.acquire, [False]))
            if acquired[0] and not self._busy and self.is_ours():
                self._busy = True
                try:
                    self._collect()
                finally:
                    self._busy = False
        finally:
            if acquired == [True]:
                _lock.release()

    def _collect(self) -> None:
        for loan in [loan for loan in self._loans if loan.has_ended()]:
            self._loans.remove(loan)
            if loan.token:
                loan.token.close()
            waiting, self._waiting = self._waiting, []
            self._dropped.update(dict.fromkeys(waiting))
        for offset in list(self._dropped):
            del self._dropped[offset]
            if any(offset in loan.offsets for loan in self._loans):
                self._waiting.append(offset)
            elif offset not in self._lent_for_ever:
                self._watched.pop(offset, None)
                self._warm.append((offset, self._live.pop(offset)))
        while len(self._warm) > 256 or sum(size for _, size in self._warm) > POOLED_BYTES:
            self._cool(*self._warm.pop(0))

    def _take_warm(self, size: int) -> int | None:
        """The freed block of this size that was used last. If none is, make room for a new one."""
        for index in reversed(range(len(self._warm))):
            if self._warm[index][1] == size:
                return self._warm.pop(index)[0]
        while self._warm and size > 0:
            size -= self._warm[0][1]
            self._cool(*self._warm.pop(0))
        return None

    def _take_cold(self, size: int) -> int | None:
        free, end = self._cold[_span(size)], self._end
        if not free and end + _span(size) <= self.size:
            self._end += _span(size)
            free.append(end)
        return free.pop() if free and self._reserve(free[-1], size) else None

    def _reserve(self, offset: int, size: int) -> bool:
        """On a full disk, fail now and not with a bus error when a page is touched."""
        if self._in_memory:
            return True
        try:
            for at in range(offset, offset + size, 2**20):
                zeros = bytes(min(2**20, offset + size - at))
                if os.pwrite(self.descriptor, zeros, at) < len(zeros):
                    return False
        except OSError:
            return False
        return True

    def _cool(self, offset: int, size: int) -> None:
        with contextlib.suppress(OSError, AttributeError):
            self._map.madvise(mmap.MADV_REMOVE, offset, size)
        self._cold[_span(size)].append(offset)


def _span(size: int) -> int:
    return 1 << (size - 1).bit_length()


_arena: Arena | None = None


def arena() -> Arena | None:
    """This process's arena, or None if the system will not give one."""
    global _arena
    with _lock:
        if _arena and not _arena.is_ours():
            _arena = None
        if _arena is None and os.name == "posix":
            with contextlib.suppress(OSError):
                _arena = Arena()
        return _arena


def is_shared(array: np.ndarray) -> bool:
    return _arena is not None and _arena.offset_of(array) is not None


def shared_empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An array in the arena if there is room for it, and in private memory otherwise."""
    size = dtype.itemsize * int(np.prod(shape, dtype=object))
    home = arena() if size else None
    block = home.allocate(size) if home else None
    return np.empty(shape, dtype) if block is None else block[:size].view(dtype).reshape(shape)


def _before_fork() -> None:
    if _arena:
        _arena.before_fork()


def _after_fork(in_child: bool) -> None:
    global _arena
    if _arena:
        _arena.after_fork(in_child)
    if in_child:
        _arena = None


if hasattr(os, "register_at_fork"):  # The hooks that are registered later enclose the earlier.
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(False),
        after_in_child=lambda: _after_fork(True),
    )
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
