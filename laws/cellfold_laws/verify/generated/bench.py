"""A process that imports a copy of the code, edited or probed, and runs obligations on it.

It is forked from one that has the solvers loaded, and forks again for each obligation. Its kernel
cache is its own. To save starting workers, the process engine's tasks run on threads.
"""

import compileall
import contextlib
import gc
import importlib
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from cellfold.backend import cache
from cellfold_laws.provers.claims import describe
from cellfold_laws.verify.generated import population
from cellfold_laws.verify.generated.probes import Place, Probes

_PACKAGES = ("cellfold", "cellfold_laws")
_MOST_BYTES = 2**32
_STALLED_SECONDS = 900
"""On the wall clock, for a run that waits without computing."""

Duty = tuple[str, str, int]
"""An obligation's law and scope, and its place among those with the same."""


class Run(NamedTuple):
    """Beside the provers' verdicts, one may have "crashed" or "hung". The seconds are CPU time."""

    verdict: str
    detail: str
    seconds: float
    reached: frozenset[Place] = frozenset()


class Unimportable(Exception):
    pass


@contextlib.contextmanager
def clean_copy() -> Iterator[Path]:
    """A folder with the packages, compiled to bytecode, and with the kernels compiled so far."""
    with tempfile.TemporaryDirectory(prefix="cellfold-mutants-") as folder:
        for name in _PACKAGES:
            source, bytecode = importlib.import_module(name).__path__[0], "__pycache__"
            copy = Path(folder, name)
            shutil.copytree(source, copy, ignore=shutil.ignore_patterns(bytecode))
            compileall.compile_dir(copy, quiet=2)
        Path(folder, "cache").mkdir()
        for kernel in cache.folder().glob("*.kernel"):
            shutil.copyfile(kernel, Path(folder, "cache", kernel.name))
        yield Path(folder)


@contextlib.contextmanager
def edited_copy(clean: Path, file: str, source: str) -> Iterator[Path]:
    """Made of links. A cached kernel is only ever replaced, never written to, so none is spoilt."""
    with tempfile.TemporaryDirectory(dir=clean) as folder:
        for name in "cellfold", "cache":
            shutil.copytree(clean / name, Path(folder, name), copy_function=os.link)
        Path(folder, "cellfold_laws").symlink_to(clean / "cellfold_laws")
        path = Path(folder, "cellfold", file)
        for stale in path, *path.parent.glob(f"__pycache__/{path.stem}.*"):
            stale.unlink()
        path.write_text(source, encoding="utf-8")
        yield Path(folder)


@contextlib.contextmanager
def bench(
    root: Path, effort: str, seed: int, probed: bool = False
) -> Iterator[Callable[[Duty, float], Run]]:
    """Gives a function that runs an obligation for at most some CPU-seconds."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["cellfold_laws.verify.preload"])
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs, root, effort, seed, probed))
    process.start()
    theirs.close()

    def run(duty: Duty, limit: float) -> Run:
        ours.send((duty, limit))
        return Run(*ours.recv())

    try:
        try:
            fault = ours.recv()
        except EOFError:
            fault = "the import crashed or hung"
        if fault:
            raise Unimportable(fault)
        yield run
    finally:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid or 0, signal.SIGKILL)
        process.kill()
        process.join()
        ours.close()


def _serve(channel: Any, root: Path, effort: str, seed: int, probed: bool) -> None:
    import resource

    os.setpgid(0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    os.environ["CELLFOLD_CACHE"] = str(root / "cache")
    gc.freeze()
    for name in [name for name in sys.modules if name.partition(".")[0] in _PACKAGES]:
        del sys.modules[name]
    sys.path.insert(0, str(root))
    probes = Probes(root / "cellfold", population.files(root / "cellfold")) if probed else None
    signal.setitimer(signal.ITIMER_PROF, 60)
    try:
        duties = _load(root)
    except Exception as error:
        channel.send(describe(error))
        return
    signal.setitimer(signal.ITIMER_PROF, 0)
    channel.send("")
    gc.freeze()
    if probes:
        probes.take()
    with contextlib.suppress(EOFError):
        while True:
            (law, template, place), limit = channel.recv()
            duty = [it for it in duties if (it.law, it.template) == (law, template)][place]
            channel.send(_forked(lambda it=duty: it.run(effort, seed), limit, probes))  # type: ignore[misc]


def _load(root: Path) -> Any:
    """These imports are of the copy, as the first ones have been forgotten."""
    from hypothesis import Phase
    from hypothesis.configuration import set_hypothesis_home_dir

    from cellfold.backend import native
    from cellfold.engine import processes, threads
    from cellfold_laws.provers import sampling
    from cellfold_laws.verify import inventory

    def compile_off_the_clock(recipe: Any, compile: Any = native._compile) -> Any:
        left, _ = signal.setitimer(signal.ITIMER_PROF, 60)
        try:
            return compile(recipe)
        finally:
            signal.setitimer(signal.ITIMER_PROF, left)

    set_hypothesis_home_dir(root / "cache" / "hypothesis")
    sampling.PHASES.remove(Phase.shrink)
    vars(processes).update(run=threads.run)
    vars(native).update(_compile=compile_off_the_clock)
    return inventory.all_obligations()


def _forked(obligation: Callable[[], Any], limit: float, probes: Probes | None) -> tuple[Any, ...]:
    ours, theirs = multiprocessing.Pipe(duplex=False)
    if (child := os.fork()) == 0:
        try:
            signal.alarm(_STALLED_SECONDS + int(limit))
            signal.setitimer(signal.ITIMER_PROF, limit)
            try:
                verdict, detail, *_ = obligation()
            except Exception as error:
                verdict, detail = "inconclusive", f"the obligation raised {describe(error)}"
            theirs.send((verdict, detail, frozenset(probes.take() if probes else ())))
        finally:
            os._exit(0)
    theirs.close()
    try:
        verdict, detail, reached = ours.recv()
    except EOFError:
        verdict, detail, reached = "", "", frozenset()
    _, status, usage = os.wait4(child, 0)
    if not verdict:
        code = os.waitstatus_to_exitcode(status)
        hung = -code in (signal.SIGPROF, signal.SIGALRM)
        verdict, detail = ("hung", "it ran out of time") if hung else ("crashed", f"status {code}")
    return verdict, detail, usage.ru_utime + usage.ru_stime, reached
