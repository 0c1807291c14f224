"""Try mutants. Each edits a copy of a package, with a private kernel cache and fresh workers."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from cellfold.backend import cache
from cellfold.engine.settings import usable_cores
from cellfold_laws.mutants import Mutant
from cellfold_laws.verify import inventory, runner
from cellfold_laws.verify.evidence import Trial


@contextlib.contextmanager
def applied(mutant: Mutant) -> Iterator[dict[str, str]]:
    """The environment in which a new interpreter imports the edited code."""
    with tempfile.TemporaryDirectory(prefix="cellfold-mutant-") as folder:
        root, edited = Path(folder), mutant.edited()
        shutil.copytree(mutant.package, root / mutant.package.name, copy_function=shutil.copyfile)
        (root / mutant.file).write_text(edited, encoding="utf-8")
        # Keys hold a hash of the sources, so the clean kernels serve only where nothing changed.
        with contextlib.suppress(OSError):
            shutil.copytree(cache.folder(), root / "cache", copy_function=os.link)
        path = os.pathsep.join([folder, *filter(None, sys.path)])
        yield {**os.environ, "PYTHONPATH": path, "CELLFOLD_CACHE": str(root / "cache")}


def try_mutant(mutant: Mutant, methods: Sequence[str], effort: str, seed: int) -> Trial:
    try:
        with applied(mutant) as environment:
            order = json.dumps([mutant, methods, effort, seed])
            command = [sys.executable, "-P", "-m", __name__, order]
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
    except LookupError as error:
        return Trial(mutant.name, [], [], f"it does not apply: {error}")
    if done.returncode != 0:
        return Trial(mutant.name, [], [], f"its run failed: {done.stderr.strip()[-300:]}")
    killers = json.loads(done.stdout.splitlines()[-1])
    return Trial(mutant.name, killers, [law for law in mutant.laws if law not in killers])


def try_mutants(
    mutants: Sequence[Mutant], methods: Sequence[str], effort: str, seed: int
) -> Iterator[Trial]:
    pool = ThreadPoolExecutor(usable_cores())
    try:
        yield from pool.map(lambda mutant: try_mutant(mutant, methods, effort, seed), mutants)
    finally:
        pool.shutdown(cancel_futures=True)


def _killers(mutant: Mutant, methods: Sequence[str], effort: str, seed: int) -> list[str]:
    """This runs in the edited copy. Only a refutation kills: a crash or a doubt does not."""
    if mutant.new not in (mutant.package.parent / mutant.file).read_text(encoding="utf-8"):
        raise LookupError("the edited copy is not the one that was imported")
    return [
        entry.name
        for entry in inventory.select([], methods)
        if entry.name in mutant.laws
        and any(
            evidence.verdict == "refuted"
            for _, evidence in runner.gather(entry.obligations, effort, seed, width=1)
        )
    ]


if __name__ == "__main__":
    fields, *options = json.loads(sys.argv[1])
    print(json.dumps(_killers(Mutant(*fields), *options)))
