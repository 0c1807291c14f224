"""A function of single elements, as data: a list of nodes, each a primitive of earlier nodes.

Beside those of `primitives.py` there are two kinds of leaf. An `input` is input number `word`, and
a `constant` is the value whose bits are `word`.
"""

import functools
from typing import NamedTuple

WIDTHS = {
    "bool": 8,
    **{f"{sign}int{width}": width for sign in ("", "u") for width in (8, 16, 32, 64)},
    **{"float16": 16, "bfloat16": 16, "float32": 32, "float64": 64},
}
"""The bits that each dtype takes in memory. Tensors have only some of these dtypes."""

HALVES = ("float16", "bfloat16")


def is_float(dtype: str) -> bool:
    return "float" in dtype


def is_integer(dtype: str) -> bool:
    return "int" in dtype


def is_signed(dtype: str) -> bool:
    return dtype.startswith("int")


class Node(NamedTuple):
    primitive: str
    dtype: str
    operands: tuple[int, ...] = ()
    word: int = 0


class Expression(NamedTuple):
    """The dtypes of the inputs, and the nodes. The last is the result, and needs all others."""

    inputs: tuple[str, ...]
    nodes: tuple[Node, ...]

    @property
    def dtype(self) -> str:
        return self.nodes[-1].dtype

    def __str__(self) -> str:
        lines = []
        for place, (primitive, dtype, operands, word) in enumerate(self.nodes):
            shown = " ".join(f"%{operand}" for operand in operands) or hex(word)
            lines.append(f"%{place}: {dtype} = {primitive} {shown}")
        return "\n".join(lines)


def identity(dtype: str) -> Expression:
    return Expression((dtype,), (Node("input", dtype),))


def constant_of(word: int, dtype: str) -> Expression:
    return Expression((), (Node("constant", dtype, word=word),))


def copy_of(size: int) -> Expression:
    """Moves the bits of any element of that many bytes."""
    return identity(f"uint{8 * size}")


class Fold(NamedTuple):
    """One or more running totals, which start as the words `initial`.

    At each position, total n becomes `steps[n](*totals, *elements)`, all at once. The result is
    `finish(*totals)`.
    """

    initial: tuple[int, ...]
    steps: tuple[Expression, ...]
    finish: Expression

    @property
    def totals(self) -> tuple[str, ...]:
        return self.finish.inputs

    @property
    def elements(self) -> tuple[str, ...]:
        return self.steps[0].inputs[len(self.steps) :]


@functools.lru_cache(maxsize=1024)
def hoist(expression: Expression) -> tuple[Expression, tuple[int, ...]]:
    """Make further inputs of the constants, so that `x * 2` and `x * 3` share one kernel.

    Divisors and shift counts stay, as code for a known one is much faster.
    """
    known = {
        node.operands[1]
        for node in expression.nodes
        if node.primitive in ("quotient", "fmod", "shift_left", "shift_right")
        and is_integer(node.dtype)
    }
    inputs, nodes, words = list(expression.inputs), [], []
    for place, node in enumerate(expression.nodes):
        if node.primitive == "constant" and place not in known and node.dtype != "bool":
            words.append(node.word)
            node = Node("input", node.dtype, word=len(inputs))
            inputs.append(node.dtype)
        nodes.append(node)
    return Expression(tuple(inputs), tuple(nodes)), tuple(words)
