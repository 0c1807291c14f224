"""The Dask engine: each distinct input view becomes one key, and each task one future.

Panels go into the graph and are not scattered, because Dask can only make again what it has a
recipe for: a killed worker then costs some time and nothing else. Placement is a hint that Dask may
override. Moving panels between workers, stealing and retrying are all Dask's.
"""

import contextlib
import time
import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import dask
import distributed
import numpy as np

from cellfold.base.bits import bits, compact
from cellfold.base.errors import CellfoldError
from cellfold.engine.calls import Call, Task, run_task

_POLL_SECONDS = 1.0


class _Panel(NamedTuple):
    """How to read a panel, which travels as bare words and without its repeats."""

    shape: tuple[int, ...]
    dtype: np.dtype


class _Job:
    """A task without its data. Being a class of its own keeps Dask from looking inside."""

    def __init__(self, task: Task) -> None:
        self._calls = [
            (call.function, [_Panel(x.shape, x.dtype) for x in (call.out, *call.inputs)], call.args)
            for call in task
        ]

    def __call__(self, *panels: np.ndarray) -> list[np.ndarray]:
        arrived, calls = iter(panels), []
        for function, (out, *views), args in self._calls:
            inputs = tuple(
                np.broadcast_to(np.require(next(arrived), requirements="A").view(dtype), shape)
                for shape, dtype in views
            )
            calls.append(Call(function, np.empty(*out), inputs, args))
        run_task(calls)
        return [bits(call.out) for call in calls]


def threads(client: Any) -> dict[str, int]:
    """How many threads each worker has."""
    if client.status != "running":
        raise _gone(f"the client is {client.status}")
    try:
        return dict(client.nthreads())
    except Exception as error:
        raise _gone(error) from error


def run(client: Any, tasks: Sequence[Task]) -> None:
    seats = [worker for worker, count in sorted(threads(client).items()) for _ in range(count)]
    batch = uuid.uuid4().hex
    held: list[Any] = []
    panels: dict[Hashable, Any] = {}

    def submit(kind: str, home: str | None, function: Callable[..., Any], *args: Any) -> Any:
        key, hint = (f"cellfold-{kind}-{batch}", len(held)), [home] if home else None
        held.append(
            client.submit(function, *args, key=key, workers=hint, allow_other_workers=bool(home))
        )
        return held[-1]

    def panel(view: np.ndarray, home: str | None) -> Any:
        view = bits(compact(view))
        identity = view.ctypes.data, view.shape, view.strides, view.itemsize
        if identity not in panels:
            panels[identity] = submit("panel", home, np.asarray, np.asarray(view, order="C"))
        return panels[identity]

    try:
        with _explained(client):
            futures = []
            with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"}):
                for number, task in enumerate(tasks):
                    # Neighbouring tasks share panels, so they get the same home.
                    home = seats[number * len(seats) // len(tasks)] if seats else None
                    needed = [panel(view, home) for call in task for view in call.inputs]
                    futures.append(submit("task", home, _Job(task), *needed))
            for task, future in zip(tasks, futures, strict=True):
                for call, words in zip(task, _result(client, future), strict=True):
                    bits(call.out)[...] = words
    finally:
        for future in held:
            future.release()


def _result(client: Any, future: Any) -> Any:
    """Dask would wait for ever on a cluster with no workers. Wait as long as it does to connect."""
    patience = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    staffed = time.monotonic()
    while True:
        with contextlib.suppress(TimeoutError):
            future.exception(timeout=_POLL_SECONDS)
        if future.done():
            return future.result()
        if threads(client):
            staffed = time.monotonic()
        elif time.monotonic() - staffed > patience:
            raise CellfoldError("engine", f"the Dask cluster has had no workers for {patience} s")


@contextlib.contextmanager
def _explained(client: Any) -> Iterator[None]:
    try:
        yield
    except distributed.KilledWorker as error:
        raise CellfoldError("engine", f"Dask workers keep dying on one task: {error}") from error
    except CellfoldError:
        raise
    except Exception as error:
        if isinstance(error, CancelledError) or client.status != "running":
            raise _gone(error) from error
        raise


def _gone(cause: object) -> CellfoldError:
    return CellfoldError("engine", f"the Dask cluster has gone away ({cause})")
