"""The settings that `cellfold.context` changes."""

import contextlib
import functools
import operator
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from cellfold.base.errors import CellfoldError

ENGINES = ("processes", "threads", "inline")
MAX_WORKERS = 1024


class Settings(NamedTuple):
    workers: int | None = None
    engine: Any = "threads"
    always_split: bool = False
    errors: str = "raise"

    @property
    def local(self) -> bool:
        """Whether all work stays with this process's threads."""
        return self.engine in ("inline", "threads")


class _Local(threading.local):
    settings = Settings()
    named = Settings(engine=None)


_local = _Local()


current: Callable[[], Settings] = functools.partial(getattr, _local, "settings")


@contextlib.contextmanager
def context(
    *,
    workers: int | None = None,
    engine: Any = None,
    always_split: bool | None = None,
    errors: str | None = None,
) -> Iterator[None]:
    """Change how operations run in this thread. What is not named stays as it is.

    workers: how many to use, whatever the tensors' own counts.
    engine: "threads", "processes", "inline", or a `distributed.Client`. If none is named, it is
        "threads", or "processes" under `always_split`.
    always_split: hand work out even when that costs more than it saves.
    errors: "raise", or "sticky" to get failed tensors back.
    """
    if workers is not None:
        workers = worker_count("context", workers)
    if engine is not None and not _is_engine(engine):
        raise CellfoldError(
            "context",
            f"engine is {engine!r}, not one of {', '.join(ENGINES)} or a distributed.Client "
            "(which comes with the extra cellfold[dask])",
        )
    if always_split not in (None, True, False):
        raise CellfoldError("context", f"always_split is {always_split!r}, not True or False")
    if errors not in (None, "raise", "sticky"):
        raise CellfoldError("context", f"errors is {errors!r}, not 'raise' or 'sticky'")
    outer, given = (_local.named, _local.settings), (workers, engine, always_split, errors)
    merged: list[Any] = [
        old if new is None else new for old, new in zip(outer[0], given, strict=True)
    ]
    named = _local.named = _local.settings = Settings(*merged)
    if named.engine is None:
        _local.settings = named._replace(engine="processes" if named.always_split else "threads")
    try:
        yield
    finally:
        _local.named, _local.settings = outer


def worker_count(operation: str, count: Any) -> int:
    """A count that a user gave, with 0 raised to 1."""
    with contextlib.suppress(TypeError):
        if 0 <= operator.index(count) <= MAX_WORKERS:
            return max(operator.index(count), 1)
    raise CellfoldError(operation, f"workers is {count!r}, not an integer from 0 to {MAX_WORKERS}")


def default_workers() -> int:
    """The count that a new tensor takes."""
    return _local.settings.workers or _machine_workers()


@functools.cache
def usable_cores() -> int:
    """The cores that this process may run on, or its container's quota if that is less."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with contextlib.suppress(OSError, ValueError), open("/sys/fs/cgroup/cpu.max") as limit:
        quota, period = map(int, limit.read().split())
        return min(cores or 1, -(-quota // period))
    return cores or 1


@functools.cache
def _machine_workers() -> int:
    text = os.environ.get("CELLFOLD_WORKERS", "").strip()
    if not text:
        return usable_cores()
    return worker_count("CELLFOLD_WORKERS", int(text) if text.isdecimal() else text)


def _is_engine(engine: object) -> bool:
    if isinstance(engine, str):
        return engine in ENGINES
    return any(
        (kind.__module__, kind.__name__) == ("distributed.client", "Client")
        for kind in type(engine).__mro__
    )
