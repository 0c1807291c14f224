"""Prove that the LLVM IR of each kind of statement does what `cellfold.ir.loops` says of it.

A loop is taken by induction. Its first turn starts from the state for index 0, and from the state
for any index, one turn does that index's work and leaves the state for the next.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import z3

from cellfold.backend.render import render
from cellfold.backend.writer import element_type
from cellfold.ir import loops
from cellfold.ir.expression import WIDTHS
from cellfold.ir.loops import Arithmetic, Place, Word
from cellfold.plan.loops import RUN, SHORT
from cellfold_laws.obligations import z3_proof
from cellfold_laws.obligations.loops.one_cell import require
from cellfold_laws.provers.claims import Given
from cellfold_laws.provers.integers import Int
from cellfold_laws.provers.llvm import Machine, Slot
from cellfold_laws.provers.llvm_lanes import Lane, Lanes, width_of
from cellfold_laws.provers.words import Circuits
from cellfold_spec.law import assume
from cellfold_spec.loops import Operand, following, rendered_code_is_its_nest
from cellfold_spec.shapes import Shape

_SIZES = ("bool", "uint8", "float16", "float32", "int32", "float64", "int64")
_ACCESSES: Sequence[loops.Access] = ("adjacent", "repeated", "strided")


class _Kernel(Machine):
    """Each load gives a word of its own, so what is stored shows where it came from."""

    def __init__(self, nest: loops.Block, words: Sequence[Any]) -> None:
        super().__init__(_source(nest), words, self._fresh, Lanes(Circuits(exact=False)))
        self._loads: list[tuple[Any, Any]] = []

    def _fresh(self, type: str, address: Any) -> Lane:
        word = z3.BitVec(f"element {len(self._loads)}", width_of(type))
        self._loads.append((word, address))
        return Lane(type, word)

    def copies(self, dtype: str = "") -> list[tuple[Any, Any]]:
        """The address of each store since the last call, and that of the element that it stored."""
        origins = {_as_stored(word, dtype).get_id(): address for word, address in self._loads}
        stores, self.stores = [(address, lane()) for address, lane in self.stores], []
        stored = [z3.simplify(lane.word) for _, lane in stores]
        require(all(lane.poison is False for _, lane in stores), "no lane is left undefined")
        require({word.get_id() for word in stored} <= {*origins}, "elements are moved unchanged")
        return [(at, origins[word.get_id()]) for (at, _), word in zip(stores, stored, strict=True)]


@functools.cache
def _as_stored(word: Any, dtype: str) -> Any:
    one = z3.ZeroExt(7, z3.If(word != 0, z3.BitVecVal(1, 1), 0))
    return z3.simplify(one) if dtype == "bool" else word


_source = functools.cache(render)


def _copy(to: loops.Integer, source: loops.Integer) -> loops.Block:
    return loops.Load("x", "uint8", 1, Place(source)), loops.Store("x", Place(to))


def _only(kernel: Machine, state: dict[Slot, Any]) -> None:
    """Forget every other variable, so that a turn that reads one fails."""
    kernel.stack = {at: x for at, x in kernel.stack.items() if at.variable == "%words"} | state


@z3_proof(
    rendered_code_is_its_nest, "`For`, by induction; all bounds; steps to {most}", most=(8, 64, 64)
)
def _(given: Given, most: int) -> Any:
    step = given.choose("step", [n for n in (1, 2, 4, 8, 16, 32, 64) if n <= most])
    start, stop, turn = (given.integer(name) for name in ("start", "stop", "turn"))
    kernel = _Kernel((loops.For("i", Word(0), Word(1), step, _copy("i", 0)),), [start, stop])
    require(kernel.run(kernel.outer_loop) and not kernel.stores, "it comes to its loop first")
    (counter,) = (slot for slot in kernel.stack if slot.variable != "%words")
    first = kernel.stack[counter]
    _only(kernel, {counter: (at := start + turn * step)})
    goes_on = kernel.run(kernel.outer_loop)
    done = [(first,), *kernel.copies(), *[(kernel.stack[counter],)] * goes_on]
    return rendered_code_is_its_nest(
        [(start,), (at, 0), (at + step,)] if at < stop else [(start,)], done
    )


def _walk_state(
    kernel: Machine, cursors: Sequence[Slot], at: Shape, operands: Sequence[Operand]
) -> dict[Slot, Any]:
    """The counters lie in the only array, innermost first."""
    (array,) = (name for name, (count, _) in kernel.types.items() if count > 1 and name != "%words")
    state = {Slot(array, place): turn for place, turn in enumerate(reversed(at))}
    return state | {slot: it.address(at) for slot, it in zip(cursors, operands, strict=True)}


@functools.cache
def _cursors(nest: loops.Block) -> list[Slot]:
    """Found by giving them starts that nothing else has."""
    marks = [2**40 + 1, 2**40 + 2]
    (kernel := _Kernel(nest, [*marks, 3, 0])).run(kernel.outer_loop)
    return [
        next(at for at, x in kernel.stack.items() if x == mark and at.variable != "%words")
        for mark in marks
    ]


@z3_proof(
    rendered_code_is_its_nest,
    "`Walk`, by induction; all extents and strides; numbers of loops: {counts}",
    counts=((0, 2), (0, 1, 2, 3, 34), (*range(9), 34, 70)),
)
def _(given: Given, counts: Sequence[int]) -> Any:
    extents = given.shape("extents", given.choose("loops", counts), 1)
    operands = [
        Operand(given.integer(name), given.shape(f"{name} strides", len(extents), None))
        for name in ("out", "source")
    ]
    rows = zip(extents, *(it.strides for it in operands), strict=True)
    words = [*(it.start for it in operands), 3, len(extents), *sum(reversed(list(rows)), ())]
    nest = (loops.Walk(Word(2), ("a", "b"), (Word(0), Word(1)), _copy("a", "b")),)
    kernel, at = _Kernel(nest, words), given.index("index", extents)
    state = functools.partial(_walk_state, kernel, _cursors(nest), operands=operands)

    def differences(index: Shape) -> tuple[Any, ...]:
        return tuple(_expanded(kernel.stack[slot] - value) for slot, value in state(index).items())

    require(kernel.run(kernel.outer_loop) and not kernel.stores, "it comes to its loops first")
    done = [differences((0,) * len(extents))]
    _only(kernel, state(at))
    goes_on, then = kernel.run(kernel.outer_loop), following(extents, at)
    done += [*kernel.copies(), *([differences(then or at)] if goes_on else [])]
    none = (0,) * len(done[0])
    meant = [none, tuple(it.address(at) for it in operands), *[none] * (then is not None)]
    return rendered_code_is_its_nest(meant, done)


def _expanded(value: Any) -> Any:
    """Multiplying out spares Z3 a search."""
    return Int(z3.simplify(value.term, som=True)) if isinstance(value, Int) else value


def _lane_at(place: Sequence[Any], access: str, size: int, lane: int) -> Any:
    return place[0] + lane * {"adjacent": size, "repeated": 0, "strided": place[1]}[access]


@z3_proof(
    rendered_code_is_its_nest,
    "`Load`, `LoadGroup` and `Store`; all addresses and strides; each size; {lanes} lanes",
    lanes=((8,), (1, 8, 16, 64), (1, 8, 16, 32, 64)),
)
def _(given: Given, lanes: Sequence[int]) -> Any:
    words = given.shape("addresses and strides", 4, None)
    meant, done = [], []
    for dtype in _SIZES:
        size = WIDTHS[dtype] // 8
        for count, reads in (
            (count, it) for count in lanes for it in _ACCESSES if count <= SHORT or it != "strided"
        ):
            writes: loops.Access = "strided" if reads == "strided" else "adjacent"
            load = loops.Load("x", dtype, count, Place(Word(0), Word(1), reads))
            (
                kernel := _Kernel((load, loops.Store("x", Place(Word(2), Word(3), writes))), words)
            ).run()
            done += kernel.copies(dtype)
            meant += [
                (_lane_at(words[2:], writes, size, n), _lane_at(words, reads, size, n))
                for n in range(count)
            ]
        for names in (tuple("abcdefgh"[:n]) for n in (2, 4, 8) if dtype != "bool"):
            stores = [loops.Store(name, Place(1000 * n)) for n, name in enumerate(names)]
            group = loops.LoadGroup(names, dtype, SHORT, Place(Word(0), Word(1), "strided"))
            (kernel := _Kernel((group, *stores), words)).run()
            done += kernel.copies()
            meant += [
                (1000 * n + lane * size, words[0] + lane * words[1] + n * size)
                for n in range(len(names))
                for lane in range(SHORT)
            ]
    return rendered_code_is_its_nest(meant, done)


@z3_proof(
    rendered_code_is_its_nest,
    "`Load` and `Store` of a vector's first lanes; all addresses; each count; {kinds}",
    kinds=(
        (("float32", 8), ("bool", 8)),
        (("float32", 16), ("float64", 8), ("float16", 8), ("bool", 64)),
        tuple((dtype, lanes) for dtype in _SIZES for lanes in (8, 16, 32, 64)),
    ),
)
def _(given: Given, kinds: Sequence[tuple[str, int]]) -> Any:
    (source, target), meant, done = given.shape("addresses", 2, None), [], []
    for dtype, lanes in kinds:
        first, second = (Place(Word(n), count=Word(2)) for n in range(2))
        nest, size = (
            (loops.Load("x", dtype, lanes, first), loops.Store("x", second)),
            WIDTHS[dtype] // 8,
        )
        for count in range(1, lanes):
            (kernel := _Kernel(nest, (source, target, count))).run()
            done += [*kernel.copies(dtype), (len(kernel._loads),)]
            meant += [*((target + n * size, source + n * size) for n in range(count)), (count,)]
    return rendered_code_is_its_nest(meant, done)


_OPERATORS: dict[Any, Callable[[Any, Any], Any]] = {
    "add": lambda x, y: x + y,
    "mul": lambda x, y: x * y,
    "and": lambda x, y: x - x % -y,
    "udiv": lambda x, y: x // y,
    "urem": lambda x, y: x % y,
}


@z3_proof(
    rendered_code_is_its_nest,
    "`Arithmetic` and `Locate`; all integers, and indices of either dtype",
)
def _(given: Given) -> Any:
    kind: Any
    kind, x, last = (
        given.choose("kind", [*_OPERATORS, "int32", "int64"]),
        given.integer("x"),
        given.integer("y"),
    )
    if kind in _OPERATORS:
        right = {"and": -SHORT, "udiv": 7, "urem": 7}.get(kind, Word(1))
        (kernel := _Kernel(_copy(Arithmetic(kind, Word(0), right), 0), [x, last])).run()
        meant = _OPERATORS[kind](x, last if isinstance(right, Word) else right)
        return rendered_code_is_its_nest([(meant, 0)], kernel.copies())
    half = 2 ** (WIDTHS[kind] - 1)
    index, read = given.integer("index", -half, half - 1), []
    assume(last < 2**63)
    kernel = _Kernel((loops.Locate("at", kind, Word(0), Word(1)), *_copy("at", 0)), [x, last])
    elements = kernel.read

    def indices(type: str, address: Any) -> Any:
        if type != element_type(kind):
            return elements(type, address)
        read.append((address,))
        return index

    kernel.read = indices
    kernel.run()
    meant = [(x,), (index if 0 <= index <= last else last, 0)]
    return rendered_code_is_its_nest(meant, read + kernel.copies())


@z3_proof(rendered_code_is_its_nest, "`Reserve`, for a run of totals of each size")
def _(given: Given) -> Any:
    size = RUN * given.choose("bytes of a total", (1, 2, 4, 8))
    (kernel := _Kernel((loops.Reserve("room", size),), ())).run()
    (room,) = (kind for name, kind in kernel.types.items() if name != "%words")
    return rendered_code_is_its_nest([(size, 8)], [(room[0], width_of(room[1]))])
