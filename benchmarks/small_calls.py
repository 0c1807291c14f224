"""What a call costs when the tensor is tiny, and what a new shape costs.

    python benchmarks/small_calls.py

Each call is timed in turns with NumPy's, on (4, 16) float32 values. The exit code is 1 if a target
is missed.
"""

import math
import sys
import time
import timeit
from collections.abc import Callable

import numpy as np

import cellfold as cf
from cellfold.backend import native

NEW_SHAPES = 1000


def numpy_softmax(x: np.ndarray) -> np.ndarray:
    weights = np.exp(x - x.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def best_microseconds(*calls: Callable[[], object]) -> list[float]:
    best = [math.inf] * len(calls)
    for _ in range(200):
        for place, call in enumerate(calls):
            best[place] = min(best[place], timeit.timeit(call, number=100) / 100 * 1e6)
    return best


def new_shapes(function: Callable[[cf.Tensor], cf.Tensor]) -> tuple[int, float]:
    """The kernels that are compiled or loaded for them, and the microseconds for each shape."""
    tensors = [cf.full((2 + n % 25, 17 + n // 25), 0.5) for n in range(NEW_SHAPES)]
    kernels, start = len(native._libraries), time.perf_counter()
    for t in tensors:
        function(t)
    return len(native._libraries) - kernels, (time.perf_counter() - start) / NEW_SHAPES * 1e6


def main() -> int:
    x = np.random.default_rng(0).standard_normal((4, 16), np.float32)
    t, met = cf.tensor(x), True
    cases = {
        "`t + t`": (lambda t: t + t, lambda: t + t, lambda: x + x, 20),
        "`cf.softmax(t)`": (cf.softmax, lambda: cf.softmax(t), lambda: numpy_softmax(x), 5),
    }
    print("| Call | Microseconds | Over NumPy's | At most | A new shape | New kernels |")
    print("|---" * 6 + "|")
    for name, (function, ours, theirs, most) in cases.items():
        mine, numpys = best_microseconds(ours, theirs)
        kernels, first = new_shapes(function)
        met &= mine <= most * numpys and kernels == 0
        print(f"| {name} | {mine:.1f} | {mine / numpys:.1f} | {most} | {first:.0f} | {kernels} |")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
