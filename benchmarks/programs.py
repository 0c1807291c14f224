"""Compiled programs against the same functions run eagerly: memory, speed and time to lower.

    python benchmarks/programs.py [--elements 4000000] [--repeats 15] [--json FILE]

The exit code is 1 if a target is missed.
"""

import argparse
import json
import runpy
import time
import tracemalloc
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import cellfold as cf
from cellfold.ir import buffer_program as buffers
from cellfold.program import Lowered
from cellfold_laws import validate

EXAMPLES = Path(__file__).parent.parent / "examples"
NOISE = 1.05
"""How much longer than eager a compiled call may take before it counts as slower."""


class Row(NamedTuple):
    what: str
    figure: float
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        return self.at_most is not None and self.figure > self.at_most


def chain(x: Any) -> Any:
    for step in range(25):
        x = x * 0.5 + step
    return x


def sets(x: Any) -> Any:
    for position in range(1000):
        x = cf.set(x, position % len(x), position)
    return x


def long(x: Any) -> Any:
    for step in range(1250):
        x = cf.set(cf.flip(x, 0) + x, 0, cf.get(x, step % len(x)))
    return x


def timed(run: Callable[..., Any], *args: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = run(*args)
    return time.perf_counter() - start, result


def allocated(lowered: Lowered, x: cf.Tensor) -> int:
    """The most that a call really holds. Inline, every buffer is one that tracemalloc sees."""
    with cf.context(engine="inline"):
        lowered(x)
        tracemalloc.start()
        lowered(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def memory_rows(elements: int) -> Iterator[Row]:
    x, size = cf.full((elements,), 1.0), 4 * elements
    for policy, target in (("reuse", 3), ("allocate", None)):
        lowered = cf.compile(chain, policy=policy).lower(x)
        yield Row(f"50 steps, {policy}: buffers planned", lowered.peak_bytes / size, target)
        yield Row(f"50 steps, {policy}: buffers measured", allocated(lowered, x) / size, target)
    steps = cf.compile(sets).lower(x).instructions
    yield Row("1,000 sets: copies", sum(isinstance(it, buffers.Copy) for it in steps), 1)
    constant = cf.compile(lambda y: y + cf.full((4096, 4096), 0.5)).lower(x[:1])
    yield Row("4096 x 4096 constant: bytes of literals", constant.literal_bytes, 0)


def speed_rows(
    name: str, function: Callable[[Any], Any], shape: Any, repeats: int
) -> Iterator[Row]:
    """The two take turns, so that a busy machine slows both. Each figure is the best time."""
    x = cf.tensor(np.random.default_rng(0).normal(size=shape), dtype="float32")
    compiled = cf.compile(function)
    if compiled(x).digest() != function(x).digest():
        raise AssertionError(f"{name} has other bits when compiled")
    turns = [[timed(run, x)[0] for run in (function, compiled)] for _ in range(repeats)]
    eager, ours = map(min, zip(*turns, strict=True))
    yield Row(f"{name}: eager, ms", 1e3 * eager)
    yield Row(f"{name}: compiled, ms", 1e3 * ours, 1e3 * eager * NOISE)


def rows(elements: int, repeats: int) -> Iterator[Row]:
    yield from memory_rows(elements)
    yield from speed_rows(f"50 steps on {elements:,} elements", chain, elements, repeats)
    yield from speed_rows("50 steps on 16 elements", chain, 16, repeats)
    yield from speed_rows("1,000 sets in 100,000 elements", sets, 100_000, repeats)
    for name, shape in (("mlp", (64, 784)), ("convnet", (16, 1, 28, 28))):
        network = runpy.run_path(str(EXAMPLES / f"{name}.py"))[name]
        yield from speed_rows(name, network, shape, repeats)
        lowered = cf.compile(network).lower(cf.full(shape, 0.0))
        if not (proof := validate(lowered.source, lowered)):
            raise AssertionError(proof)
        yield Row(f"{name}: seconds to validate", proof.seconds, 10)
    seconds, _ = timed(cf.compile(long).lower, cf.full((64,), 1.0))
    yield Row("5,000 operations: seconds to trace and lower", seconds, 10)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--elements", type=int, default=4_000_000)
    parser.add_argument("--repeats", type=int, default=15)
    parser.add_argument("--json", type=Path, metavar="FILE")
    args, measured = parser.parse_args(), []
    print("| Measure | Figure | At most |\n|---|--:|--:|")
    for row in rows(args.elements, args.repeats):
        measured.append(row)
        target = "" if row.at_most is None else f"{row.at_most:.3g}{' (missed)' * row.missed}"
        print(f"| {row.what} | {row.figure:.3g} | {target} |", flush=True)
    if args.json:
        args.json.write_text(json.dumps({"format": 1, "rows": [it._asdict() for it in measured]}))
    return int(any(row.missed for row in measured))


if __name__ == "__main__":
    raise SystemExit(main())
