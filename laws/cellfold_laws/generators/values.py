"""The elements of generated operands, in mixes that each show some kind of fault."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from cellfold_laws.generators import boundary_words
from cellfold_spec.cells import Array
from cellfold_spec.shapes import Shape

Random = np.random.Generator


def edges(dtype: np.dtype) -> Array:
    """A value of each kind with either sign: zeros, subnormals, limits, infinities and NaNs."""
    if dtype.kind == "b":
        return np.array([False, True])
    words = {*boundary_words.kinds(dtype.name), 256**dtype.itemsize - 1}  # A quiet NaN's payload.
    return np.array(sorted(words), f"u{dtype.itemsize}").view(dtype)


def _any_bits(random: Random, count: int, dtype: np.dtype) -> Array:
    return random.integers(0, 256**dtype.itemsize, count, f"u{dtype.itemsize}").view(dtype)


def _ordinary(random: Random, count: int, dtype: np.dtype) -> Array:
    """Full mantissas, so that any other order or rounding shows."""
    return (random.standard_normal(count) * 30).astype(dtype)


def _scaled(scale: Callable[[Any], float]) -> Callable[..., Array]:
    """Floats of some size. Integers take any bits, so that their products wrap."""

    def mix(random: Random, count: int, dtype: np.dtype) -> Array:
        if dtype.kind == "i":
            return _any_bits(random, count, dtype)
        size = scale(ml_dtypes.finfo(dtype))  # type: ignore[no-untyped-call]
        return (random.standard_normal(count) * size).astype(dtype)

    return mix


def _special(share: Callable[[int], float]) -> Callable[..., Array]:
    def mix(random: Random, count: int, dtype: np.dtype) -> Array:
        pool = np.concatenate([edges(dtype), _any_bits(random, 4, dtype)])
        return _among(random, _ordinary(random, count, dtype), pool, share(count))

    return mix


def _zeros(random: Random, count: int, dtype: np.dtype) -> Array:
    return _among(random, _ordinary(random, count, dtype), np.array([0, -0.0]).astype(dtype), 0.9)


def _among(random: Random, usual: Array, pool: Array, share: float) -> Array:
    """Words are moved, as moving numbers could quieten a NaN."""
    words = usual.view(f"u{usual.itemsize}")
    chosen = random.choice(pool.view(words.dtype), len(words))
    np.copyto(words, chosen, where=random.random(len(words)) < share)
    return usual


MIXES: dict[str, Callable[[Random, int, np.dtype], Array]] = {
    "ordinary": _ordinary,
    "unit": _scaled(lambda info: 1),
    "tiny": _scaled(lambda info: float(info.smallest_normal) ** 0.5 / 8),  # Products underflow.
    "huge": _scaled(lambda info: float(info.max) ** 0.5),  # Products overflow.
    "zeros": _zeros,
    "a few special": _special(lambda count: 0.2 / max(count / 200, 1)),
    "many special": _special(lambda count: 0.3),
    "only special": _special(lambda count: 1),
}


def values(seed: int, shape: Shape, dtype: np.dtype, mix: str) -> Array:
    random, count = np.random.default_rng(seed), int(np.prod(shape))
    flat = random.random(count) < 0.5 if dtype.kind == "b" else MIXES[mix](random, count, dtype)
    return flat.reshape(shape)


def in_no_order(shape: Shape, count: int) -> Array:
    """Indices below `count`, with no short period, by which to repeat a small operand's rows."""
    return np.random.default_rng(0).integers(count, size=shape)
