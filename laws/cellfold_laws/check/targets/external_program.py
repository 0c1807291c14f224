"""A program in any language as a target. It is started once for each folder of vectors."""

import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cellfold_laws.check.cases import Case, KernelCall, Reply
from cellfold_laws.check.files import vectors
from cellfold_laws.check.operations_and_laws import OPERATIONS
from cellfold_laws.check.options import CheckError
from cellfold_laws.check.targets.launching import can_vary_threads, ending, kill_group, launch
from cellfold_laws.check.targets.target import Abilities

BLIND = {
    "writes to operands and to earlier results": "a program's memory cannot be seen from outside"
}
ABILITIES = Abilities(tuple(op for op in OPERATIONS if op != "chain"), out=False, blind=BLIND)


class ProgramTarget:
    timed_together = True

    def __init__(self, command: str) -> None:
        try:
            self.command = shlex.split(command)
        except ValueError as error:
            raise CheckError(f"cannot read the command {command!r}: {error}") from None
        if not self.command:
            raise CheckError("exec: needs a command")
        self.has_replied = False
        self.abilities = replace(ABILITIES, threads=can_vary_threads())

    def prepare(self, thread_counts: Iterable[int | None]) -> None:
        """Each batch starts the program anyway."""

    def run(self, cases: Sequence[Case], timeout: float) -> list[list[Reply]]:
        calls = [call for case in cases for call in case.calls]
        answered: dict[int, Reply] = {}
        for threads in {call.threads for call in calls}:
            numbers = [i for i, call in enumerate(calls) if call.threads == threads]
            replies = self._launch([calls[i] for i in numbers], threads, timeout)
            answered.update(zip(numbers, replies, strict=True))
        if len(cases) > 1 and any(r.status in ("crashed", "hung") for r in answered.values()):
            # Which case did it is certain only when it runs alone.
            owners = [number for number, case in enumerate(cases) for _ in case.calls]
            suspect = min(owners[i] for i, r in answered.items() if r.status in ("crashed", "hung"))
            return self.run(cases[: min(suspect, len(cases) // 2) or 1], timeout)
        self._require_a_working_program(list(answered.values()), timeout)
        ordered = (answered[i] for i in range(len(calls)))
        return [[next(ordered) for _ in case.calls] for case in cases]

    def _require_a_working_program(self, replies: list[Reply], timeout: float) -> None:
        """A program that has never replied, and fails with nothing to do, is wrongly named."""
        self.has_replied |= any(reply.status in ("ok", "refused") for reply in replies)
        if not self.has_replied and replies[0].status == "crashed":
            with tempfile.TemporaryDirectory(prefix="cellfold-") as folder:
                vectors.write(Path(folder), [])
                idle = self._wait(Path(folder), None, timeout)
            if idle and "exited" in idle.message:
                raise CheckError(f"{shlex.join(self.command)} does not run: {idle.message}")
            self.has_replied = True

    def _launch(self, calls: list[KernelCall], threads: int | None, timeout: float) -> list[Reply]:
        with tempfile.TemporaryDirectory(prefix="cellfold-") as name:
            folder = Path(name)
            try:
                ids = vectors.write(folder, calls)
            except OSError as error:
                raise CheckError(f"cannot write in {folder}: {error.strerror}") from None
            start = time.perf_counter()
            failure = self._wait(folder, threads, timeout)
            seconds = time.perf_counter() - start
            replies = [vectors.read_reply(folder, id_) for id_ in ids]
        if failure is not None:
            unanswered = [i for i, reply in enumerate(replies) if reply.status == "missing"]
            replies[unanswered[0] if unanswered else -1] = failure
        replies[0].seconds = seconds
        return replies

    def _wait(self, folder: Path, threads: int | None, timeout: float) -> Reply | None:
        """Runs the program. Each reply that it writes starts the time-out again."""
        with tempfile.TemporaryFile() as log:
            try:
                command = [*self.command, str(folder)]
                process = launch(command, threads, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            except OSError as error:
                raise CheckError(f"cannot start {self.command[0]}: {error.strerror}") from None
            written = 0
            try:
                while True:
                    try:
                        code = process.wait(timeout)
                        return Reply("crashed", message=ending(code, log)) if code else None
                    except subprocess.TimeoutExpired:
                        before, written = written, len(list(folder.glob("*.reply.json")))
                        if written == before:
                            return Reply("hung", message=f"no reply in {timeout:.3g} s")
            finally:
                kill_group(process.pid)
                process.wait()

    def restart(self) -> None:
        """Nothing outlives a folder."""
