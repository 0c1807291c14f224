"""A target in a child process, where a crash or a hang harms nothing."""

import contextlib
import importlib
import itertools
import multiprocessing
import os
import pickle
import queue
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cellfold_laws.check.cases import Case, Reply
from cellfold_laws.check.options import CheckError, Options
from cellfold_laws.check.targets import child_main
from cellfold_laws.check.targets.launching import can_vary_threads, ending, kill_group, launch
from cellfold_laws.check.targets.target import Abilities

_LOADING_SECONDS = 90.0


class Worker:
    """One child. It is a fresh interpreter unless the target is a function that only a fork has."""

    def __init__(self, source: Any, options: Options, threads: int | None) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115
        self.inbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        (their_in, our_out), (our_in, their_out) = os.pipe(), os.pipe()
        self.process: Any
        self.is_new = True
        self._abilities: Abilities | None = None
        self._loading_seconds = max(_LOADING_SECONDS, options.timeout)
        if callable(source):
            pipes = their_in, their_out, our_out, self.log.fileno()
            fork = multiprocessing.get_context("fork")
            self.process = fork.Process(target=_forked, args=(*pipes, source, options))
            with warnings.catch_warnings(action="ignore"):  # Of forking beside threads.
                self.process.start()
        else:
            command = sys.executable, "-P", "-m", child_main.__name__
            self.process = launch(
                command, threads, stdin=their_in, stdout=their_out, stderr=self.log
            )
        os.close(their_in)
        os.close(their_out)
        self.requests = os.fdopen(our_out, "wb")
        threading.Thread(target=self._listen, args=(our_in,), daemon=True).start()
        try:
            if not callable(source):
                self.send([*sys.path, os.getcwd()], (source, options))
        except BaseException:
            self.stop()
            raise

    def loaded(self) -> Abilities:
        """Waits until the child has loaded the target."""
        if self._abilities is None:
            answer = self.receive(self._loading_seconds)
            if not isinstance(answer, Abilities):
                raise CheckError(answer.message if isinstance(answer, Reply) else answer)
            self._abilities = answer
        return self._abilities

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
                child_main.send(self.requests, message)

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

    def dismiss(self) -> None:
        with contextlib.suppress(OSError):
            self.requests.close()

    def stop(self, grace: float = 0.0) -> None:
        self.dismiss()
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
    np.seterr(all="ignore")
    child_main.serve(os.fdopen(requests, "rb"), os.fdopen(replies, "wb"), source, options)


class ProcessTarget:
    """Calls that name a thread count go to a child that was started with it."""

    timed_together = False

    def __init__(self, source: Any, options: Options) -> None:
        self.source, self.options = source, options
        self.workers: dict[int | None, Worker] = {}
        threads = can_vary_threads() and not callable(source)
        self.prepare([None])
        if options.reference is not None:  # That needs PyTorch here, which loads as slowly.
            with contextlib.suppress(Exception):  # Whoever needs it says why it is missing.
                importlib.import_module("torch")
        self.abilities = replace(self._worker(None).loaded(), threads=threads)

    def prepare(self, thread_counts: Iterable[int | None]) -> None:
        for threads in set(thread_counts) - self.workers.keys():
            self.workers[threads] = Worker(self.source, self.options, threads)

    def _worker(self, threads: int | None) -> Worker:
        self.prepare([threads])
        try:
            self.workers[threads].loaded()
        except BaseException:
            self.workers.pop(threads).stop()
            raise
        return self.workers[threads]

    def run(self, cases: Sequence[Case], timeout: float) -> list[list[Reply]]:
        answers: list[list[Reply]] = []
        calls = [(call, i == 0) for case in cases for i, call in enumerate(case.calls)]
        for threads, group in itertools.groupby(calls, lambda pair: pair[0].threads):
            worker, requests = self._worker(threads), list(group)
            worker.send(requests)
            for call, first in requests:
                answers += [[]] * first
                # Unless told otherwise, the first call may start a compiler from cold.
                is_cold = call.invocation and worker.is_new and timeout == Options.timeout
                answers[-1].append(
                    reply := worker.receive(timeout + _LOADING_SECONDS * bool(is_cold))
                )
                worker.is_new = False
                if reply.status in ("crashed", "hung"):
                    self.workers.pop(threads).stop()
                    return answers
        return answers

    def restart(self) -> None:
        for worker in self.workers.values():
            worker.dismiss()
        deadline = time.monotonic() + 0.3
        while self.workers:
            self.workers.popitem()[1].stop(grace=max(deadline - time.monotonic(), 0.0))
