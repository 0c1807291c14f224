"""Starts a target's process with a number of threads and processors, and says how it ended."""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Sequence
from typing import IO, Any

THREAD_VARIABLES = (
    "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS", "PYTHON_CPU_COUNT",
    "GOMAXPROCS", "JULIA_NUM_THREADS", "CELLFOLD_WORKERS",
)  # fmt: skip
#: Has glibc and macOS fill new memory with junk, and keeps idle threads off our cores.
_DEFAULTS = {
    "MALLOC_PERTURB_": "165", "MallocPreScribble": "1", "OMP_WAIT_POLICY": "passive",
    "OPENBLAS_THREAD_TIMEOUT": "4",
}  # fmt: skip


def can_vary_threads() -> bool:
    """Most pools start no more threads than there are processors, whatever they are told."""
    return not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) > 1


def launch(command: Sequence[str], threads: int | None, **streams: Any) -> subprocess.Popen[bytes]:
    """A process that leads its own group, and has at most `threads` processors."""
    told = dict.fromkeys(THREAD_VARIABLES * bool(threads), str(threads))
    with contextlib.ExitStack() as restore:
        if threads and hasattr(os, "sched_setaffinity"):  # A child inherits this thread's.
            processors = os.sched_getaffinity(0)
            restore.callback(os.sched_setaffinity, 0, processors)
            os.sched_setaffinity(0, sorted(processors)[:threads])
        environment = _DEFAULTS | dict(os.environ) | told
        return subprocess.Popen(command, env=environment, start_new_session=True, **streams)


def kill_group(pid: int) -> None:
    """Ends a child that leads its own process group, with whatever it started."""
    with contextlib.suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(pid, signal.SIGKILL)
        else:
            os.kill(pid, signal.SIGTERM)


def ending(code: int | None, log: IO[bytes]) -> str:
    """How a process ended, with the last of what it wrote."""
    log.seek(max(log.seek(0, os.SEEK_END) - 20_000, 0))
    output, _, stack = log.read().decode(errors="replace").partition("Fatal Python error")
    text = f"the process exited with {code}"
    if code is not None and code < 0:
        text = f"the process was killed by {signal.strsignal(-code)!r}"
    if place := re.search(r'([^/"]+)", line (\d+)', stack):
        text += f" at {place[1]}:{place[2]}"
    last = output.strip().splitlines()[-1:]
    return text + "".join(f"; its last output: {line[:200]}" for line in last)
