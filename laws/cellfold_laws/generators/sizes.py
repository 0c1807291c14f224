"""Calls whose sizes come from outside: symbols from a solver, or the large numbers of a sweep."""

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from cellfold.base import dtypes
from cellfold_laws.generators.calls import Call, Care, Drawer, Pick
from cellfold_laws.generators.values import values
from cellfold_spec.cells import Array
from cellfold_spec.shapes import Shape


class Sizes(Pick):
    """Gives a drawer its sizes by name, and takes its options in turn.

    As `turn` counts up from 0, each choice goes round its options. Where it starts is up to the
    seed, so other seeds make other combinations.
    """

    def __init__(self, size: Callable[[str], Any], dtype: np.dtype, seed: int, turn: int) -> None:
        super().__init__(_no_draw, Care.VALID, dtype)
        self._size, self._turn = size, turn
        self._starts = random.Random(f"{dtype} {seed}")
        self.sizes: dict[str, Any] = {}
        self.most_options = 1

    def size(self, name: str) -> Any:
        """Any positive number. The same name gives the same number."""
        if name not in self.sizes:
            self.sizes[name] = self._size(name)
        return self.sizes[name]

    def named(self, *names: str) -> Shape:
        return tuple(map(self.size, names))

    def call(self, drawer: Drawer, rank: int) -> Call:
        return drawer(self, self.named(*(f"extent {axis}" for axis in range(rank))))

    def among(self, options: Sequence[Any]) -> Any:
        self.most_options = max(self.most_options, len(options))
        return options[(self._starts.randrange(len(options)) + self._turn) % len(options)]

    def integer(self, low: int, high: int) -> Any:
        return self.among([high, low])

    def operand(self, shape: Sequence[int]) -> Shape:
        return tuple(shape)

    def axis(self, shape: Shape) -> Any:
        return self.among([0, -1, len(shape) // 2])

    def indices(self, shape: Shape, low: int, high: int) -> Array:
        """Both ends of the range are among them, if there is room."""
        drawn = np.random.default_rng(self._turn).integers(low, high + 1, shape)
        drawn.flat[0], drawn.flat[-1] = low, high
        return drawn.astype(self.among([np.int64, np.int32]))

    def mask(self, shape: Shape) -> Array:
        return values(self._turn, shape, dtypes.BOOL, "ordinary")


def _no_draw(*_: Any) -> Any:
    raise LookupError("this drawer needs Hypothesis, so its row needs a `sized` one as well")


def operands_of(call: Call, dtype: np.dtype, seed: int, mix: str) -> list[Array]:
    return [
        call.fixed[n] if n in call.fixed else values(seed + n, shape, dtype, mix)
        for n, shape in enumerate(call.operands)
    ]
