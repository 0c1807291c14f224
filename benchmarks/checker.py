"""Times `cellfold check --reference` from start to verdict, and measures its memory.

python benchmarks/checker.py

Each check is a command of its own. Its memory is the peak, over time, of the sum over its processes
of the pages that each has, with shared pages divided among them.
"""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import torch
from torch.nn import functional as F


def softmax(x):
    return x.softmax(-1)


def slow_softmax(x):
    time.sleep(1)
    return x.softmax(-1)


def slow_wrong_softmax(x):
    return slow_softmax(F.pad(x, (0, -x.shape[1] % 64)))[:, : x.shape[1]]


def rows(rows=64, columns=1024):
    return torch.randn(rows, columns)


def layer_norm(x, gain, bias):
    return F.layer_norm(x, gain.shape, gain, bias)


def normed(rows=64, width=768):
    return torch.randn(rows, width), torch.ones(width), torch.zeros(width)


def attention(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def heads(batch=2, heads=4, length=128, width=64):
    return tuple(torch.randn(batch, heads, length, width) for _ in "qkv")


def convolution(x, weight):
    return F.conv2d(x, weight, padding=1).relu()


def images(batch=2, channels=16, filters=32, height=32, width=32):
    return torch.randn(batch, channels, height, width), torch.randn(filters, channels, 3, 3)


CHECKS = (
    (softmax, softmax, rows, ""),
    (layer_norm, layer_norm, normed, ""),
    (attention, attention, heads, ""),
    (convolution, convolution, images, ""),
    (slow_softmax, softmax, rows, "--budget 10"),
    (slow_softmax, softmax, rows, "--budget 60"),
    (slow_wrong_softmax, softmax, rows, "--budget 10"),
)


def memory_of(process: psutil.Process) -> int:
    total = 0
    with contextlib.suppress(psutil.Error):
        for each in (process, *process.children(recursive=True)):
            total += each.memory_full_info().pss
    return total


def main() -> None:
    print("| Kernel | Flags | Verdict | Cases | Seconds | MB |\n|---|---|---|---|---|---|")
    for *functions, flags in CHECKS:
        kernel, reference, maker = (f"{Path(__file__).resolve()}:{f.__name__}" for f in functions)
        words = [kernel, "--reference", reference, "--inputs", maker, *flags.split()]
        command = [sys.executable, "-m", "cellfold_laws", "check", *words, "--json", "report.json"]
        with tempfile.TemporaryDirectory() as folder:
            start, peak = time.monotonic(), 0
            process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
            while process.poll() is None:
                peak = max(peak, memory_of(process))
                time.sleep(0.2)
            seconds = time.monotonic() - start
            report = json.loads(Path(folder, "report.json").read_text())
        cells = functions[0].__name__, flags, report["verdict"], report["cases"], round(seconds, 1)
        print("|", " | ".join(map(str, (*cells, peak // 10**6))), "|", flush=True)


if __name__ == "__main__":
    main()
