"""Compile a small convolutional network, compare it with PyTorch, and prove the translation.

python examples/convnet.py
cellfold lower examples/convnet.py:convnet 16x1x28x28
"""

import numpy as np

import cellfold as cf
import cellfold_laws

random = np.random.default_rng(0)


def whole_numbers(*shape):
    """Every partial sum of these is exact, so PyTorch's order of addition cannot show."""
    return random.integers(-1, 2, shape).astype(np.float32)


STAGES = [
    (whole_numbers(8, 1, 5, 5), whole_numbers(8), {"padding": 2}),
    (whole_numbers(16, 8, 3, 3), whole_numbers(16), {"padding": 1, "stride": 2}),
]
CLASSIFIER = whole_numbers(16 * 3 * 3, 10)


def convnet(images):
    for weight, bias, options in STAGES:
        images = cf.max_pool2d(cf.maximum(cf.conv2d(images, weight, bias, **options), 0), 2)
    return cf.reshape(images, (len(images), len(CLASSIFIER))) @ CLASSIFIER


def in_pytorch(images):
    import torch

    images = torch.tensor(images)
    for weight, bias, options in STAGES:
        features = torch.conv2d(images, torch.tensor(weight), torch.tensor(bias), **options)
        images = torch.max_pool2d(features.relu(), 2)
    return (images.flatten(1) @ torch.tensor(CLASSIFIER)).numpy()


if __name__ == "__main__":
    batch = whole_numbers(16, 1, 28, 28)
    compiled = cf.compile(convnet)
    same = np.array_equal(compiled(batch), in_pytorch(batch))
    buffers = compiled.lower(batch)
    verdict = cellfold_laws.validate(buffers.source, buffers)
    print(f"{buffers}\npeak: {buffers.peak_bytes} bytes\nmatches PyTorch: {same}\n{verdict}")
    raise SystemExit(0 if same and verdict.ok else 1)
