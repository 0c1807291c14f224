"""A worker process: it runs the tasks that it is sent, on views of its parent's arena."""

import mmap
import os
import pickle
import sys
import traceback
from multiprocessing.connection import Connection

import numpy as np

from cellfold.engine.calls import Call, run_task

View = tuple[int, tuple[int, ...], tuple[int, ...], np.dtype]
"""Offset in the arena, shape, strides and dtype."""


def serve(connection: Connection, arena: mmap.mmap) -> None:
    """Say that we are ready, then answer each task with None or with its exception."""

    def array(view: View, writeable: bool) -> np.ndarray:
        offset, shape, strides, dtype = view
        result = np.ndarray(shape, dtype, arena, offset, strides)
        result.flags.writeable = writeable
        return result

    connection.send(None)
    while True:
        message = connection.recv_bytes()
        try:
            run_task(
                [
                    Call(function, array(out, True), tuple(array(x, False) for x in inputs), args)
                    for function, out, inputs, args in pickle.loads(message)
                ]
            )
        except Exception as error:
            connection.send(_portable(error))
        else:
            connection.send(None)


def _portable(error: Exception) -> Exception:
    error.add_note(f"In a cellfold worker:\n{traceback.format_exc()}")
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(error.__notes__[-1])
    return error


if __name__ == "__main__":
    channel, descriptor, size = map(int, sys.argv[1:])
    try:
        serve(Connection(channel), mmap.mmap(descriptor, size))
    except (EOFError, OSError):
        os._exit(0)
