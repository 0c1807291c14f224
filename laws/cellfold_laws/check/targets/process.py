"""A target in a child process, where a crash or a hang harms nothing."""

import contextlib
import itertools
import multiprocessing
import os
import pickle
import queue
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import IO, Any

from cellfold_laws.check.cases import Case, Reply
from cellfold_laws.check.options import CheckError, Options
from cellfold_laws.check.targets import child
from cellfold_laws.check.targets.target import Abilities

THREAD_VARIABLES = (
    "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS", "RAYON_NUM_THREADS", "PYTHON_CPU_COUNT",
    "CELLFOLD_WORKERS",
)  # fmt: skip
_LOADING_SECONDS = 90.0


def environment(threads: int | None) -> dict[str, str]:
    """Has glibc and macOS fill new memory with junk, and keeps idle threads off our cores."""
    defaults = {"MALLOC_PERTURB_": "165", "MallocPreScribble": "1", "OMP_WAIT_POLICY": "passive",
                "OPENBLAS_THREAD_TIMEOUT": "4"}  # fmt: skip
    return (
        defaults | dict(os.environ) | dict.fromkeys(THREAD_VARIABLES * bool(threads), str(threads))
    )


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


class Worker:
    """One child. It is a fresh interpreter unless the target is a function that only a fork has."""

    def __init__(self, source: Any, options: Options, threads: int | None) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        (their_in, our_out), (our_in, their_out) = os.pipe(), os.pipe()
        self.process: Any
        if callable(source):
            pipes = their_in, their_out, our_out, self.log.fileno()
            fork = multiprocessing.get_context("fork")
            self.process = fork.Process(target=_forked, args=(*pipes, source, options))
            self.process.start()
        else:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", child.__name__], stdin=their_in, stdout=their_out,
                stderr=self.log, env=environment(threads), start_new_session=True,
            )  # fmt: skip
        os.close(their_in)
        os.close(their_out)
        self.requests = os.fdopen(our_out, "wb")
        threading.Thread(target=self._listen, args=(our_in,), daemon=True).start()
        try:
            if not callable(source):
                self.send(([*sys.path, os.getcwd()], threads), (source, options))
            answer = self.receive(max(_LOADING_SECONDS, options.timeout))
        except BaseException:
            self.stop()
            raise
        if not isinstance(answer, Abilities):
            self.stop()
            raise CheckError(answer.message if isinstance(answer, Reply) else answer)
        self.abilities = answer

    def _listen(self, descriptor: int) -> None:
        with os.fdopen(descriptor, "rb") as replies, contextlib.suppress(Exception):
            while True:
                self.inbox.put(pickle.load(replies))
        self.inbox.put(None)

    def _exit_code(self, seconds: float) -> int | None:
        if isinstance(self.process, subprocess.Popen):
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(seconds)
            return self.process.poll()
        self.process.join(seconds)
        return self.process.exitcode  # type: ignore[no-any-return]

    def send(self, *messages: Any) -> None:
        """A child that has died is noticed by `receive`."""
        with contextlib.suppress(OSError):
            for message in messages:
                child.send(self.requests, message)

    def receive(self, timeout: float) -> Any:
        """The child's next answer, or a Reply that says why none came."""
        deadline = time.monotonic() + timeout
        while (left := deadline - time.monotonic()) > 0:
            try:
                answer = self.inbox.get(timeout=min(left, 0.25))
            except queue.Empty:
                if self._exit_code(0) is None:
                    continue
                answer = None if self.inbox.empty() else self.inbox.get()
            return answer or Reply("crashed", message=ending(self._exit_code(2), self.log))
        return Reply("hung", message=f"no reply in {timeout:.3g} s")

    def stop(self, grace: float = 0.0) -> None:
        with contextlib.suppress(OSError):
            self.requests.close()
        self._exit_code(grace)
        kill_group(self.process.pid)
        self._exit_code(5)
        self.log.close()


def _forked(
    requests: int, replies: int, parents: int, log: int, source: Any, options: Options
) -> None:
    os.setsid()
    os.close(parents)
    for stream in (1, 2):
        os.dup2(log, stream)
    sys.stdout = sys.stderr = os.fdopen(log, "w", closefd=False)
    child.serve(os.fdopen(requests, "rb"), os.fdopen(replies, "wb"), source, options)


class ProcessTarget:
    """Calls that name a thread count go to a child that was started with it."""

    timed_together = False

    def __init__(self, source: Any, options: Options) -> None:
        self.source, self.options = source, options
        self.workers: dict[int | None, Worker] = {}
        self.abilities = replace(self._worker(None).abilities, threads=not callable(source))

    def _worker(self, threads: int | None) -> Worker:
        if threads not in self.workers:
            self.workers[threads] = Worker(self.source, self.options, threads)
        return self.workers[threads]

    def run(self, cases: Sequence[Case], timeout: float) -> list[list[Reply]]:
        answers: list[list[Reply]] = []
        calls = [(call, i == 0) for case in cases for i, call in enumerate(case.calls)]
        for threads, group in itertools.groupby(calls, lambda pair: pair[0].threads):
            worker, requests = self._worker(threads), list(group)
            worker.send(requests)
            for _, first in requests:
                answers += [[]] * first
                answers[-1].append(reply := worker.receive(timeout))
                if reply.status in ("crashed", "hung"):
                    self.workers.pop(threads).stop()
                    return answers
        return answers

    def restart(self) -> None:
        while self.workers:
            self.workers.popitem()[1].stop(grace=0.3)
