"""The operands that pinned cases name. Integer arithmetic makes them the same on every machine."""

import functools
import math
import zlib

import ml_dtypes
import numpy as np

DTYPES = {
    "f32": np.dtype("float32"),
    "f64": np.dtype("float64"),
    "f16": np.dtype("float16"),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "i32": np.dtype("int32"),
    "i64": np.dtype("int64"),
    "bool": np.dtype("bool"),
}

ORDINARY = {
    "a": (4, 6), "b": (4, 6), "c": (4, 6), "m": (6, 5), "am": (4, 5), "row": (6,), "col": (4, 1),
    "bias": (4,), "point": (), "one": (1, 1), "norows": (0, 6), "nocols": (4, 0), "none": (0,),
    "cube": (2, 4, 6), "stack": (3, 1, 6, 5), "grad": (3, 2, 4, 5), "wide": (37, 70),
    "image": (2, 3, 5, 6), "kernel": (4, 3, 2, 3), "six": (2, 1, 2, 2, 1, 2),
}  # fmt: skip
"""Floats of these shapes use every bit of precision, so that the order of a fold shows."""

SIDE = 28


def hashed(seed, shape):
    """SplitMix64 of each position, counted from a start that the seed gives."""
    x = np.arange(math.prod(shape), dtype=np.uint64) + np.uint64(zlib.crc32(seed.encode()))
    x *= np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        x = (x ^ (x >> np.uint64(shift))) * np.uint64(factor)
    return x.reshape(shape)


def from_words(words, dtype):
    words = np.asarray(words, np.uint64)
    return words.astype(f"u{dtype.itemsize}").view(dtype)


def ordinary(seed, shape, dtype, exponents=range(-3, 2)):
    words = hashed(seed, (math.prod(shape),))
    if dtype.kind in "bi":
        small = (words % 199).astype(np.int64) - 99
        return (small > 0 if dtype.kind == "b" else small.astype(dtype)).reshape(shape)
    info = ml_dtypes.finfo(dtype)
    exponent = (words >> 54) % len(exponents) + (exponents.start + info.maxexp - 1)
    sign = (words >> 53 & 1) << (info.bits - 1)
    return from_words(sign | exponent << info.nmant | words % 2**info.nmant, dtype).reshape(shape)


def special(dtype):
    """The values at which arithmetic has corners, and then ordinary ones."""
    if dtype.kind == "b":
        corners = np.array([False, True])
    elif dtype.kind == "i":
        low, high, width = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        ties = [257, 2049, 65520, 2**24 + 1, 2**30 + 2**22 + 1, high // 2 + 2 ** (width - 26) + 2]
        numbers = [0, 1, -1, 2, -2, 3, -7, width - 1, width, low, low + 1, high - 1, high, *ties]
        corners = np.array(numbers, dtype)
    else:
        info = ml_dtypes.finfo(dtype)
        normal, sign = 1 << info.nmant, 1 << (info.bits - 1)
        one, infinity = (info.maxexp - 1) * normal, sign - normal
        nans = [infinity + 1, infinity + normal // 2, infinity + normal // 2 + 5]
        sizes = [0, 1, normal - 1, normal, one - normal, one, one + 1, one + normal + normal // 4]
        sizes += [infinity - 1, infinity, *nans]
        corners = from_words([size | bit for size in sizes for bit in (0, sign)], dtype)
    return np.concatenate([corners, ordinary("special", (SIDE - corners.size,), dtype)])


@functools.cache
def operands(dtype):
    """`p` and `q` meet in every pair of special values. `noise` has any bits at all."""
    p = np.repeat(special(dtype), SIDE).reshape(SIDE, SIDE)
    noise = hashed("noise", p.shape)
    stranger = DTYPES["f32" if dtype == np.float64 else "f64"]
    arrays = {
        **{name: ordinary(name, shape, dtype) for name, shape in ORDINARY.items()},
        "p": p,
        "q": p.T.copy(),
        "noise": noise % 2 == 0 if dtype.kind == "b" else from_words(noise, dtype),
        "far": ordinary("far", (37, 70), dtype, range(-12, 8)),
        "mask": ordinary("mask", p.shape, DTYPES["bool"]),
        "flags": ordinary("flags", (6,), DTYPES["bool"]),
        "two": np.array(2),
        "nine": np.array(9, np.int32),
        "other": ordinary("other", (4, 6), stranger),
        "unfit": ordinary("unfit", (7,), stranger),
        "alien": ordinary("alien", (), stranger),
    }
    for array in arrays.values():
        array.setflags(write=False)
    return arrays
