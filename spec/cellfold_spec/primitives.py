"""The primitives of which every function of elements is made, on bit patterns.

An element is a word: its bits, read as an unsigned integer. A primitive takes the numbers that its
operands' words stand for, works out the exact result, and gives the word of that result in its
dtype. Floats follow IEEE 754 and round to nearest even, and integers wrap. Any NaN is written as
the positive quiet one, except by `where` and `bitcast`, which only move bits.
"""

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from cellfold_spec.arithmetic import FORMATS, Format
from cellfold_spec.law import law

Word = int
Number = Any
"""A Python float or integer. Between them they hold every dtype's values exactly."""

INTEGERS = tuple(f"{sign}int{width}" for sign in ("", "u") for width in (8, 16, 32, 64))
FLOATS = ("float32", "float64")
HALVES = ("float16", "bfloat16")
"""These have words, numbers and conversions. Their arithmetic is float32's."""


def width_of(dtype: str) -> int:
    """A bool takes a byte, which is 0 or 1."""
    return 8 if dtype == "bool" else int(dtype.rpartition("t")[2])


def range_of(dtype: str) -> range:
    """The values of an integer dtype."""
    count = 2 ** width_of(dtype)
    return range(-count // 2, count // 2) if dtype.startswith("int") else range(count)


def number_of(word: Word, dtype: str) -> Number:
    """The number that a word stands for. A float's fields are sign, exponent and fraction."""
    if "float" not in dtype:
        return word if word in range_of(dtype) else word - 2 ** width_of(dtype)
    precision, bias = FORMATS[dtype]
    negative, rest = divmod(word, 2 ** (width_of(dtype) - 1))
    exponent, fraction = divmod(rest, 2 ** (precision - 1))
    if exponent > 2 * bias:
        size = math.nan if fraction else math.inf
    else:
        digits = fraction + (2 ** (precision - 1) if exponent else 0)
        size = math.ldexp(digits, max(exponent, 1) - bias - (precision - 1))
    return -size if negative else size


def word_of(x: Number, dtype: str) -> Word:
    """The word of a float that the dtype holds, or of any integer, wrapped."""
    if "float" not in dtype:
        return int(x) % (1 << width_of(dtype))
    precision, bias = FORMATS[dtype]
    one: int = 1 << (precision - 1)
    infinity: int = (2 * bias + 1) * one
    if math.isnan(x):
        return infinity + one // 2
    sign = 1 << (width_of(dtype) - 1) if _sign(x) < 0 else 0
    if math.isinf(x):
        return sign + infinity
    exponent: int = max(math.frexp(x)[1] - 1 + bias, 1) if x else 1
    digits = int(math.ldexp(abs(x), precision - 1 + bias - exponent))
    return sign + (exponent - 1) * one + digits  # A leading 1 carries into the exponent's field.


def _sign(x: float) -> float:
    return math.copysign(1, x)


def _divide(numbers: Format, x: float, y: float) -> float:
    if math.isnan(x) or math.isnan(y) or x == y == 0 or (math.isinf(x) and math.isinf(y)):
        return math.nan
    if math.isinf(x) or y == 0:
        size = math.inf
    else:
        size = 0.0 if math.isinf(y) else numbers.round(abs(Fraction(x) / Fraction(y)))
    return math.copysign(size, _sign(x) * _sign(y))


def _sqrt(numbers: Format, x: float) -> float:
    """The root of -0.0 is -0.0.

    Scaled, the root is over 2^64, so all numbers between two integers there round alike.
    """
    if x < 0:
        return math.nan
    if x == 0 or not math.isfinite(x):
        return x
    scale = 2 ** (1074 // 2 + 64)
    square = int(Fraction(x) * scale**2)
    root = math.isqrt(square)
    return numbers.round((root + Fraction(root * root < square, 2)) / scale)


def _remainder(numbers: Format, x: float, y: float) -> float:
    """What is left of x when the most whole y's are taken off. It has x's sign, and is exact."""
    if not math.isfinite(x) or math.isnan(y) or y == 0:
        return math.nan
    if math.isinf(y):
        return x
    return math.copysign(numbers.round(Fraction(abs(x)) % Fraction(abs(y))), x)


def _to_whole(direction: Callable[[Fraction], int]) -> Callable[[Format, float], float]:
    """A result of zero keeps the operand's sign."""
    return lambda _, x: math.copysign(direction(Fraction(x)), x) if math.isfinite(x) else x


def _extreme(pick: Callable[..., float]) -> Callable[[Format, float, float], float]:
    """NaN wins, and -0.0 is below +0.0."""
    return lambda _, x, y: (
        math.nan if math.isnan(x) or math.isnan(y) else pick(x, y, key=lambda it: (it, _sign(it)))
    )


ON_FLOATS: dict[str, Callable[..., float]] = {
    "add": Format.add,
    "subtract": lambda numbers, x, y: numbers.add(x, -y),
    "multiply": Format.multiply,
    "divide": _divide,
    "fma": Format.multiply_add,
    "sqrt": _sqrt,
    "fmod": _remainder,
    "negative": lambda _, x: -x,
    "absolute": lambda _, x: abs(x),
    "floor": _to_whole(math.floor),
    "ceil": _to_whole(math.ceil),
    "trunc": _to_whole(math.trunc),
    "rint": _to_whole(round),
    "maximum": _extreme(max),
    "minimum": _extreme(min),
}
"""Each takes the format, and then its operands."""


def _quotient(x: int, y: int) -> int:
    """Division toward zero. A divisor of 0 gives 0."""
    return math.trunc(Fraction(x, y)) if y else 0


def _places(count: int) -> int:
    """A negative count shifts all out, as does any from the width up."""
    return count if 0 <= count < 64 else 64


ON_BOOLS: dict[str, Callable[..., int]] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "maximum": max,
    "minimum": min,
}

ON_INTEGERS: dict[str, Callable[..., int]] = ON_BOOLS | {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negative": operator.neg,
    "absolute": abs,
    "quotient": _quotient,
    "fmod": lambda x, y: x - y * _quotient(x, y) if y else 0,
    "shift_left": lambda x, count: x * 2 ** _places(count),
    "shift_right": lambda x, count: x // 2 ** _places(count),
}
"""Each is exact, on unbounded integers. `word_of` then wraps the result."""

COMPARISONS: dict[str, Callable[[Number, Number], bool]] = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
}
"""Only `not_equal` holds of a NaN, and -0.0 equals +0.0."""


def convert(word: Word, source: str, target: str) -> Word:
    """The same number in another dtype, or what stands in for it there.

    Into a float it is rounded once, and into a bool it is `!= 0`. An integer wraps into another.
    A float is cut toward zero and saturates, and NaN gives 0.
    """
    x = number_of(word, source)
    if target == "bool":
        return int(x != 0)
    if "float" in target:
        return word_of(FORMATS[target].narrow(x), target)
    if "float" in source:
        held = range_of(target)
        x = 0 if math.isnan(x) else math.trunc(min(max(x, held[0]), held[-1]))
    return word_of(x, target)


def primitives_on(dtype: str) -> set[str]:
    """The primitives that take operands of a dtype."""
    moves = {"where"} if dtype == "bool" else {"where", "bitcast"}
    if dtype in HALVES:
        return moves
    own = ON_FLOATS if dtype in FLOATS else ON_BOOLS if dtype == "bool" else ON_INTEGERS
    return {*moves, *own, *COMPARISONS, "convert"}


def meaning(primitive: str, source: str, target: str, words: Sequence[Word]) -> Word:
    """The word of dtype `target` that a primitive makes of words of dtype `source`.

    The first operand of `where` is a bool, whatever `source` is.
    """
    if primitive not in primitives_on(source):
        raise LookupError(f"{primitive} has no meaning on {source}")
    if primitive == "where":
        return words[1] if words[0] else words[2]
    if primitive == "bitcast":
        return words[0]
    if primitive == "convert":
        return convert(words[0], source, target)
    numbers = [number_of(word, source) for word in words]
    if primitive in COMPARISONS:
        return int(COMPARISONS[primitive](*numbers))
    if source in FLOATS:
        return word_of(ON_FLOATS[primitive](FORMATS[source], *numbers), target)
    return word_of(ON_INTEGERS[primitive](*numbers), target)


@law
def primitive_gives_its_meaning(
    primitive: str, source: str, target: str, operands: Sequence[Word], result: Word
) -> bool:
    """Each compiled primitive gives the word that it means, on each dtype that it takes."""
    return result == meaning(primitive, source, target, operands)


@law
def conversion_rounds_once(source: str, target: str, word: Word, result: Word) -> bool:
    """Between any two dtypes of tensors, halves included, a number is rounded at most once."""
    return result == (word if source == target else convert(word, source, target))
