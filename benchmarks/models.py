"""Whole models beside eager PyTorch, in turns in one run, at equal thread counts.

    python benchmarks/models.py
    python benchmarks/models.py speed --models decoding --ways block --threads 1

`speed` gives each way's speed over eager PyTorch's, and checks that compiled bits are the block's.
`memory` and `first-call` start a process for each figure. A way that cannot run is reported with
its reason. The exit code is 1 if a target is missed.
"""

import argparse
import contextlib
import functools
import os
import statistics
import sys
import tempfile
import time
from typing import Any

import torch
import workloads
from timing import (
    SETTLING,
    heading,
    in_a_fresh_process,
    peak_megabytes,
    race,
    row,
    threads,
    verdict,
)

from cellfold.torch import reproducible

WAYS = ("block", "compiled", "frozen", "block-plain", "compiled-plain", "onnxruntime", "inductor")
"""The first three are in the fused profile, and `frozen` is compiled with its weights packed once.
`inductor` is PyTorch's own compiler."""

WARMING = 3
"""Steps before any is timed. A compiler sees at the second that a length varies."""


def start(workload: workloads.Forward, way: str) -> workloads.Step:
    if way == "onnxruntime":
        return workload.in_onnx_runtime()
    fused, nothing = not way.endswith("-plain"), contextlib.nullcontext
    block = functools.partial(reproducible, fused=fused, strict=True)
    options = {"fused": fused, "frozen": way == "frozen"}
    compiled = functools.partial(torch.compile, backend="cellfold", options=options)
    settings = {
        "eager": (lambda model: model, nothing, nothing),
        "inductor": (torch.compile, nothing, nothing),
        "block": (lambda model: model, block, block),
        "compiled": (compiled, nothing, block),
        "frozen": (compiled, nothing, block),
    }
    return workload.in_pytorch(*settings[way.removesuffix("-plain")])


def _reason(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:200]}"


def _speeds(name: str, args: Any, faults: dict[str, None]) -> tuple[float, dict[str, float], bool]:
    """Eager seconds, each way's speed over that, and whether the results agree as they should."""
    torch.compiler.reset()
    workload, steps, results = workloads.make(name, args.tiny), {}, {}
    for way in ("eager", *args.ways):
        try:
            step = start(workload, way)
            results[way] = torch.as_tensor([step() for _ in range(WARMING)][-1])
            steps[way] = step
        except Exception as error:
            if way == "eager" or len(args.ways) == 1:
                raise
            faults[f"{way} is unavailable for {name}: {_reason(error)}"] = None
    wrong = [
        f"{way} is far from eager PyTorch on {name}"
        for way, found in results.items()
        if not torch.dist(found, results["eager"]) <= 0.01 * results["eager"].norm()
    ]
    for way, block in ("compiled", "block"), ("frozen", "block"), ("compiled-plain", "block-plain"):
        pair = [results.get(way), results.get(block)]
        if None not in pair and not torch.equal(*(x.view(torch.int32) for x in pair)):
            wrong.append(f"{way} does NOT have the block's bits on {name}")
    faults.update(dict.fromkeys(wrong))
    eager, *others = race(*steps.values(), turns=args.turns, calls=workload.calls, pause=SETTLING)
    return eager, {way: eager / it for way, it in zip([*steps][1:], others, strict=True)}, not wrong


def speed(args: Any) -> bool:
    met, faults = [], {}
    torch._dynamo.config.recompile_limit = 64  # The ways share the model's code.
    for count in args.threads:
        heading(f"Threads: {count}", "Eager, ms", *args.ways)
        columns: dict[str, list[float]] = {way: [] for way in args.ways}
        for name in args.models:
            with threads(count):
                eager, speeds, agreed = _speeds(name, args, faults)
            row(name, eager * 1000, *(speeds.get(way, "unavailable") for way in args.ways))
            met.append(agreed)
            for way in speeds if name in workloads.INFERENCE else ():
                columns[way].append(speeds[way])
        whole = len(workloads.INFERENCE.keys() & args.models)
        means = {
            way: statistics.geometric_mean(column)
            for way, column in columns.items()
            if len(column) == whole > 0
        }
        row("Geometric mean of inference", "", *(means.get(way, "") for way in args.ways))
        print()
        for way, least in {"block": 0.7, "compiled": 1.0}.items():
            if whole and way in args.ways:
                met.append(verdict(f"Mean, {way}", means.get(way, 0), least=least))
        if "compiled" in means:
            met.append(verdict("Worst model, compiled", min(columns["compiled"]), least=0.7))
    print(*faults, sep="\n")
    return all(met)


def _peak(name: str, tiny: bool, count: int, way: str) -> tuple[float, float]:
    """The process's peak while it runs the model, and the size of the weights."""
    workload = workloads.make(name, tiny)
    with threads(count):
        step = start(workload, way)
        _, peak = peak_megabytes(lambda: all(step() is not None for _ in range(WARMING)))
    return peak, sum(x.nbytes for x in workload.model.parameters()) / 1e6


def memory(args: Any) -> bool:
    ways, worst = [way for way in args.ways if way in ("block", "compiled", "frozen")], 0.0
    heading("Peak memory over PyTorch's", "Eager, MB", "Weights, MB", *ways)
    for name in args.models:
        measure = functools.partial(in_a_fresh_process, _peak, name, args.tiny, max(args.threads))
        (eager, weights), ours = measure("eager"), [measure(way)[0] for way in ways]
        row(name, round(eager), round(weights), *(peak / eager for peak in ours))
        for way, peak in zip(ways, ours, strict=True):
            worst = max(worst, (peak - weights * (way == "frozen")) / eager)
    print()
    return verdict("At worst, less the packed weights if frozen", worst, most=1.3)


def _first_call(name: str, tiny: bool, count: int, way: str) -> tuple[float, float]:
    workload, seconds = workloads.make(name, tiny), []
    with tempfile.TemporaryDirectory() as folder, threads(count):
        os.environ["CELLFOLD_CACHE"] = folder
        step = start(workload, way)
        for _ in range(2):
            began = time.perf_counter()
            step()
            seconds.append(time.perf_counter() - began)
        return seconds[0], len(os.listdir(folder))


def first_call(args: Any) -> bool:
    ways, worst = [way for way in args.ways if way in ("block", "compiled")], 0.0
    heading("First call with no kernel cached", "Way", "Seconds", "Kernels")
    for name in args.models:
        for way in ways:
            found = in_a_fresh_process(_first_call, name, args.tiny, max(args.threads), way)
            row(name, way, *found)
            worst = max(worst, found[0] * (way == "block" and name in workloads.INFERENCE))
    print()
    return not worst or verdict("The slowest for inference in the block", worst, most=8)


def main() -> int:
    parts = {"speed": speed, "memory": memory, "first-call": first_call}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=parts, help="by default, all")
    names = list(workloads.WORKLOADS)
    parser.add_argument("--models", nargs="+", choices=names, default=names)
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--tiny", action="store_true", help="to try the script, not to measure")
    args = parser.parse_args()
    met = [parts[part](args) for part in ([args.part] if args.part else parts)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
