"""The loop nest of each kind of core operation. A vector's lanes are always cells, never terms.

Operand 0 is the output. Each nest's words start with the operands' addresses, and then the offset
to add to each.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from cellfold.ir import loops
from cellfold.ir.expression import WIDTHS, Expression, Fold, constant_of, identity, is_float
from cellfold.ir.loops import (
    Arithmetic,
    Block,
    Compute,
    For,
    Integer,
    Load,
    Place,
    Store,
    Word,
    moved,
)
from cellfold.ir.primitives import MOVES
from cellfold.plan.affine import Index
from cellfold.plan.loops import RUN
from cellfold.plan.straighten import Straight

Statements = Iterator[loops.Statement]

GROUP = 4
"""How many terms of each cell are read at once, where they lie side by side."""


class Turn(NamedTuple):
    """One turn of a loop over cells: its lanes, and how many of those are cells, if not all."""

    lanes: int
    cells: Integer | None = None


class Vectors(NamedTuple):
    """How the innermost loop over cells is run: each operand's access, and the lanes.

    If it is `masked`, the cells left over take one more vector, not a turn each. That needs every
    access to be adjacent or repeated.
    """

    accesses: tuple[loops.Access, ...]
    lanes: int
    masked: bool = False

    @staticmethod
    def strided(operands: int, lanes: int) -> "Vectors":
        access: loops.Access = "strided"
        return Vectors((access,) * operands, lanes)

    def over(self, cells: Integer, body: Callable[[Turn], Block]) -> Block:
        """The body for whole vectors, and again for the cells left over."""
        if self.lanes == 1:
            return (For("cell", 0, cells, 1, body(Turn(1))),)
        whole = Arithmetic("and", cells, -self.lanes)
        vectors = For("cell", 0, whole, self.lanes, body(Turn(self.lanes)))
        rest = Turn(self.lanes, moved(cells, whole, -1)) if self.masked else Turn(1)
        return vectors, For("cell", whole, cells, rest.lanes, body(rest))

    def places(self, cursors: Sequence[str], strides: Sequence[Word], turn: Turn) -> list[Place]:
        return [
            Place(moved(at, "cell", by), by, access, turn.cells if access == "adjacent" else None)
            for at, by, access in zip(cursors, strides, self.accesses, strict=True)
        ]


def shifted(place: Place, turns: Integer, stride: Integer) -> Place:
    return replace(place, address=moved(place.address, turns, stride))


class Words:
    """Hands out a kernel's arguments in order."""

    def __init__(self, operands: int) -> None:
        self._places = itertools.count()
        pairs = zip(self.take(operands), self.take(operands), strict=True)
        self.starts = tuple(Arithmetic("add", *pair) for pair in pairs)

    def take(self, count: int) -> tuple[Word, ...]:
        return tuple(Word(next(self._places)) for _ in range(count))


def names(stem: str, count: int) -> tuple[str, ...]:
    return tuple(f"{stem}{number}" for number in range(count))


def map_loops(expression: Expression, vectors: Vectors) -> Block:
    """More words: the inner loop's extent and strides, the constants, and the outer loops' table.

    The expression's inputs are the operands after the output, and then the constants.
    """
    count = len(vectors.accesses)
    words, rows, elements = Words(count), names("row", count), names("x", count - 1)
    cells, *strides = words.take(1 + count)
    constants = words.take(len(expression.inputs) - len(elements))

    def body(turn: Turn) -> Block:
        out, *inputs = vectors.places(rows, strides, turn)
        return (
            *map(Load, elements, expression.inputs, [turn.lanes] * count, inputs),
            Compute("result", expression, turn.lanes, elements + constants),
            Store("result", out),
        )

    return (loops.Walk(words.take(1)[0], rows, words.starts, vectors.over(cells, body)),)


def fold_loops(
    steps: tuple[Expression, ...],
    finish: Expression,
    vectors: Vectors,
    in_registers: bool,
    grouped: tuple[int, ...],
    scans: bool,
) -> Block:
    """More words: the extent and strides of the inner loop over cells, then of that over terms; the
    initial totals; the constants of each step and of the finish; the tables of the outer loops over
    cells and over terms.

    The totals of one run of cells wait in scratch memory while the outer loops over terms turn.
    Unless `in_registers`, those are all the loops over terms. `grouped` names the inputs whose
    terms are read `GROUP` at a time. One that `scans` stores a result after every term.
    """
    count, dtypes = len(vectors.accesses), [step.dtype for step in steps]
    words, rows, layers = Words(count), names("row", count), names("layer", count)
    (cells, *across), (terms, *along) = words.take(1 + count), words.take(1 + count)
    totals, initial = names("total", len(steps)), words.take(len(steps))
    constants = [words.take(len(step.inputs) - len(steps) - count + 1) for step in steps]
    last = totals + words.take(len(finish.inputs) - len(steps))
    cell_table, term_table = words.take(2)
    raw = len(steps) == 1 and is_float(dtypes[0]) and _only_computes_with_total(steps[0])
    rooms, sizes = names("room", len(steps)), [WIDTHS[dtype] // 8 for dtype in dtypes]
    waiting = [Place(moved(at, "cell", size), size) for at, size in zip(rooms, sizes, strict=True)]

    def assign(sources: Sequence[str | Word], lanes: int) -> Statements:
        for total, dtype, source in zip(totals, dtypes, sources, strict=True):
            yield Compute(total, identity(dtype), lanes, (source,), raw)

    def fetch(lanes: int, raw: bool) -> Statements:
        for total, dtype, place in zip(totals, dtypes, waiting, strict=True):
            yield Load(total, dtype, lanes, place, raw)

    def give(out: Place, lanes: int) -> Block:
        return Compute("result", finish, lanes, last), Store("result", out)

    def take(first: Integer, size: int, turn: Turn) -> Statements:
        """Fold in `size` terms."""
        columns, lanes = [names(f"x{number}.", size) for number in range(count - 1)], turn.lanes
        out, *inputs = (
            [shifted(shifted(place, first, stride), term, stride) for term in range(size)]
            for place, stride in zip(vectors.places(layers, across, turn), along, strict=True)
        )
        for number, places in enumerate(inputs):
            dtype = steps[0].inputs[len(steps) + number]
            if size > 1 and number in grouped:
                yield loops.LoadGroup(columns[number], dtype, lanes, places[0])
            else:
                yield from map(Load, columns[number], [dtype] * size, [lanes] * size, places)
        for term in range(size):
            given, following = (*totals, *(it[term] for it in columns)), names("next", len(steps))
            for name, step, own in zip(following, steps, constants, strict=True):
                yield Compute(name, step, lanes, given + own, raw)
            yield from assign(following, lanes)
            if scans:
                yield from give(out[term], lanes)

    def term_loops(turn: Turn) -> Block:
        if not in_registers:
            return tuple(take(0, 1, turn))
        singly = tuple(take("term", 1, turn))
        if not grouped or turn.lanes == 1:
            return (For("term", 0, terms, 1, singly),)
        whole = Arithmetic("and", terms, -GROUP)
        groups = For("term", 0, whole, GROUP, tuple(take("term", GROUP, turn)))
        return groups, For("term", whole, terms, 1, singly)

    def start(turn: Turn) -> Block:
        return (*assign(initial, turn.lanes), *map(Store, totals, waiting))

    def advance(turn: Turn) -> Block:
        return (*fetch(turn.lanes, False), *term_loops(turn), *map(Store, totals, waiting))

    def end(turn: Turn) -> Block:
        return (*fetch(turn.lanes, raw), *give(vectors.places(rows, across, turn)[0], turn.lanes))

    run = (
        *vectors.over(cells, start),
        loops.Walk(term_table, layers, rows, vectors.over(cells, advance)),
        *(() if scans else vectors.over(cells, end)),
    )
    scratch = map(loops.Reserve, rooms, [(RUN + vectors.lanes) * size for size in sizes])
    return (*scratch, loops.Walk(cell_table, rows, words.starts, run))


def indirect_loops(expression: Expression, index: str, vectors: Vectors, scatters: bool) -> Block:
    """The operands are the output, the source and the indices. An index moves the source's address
    or, if the nest `scatters`, the output's, whose old element is the expression's first input.

    More words: the inner loop's extent and strides, the stride of the indexed axis, its last
    position, the constants, and the outer loops' table. A vector's lanes share one index.
    """
    words, rows = Words(3), names("row", 3)
    cells, *strides, jump, last = words.take(6)
    elements = ("old", "x") if scatters else ("x",)
    constants = words.take(len(expression.inputs) - len(elements))

    def body(turn: Turn) -> Block:
        out, source, indices = vectors.places(rows, strides, turn)
        if scatters:
            out = shifted(out, "at", jump)
        else:
            source = shifted(source, "at", jump)
        reads = (out, source) if scatters else (source,)
        return (
            loops.Locate("at", index, indices.address, last),
            *map(Load, elements, expression.inputs, itertools.repeat(turn.lanes), reads),
            Compute("result", expression, turn.lanes, elements + constants),
            Store("result", out),
        )

    return (loops.Walk(words.take(1)[0], rows, words.starts, vectors.over(cells, body)),)


def indexed_loops(walk: Straight, fold: Fold) -> Block:
    """For offsets that no strides describe. Each is computed, division and all, one cell at a time,
    and the extents are part of the nest. More words: where loop 0, an output loop, starts and ends.
    """
    words, point = Words(len(walk.offsets)), names("i", len(walk.extents))
    totals, elements = names("total", len(fold.steps)), names("x", len(fold.elements))
    following, (first, end) = names("next", len(totals)), words.take(2)
    out, *inputs = (
        Place(Arithmetic("add", start, _offset(offset, point, walk.extents)))
        for start, offset in zip(words.starts, walk.offsets, strict=True)
    )

    def nested(numbers: range, body: Block) -> Block:
        for loop in reversed(numbers):
            start, stop = (0, walk.extents[loop]) if loop else (first, end)
            body = (For(point[loop], start, stop, 1, body),)
        return body

    def each(expressions: Iterator[Expression], *operands: tuple[str, ...]) -> Statements:
        return map(Compute, totals, expressions, itertools.repeat(1), operands)

    term = (
        *map(Load, elements, fold.elements, itertools.repeat(1), inputs),
        *(
            Compute(x, it, 1, totals + elements)
            for x, it in zip(following, fold.steps, strict=True)
        ),
        *each(map(identity, fold.totals), *zip(following)),
    )
    cell = (
        *each(map(constant_of, fold.initial, fold.totals), *[()] * len(totals)),
        *nested(range(walk.outer, len(point)), term),
        Compute("result", fold.finish, 1, totals),
        Store("result", out),
    )
    return nested(range(walk.outer), cell)


def _offset(index: Index, point: Sequence[str], extents: tuple[int, ...]) -> Integer:
    """A dividend is raised by a multiple of its divisor, so that the division is unsigned.

    Sums and products may wrap on the way: an offset in bounds is right modulo 2^64.
    """
    total: Integer = index.constant
    for atom, coefficient in index.terms:
        if isinstance(atom, int):
            part: Integer = point[atom]
        else:
            lowest = atom.dividend.bounds(extents)[0] // atom.divisor
            dividend = _offset(atom.dividend - lowest * atom.divisor, point, extents)
            part = Arithmetic("urem" if atom.remainder else "udiv", dividend, atom.divisor)
            part = part if atom.remainder else Arithmetic("add", part, lowest)
        total = moved(total, part, coefficient)
    return total


def _only_computes_with_total(step: Expression) -> bool:
    """Whether the total's bits reach nothing but arithmetic, and the result is arithmetic's."""
    nodes = step.nodes
    return nodes[-1].primitive not in MOVES and not any(
        (nodes[operand].primitive, nodes[operand].word) == ("input", 0)
        for node in nodes
        if node.primitive in MOVES
        for operand in node.operands
    )
