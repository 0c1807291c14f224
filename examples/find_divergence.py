"""Record three runs of a model, and let `cellfold diff` say where they part, and why."""

import contextlib
import subprocess
import sys
import tempfile

import torch
from torch import nn

import cellfold.torch

model = nn.TransformerEncoder(nn.TransformerEncoderLayer(64, 4, 512, 0.0, batch_first=True), 4)
tokens = torch.randn(2, 10, 64)


def diff(question, *files):
    print(question, flush=True)
    subprocess.run([sys.executable, "-m", "cellfold_laws", "diff", *files], check=False)


with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
    with cellfold.torch.record("first.jsonl", model):
        model(tokens)

    with cellfold.torch.reproducible(), cellfold.torch.record("other-kernels.jsonl", model):
        model(tokens)
    diff("On other kernels:", "first.jsonl", "other-kernels.jsonl")

    model.layers[2].linear1.weight.data[7, 7] += 1e-6
    with cellfold.torch.record("other-weight.jsonl", model):
        model(tokens)
    diff("With one weight changed:", "first.jsonl", "other-weight.jsonl")
