"""Values that are formulas, and the form of a proof: what is left of it without its names.

A proof about unknown functions holds for any others in their place. So the layers of a model, which
differ only in the names of their values and buffers, are proved once.
"""

import dataclasses
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import z3

from cellfold_laws.validation.points import Term, unravelled
from cellfold_laws.validation.symbolic import Reader, Row, Unknown
from cellfold_spec.shapes import Shape
from cellfold_spec.tensor_programs import Broadcast, MapReduce, Operand

Loops = Broadcast | MapReduce


def operands_of(operation: Loops) -> tuple[Operand, ...]:
    return operation.inputs if isinstance(operation, MapReduce) else (operation.tensor,)


def anonymous(operation: Loops) -> Loops:
    """The operation, on operands that are named by their places."""
    numbered = enumerate(operands_of(operation))
    operands = tuple(Operand(f"operand {n}", it.shape) for n, it in numbered)
    if isinstance(operation, Broadcast):
        return Broadcast(*operands)
    return dataclasses.replace(operation, inputs=operands)


def loops_and_cell(shape: Shape, operation: Loops) -> tuple[Shape, Callable[..., Term]]:
    if isinstance(operation, Broadcast):
        return shape, operation.cell
    return operation.loops, operation.fold


class _Needed(Exception):
    """Another value's cell, which must be worked out first."""


class Inlined:
    """The cells of an operation with no reduction, which writes in order and reads in bounds.

    Each cell is worked out once and without recursion, as a chain may be long and may fork.
    """

    def __init__(self, shape: Shape, operation: Loops, rows: Mapping[str, Row]) -> None:
        self.shape, self.operation = shape, operation
        self.rows = {it.name: rows[it.name] for it in operands_of(operation)}
        self._cells: dict[int, tuple[Term, Term]] = {}

    def __call__(self, at: Term) -> Term:
        waiting = [(self, _plain(at))]
        while True:
            value, place = waiting[-1]
            try:
                word = value._cell(place)
            except _Needed as needed:
                waiting.append(needed.args)
                continue
            waiting.pop()
            if not waiting:
                return word

    def _cell(self, at: Term) -> Term:
        if at.get_id() not in self._cells:
            loops, cell = loops_and_cell(self.shape, self.operation)
            rows = {name: _if_ready(row) for name, row in self.rows.items()}
            self._cells[at.get_id()] = at, cell(Reader(rows), unravelled(at, loops))
        return self._cells[at.get_id()][1]

    def _ready(self, at: Term) -> Term:
        if (at := _plain(at)).get_id() not in self._cells:
            raise _Needed(self, at)
        return self._cell(at)


def _if_ready(row: Row) -> Row:
    return row._replace(word_at=row.word_at._ready) if isinstance(row.word_at, Inlined) else row


def _plain(at: Term) -> Term:
    return z3.IntVal(at) if isinstance(at, int) else z3.simplify(at)


def form_of(*reads: tuple[Loops, Mapping[str, Row]]) -> Hashable:
    """Some operations and all that they read, with each function numbered as it is first met."""
    numbers: dict[Any, int] = {}
    form: list[Hashable] = []
    waiting = list(reads)
    for operation, rows in waiting:
        form.append(anonymous(operation))
        for operand in operands_of(operation):
            _, size, words, _ = Reader(rows).row(operand)
            if isinstance(words, Inlined) and words not in numbers:
                waiting.append((words.operation, words.rows))
            form.append((numbers.setdefault(words, len(numbers)), size, _kind(words)))
    return tuple(form)


def _kind(words: Callable[[Term], Term]) -> Hashable:
    """Any other function is a constant. Should it not be, it is like no other."""
    if isinstance(words, Inlined):
        return words.shape
    if isinstance(words, Unknown):
        return "unknown"
    return word if isinstance(word := words(z3.Int("anywhere")), int) else words
