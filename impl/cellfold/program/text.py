"""Programs as text, one line for each definition or instruction."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from cellfold.base.bits import element
from cellfold.base.errors import show_shape
from cellfold.ir import buffer_program as buffers
from cellfold.ir.along_axis import Scan, Scatter, Take
from cellfold.ir.buffer_program import Buffer, BufferProgram, BufferView
from cellfold.ir.expression import Expression, Fold, identity
from cellfold.ir.map_reduce import MapReduce
from cellfold.ir.operations import (
    AtIndex,
    Broadcast,
    Concat,
    Get,
    Literal,
    Operation,
    Pad,
    Set,
    Splat,
)
from cellfold.ir.tensor_program import Definition, TensorProgram, Value
from cellfold.plan.affine import IndexMap, as_map
from cellfold.plan.index_maps import unravelled
from cellfold.plan.shapes import Shape
from cellfold.plan.straighten import simplify

_SYMBOLS = {
    **{"add": "+", "subtract": "-", "multiply": "*", "divide": "/", "and": "&", "or": "|"},
    **{"equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "xor": "^"},
}
_LONGEST_FORMULA = 100


def show_program(program: TensorProgram) -> str:
    lines = [f"{_typed(it.value)} = {_operation(it)}" for it in program.definitions]
    return _function(f"program {program.name}", program.parameters, lines, program.results)


def show_lowered(lowered: BufferProgram) -> str:
    lines = (show_instruction(it).replace("\n", "\n  ") for it in lowered.instructions)
    return _function(f"buffers {lowered.source.name}", lowered.parameters, lines, lowered.results)


def show_instruction(instruction: buffers.Instruction) -> str:
    holds = getattr(instruction, "holds", None)
    return _instruction(instruction) + (f"  # {_name(holds)}" if holds else "")


def _function(
    title: str,
    parameters: Sequence[Value | Buffer],
    lines: Iterable[str],
    results: Sequence[Value | Buffer],
) -> str:
    body = (*lines, f"return {_names(results)}".rstrip())
    return "\n  ".join((f"{title}({', '.join(map(_typed, parameters))}):", *body))


def _operation(definition: Definition) -> str:
    dtype, inputs = definition.value.dtype, definition.inputs
    match definition.operation:
        case Splat(word=word):
            return f"splat {_element(word, dtype)}"
        case Literal(values):
            return f"literal {_values(values)}"
        case Get() as get:
            return f"get {_cell(get, *inputs)}"
        case Set() as set:
            return f"set {_cell(set, inputs[0], *inputs[2:])} to {_name(inputs[1])}"
        case Broadcast():
            return f"broadcast {_names(inputs)}"
        case MapReduce() as operation:
            return f"map_reduce {_loops(None, inputs, operation)}"
        case Pad(before, after, border):
            gaps = f"before {show_shape(before)} after {show_shape(after)}"
            return f"pad {_names(inputs)} {gaps} with {_element(border, dtype)}"
        case Concat(axis):
            return f"concat {_names(inputs)} on axis {axis}"
    return _along_axis(definition.operation, "", inputs)


def _instruction(instruction: buffers.Instruction) -> str:
    match instruction:
        case buffers.Alloc(buffer):
            return f"alloc {_typed(buffer)}"
        case buffers.Free(buffer):
            return f"free {_name(buffer)}"
        case buffers.Init(out, values):
            return f"init {_typed(out.buffer)} <- {_values(values)}"
        case buffers.Check(scalar, extent):
            return f"check 0 <= {_name(scalar)} < {extent}"
        case buffers.Copy(out, source):
            return f"copy {_name(out)} <- {_name(source)}"
        case buffers.Write(out, set, inputs):
            return f"write {_cell(set, out, *inputs[1:])} <- {_names(inputs[:1])}"
        case buffers.Blocks(grid, scratch, body):
            loops = ", ".join(f"i{loop}<{extent}" for loop, extent in enumerate(grid))
            title = f"blocks of {loops} with scratch {', '.join(map(_typed, scratch))}:"
            return "\n  ".join((title, *map(show_instruction, body)))
        case buffers.Concat(out, parts, axis, starts):
            placed = (f"{_name(part)} at {at}" for part, at in zip(parts, starts, strict=False))
            return f"concat {_name(out)} <- {', '.join(placed)} on axis {axis}"
    out, inputs = instruction.out, instruction.inputs
    match instruction.operation:
        case Splat(word=word):
            return f"fill {_name(out)} <- {_element(word, out.buffer.dtype)}"
        case Get() as get:
            return f"read {_name(out)} <- {_cell(get, *inputs)}"
        case Broadcast() if inputs[0].buffer.count == 1:
            return f"fill {_name(out)} <- {_name(inputs[0].buffer)}"
        case Broadcast():
            return f"broadcast {_name(out)} <- {_names(inputs)}"
        case MapReduce() as operation:
            return f"map_reduce {_loops(out, inputs, operation)}"
        case Pad(before, _, border):
            at = f"at {show_shape(before)} with {_element(border, out.buffer.dtype)}"
            return f"pad {_name(out)} <- {_names(inputs)} {at}"
    return _along_axis(instruction.operation, f"{_name(out)} <- ", inputs)


def _along_axis(operation: Operation, target: str, inputs: Sequence[Value | BufferView]) -> str:
    match operation:
        case Scan(axis, fold):
            how = f" by {_fold(fold, '', ['x'])}"
        case Scatter(axis, step):
            how = f" by {_formula(step, ['acc', 'x'])}"
        case Take(axis):
            how = ""
        case _:
            return repr(operation)
    return f"{type(operation).__name__.lower()} {target}{_names(inputs)} on axis {axis}{how}"


def _cell(operation: AtIndex, tensor: Value | BufferView, *computed: Value | BufferView) -> str:
    given = map(_name, computed)
    index = (next(given, "?") if at is None else str(at) for at in operation.index)
    return f"{_name(tensor)}[{', '.join(index)}]"


def _loops(
    out: BufferView | None, inputs: Sequence[Value | BufferView], operation: MapReduce
) -> str:
    def cell(tensor: Value | BufferView | None, index: IndexMap) -> str:
        if (
            isinstance(tensor, BufferView)
            and tensor.shape == (tensor.buffer.count,)
            and len(index) == 1
        ):
            tensor, index = _by_axes(tensor, index, operation.extents)
        name = "out" if tensor is None else _name(tensor)
        return f"{name}[{', '.join(map(str, index))}]" if index else name

    def bounds(start: int, extents: Sequence[int]) -> str:
        return ", ".join(f"i{loop}<{extent}" for loop, extent in enumerate(extents, start))

    loops, reduction = operation.loops, operation.reduction
    reads = [cell(it, index) for it, index in zip(inputs, operation.maps, strict=False)]
    body = _fold(operation.fold, f"{bounds(len(loops), reduction)}; " if reduction else None, reads)
    return f"{f'for {bounds(0, loops)}: ' if loops else ''}{cell(out, operation.out_map)} <- {body}"


def _by_axes(row: BufferView, index: IndexMap, extents: Shape) -> tuple[BufferView, IndexMap]:
    """An offset in a row of cells is shown as an index of the buffer, if that needs no division."""
    shape = row.buffer.shape
    if (
        len(shape) == 1
        or 0 in (*shape, *extents)
        or max(index[0].loops(), default=-1) >= len(extents)
    ):
        return row, index
    parts = tuple(simplify(at, extents) for at in as_map(unravelled(shape, index[0])))
    plain = not any(any(part.divisions()) for part in parts)
    return (BufferView(row.buffer, shape), parts) if plain else (row, index)


def _fold(fold: Fold, loops: str | None, reads: Sequence[str]) -> str:
    """With no loops, the one step is shown on the initial values."""
    initial = list(map(_element, fold.initial, map(np.dtype, fold.totals)))
    totals = ["acc"] if len(initial) == 1 else [f"acc{n}" for n in range(len(initial))]
    given = [*(initial if loops is None else totals), *reads]
    body = ", ".join(_formula(step, given) for step in fold.steps)
    if loops is not None:
        body = f"fold({loops}{', '.join(initial)}; {body})"
    if len(totals) > 1:
        return f"{_formula(fold.finish, totals)} of {body}"
    return body if fold.finish == identity(fold.steps[0].dtype) else f"{fold.finish.dtype}({body})"


def _formula(expression: Expression, arguments: Sequence[str]) -> str:
    """A long formula is only named by its size."""
    texts: list[str] = []
    for primitive, dtype, operands, word in expression.nodes:
        parts = [texts[place] for place in operands]
        if primitive == "input":
            text = arguments[word] if word < len(arguments) else "?"
        elif primitive == "constant":
            text = _element(word, np.dtype(dtype))
        elif primitive in _SYMBOLS:
            text = f"({parts[0]} {_SYMBOLS[primitive]} {parts[1]})"
        else:
            name = {"convert": dtype, "bitcast": f"bits_as_{dtype}"}.get(primitive, primitive)
            text = f"{name}({', '.join(parts)})"
        if len(text) > _LONGEST_FORMULA + sum(map(len, arguments)):
            read = sorted(node.word for node in expression.nodes if node.primitive == "input")
            return f"<{len(expression.nodes)} steps>({', '.join(arguments[n] for n in read)})"
        texts.append(text)
    return texts[-1][1:-1] if expression.nodes[-1].primitive in _SYMBOLS else texts[-1]


def _element(word: int | None, dtype: np.dtype) -> str:
    if word is None:
        return "edge"
    value = element(word, dtype)[()]
    return f"nan({word:#x})" if math.isnan(value) else str(value)


def _values(values: np.ndarray) -> str:
    shown = ", ".join(map(str, values.flat[:4]))
    return f"({shown}{', ...' if values.size > 4 else ''})"


def _name(item: Value | Buffer | BufferView) -> str:
    if isinstance(item, BufferView):
        same = item.shape == item.buffer.shape
        return _name(item.buffer) + ("" if same else f"<{'x'.join(map(str, item.shape))}>")
    return f"{'%' if isinstance(item, Value) else 'b'}{item.number}"


def _names(items: Iterable[Value | Buffer | BufferView]) -> str:
    return ", ".join(map(_name, items))


def _typed(item: Value | Buffer) -> str:
    return f"{_name(item)}: {item.dtype}{show_shape(item.shape) if item.shape else ''}"
