"""The two loop kernels, map and fold, for any expression. A vector's lanes are always cells."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cellfold.kernel.elements import Elements, only_computes_with
from cellfold.kernel.writer import ADJACENT, Value, Writer, vector_type
from cellfold.plan.loops import RUN
from cellfold.scalar.expression import WIDTHS, Expression, is_float

GROUP = 4
"""How many terms of each cell are read at once, where they lie side by side."""


class MapRecipe(NamedTuple):
    """Words: addresses, the inner loop's extent and strides, constants, the outer loops."""

    expression: Expression
    accesses: tuple[str, ...]
    lanes: int

    def source(self) -> str:
        writer, count = Writer(), len(self.accesses)
        starts, (extent, *strides) = writer.next_words(count), writer.next_words(count + 1)
        dtypes = self.expression.inputs
        constants = writer.next_words(len(dtypes) - count + 1)
        (table,) = writer.next_words(1)
        with writer.nest(table, starts) as row:
            for elements, cell in _vectors(writer, extent, self.lanes):
                out, *inputs = _operands(writer, self.accesses, row, cell, strides)
                values = [x.load(elements, dtype) for x, dtype in zip(inputs, dtypes, strict=False)]
                result = _evaluate(elements, self.expression, values, constants)
                writer.store(elements.canonical(result), *out)
        return str(writer)


class FoldRecipe(NamedTuple):
    """Words: addresses; the extent and strides of the inner loop over cells, then of that over
    terms; the constants of the step, then of the finish; the outer loops over cells and over terms.

    The operands are the output, the initial values and the inputs. The totals of one run of cells
    wait on the stack while the outer loops over terms turn. With `in_registers` false, those are
    all the loops over terms. `grouped` names the inputs whose terms are read `GROUP` at a time.
    """

    step: Expression
    finish: Expression
    accesses: tuple[str, ...]
    lanes: int
    in_registers: bool
    grouped: tuple[int, ...]

    def source(self) -> str:
        return _FoldWriter(self).source()


class _Operand(NamedTuple):
    access: str
    address: str
    stride: str

    def load(self, elements: Elements, dtype: str) -> Value:
        return elements.writer.load(dtype, elements.lanes, *self)


class _FoldWriter:
    def __init__(self, recipe: FoldRecipe) -> None:
        self.recipe, self.writer, count = recipe, Writer(), len(recipe.accesses)
        words = self.writer.next_words
        self.starts = words(count)
        self.cells, *self.across = words(count + 1)
        self.terms, _, _, *self.along = words(count + 1)
        self.step_constants = words(len(recipe.step.inputs) - count + 1)
        self.finish_constants = words(len(recipe.finish.inputs) - 1)
        self.cell_table, self.term_table = words(2)
        self.dtype = recipe.step.dtype
        self.raw = is_float(self.dtype) and only_computes_with(recipe.step, 0)
        room = self.writer.variable(f"[{RUN} x i{WIDTHS[self.dtype]}]")
        self.totals = self.writer.let(f"ptrtoint ptr {room} to i64")

    def source(self) -> str:
        writer, recipe = self.writer, self.recipe
        with writer.nest(self.cell_table, self.starts) as row:
            for elements, cell in _vectors(writer, self.cells, recipe.lanes):
                initial = self._operands(row, cell)[1].load(elements, self.dtype)
                writer.store(initial, *self._total(cell))
            with writer.nest(self.term_table, row) as layer:
                for elements, cell in _vectors(writer, self.cells, recipe.lanes):
                    total = self._total(cell).load(elements, self.dtype)
                    total = self._take_terms(elements, total, self._operands(layer, cell)[2:])
                    writer.store(total, *self._total(cell))
            for elements, cell in _vectors(writer, self.cells, recipe.lanes):
                total = self._total(cell).load(elements, self.dtype)._replace(raw=self.raw)
                result = _evaluate(elements, recipe.finish, [total], self.finish_constants)
                writer.store(elements.canonical(result), *self._operands(row, cell)[0])
        return str(writer)

    def _operands(self, row: Sequence[str], cell: str) -> list[_Operand]:
        return _operands(self.writer, self.recipe.accesses, row, cell, self.across)

    def _total(self, cell: str) -> _Operand:
        size = WIDTHS[self.dtype] // 8
        return _Operand(ADJACENT, self.writer.moved(self.totals, cell, size), str(size))

    def _take_terms(self, elements: Elements, total: Value, inputs: list[_Operand]) -> Value:
        writer = self.writer
        if not self.recipe.in_registers:
            return self._step(elements, total, self._read_terms(elements, inputs, "0", 1)[0])
        kind = vector_type(self.dtype, elements.lanes)
        running = writer.variable(kind, total.name)
        grouped = bool(self.recipe.grouped) and elements.lanes > 1
        whole = writer.let(f"and i64 {self.terms}, {-GROUP}") if grouped else "0"
        for start, stop, size in [("0", whole, GROUP)] * grouped + [(whole, self.terms, 1)]:
            with writer.count(start, stop, size) as term:
                total = total._replace(name=writer.let(f"load {kind}, ptr {running}"))
                for values in self._read_terms(elements, inputs, term, size):
                    total = self._step(elements, total, values)
                writer.do(f"store {total}, ptr {running}")
        return total._replace(name=writer.let(f"load {kind}, ptr {running}"))

    def _step(self, elements: Elements, total: Value, values: Sequence[Value]) -> Value:
        total = _evaluate(elements, self.recipe.step, [total, *values], self.step_constants)
        return total if self.raw else elements.canonical(total)

    def _read_terms(
        self, elements: Elements, inputs: list[_Operand], term: str, size: int
    ) -> list[tuple[Value, ...]]:
        """For each of `size` terms in turn, a vector from each input."""
        columns = []
        for number, (operand, stride) in enumerate(zip(inputs, self.along, strict=True)):
            dtype = self.recipe.step.inputs[1 + number]
            first = self.writer.moved(operand.address, term, stride)
            if size > 1 and number in self.recipe.grouped:
                columns.append(_transposed(elements, dtype, first, operand.stride))
            else:
                addresses = [self.writer.moved(first, turn, stride) for turn in range(size)]
                columns.append(
                    [operand._replace(address=at).load(elements, dtype) for at in addresses]
                )
        return [tuple(column[turn] for column in columns) for turn in range(size)]


def _vectors(writer: Writer, extent: str, lanes: int) -> Iterator[tuple[Elements, str]]:
    """Write the caller's loop body twice: for whole vectors, and for the cells left over."""
    whole = writer.let(f"and i64 {extent}, {-lanes}") if lanes > 1 else "0"
    for start, stop, width in [("0", whole, lanes)] * (lanes > 1) + [(whole, extent, 1)]:
        with writer.count(start, stop, width) as cell:
            yield Elements(writer, width), cell


def _operands(
    writer: Writer, accesses: Sequence[str], row: Sequence[str], cell: str, strides: Sequence[str]
) -> list[_Operand]:
    return [
        _Operand(access, writer.moved(start, cell, stride), stride)
        for access, start, stride in zip(accesses, row, strides, strict=True)
    ]


def _evaluate(
    elements: Elements, expression: Expression, values: list[Value], constants: Sequence[str]
) -> Value:
    dtypes = expression.inputs[len(values) :]
    hoisted = [elements.from_word(*pair) for pair in zip(constants, dtypes, strict=True)]
    return elements.evaluate(expression, values + hoisted)


def _transposed(elements: Elements, dtype: str, address: str, stride: str) -> list[Value]:
    """Read `GROUP` adjacent terms for each lane, and transpose the squares that they form."""
    writer, lanes = elements.writer, elements.lanes
    group = []
    for first in range(GROUP):
        starts = [writer.moved(address, lane, stride) for lane in range(first, lanes, GROUP)]
        parts = [writer.read(dtype, GROUP, start) for start in starts]
        while len(parts) > 1:
            both = range(2 * parts[0].lanes)
            parts = [writer.shuffle(parts[n : n + 2], both) for n in range(0, len(parts), 2)]
        group.append(parts[0])
    low = [n - n % GROUP + n % GROUP // 2 + n % 2 * lanes for n in range(lanes)]
    high = [n + GROUP // 2 for n in low]
    for _ in range(GROUP.bit_length() - 1):
        pairs = zip(group[: GROUP // 2], group[GROUP // 2 :], strict=True)
        group = [writer.shuffle(pair, half) for pair in pairs for half in (low, high)]
    return group
