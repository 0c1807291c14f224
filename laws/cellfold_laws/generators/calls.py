"""Generated calls of the operations, which run on `cellfold` and on `cellfold_spec` alike."""

import enum
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from hypothesis import strategies as st

from cellfold.base import dtypes
from cellfold_laws.generators.operands import among, arrays, shapes, sometimes
from cellfold_laws.provers.sampling import Draw
from cellfold_spec.cells import Array, changed
from cellfold_spec.shapes import Shape

Drawn = Shape | Array
"""An operand: a shape, for values in the dtype under test, or its very values, such as indices."""

_HUGE = 2**40
_MOST_CELLS = 1500


class Call:
    """`run(library, *operands)` makes the call. `facts` are its arguments as the laws name them."""

    def __init__(
        self, name: str, operands: Sequence[Drawn], run: Callable[..., Any], **facts: Any
    ) -> None:
        self.name, self.run, self.facts = name, run, facts
        self.operands = [it.shape if isinstance(it, np.ndarray) else it for it in operands]
        self.fixed = {n: it for n, it in enumerate(operands) if isinstance(it, np.ndarray)}

    def arrays(self, draw: Draw, dtype: np.dtype) -> list[Array]:
        """Values for the operands: in this dtype, but for those that the call has fixed."""
        return [
            self.fixed[n] if n in self.fixed else draw(arrays(shape, dtype), "operand")
            for n, shape in enumerate(self.operands)
        ]

    def __repr__(self) -> str:
        return f"{self.name} on shapes {self.operands} with {self.facts} {self.fixed or ''}".strip()


def plain(name: str, *operands: Drawn, **keywords: Any) -> Call:
    """The call `name(*operands, **keywords)`."""
    call = Call(name, operands, lambda on, *xs: getattr(on, name)(*xs, **keywords))
    call.facts = keywords
    return call


def positional(name: str, shape: Shape, **facts: Any) -> Call:
    """A call whose facts are its arguments after the tensor, in order."""
    return Call(name, [shape], lambda on, x: getattr(on, name)(x, *facts.values()), **facts)


class Care(enum.Enum):
    """How far arguments may stray from the valid ones."""

    VALID = enum.auto()
    NEAR = enum.auto()
    HUGE = enum.auto()


class Pick:
    """Draws arguments: valid ones where there are any, or with less care some just outside."""

    def __init__(self, draw: Draw, care: Care, dtype: np.dtype = dtypes.FLOAT32) -> None:
        self.draw, self.care, self.dtype = draw, care, dtype

    def strays(self) -> bool:
        return self.care != Care.VALID and sometimes(self.draw, 3)

    def among(self, options: Sequence[Any]) -> Any:
        return among(self.draw, options)

    def integer(self, low: int, high: int) -> Any:
        if self.strays():
            return self.among([low - 1, high + 1, _HUGE][: 3 if self.care == Care.HUGE else 2])
        return self.draw(st.integers(low, max(low, high)))

    def axis(self, shape: Shape) -> Any:
        return self.integer(-len(shape), len(shape) - 1)

    def accumulator(self) -> Any:
        return "int64" if self.strays() else self.among(["float64", None])

    def numbers(self, values: Sequence[int]) -> Shape:
        """The values, or perhaps one fewer, one more, or one of them changed."""
        if not self.strays():
            return tuple(values)
        if values and sometimes(self.draw, 2):
            place = self.draw(st.integers(0, len(values) - 1))
            return changed(tuple(values), place, self.integer(-1, 3))
        return tuple(self.among([values[1:], (*values, 1), (2, *values)]))

    def operand(self, shape: Sequence[int]) -> Shape:
        """The shape of a tensor that has to exist."""
        return tuple(extent if 0 <= extent < _HUGE else 1 for extent in self.numbers(shape))

    def indices(self, shape: Shape, low: int, high: int) -> Array:
        """An int64 or int32 operand from `low` to `high`. With less care, one may lie outside."""
        random = np.random.default_rng(self.draw(st.integers(0, 2**16)))
        values = random.integers(low, max(low, high) + 1, shape, self.among([np.int64, np.int32]))
        if values.size and self.strays():
            values.flat[random.integers(values.size)] = self.among([high + 1, low - 1, 2**31 - 1])
        return values

    def mask(self, shape: Shape) -> Array:
        """A bool operand."""
        return self.draw(arrays(shape, dtypes.BOOL))  # type: ignore[no-any-return]

    def growth(self, shape: Shape, options: Sequence[int]) -> Any:
        """A factor by which a tensor of this shape can grow and stay small."""
        cells = math.prod(max(extent, 1) for extent in shape)
        return self.among([n for n in options if n * cells <= _MOST_CELLS] or [1])


Drawer = Callable[[Pick, Shape], Call]
"""Draws a call whose first operand has a given shape."""


_LOWEST_RANK: dict[Drawer, int] = {}


def from_rank(lowest: int) -> Callable[[Drawer], Drawer]:
    """Mark a drawer that has no valid call on a first operand of lower rank."""

    def mark(drawer: Drawer) -> Drawer:
        _LOWEST_RANK[drawer] = lowest
        return drawer

    return mark


def lowest_rank(drawer: Drawer) -> int:
    return _LOWEST_RANK.get(drawer, 0)


@st.composite
def calls(
    draw: Draw,
    drawers: Sequence[Drawer],
    care: Care,
    shape: Shape | None = None,
    dtype: np.dtype = dtypes.FLOAT32,
) -> Call:
    drawer = among(draw, drawers)
    lowest = lowest_rank(drawer) if care == Care.VALID else 0
    first = draw(shapes(range(lowest, 7))) if shape is None else shape
    return drawer(Pick(draw, care, dtype), first)
