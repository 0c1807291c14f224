"""Run either program form by the spec's meaning, on real inputs.

The primitives of element functions are spelled out here on Python numbers, with the spec's exact
rounding. No kernel takes part.
"""

import functools
import math
import operator
import struct
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from cellfold.base.bits import bits
from cellfold.ir.scalar import Expression, Node
from cellfold.ir.tensor_program import Value
from cellfold.program import Lowered, Program
from cellfold_laws.validation import meanings
from cellfold_spec.arithmetic import FORMATS
from cellfold_spec.elementwise import larger, smaller

_CODES = {"float32": "f", "float64": "d"}
_COMPARISONS = {
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
}
_ROUNDINGS: dict[str, Callable[[float], int]] = {
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "rint": round,
}


class Numbers:
    """The concrete domain."""

    def function(self, expression: Expression) -> Callable[..., int]:
        return functools.partial(_evaluate, expression)

    def table(self, values: np.ndarray) -> Callable[[int], int]:
        return words_of(values).__getitem__

    def quotient(self, dividend: int, divisor: int) -> int:
        return dividend // divisor


def words_of(array: np.ndarray) -> list[int]:
    return list(bits(array.ravel()).tolist())


def from_words(words: Sequence[int], value: Value) -> np.ndarray:
    return np.array(words, f"u{value.dtype.itemsize}").view(value.dtype).reshape(value.shape)


def spec_results(form: Program | Lowered, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """What the spec says a program gives for one array for each parameter."""
    rows = [words_of(array) for array in inputs]
    if isinstance(form, Program):
        results, values = meanings.tensor_program(form, Numbers()).run(rows), form.results
    else:
        results, values = meanings.buffer_program(form, Numbers()).run(rows), form.source.results
    return [from_words(*pair) for pair in zip(results, values, strict=True)]


def _evaluate(expression: Expression, *inputs: int) -> int:
    words: list[int] = []
    for node in expression.nodes:
        operands = [(words[place], expression.nodes[place].dtype) for place in node.operands]
        words.append(inputs[node.word] if node.primitive == "input" else _word(node, operands))
    return words[-1]


def _word(node: Node, operands: Sequence[tuple[int, str]]) -> int:
    words = [word for word, _ in operands]
    match node.primitive:
        case "constant":
            return node.word
        case "bitcast":
            return words[0]
        case "where":
            return words[1] if words[0] else words[2]
    numbers, dtype = [_decode(*operand) for operand in operands], operands[0][1]
    if node.primitive in _COMPARISONS:
        return int(_COMPARISONS[node.primitive](*numbers))
    if node.primitive == "convert":
        return _encode(_convert(numbers[0], node.dtype), node.dtype)
    compute = _float if dtype in _CODES else _integer
    return _encode(compute(node.primitive, dtype, *numbers), dtype)


def _float(primitive: str, dtype: str, x: float, y: float = 0.0, z: float = 0.0) -> Any:
    numbers = FORMATS[dtype]
    if primitive in _ROUNDINGS:
        return math.copysign(_ROUNDINGS[primitive](x), x) if math.isfinite(x) else x
    # float64 has over twice float32's digits, so a quotient or root rounds as if only once.
    results: dict[str, Callable[[], float]] = {
        "add": lambda: numbers.add(x, y),
        "subtract": lambda: numbers.add(x, -y),
        "multiply": lambda: numbers.multiply(x, y),
        "fma": lambda: numbers.multiply_add(x, y, z),
        "divide": lambda: numbers.narrow(float(np.divide(x, y))),
        "sqrt": lambda: numbers.narrow(float(np.sqrt(x))),
        "fmod": lambda: float(np.fmod(x, y)),
        "negative": lambda: -x,
        "absolute": lambda: abs(x),
        "maximum": lambda: larger(x, y),
        "minimum": lambda: smaller(x, y),
    }
    with np.errstate(all="ignore"):
        return results[primitive]()


def _integer(primitive: str, dtype: str, x: int, y: int = 0) -> int:
    quotient = math.trunc(Fraction(x, y)) if y else 0
    count = y if 0 <= y < _width(dtype) else _width(dtype)
    return {
        **{"add": x + y, "subtract": x - y, "multiply": x * y, "negative": -x, "absolute": abs(x)},
        **{"quotient": quotient, "fmod": x - quotient * y if y else 0},
        **{"maximum": max(x, y), "minimum": min(x, y), "and": x & y, "or": x | y, "xor": x ^ y},
        **{"shift_left": x << count, "shift_right": x >> count},
    }[primitive]


def _convert(x: float, dtype: str) -> Any:
    if dtype == "bool":
        return x != 0
    if dtype in _CODES:
        return (
            FORMATS[dtype].narrow(x) if isinstance(x, float) else FORMATS[dtype].round(Fraction(x))
        )
    if isinstance(x, int):
        return x
    limits = np.iinfo(dtype)
    return 0 if math.isnan(x) else math.trunc(min(max(x, limits.min), limits.max))


@functools.cache
def _width(dtype: str) -> int:
    return 8 * np.dtype(dtype).itemsize


def _decode(word: int, dtype: str) -> Any:
    if dtype in _CODES:
        return struct.unpack("<" + _CODES[dtype], word.to_bytes(_width(dtype) // 8, "little"))[0]
    negative = dtype.startswith("int") and word >> (_width(dtype) - 1)
    return word - (1 << _width(dtype)) if negative else word


def _encode(x: Any, dtype: str) -> int:
    if dtype in _CODES:
        return int.from_bytes(struct.pack("<" + _CODES[dtype], x if x == x else math.nan), "little")
    return int(x) % (1 << _width(dtype))
