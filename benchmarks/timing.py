"""What the benchmarks share: timing in turns, thread counts, fresh processes and their memory."""

import contextlib
import ctypes
import math
import multiprocessing
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import threadpoolctl
import torch

import cellfold as cf

Run = Callable[[], object]

SETTLING = 0.1
"""Seconds of rest before a turn, for the last one's idle threads to stop spinning."""


def race(*runs: Run, turns: int = 25, calls: int = 1, pause: float = 0) -> list[float]:
    """Each one's best seconds for a call. They take turns, so a change in the load hits all."""
    best = [math.inf] * len(runs)
    for _ in range(turns + 1):
        for place, run in enumerate(runs):
            if pause:
                time.sleep(pause)
            start = time.perf_counter()
            for _ in range(calls):
                run()
            best[place] = min(best[place], (time.perf_counter() - start) / calls)
    return best


@contextlib.contextmanager
def threads(count: int) -> Iterator[None]:
    torch.set_num_threads(count)
    with threadpoolctl.threadpool_limits(count), cf.context(workers=count):
        yield


def onnx_session(model: str | bytes) -> Any:
    """On as many threads as PyTorch has now."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = torch.get_num_threads(), 3
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def in_a_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def peak_megabytes(run: Run) -> tuple[float, float]:
    """What the process holds before a run, and the most that it holds during it. It needs glibc."""

    def peak() -> float:
        return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1000

    ctypes.CDLL(None).malloc_trim(0)  # or freed memory that the run reuses would hide its growth
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    before = peak()
    run()
    return before, peak()


def heading(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n{'|---' * len(names)}|")


def row(*cells: object) -> None:
    texts = (f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def verdict(what: str, found: float, *, least: float = -math.inf, most: float = math.inf) -> bool:
    met = least <= found <= most
    target = f"at least {least}" if most == math.inf else f"at most {most}"
    print(f"{what}: {found:.2f}; the target is {target}: {'met' if met else 'MISSED'}")
    return met
