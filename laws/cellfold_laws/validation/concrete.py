"""Run either program form by the spec's meaning, on real inputs. No kernel takes part."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from cellfold.base.bits import bits
from cellfold.ir.scalar import Expression
from cellfold.ir.tensor_program import Value
from cellfold.program import Lowered, Program
from cellfold_laws.validation import meanings
from cellfold_spec.primitives import meaning


class Numbers:
    """The concrete domain."""

    def function(self, expression: Expression) -> Callable[..., int]:
        return functools.partial(evaluate, expression)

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


def evaluate(expression: Expression, *inputs: int) -> int:
    """The word that an expression means, for a word of each input."""
    words: list[int] = []
    for primitive, dtype, places, word in expression.nodes:
        if primitive in ("input", "constant"):
            words.append(inputs[word] if primitive == "input" else word)
        else:
            source = expression.nodes[places[-1]].dtype
            words.append(meaning(primitive, source, dtype, [words[place] for place in places]))
    return words[-1]
