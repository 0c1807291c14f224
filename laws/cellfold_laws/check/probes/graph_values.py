"""The numbers in the operands of a graph. Most kinds leave one right answer."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from cellfold_laws.check.cases import Node
from cellfold_laws.check.formats import Array, Precision, Shape
from cellfold_laws.check.libraries import numpy_lib
from cellfold_laws.check.operations_and_laws import ARITHMETIC, LAYOUT_OPERATIONS
from cellfold_laws.check.probes import exactness, values
from cellfold_laws.check.probes.probe import LARGE
from cellfold_laws.check.probes.values import full_integers, nonzero_integers

#: The largest magnitude of an operand whose values are added or multiplied.
SMALL = 3
#: Values whose sums only an accumulator wider than the dtype holds.
WIDE = ("cancelling", "ones")
SCALED = ("tiny", "huge")


@dataclass(frozen=True)
class Recipe:
    """`sparse` says that operands with no zeros could make a sum too large to be exact."""

    op: str
    kind: str
    precision: Precision
    shapes: Sequence[Shape]
    nodes: Sequence[Node]
    sparse: bool
    #: Which of `places` the first row's maximum takes.
    turn: int

    @property
    def room(self) -> int:
        return int(2**self.precision.operands.digits - 1)

    @property
    def axis(self) -> int:
        return int(self.nodes[0].arguments["axis"])

    def draw(self, random: Generator) -> list[Array]:
        """As int64 or float64."""
        if self.op == "min":
            return [np.asarray(-operand) for operand in replace(self, op="max").draw(random)]
        if self.kind == "bits":
            return [self._rough(random, shape) for shape in self.shapes]
        if self.kind == "rough":
            return [self._spread(random, shape) for shape in self.shapes]
        if self.kind == "full":
            return [self._full(random, shape, i) for i, shape in enumerate(self.shapes)]
        if self.kind == "ones":
            return [np.ones(shape) for shape in self.shapes]
        if self.kind == "cancelling":
            return self._cancelling(random)
        operands = [self._integers(random, shape, i) for i, shape in enumerate(self.shapes)]
        if self.sparse:
            operands = self._thinned(random, operands)
        if self.kind == "special":
            return [self._special(random, operand) for operand in operands]
        if self.kind in SCALED:
            numbers = self.precision.operands
            power = numbers.low + 2 if self.kind == "tiny" else numbers.high - numbers.digits
            # Both sides of a product hold a factor, and one is enough. Of gradients, `grad` does.
            chosen = {"multiply": [0], "divide": [0], "matmul_grads": [2]}
            for i in chosen.get(self.op, range(len(operands))):
                operands[i] = np.ldexp(operands[i].astype(np.float64), power)
        return operands

    def _integers(self, random: Generator, shape: Shape, index: int) -> Array:
        if self.op == "divide" and index:
            return np.asarray(nonzero_integers(random, shape, 1) << random.integers(0, 3, shape))
        limit = min(self.room, 999) if self.op in (*LAYOUT_OPERATIONS, "max") else SMALL
        data = np.array(nonzero_integers(random, shape, limit))
        negative = self.kind in ("negative", "huge")
        if self.op == "max" and -len(shape) <= self.axis < len(shape) and shape[self.axis] > 4:
            half = limit // 2
            rest, least = (-abs(data) // 2 - half, -half) if negative else (data // 2, half + 1)
            return self._with_peaks(random, rest, self.axis, range(least, least + half))
        if self.op == "chain" and index == 0 and max(shape, default=0) > LARGE:
            peaks = range(2, SMALL + 1)
            return self._with_peaks(random, np.sign(data), shape.index(max(shape)), peaks)
        return -abs(data) if negative else data

    def _with_peaks(self, random: Generator, data: Array, axis: int, peaks: range) -> Array:
        """Gives each line along `axis` one of the `peaks`. The lines take the `places` in turn."""
        lines = np.moveaxis(data, axis, -1)
        order = np.array(places(lines.shape[-1]))
        turns = self.turn + np.arange(math.prod(lines.shape[:-1])).reshape(*lines.shape[:-1], 1)
        heights = random.integers(peaks.start, peaks.stop, turns.shape)
        np.put_along_axis(lines, order[turns % len(order)], heights, -1)
        return data

    def _thinned(self, random: Generator, operands: list[Array]) -> list[Array]:
        if self.op == "sum":
            terms = operands[0].shape[self.axis]
            kept, limit, _ = exactness.exact_ranges(terms, SMALL, 1, self.room)
            lines = np.moveaxis(np.clip(operands[0], -limit, limit), self.axis, 0)
            sparse = values.thinned(random, lines.reshape(terms, lines[0].size), kept)
            return [np.moveaxis(sparse.reshape(lines.shape), 0, self.axis)]
        if self.op == "matmul_grads":  # No cell of `grad` is in any one sum twice.
            return [*operands[:2], _few(random, operands[2], self.room // SMALL**2)]
        for kept in (self.room // SMALL, self.room // 16, 2):
            for count in (1, len(operands)):
                thin = [_few(random, x, kept) for x in operands[:count]] + operands[count:]
                if _largest_mass(self.nodes, thin) <= self.room:
                    return thin
        return [operand * 0 for operand in operands]

    def _special(self, random: Generator, operand: Array) -> Array:
        data = np.array(operand, np.float64)
        if self.op == "max":
            return np.where(random.random(data.shape) < 0.8, -np.inf, data)
        for value in (0, np.inf, -np.inf, np.nan) if data.size else ():
            data.flat[random.integers(data.size)] = value
        return data

    def _full(self, random: Generator, shape: Shape, index: int) -> Array:
        """Every digit in the first operand, and nothing in the others that would round it."""
        if self.op in ("add", "subtract"):
            return full_integers(
                random, shape, exactness.exact_ranges(2, self.room, 1, self.room)[1]
            )
        if self.op in ("multiply", "divide") and index:
            return nonzero_integers(random, shape, 1)
        data = np.array(full_integers(random, shape, self.room))
        if self.op == "sum" and data.size:
            chosen = random.random(shape).argmax(self.axis, keepdims=True)
            mask = np.zeros(shape, bool)
            np.put_along_axis(mask, chosen, True, self.axis)
            return np.asarray(data * mask)
        if self.op == "matmul_grads" and index == 2 and data.size:
            return np.asarray(np.arange(data.size) == random.integers(data.size)).reshape(shape)
        return data

    def _lines(self, random: Generator, kind: str) -> Array:
        """The terms of a matrix times a vector, as the operand of a sum."""
        (shape,) = self.shapes
        terms, others = shape[self.axis], tuple(np.delete(shape, self.axis))
        shapes = (math.prod(others), terms), (terms, 1)
        factors = values.draw(random, kind, "", shapes, self.precision, 0)
        return np.moveaxis((factors.left * factors.right.T).reshape(*others, terms), -1, self.axis)

    def _cancelling(self, random: Generator) -> list[Array]:
        if self.op == "sum":
            return [self._lines(random, "cancelling")]
        a, b = (self.shapes[i] for i in self.nodes[0].inputs[:2])
        (m, k), n = a[-2:], b[-1]
        if m >= n:  # The longer sum is in `a.T @ grad`.
            pair = values.draw(
                random, "cancelling", "", ((*a[:-2], k, m), self.shapes[2]), self.precision, 0
            )
            made = pair.left.mT, nonzero_integers(random, b, 1), pair.right
        else:
            pair = values.draw(
                random, "cancelling", "", (self.shapes[2], (*b[:-2], n, k)), self.precision, 0
            )
            made = nonzero_integers(random, a, 1), pair.right.mT, pair.left
        return [made[self.nodes[0].inputs.index(i)] for i in range(3)]

    def _spread(self, random: Generator, shape: Shape) -> Array:
        """Values whose results need rounding. For arithmetic, half of them lie far apart.

        Their products, quotients and reciprocals are still normal numbers.
        """
        reach = -self.precision.operands.low // 2 - 3 if self.op in ARITHMETIC else 0
        powers = random.integers(-reach, reach + 1, shape) * random.integers(0, 2, shape)
        return np.asarray(np.ldexp(values.rough(random, shape), powers))

    def _rough(self, random: Generator, shape: Shape) -> Array:
        if self.op == "sum":
            return self._lines(random, "noisy")
        data = np.array(values.rough(random, shape))
        if self.op in (*LAYOUT_OPERATIONS, *ARITHMETIC):
            data.flat[:2] = -0.0, 2.0 ** (self.precision.stored.low - 2)
        return data


def places(extent: int) -> list[int]:
    """Where a maximum may hide: at the ends, at the edges of blocks, and in each 64th of the axis.

    A short axis has all of its places listed.
    """
    edges = [
        place
        for block in (2**power for power in reversed(range(3, extent.bit_length())))
        for place in (block - 1, block, extent // block * block - 1)
    ]
    # Bit-reversed, so that any first few are spread evenly. The odd offsets visit every lane.
    spread = [(int(f"{i:06b}"[::-1], 2) * extent // 64 + 37 * i % 64) % extent for i in range(64)]
    mixed = [place for pair in zip(spread, edges, strict=False) for place in pair]
    every = range(extent if extent < 300 else 0)
    return [p for p in dict.fromkeys([extent - 1, 0, *mixed, *spread, *every]) if p < extent]


def _few(random: Generator, data: Array, kept: int) -> Array:
    """Leaves `kept` cells, the first and the last among them."""
    return values.thinned(random, data.reshape(-1, 1), kept).reshape(data.shape)


def _largest_mass(nodes: Sequence[Node], operands: Sequence[Array]) -> float:
    """The most that the magnitudes of the terms add up to, in any cell of any step."""
    library, masses = numpy_lib.Adapter(), [abs(x).astype(np.float64) for x in operands]
    for node in nodes:
        step = replace(node, op="add") if node.op == "subtract" else node
        inputs = [masses[i] for i in step.inputs]
        masses.append(np.asarray(library.apply(step.op, inputs, **step.arguments)))
    return max(float(mass.max(initial=0)) for mass in masses)
