"""Each buffer instruction as a step: a function that is planned once and run on every call."""

from collections.abc import Callable, Sequence

import numpy as np

from cellfold.errors import InvalidArgument
from cellfold.plan.layout import Move
from cellfold.plan.padding import plan_pad, plan_pad_edge
from cellfold.plan.shapes import MAX_SPAN
from cellfold.plan.views import View as Strided
from cellfold.plan.views import narrowed, stretched, whole
from cellfold.program.forms import buffers
from cellfold.program.forms.buffers import Position, View
from cellfold.program.running.dispatch import Job, Row, new_row, row_of
from cellfold.program.running.jobs import moves_job, nest_job
from cellfold.words import element

Memory = dict[int, Row]
Step = Callable[[Memory, int], object]
"""Takes the rows of the buffers, by number, and a worker count."""


def plan_step(instruction: buffers.Instruction) -> Step:
    match instruction:
        case buffers.Alloc(buffer):
            number, size = buffer.number, buffer.nbytes
            return lambda memory, _: memory.__setitem__(number, new_row(size))
        case buffers.Free(buffer):
            return lambda memory, _: memory.pop(buffer.number)
        case buffers.Init(out, values):
            literal = row_of(values)
            return lambda memory, _: memory.__setitem__(out.buffer.number, literal)
        case buffers.Check(scalar, extent):
            return lambda memory, _: _check(_position(scalar)(memory), extent)
        case buffers.Read(out, source, index):
            return _move_one(out, (), source, index)
        case buffers.Write(out, index, scalar):
            return _move_one(out, index, scalar, ())
        case buffers.Fill(out, int(word)) if out.buffer.count == 1:
            constant = _constant(word, out)
            return lambda memory, _: memory[out.buffer.number].__setitem__(..., constant)
    return _loops(instruction)


def _loops(instruction: buffers.Store) -> Step:
    cells, dtype = whole(instruction.out.shape), instruction.out.buffer.dtype

    def moving(moves: Sequence[Move], *sources: View | int) -> Step:
        return _bind(moves_job(moves, dtype), instruction.out, sources)

    match instruction:
        case buffers.Fill(out, scalar):
            return moving([Move(0, stretched(whole(()), out.shape), cells)], scalar)
        case buffers.Copy(out, source) | buffers.Broadcast(out, source):
            return moving([Move(0, stretched(whole(source.shape), out.shape), cells)], source)
        case buffers.Pad(out, source, before, word):
            return moving(_pad_moves(out, source, before, word), source, word or 0)
        case buffers.Concat(_, parts, axis, starts):
            return moving(_concat_moves(cells, parts, axis, starts), *parts)
        case buffers.MapReduce(out, inputs, nest):
            return _bind(nest_job(nest, tuple(it.shape for it in inputs), out.shape), out, inputs)
    raise TypeError(f"{instruction!r} is not a buffer instruction")


def _pad_moves(
    out: View, source: View, before: tuple[int, ...], word: int | None
) -> Sequence[Move]:
    axes = zip(out.shape, source.shape, before, strict=True)
    after = tuple(total - extent - gap for total, extent, gap in axes)
    plan = plan_pad_edge if word is None else plan_pad
    return plan(whole(source.shape), before, after, MAX_SPAN).moves


def _concat_moves(
    cells: Strided, parts: Sequence[View], axis: int, starts: Sequence[int]
) -> list[Move]:
    return [
        Move(number, whole(part.shape), narrowed(cells, axis, start, part.shape[axis]))
        for number, (part, start) in enumerate(zip(parts, starts, strict=True))
    ]


def _bind(job: Job, out: View, sources: Sequence[View | int]) -> Step:
    """A source is a buffer, or a constant word."""
    target = out.buffer.number
    found = [it.buffer.number if isinstance(it, View) else _constant(it, out) for it in sources]

    def step(memory: Memory, workers: int) -> None:
        job(memory[target], [memory[it] if isinstance(it, int) else it for it in found], workers)

    return step


def _constant(word: int, out: View) -> Row:
    return row_of(element(word, out.buffer.dtype))


def _move_one(out: View, to: Sequence[Position], source: View, at: Sequence[Position]) -> Step:
    write, read = _cell(out, to), _cell(source, at)

    def step(memory: Memory, _: int) -> None:
        memory[out.buffer.number][write(memory)] = memory[source.buffer.number][read(memory)]

    return step


def _cell(view: View, index: Sequence[Position]) -> Callable[[Memory], slice]:
    """The bytes of one cell."""
    size = view.buffer.dtype.itemsize
    strides = [stride * size for stride in whole(view.shape).strides]
    axes = list(zip(index, strides, strict=True))
    start = sum(at * stride for at, stride in axes if isinstance(at, int))
    computed = [(_position(at), stride) for at, stride in axes if isinstance(at, View)]

    def locate(memory: Memory) -> slice:
        first = start + sum(at(memory) * stride for at, stride in computed) if computed else start
        return slice(first, first + size)

    return locate


def _position(scalar: View) -> Callable[[Memory], int]:
    buffer = scalar.buffer
    return lambda memory: int(np.ndarray((), buffer.dtype, memory[buffer.number]))


def _check(position: int, extent: int) -> None:
    if not 0 <= position < extent:
        raise InvalidArgument("get or set", (extent,), f"index {position} is out of range")
