"""What a tensor program gives at sizes for which the spec's own reading is too slow.

NumPy gathers each element from where its map says, and one loop takes them one at a time. Of the
implementation that uses only the primitives, which are proved: no plan, nest or engine.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cellfold.backend import native
from cellfold.backend.elements import Elements
from cellfold.backend.writer import Register, Writer
from cellfold.base.bits import bits, element
from cellfold.ir import operations as core
from cellfold.ir.along_axis import Scan, Scatter, Take
from cellfold.ir.expression import WIDTHS, Expression, Fold, hoist, identity
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.tensor_program import TensorProgram
from cellfold_spec.cells import Array


class _Loop(NamedTuple):
    """For each j in order, the totals at `cell[j]` take element j, and `out[j]` is finished."""

    steps: tuple[Expression, ...]
    finish: Expression
    constants: tuple[int, ...]

    def source(self) -> str:
        """The words are a count, the addresses of cells, out, totals and inputs, and constants."""
        writer = Writer()
        elements, words = Elements(writer, 1), map(writer.argument, range(2**16))
        count, cells, out = next(words), next(words), next(words)
        totals = [(next(words), step.dtype) for step in self.steps]
        taken = self.steps[0].inputs[len(totals) : len(self.steps[0].inputs) - self.constants[0]]
        inputs = [(next(words), dtype) for dtype in taken]

        def load(start: str, dtype: str, at: str) -> Register:
            return writer.load(
                dtype, 1, "adjacent", writer.moved(start, at, WIDTHS[dtype] // 8), ""
            )

        def store(value: Register, start: str, at: str) -> None:
            address = writer.moved(start, at, WIDTHS[value.dtype] // 8)
            writer.store(value, "adjacent", address, "")

        def value(expression: Expression, given: list[Register]) -> Register:
            more = [elements.from_word(next(words), it) for it in expression.inputs[len(given) :]]
            return elements.canonical(elements.evaluate(expression, given + more))

        with writer.count("0", count, 1) as j:
            cell = writer.index("int64", writer.moved(cells, j, 8), "-1")
            given = [load(*it, cell) for it in totals] + [load(*it, j) for it in inputs]
            following = [value(step, given) for step in self.steps]
            for (start, _), total in zip(totals, following, strict=True):
                store(total, start, cell)
            store(value(self.finish, following), out, j)
        return str(writer)


def _run(fold: Fold, cells: Array, totals: Sequence[Array], inputs: Sequence[Array]) -> Array:
    """The totals are changed in place."""
    general, constants = zip(*map(hoist, (*fold.steps, fold.finish)), strict=True)
    out = np.empty(cells.shape, fold.finish.dtype)
    dense = [np.ascontiguousarray(np.broadcast_to(x, cells.shape)) for x in (cells, *inputs)]
    addresses = map(native.address, (dense[0], out, *totals, *dense[1:]))
    loop = _Loop(general[:-1], general[-1], tuple(map(len, constants)))
    native.kernel(loop)(native.pack([cells.size, *addresses, *sum(constants, ())]))
    return out


def _running(fold: Fold, shape: tuple[int, ...], rank: int, inputs: Sequence[Array]) -> Array:
    """Each partial result, where the first `rank` axes are cells and the others terms."""
    count = int(np.prod(shape[:rank]))
    cells = np.arange(count, dtype=np.int64).reshape(shape[:rank] + (1,) * len(shape[rank:]))
    pairs = zip(fold.initial, fold.totals, strict=True)
    totals = [np.full(count, word, f"u{WIDTHS[dtype] // 8}") for word, dtype in pairs]
    return _run(fold, np.broadcast_to(cells, shape), totals, inputs)


def _map_reduce(it: MapReduce, inputs: Sequence[Array]) -> Array:
    point = np.indices(it.extents, sparse=True)
    read = [x[tuple(at.at(point) for at in own)] for x, own in zip(inputs, it.maps, strict=True)]
    last = _running(it.fold, it.extents, len(it.loops), read).reshape(*it.loops, -1)[..., -1]
    out, cell = np.empty(it.shape, last.dtype), np.indices(it.loops, sparse=True)
    out[tuple(np.broadcast_to(at.at(cell), it.loops) for at in it.out_map)] = last
    return out


def _scatter(it: Scatter, x: Array, indices: Array, terms: Array) -> Array:
    point: list[Any] = list(np.indices(terms.shape, sparse=True))
    point[it.axis] = indices
    cells = np.ravel_multi_index(np.broadcast_arrays(*point, terms)[:-1], x.shape)
    totals = x.copy()
    _run(Fold((0,), (it.step,), identity(it.step.dtype)), cells, [totals], [terms])
    return totals


def _result(operation: core.Operation, *inputs: Array) -> Array:
    match operation, inputs:
        case core.Splat(shape, dtype, word), _:
            return np.broadcast_to(element(word, dtype), shape)
        case core.Literal(values), _:
            return values
        case MapReduce() as it, _:
            return _map_reduce(it, inputs)
        case core.Broadcast(shape), (x,):
            return np.broadcast_to(x, shape)
        case core.Concat(axis), _:
            return np.concatenate(inputs, axis)
        case core.Pad(before, after, word), (x,):
            how: Any = (
                {"mode": "edge"}
                if word is None
                else {"constant_values": bits(element(word, x.dtype))}
            )
            return np.pad(bits(x), list(zip(before, after, strict=True)), **how).view(x.dtype)
        case Scan(axis, fold), (x,):
            lines = np.moveaxis(x, axis, -1)
            return np.moveaxis(_running(fold, lines.shape, x.ndim - 1, [lines]), -1, axis)
        case Take(axis), (x, indices):
            return np.take_along_axis(x, indices, axis)
        case Scatter() as it, _:
            return _scatter(it, *inputs)
        case core.Get(index), (x,):
            return x[(*index, ...)]
        case core.Set(index), (x, new):
            (changed := x.copy())[(*index, ...)] = new
            return changed
    raise LookupError(f"there is no plain loop for {operation.name}")


def results(program: TensorProgram, inputs: Sequence[Array]) -> list[Array]:
    """No extent may be 0."""
    values = dict(zip(program.parameters, inputs, strict=True))
    for it in program.definitions:
        values[it.value] = np.asarray(_result(it.operation, *map(values.__getitem__, it.inputs)))
    return [values[result] for result in program.results]
