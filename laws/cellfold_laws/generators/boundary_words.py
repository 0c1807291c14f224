"""Words of any dtype on which a primitive is likely to go wrong, and random ones."""

import functools
import itertools
import math
import random
from collections.abc import Iterable, Sequence
from fractions import Fraction

from cellfold_spec.arithmetic import FORMATS
from cellfold_spec.primitives import Word, width_of, word_of

_POWERS = (
    *(-150, -149, -134, -133, -126, -25, -24, -14),  # Where a format underflows.
    *(-1, 0, 7, 8, 11, 15, 16, 22, 23, 24, 31, 32, 51, 52, 53, 62, 63, 64, 127),
)
_SIZES = [Fraction(1)] + [
    size
    for half in (Fraction(1, 2**precision) for precision in (1, 2, 8, 11, 24, 53))
    for size in (1 + half, 1 + 3 * half, 2 - half)
]
"""One, and for each precision the ties that round down, up, and up to the next power of two."""


def _nearest(x: Fraction | float, dtype: str) -> Word:
    return word_of(FORMATS[dtype].narrow(x) if "float" in dtype else x, dtype)


def _with_either_sign(words: Iterable[Word], dtype: str) -> list[Word]:
    count = 2 ** width_of(dtype)
    return sorted(
        {
            signed % count
            for word in words
            for signed in (word, word + count // 2 if "float" in dtype else -word)
        }
    )


@functools.cache
def kinds(dtype: str) -> Sequence[Word]:
    """Few enough to try in every triple: a value of each kind, with either sign."""
    if "float" not in dtype:
        top = 2 ** (width_of(dtype) - 1)
        return [0, 1] if dtype == "bool" else _with_either_sign([0, 1, top - 1, top], dtype)
    one, infinity = word_of(1.0, dtype), word_of(math.inf, dtype)
    return _with_either_sign([0, 1, one, one + 1, infinity - 1, infinity, infinity + 1], dtype)


@functools.cache
def corners(dtype: str) -> Sequence[Word]:
    """Few enough to try in every pair: the kinds, small numbers, and the ends of each range."""
    width = width_of(dtype)
    if dtype == "bool":
        return kinds(dtype)
    if "float" in dtype:
        normal = 2 ** (FORMATS[dtype].precision - 1)
        more = [normal - 1, normal, word_of(1.0, dtype) - 1, 2 ** (width - 1) - 1]
        more += [word_of(x, dtype) for x in (0.5, 3.0, math.nan)]
    else:
        more = [2, 3, width - 1, width, 2 ** (width // 2)]
    return _with_either_sign([*kinds(dtype), *more], dtype)


@functools.cache
def seams(dtype: str) -> Sequence[Word]:
    """The corners, and both sides of each number at which some conversion or rounding turns."""
    if dtype == "bool":
        return corners(dtype)
    turns = {_nearest(Fraction(2) ** n * size, dtype) for n in _POWERS for size in _SIZES}
    beside = (word + step for word in turns for step in (-1, 0, 1))
    return _with_either_sign([*corners(dtype), *beside], dtype)


def random_word(rng: random.Random, dtype: str) -> Word:
    """Any bits at all, or a number of modest size, such as another can round or cancel."""
    if dtype == "bool" or rng.random() < 0.5:
        return rng.getrandbits(1 if dtype == "bool" else width_of(dtype))
    return _nearest(rng.gauss(0, 1) * 2 ** rng.randrange(12), dtype)


def operands(rng: random.Random, dtypes: Sequence[str], count: int) -> list[tuple[Word, ...]]:
    """A word for each dtype: the boundary values in every combination, then `count` at random."""
    boundary = (seams, corners, kinds)[len(dtypes) - 1]
    drawn = [tuple(random_word(rng, dtype) for dtype in dtypes) for _ in range(count)]
    return [*itertools.product(*map(boundary, dtypes)), *drawn]
