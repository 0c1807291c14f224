"""A worker process: it runs the tasks that it is sent, on views of its parent's arena."""

import mmap
import os
import pickle
import sys
import traceback

import numpy as np

from cellfold.engine.calls import Call, run_task
from cellfold.engine.descriptors import Channel, plug_standard_streams

Placed = tuple[int, tuple[int, ...], tuple[int, ...], np.dtype]
"""Offset in the arena, shape, strides and dtype."""


def serve(channel: Channel, arena: mmap.mmap) -> None:
    """Answer each task with None or with its exception."""

    def array(view: Placed, writeable: bool) -> np.ndarray:
        offset, shape, strides, dtype = view
        result = np.ndarray(shape, dtype, arena, offset, strides)
        result.flags.writeable = writeable
        return result

    while True:
        message = channel.receive()
        try:
            run_task(
                [
                    Call(function, array(out, True), tuple(array(x, False) for x in inputs), args)
                    for function, out, inputs, args in pickle.loads(message)
                ]
            )
        except Exception as error:
            channel.send(pickle.dumps(_portable(error)))
        else:
            channel.send(pickle.dumps(None))


def _portable(error: Exception) -> Exception:
    error.add_note(f"In a cellfold worker:\n{traceback.format_exc()}")
    try:
        pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(error.__notes__[-1])
    return error


if __name__ == "__main__":
    channel, descriptor, size = map(int, sys.argv[1:])
    plug_standard_streams()
    try:
        serve(Channel(channel), mmap.mmap(descriptor, size))
    except ConnectionError:
        os._exit(0)
