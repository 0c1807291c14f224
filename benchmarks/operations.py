"""Single operations beside their peers, in turns in one run, at equal thread counts.

    python benchmarks/operations.py
    python benchmarks/operations.py --rows softmax depthwise --threads 1

Most rows are one PyTorch call, in `reproducible(fused=True)` and out of it. A figure is cellfold's
speed over the peer's. The exit code is 1 if a target is missed.
"""

import argparse
import contextlib
import functools
import math
import statistics
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from timing import (
    SETTLING,
    Run,
    heading,
    in_a_fresh_process,
    onnx_session,
    peak_megabytes,
    race,
    row,
    threads,
    verdict,
)
from torch.nn import functional

import cellfold as cf
from cellfold.torch import reproducible

TURN = 0.02
"""Seconds that the peer's turn should last, so that waking the threads is a small part of it."""

block = functools.partial(reproducible, fused=True, strict=True)


def _call(function: Any, *shapes: Any, dtype: Any = torch.float32, **options: Any) -> Run:
    return functools.partial(function, *(torch.randn(it).to(dtype) for it in shapes), **options)


def softmax(*shape: int) -> Run:
    return _call(torch.softmax, shape, dim=-1)


def gelu(*shape: int) -> Run:
    return _call(functional.gelu, shape)


def layer_norm(*shape: int) -> Run:
    weight, bias = torch.randn(2, shape[-1])
    return _call(
        functional.layer_norm, shape, normalized_shape=shape[-1:], weight=weight, bias=bias
    )


def convolution(images: int, channels: int, side: int, filters: int, window: int) -> Run:
    shapes = (images, channels, side, side), (filters, channels, window, window)
    return _call(functional.conv2d, *shapes, padding=window // 2)


def depthwise(images: int, channels: int, side: int, stride: int) -> Run:
    shapes = (images, channels, side, side), (channels, 1, 3, 3)
    return _call(functional.conv2d, *shapes, padding=1, stride=stride, groups=channels)


def attention(*shape: int, **options: bool) -> Run:
    return _call(functional.scaled_dot_product_attention, shape, shape, shape, **options)


def one_query(batch: int, heads: int, length: int, width: int) -> Run:
    query, cache = (batch, heads, 1, width), (batch, heads, length, width)
    return _call(functional.scaled_dot_product_attention, query, cache, cache)


def linear(rows: int, inner: int, columns: int, dtype: torch.dtype = torch.float32) -> Run:
    return _call(functional.linear, (rows, inner), (columns, inner), dtype=dtype)


causal = functools.partial(attention, is_causal=True)

CALLS: dict[str, tuple[Callable[..., Run], list[tuple[int, ...]]]] = {
    "softmax": (softmax, [(8, 12, 128, 128), (9, 512, 512), (16, 49152)]),
    "gelu": (gelu, [(1024, 1536), (197, 3072)]),
    "layer-norm": (layer_norm, [(1024, 384), (788, 768), (64, 4096)]),
    "convolution": (convolution, [(4, 64, 56, 64, 3), (4, 256, 14, 256, 3), (4, 96, 28, 192, 1)]),
    "depthwise": (depthwise, [(4, 144, 56, 1), (4, 96, 112, 2), (4, 576, 14, 1)]),
    "attention": (attention, [(8, 12, 128, 32), (4, 6, 197, 64), (1, 12, 1024, 64)]),
    "causal": (causal, [(1, 9, 512, 64), (1, 9, 4096, 64)]),
    "one-query": (one_query, [(1, 9, 512, 64), (1, 32, 2048, 128), (8, 12, 1024, 64)]),
    "one-row": (linear, [(1, 576, 1536), (1, 576, 49152), (1, 4096, 4096)]),
    "bfloat16": (
        functools.partial(linear, dtype=torch.bfloat16),
        [(1, 4096, 4096), (16, 768, 3072), (512, 768, 3072)],
    ),
}
"""By the row's name: what makes the call, and the sizes that it is given."""


def _speed(ours: Run, setting: Any, *peers: Run, turns: int) -> tuple[float, float]:
    """The fastest peer's milliseconds, and our speed over that. A turn enters the setting once."""
    calls = math.ceil(TURN / race(peers[0], turns=2)[0])

    def turn(run: Run, setting: Any = contextlib.nullcontext) -> None:
        with torch.inference_mode(), setting():
            for _ in range(calls):
                run()

    entrants = functools.partial(turn, ours, setting), *(functools.partial(turn, p) for p in peers)
    mine, *theirs = race(*entrants, turns=turns, pause=SETTLING)
    return 1000 * min(theirs) / calls, min(theirs) / mine


def beside_pytorch(name: str, sizes: tuple[int, ...], turns: int) -> tuple[float, float]:
    call = CALLS[name][0](*sizes)
    return _speed(call, block, call, turns=turns)


def beside_onnx_runtime(sizes: tuple[int, ...], turns: int) -> tuple[float, float]:
    """The weights are a constant of its graph, so it packs them once."""
    import onnx.parser

    call, (rows, inner, columns) = linear(*sizes), sizes
    x, weight = (it.numpy() for it in call.args)
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]>'
        f"product (float[{rows}, {inner}] x) => (float[{rows}, {columns}] y) {{y = MatMul(x, w)}}"
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight.T, "w"))
    session = onnx_session(model.SerializeToString())
    return _speed(call, block, lambda: session.run(None, {"x": x}), turns=turns)


def with_frozen_weights(sizes: tuple[int, ...], turns: int) -> tuple[float, float]:
    """A compiled stack of linear layers, beside the same with weights that are not frozen."""
    torch.compiler.reset()
    layers, rows, inner, columns = sizes
    shapes = [(inner, columns), (columns, inner)] * (layers // 2)
    model = torch.nn.Sequential(*(torch.nn.Linear(*it) for it in shapes))
    x = torch.randn(rows, inner)
    ours, peer = (
        torch.compile(model, backend="cellfold", options={"fused": True, "frozen": frozen})
        for frozen in (True, False)
    )
    return _speed(lambda: ours(x), contextlib.nullcontext, lambda: peer(x), turns=turns)


def with_default_settings(sizes: tuple[int, ...], turns: int) -> tuple[float, float]:
    """`cf.matmul` of NumPy arrays, beside the faster of NumPy and PyTorch."""
    random = np.random.default_rng(0)
    a, b = (random.standard_normal(shape, np.float32) for shape in (sizes[:2], sizes[1:]))
    x, y = torch.from_numpy(a), torch.from_numpy(b)
    ours, peers = lambda: cf.matmul(a, b, fused=True).numpy(), (lambda: a @ b, lambda: x @ y)
    return _speed(ours, contextlib.nullcontext, *peers, turns=turns)


def _shrunk(sizes: tuple[int, ...], tiny: bool) -> tuple[int, ...]:
    return tuple(min(size, 8) for size in sizes) if tiny else sizes


def _added(length: int, setting: Any) -> float:
    """Megabytes beyond the operands and the result, once the kernels are loaded."""
    with torch.inference_mode(), setting():
        causal(1, 9, min(length, 256), 64)()
        call = causal(1, 9, length, 64)
        before, peak = peak_megabytes(call)
    return peak - before - call.args[0].nbytes / 1e6


def attention_memory(tiny: bool) -> bool:
    heading("Memory that causal attention adds, (1, 9, length, 64)", "PyTorch, MB", "cellfold, MB")
    added = {}
    for length in (2048, 4096, 8192):
        measure = functools.partial(in_a_fresh_process, _added, length // (64 if tiny else 1))
        theirs, added[length] = measure(contextlib.nullcontext), measure(block)
        row(length, theirs, added[length])
    print()
    return verdict("At 4096", added[4096], most=100) & verdict("At 8192", added[8192], most=200)


def main() -> int:
    rows = {
        **{name: (functools.partial(beside_pytorch, name), it[1]) for name, it in CALLS.items()},
        "few-rows": (beside_onnx_runtime, [(16, 384, 1536)]),
        "frozen": (with_frozen_weights, [(12, rows, 384, 1536) for rows in (4, 16, 128)]),
        "large": (with_default_settings, [(1024,) * 3, (512, 768, 3072), (2048,) * 3]),
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--rows", nargs="+", choices=[*rows, "memory"], default=[*rows, "memory"])
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--tiny", action="store_true", help="to try the script, not to measure")
    args, means = parser.parse_args(), {}

    def table(title: str, names: list[str]) -> None:
        if names:
            heading(title, "Sizes", "Peer, ms", "Speed over the peer's")
        for name in names:
            (measure, cases), speeds = rows[name], []
            for sizes in cases:
                milliseconds, speed = measure(_shrunk(sizes, args.tiny), args.turns)
                row(name, " x ".join(map(str, sizes)), f"{milliseconds:.3f}", speed)
                speeds.append(speed)
            means[name, title.lower()] = statistics.geometric_mean(speeds)

    table("Default settings", [name for name in args.rows if name == "large"])
    for count in args.threads:
        with threads(count):
            table(f"Threads: {count}", [it for it in args.rows if it not in ("large", "memory")])
    print()
    met = [
        verdict(f"Mean of {name}, {title}", mean, least=0.85 if name == "large" else 0.8)
        for (name, title), mean in means.items()
    ]
    if "memory" in args.rows:
        met.append(attention_memory(args.tiny))
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
