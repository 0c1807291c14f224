"""What reproducibility costs on MiniLM: `python benchmarks/minilm.py [--rounds N] [--json FILE]`.

One padded batch of 16 sentences is embedded by plain PyTorch and in both profiles, on as many
threads as PyTorch uses. The settings take turns, so that a change in the machine's load hits all.
"""

import argparse
import contextlib
import json
import runpy
import statistics
import time
from pathlib import Path
from typing import Any

import torch

import cellfold as cf
from cellfold.torch import reproducible

EXAMPLE = Path(__file__).parents[1] / "examples" / "embed_sentences.py"
SETTINGS = {
    "PyTorch": contextlib.nullcontext,
    "fused": lambda: reproducible(fused=True, strict=True),
    "plain": lambda: reproducible(strict=True),
}
TARGET = 2.5


def measure(rounds: int, repeats: int = 3) -> dict[str, Any]:
    example = runpy.run_path(str(EXAMPLE))
    tokenizer, model = example["load"]()
    tokens = example["tokenize"](tokenizer, example["SENTENCES"])
    seconds, results = {name: [] for name in SETTINGS}, {}
    for _ in range(rounds):
        for name, setting in SETTINGS.items():
            # The first run of a turn is not counted: the last turn's threads may still spin.
            for counted in (False, *[True] * repeats):
                start = time.perf_counter()
                with torch.inference_mode(), setting():
                    results[name] = example["embed"](model, tokens)
                if counted:
                    seconds[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    rows = [
        {
            "setting": name,
            "seconds": median,
            "ratio": median / medians["PyTorch"],
            "difference": (results[name] - results["PyTorch"]).abs().max().item(),
            "digest": cf.tensor(results[name]).digest(),
        }
        for name, median in medians.items()
    ]
    batch = list(tokens["input_ids"].shape)
    return {"format": 1, "batch": batch, "threads": torch.get_num_threads(), "rows": rows}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--json", type=Path)
    arguments = parser.parse_args()
    report = measure(arguments.rounds)
    print("{} sentences of {} tokens".format(*report["batch"]), f"on {report['threads']} threads\n")
    print("| Setting | Median | Against PyTorch | Largest difference | Digest |")
    print("|---|---|---|---|---|")
    for row in report["rows"]:
        print(
            f"| {row['setting']} | {row['seconds'] * 1e3:.0f} ms | {row['ratio']:.2f} "
            f"| {row['difference']:.1e} | `{row['digest'][:12]}` |"
        )
    print(f"\nThe target for the fused profile is at most {TARGET}.")
    if arguments.json:
        arguments.json.write_text(json.dumps(report, indent=2))


if __name__ == "__main__":
    main()
