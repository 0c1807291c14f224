"""Read a loop nest of `cellfold.ir.loops`, and say what it does on behalf of one cell.

The cell is any integer of the innermost loop, so whatever any lane of any turn does is done for
some cell. A loop over cells runs only the turn and lane that stand for it. A loop over terms is
taken by induction: one arbitrary turn, with totals that have taken just the terms before it.
Elements are never computed with, so what is shown holds for every value.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cellfold.ir import loops
from cellfold.ir.expression import WIDTHS, Expression, Fold, Node, constant_of, identity
from cellfold_laws.provers.claims import Given
from cellfold_spec.law import assume
from cellfold_spec.loops import Touch
from cellfold_spec.shapes import Index, Shape


class Wrong(Exception):
    """The nest does something that is wrong whatever the extents."""


def require(holds: object, what: str) -> None:
    if not holds:
        raise Wrong(f"it is false that {what}")


class Element(NamedTuple):
    dtype: str
    address: int


class Constant(NamedTuple):
    dtype: str
    word: int


class Total(NamedTuple):
    """Total number `which`, after `taken` terms of the innermost loop, or after all if None."""

    which: int
    taken: int | None


class Result(NamedTuple):
    expression: Expression
    operands: tuple[Any, ...]


class OneCell:
    """`cell` indexes the first extents. The rest are terms, and `layer` is any index of those."""

    def __init__(
        self, given: Given, words: Sequence[Any], extents: Shape, cell: Index, fold: Fold | None
    ) -> None:
        self.given, self.words, self.cell, self.fold = given, words, cell, fold
        self.cells, self.terms = extents[: len(cell)], extents[len(cell) :]
        self.layer: Index = ()
        self.integers: dict[str, Any] = {}
        self.vectors: dict[str, Any] = {}
        self.rooms: dict[str, int] = {}
        self.waiting: dict[str, Any] = {}
        self.unused: list[Element] = []
        self.located: list[tuple[Element, int, int]] = []
        self.stores: list[tuple[Result, int]] = []
        self.touches: list[Touch] = []
        self.counts: list[tuple[Any, Any]] = []
        self.lane: Any = None
        self.lanes = self.depth = self.inductions = self.scanned = self.layers = 0

    def run(self, nest: loops.Block) -> None:
        for statement in nest:
            self.statement(statement)

    def use(self, element: Any, operand: int, dtype: str, term: Index = ()) -> None:
        """Note which element a load was for."""
        require(isinstance(element, Element) and element.dtype == dtype, f"it reads a {dtype}")
        self.unused = [other for other in self.unused if other is not element]
        self.touches.append(Touch(operand, (*self.cell, *term), element.address))

    def statement(self, statement: loops.Statement) -> None:
        match statement:
            case loops.Walk():
                self.walk(statement)
            case loops.For("cell"):
                self.over_cells(statement)
            case loops.For():
                self.over_terms(statement)
            case loops.Reserve(name, size):
                self.rooms[name], self.integers[name] = size, 0
            case loops.Locate(name, dtype, address, last):
                at = self.integers[name] = self.given.integer("position", 0, self.integer(last))
                self.located.append((Element(dtype, self.integer(address)), at, self.integer(last)))
            case loops.Load(name, dtype, lanes, place):
                address, room = self.address(place, dtype, lanes)
                self.vectors[name] = self.waiting[room] if room else self.load(dtype, address)
            case loops.LoadGroup(names, dtype, lanes, place):
                first, _ = self.address(
                    loops.Place(place.address, place.stride, "strided"), dtype, lanes
                )
                for number, name in enumerate(names):
                    self.vectors[name] = self.load(dtype, first + number * WIDTHS[dtype] // 8)
            case loops.Compute(name, expression, lanes, operands):
                require(lanes == self.lanes, "a vector is as long as a turn of its loop")
                self.vectors[name] = self.compute(expression, operands)
            case loops.Store(name, place):
                self.store(self.vectors[name], place)

    def integer(self, value: loops.Integer) -> Any:
        match value:
            case loops.Word(place):
                return self.words[place]
            case loops.Arithmetic("add", left, right):
                return self.integer(left) + self.integer(right)
            case loops.Arithmetic("mul", left, right):
                return self.integer(left) * self.integer(right)
            case loops.Arithmetic("and", left, int(mask)) if mask < 0 and (-mask).bit_count() == 1:
                return self.integer(left) - self.integer(left) % -mask
        require(isinstance(value, int | str), "its integers are sums, products and roundings")
        return self.integers[value] if isinstance(value, str) else value

    def walk(self, walk: loops.Walk) -> None:
        """The outer walk is over cells, and one inside it is over terms."""
        first, width = self.integer(walk.table), 1 + len(walk.cursors)
        rows = [self.words[first + 1 + n * width :][:width] for n in range(self.words[first])][::-1]
        require(self.lane is None and self.depth < 2, "walks nest twice at most, outside the cells")
        if self.depth == 0:
            extents, point = self.cells[:-1], self.cell[:-1]
        else:
            require(
                len(self.terms) - 1 <= len(rows) and not self.layers, "one walk takes the terms"
            )
            extents = self.terms[: len(rows)]
            point = self.layer = self.given.index("layer", extents)
            self.begin_layer()
        self.counts += zip((row[0] for row in rows), extents, strict=True)
        for number, (cursor, start) in enumerate(zip(walk.cursors, walk.starts, strict=True), 1):
            moves = (at * row[number] for at, row in zip(point, rows, strict=True))
            self.integers[cursor] = self.integer(start) + sum(moves)
        self.depth += 1
        self.run(walk.body)
        self.depth -= 1
        if self.depth:
            self.end_layer()

    def begin_layer(self) -> None:
        require(self.fold, "only a fold has terms")
        assert self.fold is not None
        if self.waiting:
            started = list(self.waiting.values()) == list(
                map(Constant, self.fold.totals, self.fold.initial)
            )
            require(started, "the totals start from their initial values")
        self.waiting = {room: Total(n, 0) for n, room in enumerate(self.waiting)}

    def end_layer(self) -> None:
        length = (*self.terms[len(self.layer) :], 1)[0]
        for number, (room, total) in enumerate(self.waiting.items()):
            require(isinstance(total, Total) and total.which == number, "a total keeps its room")
            self.counts.append((total.taken, length))
            self.waiting[room] = Total(number, None)
        if self.stores:
            self.counts.append((self.scanned, length))
        self.layers += 1

    def over_cells(self, loop: loops.For) -> None:
        require(self.lane is None and self.depth, "a loop over cells lies directly in a walk")
        start, stop = self.integer(loop.start), self.integer(loop.stop)
        lane = (self.cell[-1] - start) % loop.step
        if start <= self.cell[-1] - lane < stop:
            self.integers[loop.counter] = self.cell[-1] - lane
            self.lane, self.lanes, self.vectors = lane, loop.step, {}
            if loop.step > 1 and self.cell[-1] >= stop:
                self.stand_idle(loop.body)
            else:
                self.run(loop.body)
            self.lane = None

    def stand_idle(self, body: loops.Block) -> None:
        """A lane past the loop's end touches only its own room, and what lane 0 reads too."""
        for statement in body:
            if isinstance(statement, loops.For):
                self.stand_idle(statement.body)
            elif isinstance(statement, loops.Load | loops.LoadGroup | loops.Store):
                stores = isinstance(statement, loops.Store)
                place: Any = statement.target if stores else statement.source  # type: ignore[union-attr]
                if room := next((name for name in _names(place.address) if name in self.rooms), ""):
                    assert self.fold is not None
                    self.address(place, self.fold.totals[list(self.rooms).index(room)], self.lanes)
                elif stores or place.access != "repeated" or isinstance(statement, loops.LoadGroup):
                    masked = place.count is not None and place.access == "adjacent"
                    require(
                        masked and self.lane >= self.integer(place.count), "idle lanes are masked"
                    )

    def over_terms(self, loop: loops.For) -> None:
        require(self.lane is not None and self.depth == 2, "a loop over terms lies in both walks")
        start, stop, step = self.integer(loop.start), self.integer(loop.stop), loop.step
        if stop <= start:
            return
        self.inductions += 1
        turn = start + step * self.given.integer(f"turn {self.inductions}")
        assume(turn < stop)
        carried, stores = list(_carried(loop.body)), len(self.stores)
        scans = any(isinstance(statement, loops.Store) for statement in loop.body)

        def hold(taken: Any, following: Any) -> None:
            """Require the invariant for so many terms, and then suppose it for so many."""
            totals = {name: self.vectors[name] for name in carried}
            require(all(isinstance(it, Total) for it in totals.values()), "only totals are carried")
            self.counts += [(total.taken, taken) for total in totals.values()]
            self.counts += [(self.scanned, taken)] * scans
            self.vectors = {name: Total(it.which, following) for name, it in totals.items()}
            self.scanned = following if scans else self.scanned

        hold(start, turn)
        before, waiting = dict(self.vectors), dict(self.waiting)
        self.integers[loop.counter] = turn
        self.run(loop.body)
        kept = all(self.vectors[name].which == before[name].which for name in carried)
        require(kept and all(self.waiting[it] is waiting[it] for it in waiting), "totals stay put")
        require(scans == (len(self.stores) > stores), "only a scan stores between terms")
        hold(turn + step, start + (stop - start + step - 1) // step * step)

    def address(self, place: loops.Place, dtype: str, lanes: int) -> tuple[Any, str]:
        """Where this cell's lane lies, and the scratch memory that it is in, if any."""
        require(self.lane is not None and lanes == self.lanes, "a vector is as long as a turn")
        if place.count is not None:
            count = self.integer(place.count)
            require((self.lane < count) & (count < lanes), "a cell's own lane is not masked")
        size = WIDTHS[dtype] // 8
        stride = {"adjacent": size, "repeated": 0, "strided": self.integer(place.stride)}
        address = self.integer(place.address) + self.lane * stride[place.access]
        room = next((name for name in _names(place.address) if name in self.rooms), "")
        if room:
            own = (address == self.cell[-1] * size) & (address >= 0)
            require(own & (address + size <= self.rooms[room]), "a total lies in its own room")
        return address, room

    def load(self, dtype: str, address: int) -> Element:
        self.unused.append(Element(dtype, address))
        return self.unused[-1]

    def compute(self, general: Expression, given: Sequence[str | loops.Word]) -> Any:
        values = [
            self.vectors[it] if isinstance(it, str) else Constant(dtype, self.integer(it))
            for it, dtype in zip(given, general.inputs, strict=True)
        ]
        if general == identity(general.dtype):
            return values[0]
        expression, operands = _with_constants(general, values)
        if self.fold is None or expression not in self.fold.steps:
            return Result(expression, operands)
        totals, elements = operands[: len(self.fold.steps)], operands[len(self.fold.steps) :]
        taken = self.taken_by(totals)
        term = (*self.layer, taken)[: len(self.terms)]
        self.counts += [(taken, 0)] * (len(self.layer) == len(self.terms))
        for number, (element, dtype) in enumerate(zip(elements, self.fold.elements, strict=True)):
            self.use(element, 1 + number, dtype, term)
        return Total(self.fold.steps.index(expression), taken + 1)

    def taken_by(self, totals: Sequence[Any]) -> Any:
        """How many terms these totals have all taken."""
        in_order = all(isinstance(it, Total) and it.which == n for n, it in enumerate(totals))
        require(in_order, "it takes each total, in order")
        self.counts += [(total.taken, totals[0].taken) for total in totals]
        return totals[0].taken

    def store(self, value: Any, place: loops.Place) -> None:
        if room := next((name for name in _names(place.address) if name in self.rooms), ""):
            assert self.fold is not None
            self.address(place, self.fold.totals[list(self.rooms).index(room)], self.lanes)
            self.waiting[room] = value
            return
        if isinstance(value, Constant):
            value = Result(constant_of(value.word, value.dtype), ())
        elif not isinstance(value, Result):
            dtype = self.fold.totals[value.which] if self.fold else value.dtype
            value = Result(identity(dtype), (value,))
        place = place if place.access == "adjacent" else replace(place, access="strided")
        self.stores.append((value, self.address(place, value.expression.dtype, self.lanes)[0]))
        if self.depth == 2:
            self.scanned += 1
            self.counts.append((self.taken_by(value.operands), self.scanned))


def _with_constants(
    general: Expression, values: Sequence[Any]
) -> tuple[Expression, tuple[Any, ...]]:
    """The expression with its last inputs, which are words of the call, put back as constants."""
    count = sum(not isinstance(value, Constant) for value in values)
    nodes = tuple(
        Node("constant", node.dtype, word=values[node.word].word)
        if node.primitive == "input" and node.word >= count
        else node
        for node in general.nodes
    )
    return Expression(general.inputs[:count], nodes), tuple(values[:count])


def _carried(body: loops.Block) -> Iterator[str]:
    """The vectors that a loop's body reads before it sets them."""
    known: set[str] = set()
    for statement in body:
        require(not isinstance(statement, loops.For | loops.Walk), "a loop over terms is innermost")
        reads = getattr(statement, "operands", ())
        reads = (statement.source,) if isinstance(statement, loops.Store) else reads
        yield from (name for name in reads if isinstance(name, str) and name not in known)
        known.update(reads, getattr(statement, "targets", ()), [getattr(statement, "target", "")])


def _names(value: loops.Integer) -> list[str]:
    if isinstance(value, loops.Arithmetic):
        return _names(value.left) + _names(value.right)
    return [value] if isinstance(value, str) else []
