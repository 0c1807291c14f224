"""Each way to use a primitive, and how to run it alone."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cellfold.backend.launch import map_into
from cellfold.ir.expression import HALVES, WIDTHS, Expression, Node
from cellfold.ir.primitives import COMPARISONS, KINDS, MOVES, PRIMITIVES
from cellfold_spec.primitives import Word


class Signature(NamedTuple):
    """A primitive, with the dtypes of its operands and of its result."""

    primitive: str
    source: str
    target: str

    def __str__(self) -> str:
        return f"{self.primitive} from {self.source} to {self.target}"

    @property
    def inputs(self) -> tuple[str, ...]:
        own = (self.source,) * PRIMITIVES[self.primitive].arity
        return ("bool", *own[1:]) if self.primitive == "where" else own

    def expression(self, *constants: Word) -> Expression:
        """The primitive alone. Any constants are its last operands."""
        count = len(self.inputs) - len(constants)
        leaves = [Node("input", dtype, word=n) for n, dtype in enumerate(self.inputs[:count])]
        leaves += [Node("constant", self.source, word=word) for word in constants]
        result = Node(self.primitive, self.target, tuple(range(len(leaves))))
        return Expression(self.inputs[:count], (*leaves, result))


def signatures() -> Iterator[Signature]:
    """Every way in which the shipped table lets a primitive be used."""
    for row, source in itertools.product(PRIMITIVES.values(), WIDTHS):
        if not KINDS[row.takes](source) or (source in HALVES and row.name not in MOVES):
            continue
        others = [dtype for dtype in WIDTHS if dtype != source]
        targets = {
            "convert": [it for it in others if it not in HALVES],
            "bitcast": [it for it in others if it != "bool" and WIDTHS[it] == WIDTHS[source]],
        }.get(row.name, ["bool" if row.name in COMPARISONS else source])
        yield from (Signature(row.name, source, target) for target in targets)


def array_of(words: Sequence[Word], dtype: str) -> np.ndarray:
    return np.array(words, f"u{WIDTHS[dtype] // 8}")


def mapped(expression: Expression, *inputs: np.ndarray) -> np.ndarray:
    out = np.empty(len(inputs[0]), f"u{WIDTHS[expression.dtype] // 8}")
    map_into(out, *inputs, expression)
    return out
