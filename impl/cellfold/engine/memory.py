"""How much memory there is, and the block of it that worker processes share.

The arena is one sparse file with no name. Workers inherit its descriptor, so a view travels as an
offset, and the system takes the memory back when the last process ends, however that happens.
"""

import collections
import contextlib
import ctypes
import functools
import mmap
import os
import select
import sys
import tempfile
import threading
import weakref

import numpy as np

from cellfold.kernel.native import address

POOLED_BYTES = 2**28
"""Freed blocks keep their pages up to this total, as touching a new page costs more than an add."""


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


class Arena:
    """Blocks take a power of two of addresses each, but only the pages that they touch."""

    def __init__(self) -> None:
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
        self._start = address(np.frombuffer(self._map, np.uint8, 1))
        self._lock = threading.RLock()
        self._end = 0
        self._live: dict[int, int] = {}
        self._dropped: collections.deque[int] = collections.deque()
        self._warm: list[tuple[int, int]] = []
        self._cold: dict[int, list[int]] = collections.defaultdict(list)
        self._lent: dict[int, set[int]] = {}
        self._waiting: list[int] = []
        self._busy = self._inherited = False

    def allocate(self, size: int) -> np.ndarray | None:
        """Bytes that return here when their last view goes, or None if there is no room."""
        size = max(-(-size // mmap.PAGESIZE), 1) * mmap.PAGESIZE
        with self._lock:
            self._collect()
            self._busy = True
            try:
                offset = self._take_warm(size)
                if offset is None and (offset := self._take_cold(size)) is None:
                    return None
                self._live[offset] = size
            finally:
                self._busy = False
        block = np.frombuffer(self._map, np.uint8, size, offset)
        weakref.finalize(block, self._drop, offset).atexit = False
        return block

    def offset_of(self, array: np.ndarray) -> int | None:
        offset = address(array) - self._start
        return offset if 0 <= offset < self.size else None

    def before_fork(self) -> None:
        """A child shares the live blocks, so they must not be reused until it has gone.

        It holds the writing end of a pipe, and the reading end tells us when that has happened.
        """
        self._lock.acquire()
        reading, self._childs_end = os.pipe()
        self._lent[reading] = set(self._live)

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            self._inherited = True
        else:
            os.close(self._childs_end)
            self._lock.release()
            self._drop()

    def _drop(self, *offsets: int) -> None:
        """The garbage collector may call this at any point, even inside `allocate`."""
        self._dropped.extend(offsets)
        if not self._inherited and self._lock.acquire(blocking=False):
            try:
                if not self._busy:
                    self._collect()
            finally:
                self._lock.release()

    def _collect(self) -> None:
        self._busy = True
        try:
            for pipe in [pipe for pipe in self._lent if _hung_up(pipe)]:
                del self._lent[pipe]
                os.close(pipe)
                self._dropped.extend(self._waiting)
                self._waiting.clear()
            while self._dropped:
                offset = self._dropped.popleft()
                if any(offset in blocks for blocks in self._lent.values()):
                    self._waiting.append(offset)
                else:
                    self._warm.append((offset, self._live.pop(offset)))
            while len(self._warm) > 256 or sum(size for _, size in self._warm) > POOLED_BYTES:
                self._cool(*self._warm.pop(0))
        finally:
            self._busy = False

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
        free = self._cold[_span(size)]
        if not free and self._end + _span(size) <= self.size:
            free.append(self._end)
            self._end += _span(size)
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


def _hung_up(pipe: int) -> bool:
    poll = select.poll()
    poll.register(pipe)
    return bool(poll.poll(0))


_arena: Arena | None = None
_creating = threading.Lock()


def arena() -> Arena | None:
    """This process's arena, or None if the system will not give one."""
    global _arena
    if _arena is None and os.name == "posix":
        with _creating, contextlib.suppress(OSError):
            _arena = _arena or Arena()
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
    _creating.acquire()
    if _arena:
        _arena.before_fork()


def _after_fork(in_child: bool) -> None:
    global _arena
    if _arena:
        _arena.after_fork(in_child)
    if in_child:
        _arena = None
    _creating.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(False),
        after_in_child=lambda: _after_fork(True),
    )
