"""Run rounds of native tasks on the calling thread, with the thread engine's helpers beside it.

`backend/runner.py` has the protocol. Handing a round out costs about a microsecond while the
helpers are still waiting from the last one, and nobody needs the GIL.
"""

import functools
import os
import struct
import threading

import numpy as np

from cellfold.backend import native, runner
from cellfold.engine import threads
from cellfold.engine.memory import aligned_empty
from cellfold.engine.settings import MAX_WORKERS
from cellfold.plan.blocks import in_lines

END = native.pack([0])
_BYTE = np.dtype(np.uint8)
_KEPT_BYTES = 2**23
"""More scratch than this, for one worker, is given back after the call."""

_head = struct.Struct("5Q").pack


class _Crew(threading.local):
    """What each calling thread has of its own."""

    def __init__(self) -> None:
        self.board = aligned_empty((runner.SEATS + MAX_WORKERS,), np.dtype(np.uint64))
        self.board[:] = 0
        self.board[runner.YIELD] = runner.yield_address()
        self.seats, self.scratch = self.board[runner.SEATS :].data, np.empty(0, _BYTE)
        self.alone = _head(native.address(self.board), 0, 1, 0, 0)


_crew = _Crew()


def run(rounds: bytes, workers: int, room: int) -> None:
    """The rounds end with `END`. Each worker gets `room` bytes of scratch."""
    crew = _crew
    if workers == 1 and not room:
        runner.runner()(crew.alone + rounds)
        return
    room = in_lines(room)
    if len(scratch := crew.scratch) < workers * room:
        scratch = aligned_empty((workers * room,), _BYTE)
        if room <= _KEPT_BYTES:
            crew.scratch = scratch
    board, seats = crew.board, crew.seats
    if empty := [seat for seat in range(1, workers) if not seats[seat]]:
        threads.offer([functools.partial(_help, board, seat) for seat in empty], workers - 1)
    runner.runner()(
        _head(native.address(board), 0, workers, native.address(scratch), room) + rounds
    )


def _help(board: np.ndarray, seat: int) -> None:
    runner.runner()(native.pack([native.address(board), seat]))


def _forget_seats() -> None:
    global _crew
    _crew = _Crew()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_seats)
