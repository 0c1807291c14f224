"""Hand out buffers, and take back those whose values are dead."""

from collections import defaultdict

import numpy as np

from cellfold.ir.buffer_program import Alloc, Buffer, Free, Instruction
from cellfold.plan.shapes import Shape, count_of


class Pool:
    """An idle buffer is kept for recycling until keeping it would raise the peak.

    So the peak is the most that is ever live at once, which no assignment of buffers can beat.
    """

    def __init__(self, instructions: list[Instruction]) -> None:
        self._instructions = instructions
        self._idle: defaultdict[tuple[int, np.dtype], list[Buffer]] = defaultdict(list)
        self._owned: set[Buffer] = set()
        self._named = self._held = self._peak = 0

    def name(self, shape: Shape, dtype: np.dtype) -> Buffer:
        """A buffer that is not the pool's to write or recycle: an input, or a literal."""
        self._named += 1
        return Buffer(self._named - 1, shape, dtype)

    def owns(self, buffer: Buffer) -> bool:
        return buffer in self._owned

    def take(self, shape: Shape, dtype: np.dtype) -> Buffer:
        if idle := self._idle.get((count_of(shape), dtype)):
            return idle.pop()
        buffer = self.name(shape, dtype)
        self._held += buffer.nbytes
        self._shed()
        self._peak = max(self._peak, self._held)
        self._owned.add(buffer)
        self._instructions.append(Alloc(buffer))
        return buffer

    def give_back(self, buffer: Buffer) -> None:
        if self.owns(buffer):
            self._idle[buffer.count, buffer.dtype].append(buffer)

    def _shed(self) -> None:
        if self._held <= self._peak:
            return
        idle = [buffer for buffers in self._idle.values() for buffer in buffers]
        for buffer in sorted(idle, key=lambda buffer: -buffer.nbytes):
            if self._held > self._peak:
                self._idle[buffer.count, buffer.dtype].remove(buffer)
                self._instructions.append(Free(buffer))
                self._held -= buffer.nbytes
        self._idle = defaultdict(list, {size: it for size, it in self._idle.items() if it})
