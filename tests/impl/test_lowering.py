"""The translation of the matmul kernel's Python into LLVM IR means what Python means."""

import ctypes
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import pytest

from cellfold.backend import native
from cellfold.backend.matmul.lowering import lower
from cellfold.base.errors import CellfoldError

OFFSET = 11


class Pair(NamedTuple):
    first: int
    second: int


def turns(start: int, stop: int, step: int) -> int:
    total = 0
    for n in range(start, stop, step):
        total, n = total * 3 + n, 99
    return total


def first_multiple(pair: Pair) -> int:
    for n in range(pair.first, OFFSET):
        if pair.second and n % pair.second == 0:
            return n
    return -OFFSET


def every_construct(words: Sequence[int]) -> None:
    a, b, c = words[0], words[1], words[2]
    words[3], words[4], words[5], words[6] = a + b, a - b, a * b, -a
    words[7], words[8] = a // b if b else OFFSET, b and a % b
    words[9], words[10], words[11], words[12] = a & b, a | b, a ^ b, (a << abs(b)) + (c >> abs(b))
    words[13], words[14], words[15] = min(a, b, c), max(a, b), abs(a)
    words[16], words[17], words[18], words[19] = a or b or c, a and b and c, not a, (a or b) and c
    words[20], words[21], words[22] = a < b <= c, a > b >= c, a == b != c
    a, b = b, a
    a -= c
    words[23], words[24] = turns(a, b, c or 1), first_multiple(Pair(a, b))
    if a < 0:
        words[25] = 1
    elif a:
        words[25] = 2
    else:
        return
    for n in range(b):
        words[26] = words[26] + n + True


class Lowered(NamedTuple):
    function: object

    def source(self):
        return lower(self.function)


def test_every_construct_computes_what_python_does():
    kernel = native.kernel(Lowered(every_construct))
    for given in itertools.product(range(-6, 7), repeat=3):
        words = [*given, *[0] * 24]
        compiled = (ctypes.c_int64 * len(words))(*words)
        kernel(compiled)
        every_construct(words)
        assert list(compiled) == words


def divides(words: Sequence[int]) -> None:
    words[0] = words[1] / 2


def has_a_float(words: Sequence[int]) -> None:
    words[0] = 0.5


def breaks(words: Sequence[int]) -> None:
    for _ in range(words[0]):
        break


def names_an_argument(words: Sequence[int]) -> None:
    words[0] = turns(1, step=2, stop=9)


def calls_a_builtin(words: Sequence[int]) -> None:
    words[0] = pow(words[1], 2)


@pytest.mark.parametrize(
    "function", [divides, has_a_float, breaks, names_an_argument, calls_a_builtin]
)
def test_any_other_python_is_refused(function):
    with pytest.raises(CellfoldError, match=f"in {function.__name__} cannot be compiled"):
        lower(function)
