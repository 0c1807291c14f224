"""Layout, elementwise work and sums against NumPy: speed, peak memory, and growth with size.

    python benchmarks/tensor.py [--elements 16777216] [--growth 10] [--json FILE]

Each case runs in a process of its own, under the default context. The exit code is 1 if a case
misses a target. The larger size needs about 3 GB.
"""

import argparse
import json
import math
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import cellfold as cf
from cellfold.engine import memory

LEAST_SPEED = 0.7
"""Of NumPy's."""
MOST_MEMORY = 1.5
"""Times inputs plus output."""
MOST_GROWTH = 1.5
"""Of time and of memory for each element, from the smaller size to the larger."""


class Case(NamedTuple):
    """`shrink` divides the rows and columns of each input, so that the result has the full size."""

    ours: Callable[..., cf.Tensor]
    numpy: Callable[..., Any]
    inputs: int = 1
    shrink: tuple[int, int] = (1, 1)


CASES = {
    "add": Case(cf.add, np.add, inputs=2),
    "transpose": Case(lambda t: cf.transpose(t, (1, 0)), lambda x: x.T.copy()),
    "concat": Case(lambda *ts: cf.concat(ts, 1), lambda *xs: np.concatenate(xs, 1), 2, (1, 2)),
    "pad": Case(lambda t: cf.pad(t, (1, 1), (1, 1)), lambda x: np.pad(x, 1)),
    "upsample": Case(
        lambda t: cf.upsample_nearest(t, 2), lambda x: x.repeat(2, 1).repeat(2, 0), shrink=(2, 2)
    ),
    "sum, axis 0": Case(lambda t: cf.sum(t, 0), lambda x: x.sum(0)),
    "sum, axis 1": Case(lambda t: cf.sum(t, 1), lambda x: x.sum(1)),
    "sum, one cell": Case(cf.sum, lambda x: np.add.accumulate(x.ravel())[-1]),
}


def peak_bytes() -> int:
    """The most memory held so far. Shared pages that this process has touched count twice."""
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    arena = memory.arena()
    shared = os.fstat(arena.descriptor).st_blocks * 512 if arena else 0
    return resident * (1 if sys.platform == "darwin" else 1024) + shared


def best_seconds(run: Callable[[], object], repeats: int) -> float:
    best = math.inf
    for _ in range(repeats):
        start = time.perf_counter()
        run()
        best = min(best, time.perf_counter() - start)
    return best


def measure(name: str, elements: int, repeats: int) -> dict[str, float]:
    case, random = CASES[name], np.random.default_rng(0)

    def inputs(side: int) -> list[cf.Tensor]:
        shape = (side // case.shrink[0], side // case.shrink[1])
        return [
            cf.from_storage(shape, random.random(shape, np.float32)) for _ in range(case.inputs)
        ]

    case.ours(*inputs(150))  # The compiler's memory is not the operation's.
    idle = peak_bytes()
    tensors = inputs(math.isqrt(elements))
    arrays = [t.numpy() for t in tensors]
    needed = sum(x.nbytes for x in (*arrays, case.ours(*tensors).numpy()))
    seconds = best_seconds(lambda: case.ours(*tensors).numpy(), repeats)
    peak = peak_bytes() - idle
    numpy_seconds = best_seconds(lambda: case.numpy(*arrays), repeats)
    return {"seconds": seconds, "numpy_seconds": numpy_seconds, "peak": peak, "needed": needed}


def measure_apart(name: str, elements: int, repeats: int) -> dict[str, float]:
    options = ["--case", name, "--elements", str(elements), "--repeats", str(repeats)]
    return dict(json.loads(subprocess.check_output([sys.executable, __file__, *options])))


def compare(name: str, elements: int, growth: int, repeats: int) -> dict[str, Any]:
    small, large = (measure_apart(name, elements * factor, repeats) for factor in (1, growth))
    row = {
        "milliseconds": small["seconds"] * 1e3,
        "speed": small["numpy_seconds"] / small["seconds"],
        "memory": max(run["peak"] / run["needed"] for run in (small, large)),
        "time_growth": large["seconds"] / small["seconds"],
        "memory_growth": large["peak"] / max(small["peak"], 1),
    }
    met = (
        row["speed"] >= LEAST_SPEED
        and row["memory"] <= MOST_MEMORY
        and max(row["time_growth"], row["memory_growth"]) <= MOST_GROWTH * growth
    )
    return {**row, "met": met}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--elements", type=int, default=2**24)
    parser.add_argument("--growth", type=int, default=10)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--json", type=Path)
    parser.add_argument("--case", choices=CASES, help="measure one case here, and print JSON")
    args = parser.parse_args()
    if args.case:
        print(json.dumps(measure(args.case, args.elements, args.repeats)))
        return 0
    larger = f"at {args.growth}x"
    print(f"| Case | ms | Of NumPy's speed | Peak / data | Time {larger} | Memory {larger} | Met |")
    print("|---" * 7 + "|")
    rows = {}
    for name in CASES:
        rows[name] = compare(name, args.elements, args.growth, args.repeats)
        *figures, met = rows[name].values()
        cells = name, *(f"{figure:.2f}" for figure in figures), "yes" if met else "no"
        print(f"| {' | '.join(cells)} |", flush=True)
    if args.json:
        args.json.write_text(json.dumps({"format": 1, "elements": args.elements, "cases": rows}))
    return 0 if all(row["met"] for row in rows.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
