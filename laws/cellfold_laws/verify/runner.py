"""Run obligations side by side, each where a crash or a hang cannot take the verifier with it.

A solver's obligation gets a fresh process, because Z3's step limit repeats exactly only there.
Tests share a process, so that they share its pool of workers.
"""

import collections
import multiprocessing
import time
from collections.abc import Iterator, Sequence
from multiprocessing import connection
from typing import Any

from hypothesis.configuration import set_hypothesis_home_dir

from cellfold.backend import cache
from cellfold.engine.settings import usable_cores
from cellfold_laws.obligations import Obligation
from cellfold_laws.provers.claims import Result, describe
from cellfold_laws.verify.evidence import Evidence, Judgement
from cellfold_laws.verify.inventory import Entry, all_obligations

_TESTS = ("hypothesis", "sweep")
_SECONDS = {"quick": 900, "default": 900, "deep": 7200}
"""The time-out behind the solvers' own limits. Only a hang should reach it."""


def _alike(law: str, template: str) -> list[Obligation]:
    """These name an obligation in another process, whatever order its modules were imported in."""
    return [it for it in all_obligations() if (it.law, it.template) == (law, template)]


def _serve(channel: Any, effort: str, seed: int) -> None:
    set_hypothesis_home_dir(cache.folder() / "hypothesis")  # Not in the user's folder.
    try:
        while True:
            law, template, place = channel.recv()
            try:
                result = _alike(law, template)[place].run(effort, seed)
            except Exception as error:
                result = Result("inconclusive", f"the obligation raised {describe(error)}")
            channel.send(result)
    except (EOFError, OSError, KeyboardInterrupt):
        return


class _Process:
    def __init__(self, effort: str, seed: int) -> None:
        forks = "forkserver" in multiprocessing.get_all_start_methods()
        context: Any = multiprocessing.get_context("forkserver" if forks else "spawn")
        context.set_forkserver_preload(["cellfold_laws.verify.preload"])
        self.effort = effort
        self.channel, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, effort, seed))
        self.process.start()
        theirs.close()

    def begin(self, duty: Obligation) -> None:
        self.channel.send((duty.law, duty.template, _alike(duty.law, duty.template).index(duty)))
        self.duty, self.started = duty, time.monotonic()

    def evidence(self) -> Evidence | None:
        """None while the obligation still runs. Afterwards, only a sound test process lives on."""
        seconds, reusable = time.monotonic() - self.started, False
        if self.channel.poll():
            try:
                result = self.channel.recv()
                reusable = self.duty.method in _TESTS and result.verdict == "tested"
            except (EOFError, OSError):
                self.process.join(5)
                result = Result("inconclusive", f"its process died: {self.process.exitcode}")
        elif seconds > _SECONDS[self.effort]:
            result = Result("inconclusive", f"it was stopped after {seconds:.0f} s")
        else:
            return None
        if not reusable:
            self.stop()
        scope = self.duty.scope(self.effort)
        method, leaves = self.duty.method, self.duty.leaves
        return Evidence(method, result.verdict, scope, round(seconds, 2), result.detail, leaves)

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.channel.close()


def gather(
    duties: Sequence[Obligation], effort: str, seed: int, width: int
) -> Iterator[tuple[Obligation, Evidence]]:
    """Each obligation's evidence, as it comes in."""
    waiting = collections.deque(duties)
    busy: list[_Process] = []
    idle: list[_Process] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < width:
                duty = waiting.popleft()
                shares = idle and duty.method in _TESTS
                busy.append(idle.pop() if shares else _Process(effort, seed))
                busy[-1].begin(duty)
            connection.wait([process.channel for process in busy], timeout=1)
            for process in list(busy):
                if evidence := process.evidence():
                    busy.remove(process)
                    idle += [] if process.channel.closed else [process]
                    yield process.duty, evidence
    finally:
        for process in busy + idle:
            process.stop()


def judge(entries: Sequence[Entry], effort: str, seed: int) -> Iterator[Judgement]:
    """Each law's judgement, in the order given."""
    results = gather([d for e in entries for d in e.obligations], effort, seed, usable_cores())
    found: dict[int, Evidence] = {}
    try:
        for entry in entries:
            while any(id(duty) not in found for duty in entry.obligations):
                duty, evidence = next(results)
                found[id(duty)] = evidence
            yield Judgement(entry.name, [found[id(duty)] for duty in entry.obligations])
    finally:
        results.close()  # type: ignore[attr-defined]
