"""Compile a three-layer perceptron, compare it with PyTorch, and prove the translation.

python examples/mlp.py
cellfold lower examples/mlp.py:mlp 64x784
"""

import numpy as np

import cellfold as cf
import cellfold_laws

# With small whole numbers every partial sum is exact, so PyTorch's order of addition cannot show.
random = np.random.default_rng(0)
LAYERS = [
    tuple(random.integers(-1, 2, shape).astype(np.float32) for shape in ((ins, outs), (outs,)))
    for ins, outs in ((784, 128), (128, 64), (64, 10))
]


def mlp(x):
    for weight, bias in LAYERS[:-1]:
        x = cf.maximum(x @ weight + bias, 0)
    weight, bias = LAYERS[-1]
    return x @ weight + bias


def in_pytorch(x):
    import torch

    for number, (weight, bias) in enumerate(LAYERS):
        x = torch.relu(x) if number else torch.tensor(x)
        x = torch.addmm(torch.tensor(bias), x, torch.tensor(weight))
    return x.numpy()


if __name__ == "__main__":
    batch = random.integers(0, 3, (64, 784)).astype(np.float32)
    program = cf.trace(mlp, batch)
    lowered = cf.bufferize(program)
    matches = np.array_equal(lowered(batch), in_pytorch(batch))
    proof = cellfold_laws.validate(program, lowered)
    print(
        lowered, f"peak: {lowered.peak_bytes} bytes", f"matches PyTorch: {matches}", proof, sep="\n"
    )
    raise SystemExit(0 if matches and proof.ok else 1)
