"""Matrix products beside NumPy and PyTorch, interleaved in one run at equal thread counts.

    python benchmarks/matmul.py [shapes] [ceiling] [workers] [overheads] [--plot FILE]

Operands and results are float32 NumPy arrays. Each time is the best of several turns. Run it on an
idle machine, with the extras `benchmarks` and `torch`.
"""

import argparse
import functools
import os
import statistics
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import psutil
import torch
from timing import Run, race, threads

import cellfold as cf
from cellfold.backend import native, processor
from cellfold.engine.memory import arena
from cellfold.plan.shapes import Shape

SHAPES: list[tuple[Shape, Shape, bool]] = [
    ((256, 256), (256, 256), False),
    ((1024, 1024), (1024, 1024), False),
    ((512, 768), (768, 3072), False),
    ((512, 768), (768, 3072), True),
    ((333, 777), (777, 555), False),
    ((64, 16384), (16384, 64), False),
    ((8, 12, 128, 64), (8, 12, 64, 128), False),
    ((4096, 16, 16), (4096, 16, 16), False),
    ((100000, 4, 4), (4, 4), False),
    ((1, 4096), (4096, 4096), False),
    ((4096, 4096), (4096,), False),
]
"""The two shapes, and whether the right operand is transposed in memory."""


def operands(left: Shape, right: Shape, transposed: bool = False) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape, np.float32) for shape in (left, right))
    return a, np.asfortranarray(b) if transposed else b


def ours(a: np.ndarray, b: np.ndarray, fused: bool = False, **settings: object) -> Run:
    def run() -> object:
        with cf.context(**settings):
            return cf.matmul(a, b, fused=fused).numpy()

    return run if settings else lambda: cf.matmul(a, b, fused=fused).numpy()


def peers(a: np.ndarray, b: np.ndarray) -> tuple[Run, Run]:
    x, y = torch.from_numpy(a), torch.from_numpy(b)
    return lambda: a @ b, lambda: (x @ y).numpy()


def label(left: Shape, right: Shape, transposed: bool) -> str:
    return f"{left}@{right}".replace(" ", "") + " transposed" * transposed


def shapes(plot: str | None) -> None:
    print("| One core | NumPy, ms | PyTorch, ms | Plain | Fused |\n|---|---|---|---|---|")
    ratios = []
    for case in SHAPES:
        a, b = operands(*case)
        with threads(1):
            *theirs, plain, fused = race(*peers(a, b), *(ours(a, b, f) for f in (False, True)))
        ratios.append((min(theirs) / plain, min(theirs) / fused))
        figures = (*(1000 * seconds for seconds in theirs), *ratios[-1])
        print(f"| {label(*case)} | " + " | ".join(f"{x:.2f}" for x in figures) + " |")
    columns = list(zip(*ratios, strict=True))
    means = " | ".join(f"{statistics.geometric_mean(column):.2f}" for column in columns)
    print(f"| Geometric mean | | | {means} |")
    means = " | ".join(f"{statistics.geometric_mean(sorted(it)[:-1]):.2f}" for it in columns)
    print(f"| The same, without the best shape | | | {means} |")
    if plot:
        draw(plot, [label(*case) for case in SHAPES], *columns)


def draw(path: str, names: list[str], plain: tuple[float, ...], fused: tuple[float, ...]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(names))
    axes.barh(places - 0.2, plain, 0.4, label="plain")
    axes.barh(places + 0.2, fused, 0.4, label="fused")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(places, names)
    axes.invert_yaxis()
    axes.set_xlabel(f"speed over the faster of NumPy and PyTorch, one {processor.host().name} core")
    axes.legend()
    figure.savefig(path, dpi=110)


class Peak(NamedTuple):
    """Twelve independent sums and no memory traffic: the most that a profile can do."""

    fused: bool
    lanes: int
    steps: int = 2_000_000

    def source(self) -> str:
        v, fma = f"<{self.lanes} x float>", f"@llvm.fma.v{self.lanes}f32"
        sums = [f"%s{n} = phi {v} [%x, %start], [%t{n}, %loop]" for n in range(12)]
        for n in range(12):
            # The empty assembly hides that the factors repeat, and costs no instruction.
            sums.append(
                f'%y{n} = call {v} asm sideeffect "", "=x,0"({v} %{f"y{n - 1}" if n else "y"})'
            )
            if self.fused:
                sums.append(f"%t{n} = call {v} {fma}({v} %y{n}, {v} %y{n}, {v} %s{n})")
            else:
                sums += [f"%p{n} = fmul {v} %y{n}, %y{n}", f"%t{n} = fadd {v} %s{n}, %p{n}"]
        lines = [
            f"declare {v} {fma}({v}, {v}, {v})",
            f"define void @body(ptr %words) {{ start: %x = load {v}, ptr %words, align 1",
            "br label %loop loop: %n = phi i64 [0, %start], [%next, %loop]",
            f"%y = phi {v} [%x, %start], [%y11, %loop]",
            *sums,
            f"%next = add i64 %n, 1 %more = icmp slt i64 %next, {self.steps}",
            "br i1 %more, label %loop, label %end end:",
            *(f"store volatile {v} %t{n}, ptr %words, align 1" for n in range(12)),
            "ret void }",
        ]
        return "\n".join(lines)


def ceiling() -> None:
    lanes = {"avx512": 16, "avx2": 8, "simd128": 4}[processor.instruction_set()]
    loops, zeros = [Peak(fused, lanes) for fused in (False, True)], np.zeros(lanes, np.float32)
    times = race(*(functools.partial(native.kernel(x), native.address(zeros)) for x in loops))
    plain, fused = (24 * lanes * loops[0].steps / seconds / 1e9 for seconds in times)
    print(f"Ceiling: {plain:.0f} GFLOP/s plain, {fused:.0f} fused; ratio {plain / fused:.2f}")


def workers() -> None:
    a, b = operands((2048, 2048), (2048, 2048))
    engines = ("threads", "processes")
    split = (ours(a, b, engine=engine, workers=2, always_split=True) for engine in engines)
    one, *two = race(ours(a, b, workers=1), *split, turns=10)
    for engine, seconds in zip(engines, two, strict=True):
        print(f"2048 cubed, two workers against one, {engine}: {one / seconds:.2f}")
    theirs = []
    for count in 1, 2:
        with threads(count):
            theirs.append(min(race(run, turns=5)[0] for run in peers(a, b)))
    print(f"2048 cubed, two threads against one, the faster peer: {theirs[0] / theirs[1]:.2f}")
    print(f"2048 cubed, two threads, plain over the faster peer: {theirs[1] / two[0]:.2f}")
    slowdowns = []
    for case in SHAPES:
        a, b = operands(*case)
        inline, default = race(ours(a, b, engine="inline"), ours(a, b))
        slowdowns.append((default / inline, label(*case)))
    print("Default settings' time over inline's, at worst: {:.2f} on {}".format(*max(slowdowns)))


def overheads() -> None:
    a, b = operands((4, 4), (4, 4))
    theirs, small = race(lambda: a @ b, lambda: cf.matmul(a, b).numpy(), calls=2000)
    print(f"4 x 4: {small * 1e6:.1f} microseconds, {small / theirs:.1f} times NumPy's call")

    programs = "import cellfold as cf; cf.matmul([[1.0]], [[1.0]])", "import torch"
    starts = (lambda p=p: subprocess.run([sys.executable, "-c", p], check=True) for p in programs)
    first, import_torch = race(*starts, turns=3)
    print(f"Import and multiply: {first:.2f} s, {first / import_torch:.2f} of `import torch`")

    pairs = [operands((side, side), (side, side)) for side in (1024, 2206)]
    short, long = race(*(ours(*pair, workers=1) for pair in pairs), turns=5)
    print(f"Ten times the work (1024 to 2206 cubed): {long / short:.1f} times the time")

    for engine in "inline", "processes":
        print(
            f"Memory, {engine}:",
            subprocess.check_output([sys.executable, __file__, "--memory", engine], text=True),
            end="",
        )


def memory(engine: str) -> None:
    """In a process of its own. Shared pages count once; workers' interpreters do not count."""

    def held() -> int:
        own = psutil.Process().memory_info()
        return own.rss - own.shared + os.fstat(arena().descriptor).st_blocks * 512

    a, b = operands((2048, 2048), (2048, 2048))
    small = ours(a[:64, :64], b[:64, :64], engine=engine, workers=2, always_split=True)
    small()
    before = held()
    for _ in range(10_000):
        small()
    idle = held()
    result = ours(a, b, engine=engine, workers=2, always_split=True)()
    extra = (held() - idle - result.nbytes) / (a.nbytes + b.nbytes + result.nbytes)
    print(
        f"{extra:.2f} extra copies of operands and result; "
        f"{(idle - before) / 1024:+.0f} KiB over 10,000 calls"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {"ceiling": ceiling, "workers": workers, "overheads": overheads}
    parser.add_argument("parts", nargs="*", default=["shapes", *parts])
    parser.add_argument("--plot", metavar="FILE")
    parser.add_argument("--memory", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.memory:
        return memory(args.memory)
    print(f"{processor.host().name}, NumPy {np.__version__}, PyTorch {torch.__version__}")
    for part in args.parts:
        {"shapes": lambda: shapes(args.plot), **parts}[part]()
    return None


if __name__ == "__main__":
    main()
