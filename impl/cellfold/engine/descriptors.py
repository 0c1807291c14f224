"""File descriptors, in a process that may close any of them, as a daemon does."""

import ctypes
import mmap
import os


class Descriptor:
    """A number, and the file that it stood for. Once closed, it may come to stand for another."""

    def __init__(self, number: int) -> None:
        self.number, self._file = number, os.fstat(number)

    def is_open(self) -> bool:
        try:
            return os.path.samestat(self._file, os.fstat(self.number))
        except OSError as error:
            if error.errno is None:
                raise  # A signal handler's `TimeoutError`.
            return False

    def close(self) -> None:
        if self.is_open():
            os.close(self.number)


class Channel(Descriptor):
    """One end of a connection that carries whole messages."""

    def send(self, message: bytes) -> None:
        rest = memoryview(len(message).to_bytes(8, "little") + message)
        while rest:
            rest = rest[os.write(self.number, rest) :]

    def receive(self) -> bytearray:
        return self._read(int.from_bytes(self._read(8), "little"))

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (more := os.read(self.number, size - len(data))):
                raise ConnectionError("the other end has closed")
            data += more
        return data


def plug_standard_streams() -> None:
    """Open the null device as any of 0, 1 and 2 that is closed, so that no file of ours is."""
    while (number := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(number, True)
    os.close(number)


def keep_for_ever(mapping: mmap.mmap) -> None:
    """Freeing a mapping, even at exit, closes a number that by then may be the user's file."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(mapping))
