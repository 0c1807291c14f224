"""The child process: loads a target, then answers calls until its pipe closes."""

import contextlib
import ctypes
import faulthandler
import functools
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from typing import IO, Any

_PR_SET_PDEATHSIG = 1


def send(pipe: IO[bytes], message: Any) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


def serve(requests: IO[bytes], replies: IO[bytes], source: Any, options: Any) -> None:
    from cellfold_laws.check.cases import one_line
    from cellfold_laws.check.options import CheckError
    from cellfold_laws.check.targets.watched_calls import Host, describe

    _follow_parent()
    # The checker's infinities are meant, whatever filter came from pytest or the environment.
    warnings.simplefilter("ignore")
    faulthandler.enable(2, all_threads=False)
    try:
        host = Host(source, options)
    except BaseException as error:
        send(replies, one_line(str(error)) if isinstance(error, CheckError) else describe(error))
        return
    send(replies, host.abilities)
    with contextlib.suppress(EOFError):
        while True:
            for call, first in pickle.load(requests):
                send(replies, host.call(call, first))


def _follow_parent() -> None:
    """A target that hangs must not outlive the checker."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        return
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def main() -> None:
    """Moves the pipes off the standard streams, which are the target's to use."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.path[:] = pickle.load(requests)
    if sys.version_info < (3, 13) and os.environ.get("PYTHON_CPU_COUNT", "").isdecimal():
        os.cpu_count = functools.partial(int, os.environ["PYTHON_CPU_COUNT"])  # As from 3.13 on.
    serve(requests, replies, *pickle.load(requests))


if __name__ == "__main__":
    main()
