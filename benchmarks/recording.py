"""What recording a run costs, and how exact its log-probs are: `python benchmarks/recording.py`.

SmolLM2-135M runs in plain PyTorch, by turns with and without `cellfold.torch.record`. The target is
at most 3 times the plain run. The errors are those of all its log-probs, against float64.
"""

import argparse
import contextlib
import copy
import runpy
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from cellfold.torch import record, reproducible

EXAMPLE = Path(__file__).parents[1] / "examples" / "equal_log_probs.py"
TEXT = "The sky is blue because air scatters short waves of light more than it does long ones. " * 9


def print_costs(model: Any, tokens: torch.Tensor, rounds: int, path: Path) -> None:
    runs: dict[str, Callable[[], Any]] = {
        "Forward, 128 tokens": torch.no_grad()(lambda: model(tokens)),
        "Forward and backward": lambda: model(tokens, labels=tokens).loss.backward(),
        "Generating 8 tokens": lambda: model.generate(tokens[:, :16], max_new_tokens=8),
    }
    print("| Run | Plain, ms | Recorded over plain |\n|---|---|---|")
    for name, run in runs.items():
        seconds: list[list[float]] = [[], []]
        for turn in range(2 * rounds + 2):
            model.zero_grad()
            start = time.perf_counter()
            with record(path, model) if turn % 2 else contextlib.nullcontext():
                run()
            seconds[turn % 2].append(time.perf_counter() - start)
        plain, recorded = (statistics.median(times[1:]) for times in seconds)
        print(f"| {name} | {plain * 1e3:.0f} | {recorded / plain:.2f} |")


@torch.no_grad()
def print_errors(model: Any, tokens: torch.Tensor) -> None:
    true = copy.deepcopy(model).double()(tokens).logits.log_softmax(-1)
    print("\n| Setting | Root mean square error | Largest |\n|---|---|---|")
    for name, setting in {
        "PyTorch": contextlib.nullcontext(),
        "`reproducible()`": reproducible(strict=True),
        '`accumulator="float64"`': reproducible(strict=True, accumulator="float64"),
    }.items():
        with setting:
            found = model(tokens).logits.log_softmax(-1)
        error = found - true
        print(f"| {name} | {error.square().mean().sqrt():.1e} | {error.abs().max():.1e} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    model, tokenizer = runpy.run_path(str(EXAMPLE))["load"]()
    tokens = tokenizer(TEXT, return_tensors="pt").input_ids[:, :128]
    with tempfile.TemporaryDirectory() as folder:
        print_costs(model, tokens, rounds, Path(folder) / "run.jsonl")
    print_errors(model, tokens)


if __name__ == "__main__":
    main()
